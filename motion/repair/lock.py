"""Decide whether a shot's camera can be locked, and find the smallest crop that allows it."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..meter import Measurement
from ..vision.camera import inner_scale, mean_displacement
from ..vision.flow import Pyramid, estimate_flow
from ..vision.maps import backdrop_prior, cells_of, magnitude
from ..vision.resample import KERNEL_RADIUS, gaussian_blur
from ..vision.warp import homography_grid, in_view, pixel_size, sample
from .proxy import Proxy, batches
from .tracking import CERTAIN_DRIFT, CameraTrack, track_camera

MAX_CROP = 0.25  # of the width and of the height
MAX_FILLED = 0.4  # of a frame: any more, and the clip is mostly a still picture
MIN_OVERLAP = 0.5  # of the first frame, which every frame must show for tracking to be worth it
MIN_DRIFT = 0.3  # percent of the short side: less is not worth resampling for
MAX_DISAGREEMENT = 3  # the meter's drift over the track's

# Values of `_support`.
MIN_BACKDROP = 0.03
AMPLE_BACKDROP = 0.1  # enough to show a drift that is too slow for the meter

# The check for parallax.
MAX_SLIDING = 0.2  # of the picture; or, if that is more,
MAX_SLIDING_PER_SUPPORT = 4
DRIFT_PARTS = 4  # equal parts of the drift, in each of which parallax must slide alike
MIN_SLIDE, MIN_SLIDE_OF_DRIFT = 1.0, 0.25  # percent of the short side, and a share of the drift
MAX_UNEVENNESS = 0.6  # how far a cell's steps depart from the camera's pace, over its whole slide
ALIGNED_BACKDROP = 0.4  # of `CameraTrack.backdrop`: what slid by a working pixel stays under this

MAX_FILL_CHANGE = 0.025  # brightness: a pixel that changed by more cannot be filled from earlier
SEAM_WIDTH = 3.5  # working pixels: a little more than `fill_border` feathers

ALREADY_FIXED = "it is already fixed"
TOO_FAR = f"it moves so far that a lock would crop over {MAX_CROP:.0%} of the picture"
NO_BACKDROP = (
    "too little of the backdrop keeps its shape to hold on to. "
    "The camera may orbit or travel, or the backdrop may be blank, hidden or changing"
)
PARALLAX = "it orbits or travels, so near things slide past far ones, which no warp can undo"


@dataclass(frozen=True)
class Lock:
    shot: range
    drift: float  # the picture's largest displacement, in percent of the short side
    reason: str | None = None  # why the shot is left as it is
    views: Tensor | None = None  # (frames, 3, 3), from the locked picture to each frame
    crop: float = 0.0
    filled: float = 0.0  # the largest share of a frame that comes from earlier ones


def plan_lock(proxy: Proxy, motion: Measurement, shot: range) -> Lock:
    guess = motion.camera_path(torch.tensor(shot) / proxy.fps).double()
    guess = guess / inner_scale(proxy.bars, guess)  # Black bars stay where they are.
    guess = guess @ guess[0].inverse()
    size = proxy.pictures(shot[:1]).shape[-2:]
    meter_drift = float(mean_displacement(guess, size).max())
    if _least_overlap(guess) < MIN_OVERLAP:
        return Lock(shot, meter_drift, TOO_FAR)

    track = track_camera(proxy, shot, guess)
    displacement, support = mean_displacement(track.path, size), _support(track)
    drift = float(displacement.max())
    if drift < MIN_DRIFT and meter_drift < CERTAIN_DRIFT:
        return Lock(shot, drift, ALREADY_FIXED)
    # Where the meter and the track disagree, either may have followed the subject.
    only_track_moves = meter_drift < MIN_DRIFT and support < AMPLE_BACKDROP
    only_meter_moves = meter_drift >= CERTAIN_DRIFT and drift < meter_drift / MAX_DISAGREEMENT
    if only_track_moves and drift < CERTAIN_DRIFT:
        return Lock(shot, meter_drift, ALREADY_FIXED)
    track_is_sure = drift >= CERTAIN_DRIFT and _surrounds_subject(track)
    disputed = (only_track_moves or only_meter_moves) and not track_is_sure
    if disputed or not support >= MIN_BACKDROP:  # A track that diverged has a support of NaN.
        return Lock(shot, meter_drift, NO_BACKDROP)
    sliding = _sliding_share(proxy, shot, track, displacement)
    if sliding > max(MAX_SLIDING, MAX_SLIDING_PER_SUPPORT * support):
        return Lock(shot, drift, PARALLAX)

    window = _largest_window(_unfillable(proxy, shot, track.path))
    if window is None:
        return Lock(shot, drift, TOO_FAR)
    views = track.path @ window
    filled = 1 - _least_overlap(views)
    if filled > MAX_FILLED:
        return Lock(shot, drift, TOO_FAR)
    return Lock(shot, drift, views=views, crop=1 - float(window[0, 0]), filled=filled)


def _least_overlap(path: Tensor) -> float:
    """The smallest share of the picture that any frame shows."""
    grids = (homography_grid(part, (64, 64), path.device) for part in path.split(64))
    return min(float(in_view(grid).float().mean((1, 2)).min()) for grid in grids)


def _support(track: CameraTrack) -> float:
    """How much textured backdrop stayed aligned, from 0 to 1."""
    rows, columns = track.backdrop.shape
    prior = backdrop_prior(rows, columns, track.backdrop.device)
    return float((track.backdrop**2 * prior).sum() / prior.sum())


def _surrounds_subject(track: CameraTrack) -> bool:
    """Whether what was tracked reaches the top and both sides, as a subject does not."""
    aligned, depth = track.backdrop**2, min(track.backdrop.shape) // 6
    edges = aligned[:depth], aligned[:, :depth], aligned[:, -depth:]
    return all(edge.mean() >= MIN_BACKDROP for edge in edges)


def _sliding_share(proxy: Proxy, shot: range, track: CameraTrack, displacement: Tensor) -> float:
    """Parallax: the share of the picture that, once locked, still slides at the camera's pace.

    The meter cannot tell this. Between consecutive frames, a slow camera's parallax is smaller
    than a subject's motion along the same lines.
    """
    furthest, device = int(displacement.argmax()), track.path.device
    drift = displacement[furthest]
    keys = [
        int((displacement[: furthest + 1] >= drift * part / DRIFT_PARTS).int().argmax())
        for part in range(DRIFT_PARTS + 1)
    ]
    pictures = proxy.pictures(shot[key] for key in keys)
    size, cells = pictures.shape[-2:], cells_of(pictures.shape)
    locked = sample(pictures, homography_grid(track.path[keys], size, device))
    flows = estimate_flow(Pyramid.of(locked[:, 0]))
    total = flows.sum(0, True)
    pace = (displacement[keys].diff() / drift)[:, None, None, None]
    slide, unevenness = magnitude(total), magnitude(flows - pace * total).sum(0)
    far = slide > max(MIN_SLIDE, MIN_SLIDE_OF_DRIFT * float(drift)) * min(size) / 100
    # The flow can slip along a repeating pattern that the track has aligned.
    slides = far & (unevenness < MAX_UNEVENNESS * slide) & (track.backdrop < ALIGNED_BACKDROP)
    seen = in_view(homography_grid(track.path[keys], cells, device)).all(0)
    weight = seen * backdrop_prior(*cells, device)
    return float((slides * weight).sum() / (weight.sum() + 1e-6))


def _unfillable(proxy: Proxy, shot: range, path: Tensor) -> Tensor:
    """(h, w): the pixels that some frame lacks while something changes just inside its edge."""
    first = proxy.pictures(shot[:1])
    size = first.shape[-2:]
    inner = 1 - pixel_size(*size, first.device)
    # Resampling alone changes an edge as much as a move of a third of a pixel would.
    allowed = MAX_FILL_CHANGE + torch.hypot(*torch.gradient(first[0, 0])) / 3
    allowed = gaussian_blur(allowed, sigma=1.0)
    unfillable = torch.zeros(size, dtype=torch.bool)
    for batch in map(list, batches(range(1, len(shot)))):
        grid = homography_grid(path[batch], size, first.device)
        change = sample(proxy.pictures(shot[index] for index in batch), grid) - first
        changed = gaussian_blur(change[:, 0].abs_() * in_view(grid / inner), sigma=1.0) > allowed
        # A blur is a fast dilation here: by the seam's width, and then by one pixel.
        near_change = gaussian_blur(changed.float(), SEAM_WIDTH / KERNEL_RADIUS) > 0
        missing = gaussian_blur((~in_view(grid)).float(), sigma=0.4) > 0
        unfillable |= (near_change & missing).any(0)
    return unfillable


def _largest_window(unfillable: Tensor) -> Tensor | None:
    """The transform to the largest, most central crop of the same aspect that avoids the mask."""
    height, width = unfillable.shape
    integral = F.pad(unfillable.int().cumsum(0).cumsum(1), (1, 0, 1, 0))
    for cropped in range(int(MAX_CROP * max(height, width)) + 1):
        scale = 1 - cropped / max(height, width)
        rows, columns = (math.ceil(scale * side - 1e-3) for side in (height, width))
        strips = integral[rows:] - integral[: height + 1 - rows]
        free = (strips[:, columns:] == strips[:, : width + 1 - columns]).nonzero()
        if len(free):
            centres = (2 * free + torch.tensor([rows, columns])) / torch.tensor([height, width]) - 1
            y, x = centres[centres.square().sum(1).argmin()].tolist()
            return torch.tensor([[scale, 0, x], [0, scale, y], [0, 0, 1]], dtype=torch.float64)
    return None
