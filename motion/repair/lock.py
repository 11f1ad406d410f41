"""Decide whether a shot's camera can be locked, and how little it must be cropped."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..meter import Measurement
from ..vision.camera import inner_scale, mean_displacement
from ..vision.flow import Pyramid, estimate_flow
from ..vision.maps import backdrop_prior
from ..vision.resample import gaussian_pool
from ..vision.warp import homography_grid, in_view, sample
from .proxy import Proxy, batches
from .tracking import CERTAIN_DRIFT, CameraTrack, track_camera

MOST_CROP = 0.25  # of the width and of the height
MOST_FILLED = 0.4  # of a frame: any more, and the clip is mostly a still picture
FIXED = 0.3  # percent of the short side: a smaller drift is not worth resampling for
LEAST_BACKDROP = 0.03
AMPLE_BACKDROP = 0.1  # enough to show a drift that is too slow for the meter
MOST_PARALLAX = 0.2
IN_PLACE = 0.4  # of `Track.backdrop`: what slid by over a working pixel stays under this
RESTLESS = 0.025  # a place whose brightness has changed by this much cannot be filled from earlier
NEAR_SEAM = 3.5  # working pixels: a little more than the fill's fade

ALREADY_FIXED = "it is already fixed"
TOO_FAR = f"it moves so far that a lock would crop over {MOST_CROP:.0%} of the picture"
NO_BACKDROP = (
    "too little of the backdrop keeps its shape to hold on to. "
    "The camera may orbit or travel, or the backdrop may be blank, hidden or changing"
)
PARALLAX = "it orbits or travels, so near things slide past far ones, which no warp can undo"


@dataclass(frozen=True)
class Lock:
    shot: range
    drift: float  # the furthest that the picture gets, in percent of the short side
    reason: str | None = None  # why the shot is left as it is
    views: Tensor | None = None  # (frames, 3, 3), from the locked picture to each frame
    crop: float = 0.0
    filled: float = 0.0  # the largest share of a frame that comes from earlier ones


def plan_lock(proxy: Proxy, motion: Measurement, shot: range) -> Lock:
    # Black bars stay where they are, so places are those of the picture inside them.
    guess = motion.camera_path(torch.tensor(shot) / proxy.fps).double()
    guess = guess / inner_scale(proxy.bars, guess)
    guess = guess @ guess[0].inverse()
    size = proxy.pictures(shot[:1]).shape[-2:]
    guessed = float(mean_displacement(guess, size).max())
    if _shown(guess).min() < 0.5:
        return Lock(shot, guessed, TOO_FAR)

    tracked = track_camera(proxy, shot, guess)
    moved, support = mean_displacement(tracked.path, size), _support(tracked)
    drift = float(moved.max())
    if drift < FIXED and guessed < CERTAIN_DRIFT:
        return Lock(shot, drift, ALREADY_FIXED)
    # Where the meter and the track disagree, either may have followed the subject.
    unseen = guessed < FIXED and support < AMPLE_BACKDROP
    if unseen and drift < CERTAIN_DRIFT:
        return Lock(shot, guessed, ALREADY_FIXED)
    disputed = unseen or (guessed >= CERTAIN_DRIFT and drift < guessed / 3)
    sure = drift >= CERTAIN_DRIFT and _surrounds(tracked)
    if not support >= LEAST_BACKDROP or (disputed and not sure):
        return Lock(shot, guessed, NO_BACKDROP)
    if _parallax(proxy, shot, tracked, moved) > max(MOST_PARALLAX, 4 * support):
        return Lock(shot, drift, PARALLAX)

    window = _largest_window(_unfillable(proxy, shot, tracked.path))
    if window is None:
        return Lock(shot, drift, TOO_FAR)
    views = tracked.path @ window
    filled = 1 - float(_shown(views).min())
    if filled > MOST_FILLED:
        return Lock(shot, drift, TOO_FAR)
    return Lock(shot, drift, None, views, 1 - float(window[0, 0]), filled)


def _shown(path: Tensor) -> Tensor:
    """The share of the picture that each frame has."""
    return torch.cat(
        [
            in_view(homography_grid(part, (64, 64), path.device)).float().mean((1, 2))
            for part in path.split(64)
        ]
    )


def _support(tracked: CameraTrack) -> float:
    """How much backdrop there is to hold on to, from 0 to 1."""
    rows, columns = tracked.backdrop.shape
    prior = backdrop_prior(rows, columns, tracked.backdrop.device)
    return float((tracked.backdrop**2 * prior).sum() / prior.sum())


def _surrounds(tracked: CameraTrack) -> bool:
    """The backdrop reaches the top and both sides, as a subject does not."""
    held, depth = tracked.backdrop**2, min(tracked.backdrop.shape) // 6
    edges = held[:depth], held[:, :depth], held[:, -depth:]
    return all(edge.mean() >= LEAST_BACKDROP for edge in edges)


def _parallax(proxy: Proxy, shot: range, tracked: CameraTrack, moved: Tensor) -> float:
    """The share of the picture that, once locked, still slides in step with the camera."""
    path, furthest = tracked.path, int(moved.argmax())
    stops = [
        int((moved[: furthest + 1] >= moved[furthest] * n / 4).int().argmax()) for n in range(5)
    ]
    pictures = proxy.pictures(shot[stop] for stop in stops)
    size = pictures.shape[-2:]
    pyramid = Pyramid.of(sample(pictures, homography_grid(path[stops], size, path.device))[:, 0])
    flows = estimate_flow(pyramid)
    total = flows.sum(0)
    shares = (moved[stops].diff() / moved[furthest])[:, None, None, None]
    slide, astray = torch.hypot(*total), torch.hypot(*(flows - shares * total).unbind(1)).sum(0)
    least = max(1.0, 0.25 * float(moved[furthest])) * min(size) / 100
    rows, columns = slide.shape
    seen = in_view(homography_grid(path[stops], (rows, columns), path.device)).all(0)
    weight = seen * backdrop_prior(rows, columns, path.device)
    # The flow slips along a pattern that repeats, though the track has it in place.
    slides = (slide > least) & (astray < 0.6 * slide) & (tracked.backdrop < IN_PLACE)
    return float((slides * weight).sum() / (weight.sum() + 1e-6))


def _unfillable(proxy: Proxy, shot: range, path: Tensor) -> Tensor:
    """(h, w): the places that some frame lacks, while something changes just inside its edge."""
    first = proxy.pictures(shot[:1])
    size = first.shape[-2:]
    inner = 1 - 2 / torch.tensor(size[::-1])[:, None, None]
    # Resampling alone changes an edge as much as a move of a third of a pixel would.
    allowed = RESTLESS + torch.hypot(*torch.gradient(first[0, 0])) / 3
    allowed = gaussian_pool(allowed, size, 1.0)
    bad = torch.zeros(size, dtype=torch.bool)
    for batch in map(list, batches(range(1, len(shot)))):
        grid = homography_grid(path[batch], size, first.device)
        change = sample(proxy.pictures(shot[index] for index in batch), grid) - first
        restless = gaussian_pool(change[:, 0].abs_() * in_view(grid / inner), size, 1.0) > allowed
        near = gaussian_pool(restless.float(), size, NEAR_SEAM / 3.5) > 0
        # A pixel is lacking if any of it is.
        lacking = gaussian_pool((~in_view(grid)).float(), size, 0.4) > 0
        bad |= (near & lacking).any(0)
    return bad


def _largest_window(bad: Tensor) -> Tensor | None:
    """The transform to the largest, most central window of the picture's shape with nothing bad."""
    height, width = bad.shape
    sums = F.pad(bad.int().cumsum(0).cumsum(1), (1, 0, 1, 0))
    for cropped in range(int(MOST_CROP * max(height, width)) + 1):
        scale = 1 - cropped / max(height, width)
        rows, columns = (min(side, int(scale * side + 0.999)) for side in (height, width))
        strips = sums[rows:] - sums[: height + 1 - rows]
        free = (strips[:, columns:] == strips[:, : width + 1 - columns]).nonzero()
        if len(free):
            centres = (2 * free + torch.tensor([rows, columns])) / torch.tensor([height, width]) - 1
            y, x = centres[centres.square().sum(1).argmin()].tolist()
            return torch.tensor([[scale, 0, x], [0, scale, y], [0, 0, 1]], dtype=torch.float64)
    return None
