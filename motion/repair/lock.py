"""Decide whether a shot's camera can be locked, and find the smallest crop that allows it."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..frames import BLANK_CONTRAST
from ..meter import Measurement
from ..vision.camera import homographies
from ..vision.resample import KERNEL_RADIUS, gaussian_blur
from ..vision.warp import homography_grid, in_view, pixel_size, sample
from .camera import MAX_CROP, MIN_MAJORITY, MIN_SUPPORT, CameraFix
from .proxy import Proxy, batches
from .tracking import Backdrop, find_backdrop, follow_backdrop, interpolate

MIN_DRIFT = 0.3  # percent of the short side: less is not worth resampling for
MAX_FILLED = 0.4  # of a frame: any more, and the clip is mostly a still picture
MAX_BRIDGED_SECONDS = 0.5  # for which the backdrop may be hidden

# With a backdrop of less than ample support, much of the picture must come to rest with it.
AMPLE_SUPPORT, MIN_STILLED = 0.1, 0.35
MIN_STILL_SUPPORT = 0.25  # of the best path's support: what stands still anyway is the backdrop

MAX_FILL_CHANGE = 0.025  # brightness: a pixel that changed by more cannot be filled from earlier
SEAM_WIDTH = 3.5  # working pixels: a little more than `fill_border` feathers

ALREADY_FIXED = "it is already fixed"
TOO_FAR = f"it moves so far that a lock would crop over {MAX_CROP:.0%} of the picture"
NO_BACKDROP = (
    "too little of the backdrop keeps its shape to hold on to. "
    "The camera may orbit or travel, or the backdrop may be blank, hidden or changing"
)
PARALLAX = (
    "too much of the picture would still slide about. The camera may orbit or travel, "
    "which no warp can undo, or the subject may fill the frame"
)


def plan_lock(
    proxy: Proxy, motion: Measurement, shot: range, subject_mask: Tensor | None = None
) -> CameraFix:
    """Hold a shot on its first good frame. `subject_mask` marks what not to hold on to."""
    flashed = _flashed_frames(proxy, motion, shot)
    frames = [index for index in shot if index not in flashed]
    backdrop = find_backdrop(proxy, frames, subject_mask) if frames else None
    if backdrop is None or backdrop.support < MIN_SUPPORT:
        return CameraFix(shot, 0.0, NO_BACKDROP)

    terms, seen = follow_backdrop(proxy, frames, backdrop)
    known, size = torch.tensor(frames)[seen], backdrop.patches.size
    path = homographies(interpolate(terms[seen], known.tolist(), shot).double(), size)
    good_path = path[[index - shot.start for index in frames]]
    drift = backdrop.largest_shift(terms[seen])
    if _least_overlap(path) < (1 - MAX_FILLED) * (1 - MAX_CROP) ** 2:
        return CameraFix(shot, drift, TOO_FAR)
    if _longest_gap(seen) > MAX_BRIDGED_SECONDS * proxy.fps:
        return CameraFix(shot, drift, NO_BACKDROP)
    if drift < MIN_DRIFT:
        return CameraFix(shot, drift, ALREADY_FIXED)
    if reason := _objection(backdrop):
        return CameraFix(shot, drift, reason)

    window = _largest_window(_unfillable(proxy, frames, good_path))
    if window is None or (filled := 1 - _least_overlap(good_path @ window)) > MAX_FILLED:
        return CameraFix(shot, drift, TOO_FAR)
    return CameraFix(shot, drift, None, path @ window, 1 - float(window[0, 0]), filled, flashed)


def _flashed_frames(proxy: Proxy, motion: Measurement, shot: range) -> frozenset[int]:
    """The frames of the meter's flashes, and those that are blank, as at the end of a fade."""
    contrast = torch.cat([proxy.read(batch).std((1, 2, 3)) for batch in batches(shot)])
    blank = contrast < BLANK_CONTRAST * contrast.quantile(0.75)
    flashed = {index for index, is_blank in zip(shot, blank.tolist(), strict=True) if is_blank}
    for kind, start, end in motion.events:
        if kind == "flash":
            flashed.update(range(round(start * proxy.fps), round(end * proxy.fps)))
    return frozenset(flashed.intersection(shot))


def _longest_gap(seen: Tensor) -> int:
    """The most frames in a row that are not `seen`."""
    return int(F.pad(seen, (1, 1), value=True).nonzero()[:, 0].diff().max()) - 1


def _objection(backdrop: Backdrop) -> str | None:
    """The lock's check of itself: it must still far more of the picture than it sets moving."""
    is_backdrop = backdrop.support >= AMPLE_SUPPORT or backdrop.stilled >= MIN_STILLED
    if is_backdrop and backdrop.stilled >= MIN_MAJORITY * backdrop.set_moving:
        return None
    is_fixed = backdrop.still_support >= MIN_STILL_SUPPORT * backdrop.support
    return ALREADY_FIXED if is_fixed else PARALLAX


def _least_overlap(path: Tensor) -> float:
    """The smallest share of the picture that any frame shows."""
    grids = (homography_grid(part, (64, 64), path.device) for part in path.split(64))
    return min(float(in_view(grid).float().mean((1, 2)).min()) for grid in grids)


def _unfillable(proxy: Proxy, frames: Sequence[int], path: Tensor) -> Tensor:
    """(h, w): the pixels that some frame lacks while something changes just inside its edge."""
    first = proxy.pictures(frames[:1])
    size = first.shape[-2:]
    inner = 1 - pixel_size(*size, first.device)
    # Resampling alone changes an edge as much as a move of a third of a pixel would.
    allowed = MAX_FILL_CHANGE + torch.hypot(*torch.gradient(first[0, 0])) / 3
    allowed = gaussian_blur(allowed, sigma=1.0)
    unfillable = torch.zeros(size, dtype=torch.bool)
    for batch in map(list, batches(range(1, len(frames)))):
        grid = homography_grid(path[batch], size, first.device)
        change = sample(proxy.pictures(frames[index] for index in batch), grid) - first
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
