"""A clip with another subject speed and another camera speed: a reference for the model.

It may be crude, since the model samples on from it. Clips are (T, H, W, 3) on the CPU, and paths
are as in `motion.vision.camera`.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...motion.meter import Measurement
from ...motion.vision.border import fill_border
from ...motion.vision.camera import (
    SIMILARITY_RIDGE,
    camera_flow,
    chain_steps,
    fit_terms,
    homographies,
    terms_of,
)
from ...motion.vision.interpolate import frames_at
from ...motion.vision.maps import magnitude
from ...motion.vision.resample import blur_in_time, gaussian_pool, upsample
from ...motion.vision.warp import as_frame, as_planes, homography_grid, in_view, sample, warp
from .subject import Subject, find_subject, persistence

STEADY = 0.5  # seconds over which the camera's direction is averaged
BRISK = 30.0  # an object speed from which the flow can follow only 1/8 s, and not 1/4
FORESEEN = 0.25  # seconds for which a subject that half keeps its heading may be dragged on
CHANGED = 0.25  # a colour that differs from the first frame's by this much is not still
CELLS = 32  # on the short side of a map of what is still


class Moved(NamedTuple):
    frames: Tensor  # (T, H, W, C). Where nothing is known, the nearest edge is repeated
    known: Tensor  # (T, H, W), 1 where some frame showed that part of the scene


@torch.inference_mode()
def corrected(
    frames: Tensor,
    fps: float,
    motion: Measurement,
    tempo: float,
    camera_speed: float | None,
    course: Measurement | None = None,
    on_frame: Callable[[], None] = lambda: None,
) -> Moved:
    """The subject at `tempo` times its speed, and the camera at `camera_speed`, or as it was.

    The camera goes the way that it does in `course`, by default this clip. The first frame and
    the length stay. What had to be made up is not `known`.
    """
    last, size = len(frames) - 1, frames.shape[1:3]
    stride = max(1, min(last, round(fps / (8 if motion.object_speed > BRISK else 4))))
    numbers = torch.arange(len(frames), dtype=torch.float64)
    path = motion.camera_path(numbers / fps).double()
    new_path = path
    if camera_speed is not None:
        way = (course or motion).camera_path(numbers / fps).double()
        new_path = steady_path(way, fps, size, camera_speed)

    positions = numbers * tempo
    beyond = positions > last + 1e-6
    ends = range(last, max(stride - 1, 2 * last - int(positions[-1]) - 1), -stride)
    ending = [_subject(frames, path, end, end - stride) for end in ends if beyond.any()]
    # Past its last frame a subject is dragged on, or else plays backwards, which cannot tear it.
    goes_on = bool(ending) and persistence(ending) ** (int(beyond.sum()) / fps / FORESEEN) > 0.5
    shown = positions.clamp(max=last) if goes_on else last - (positions % (2 * last) - last).abs()

    # The first and last frames fill the borders: their pictures, then 1 where no subject is.
    donors = {
        end: torch.cat(
            [as_planes(frames[end]), 1 - _subject(frames, path, end, near).mask(size)], 1
        )
        for end, near in ((last, last - stride), (0, stride))
    }
    moved = Moved(torch.empty_like(frames), torch.empty_like(frames[..., 0]))
    old_path = motion.camera_path(shown / fps).double()
    for index, position in enumerate(shown.tolist()):
        on_frame()
        before, to_scene = min(int(position), last - 1), new_path[index, None].inverse()
        view = old_path[index] @ to_scene
        frame = warp(frames_at(frames[before : before + 2], [position - before])[0], view[0])
        known = in_view(homography_grid(view, size, frames.device))[0]
        for end in sorted(donors, key=lambda end: -abs(end - position)):
            grid = homography_grid(path[end] @ to_scene, size, frames.device)
            lent = sample(donors[end], grid)
            usable = (lent[0, 3] > 0.5) & in_view(grid)[0]
            fill_border(frame, view, as_frame(lent[:, :3]), usable)
            known |= usable
        moved.frames[index], moved.known[index] = frame, known
    moved.known[beyond] = 0

    backdrop = _backdrop(donors[0], donors[last], path[last:])
    for index in range(last, 0, -1):  # Backwards, since each looks at the frames before it.
        on_frame()
        view = new_path[index].inverse()
        grid = homography_grid(view[None], size, frames.device)
        scenery, still = sample(backdrop, grid, sharp=True).split([3, 1], 1)
        if goes_on and beyond[index]:
            ahead = float(positions[index] - last) / stride
            picture, busy = _carried_on(frames[last], ending[0], path[last] @ view, ahead)
        else:
            picture = as_planes(moved.frames[index])
            busy = _subject(moved.frames, new_path, index, max(0, index - stride)).mask(size)
            still = still * _alike(picture, scenery)
        # A draft's scenery wobbles and fades, and the backdrop's does not.
        still = still.clamp(0, 1) * (1 - busy.clamp(0, 1)) * in_view(grid)
        moved.frames[index] = as_frame(picture.lerp(scenery, still))
        moved.known[index] = torch.maximum(moved.known[index], still[0, 0])
    return moved


def _backdrop(first: Tensor, last: Tensor, transform: Tensor) -> Tensor:
    """The first donor without its subject, as far as the last shows that, then a plane of where."""
    grid = homography_grid(transform, first.shape[-2:], first.device)
    later, clear = sample(last, grid).split([3, 1], 1)
    uncovered = (1 - first[:, 3:]) * clear * in_view(grid)
    return torch.cat([first[:, :3].lerp(later, uncovered), first[:, 3:] + uncovered], 1)


def steady_path(path: Tensor, fps: float, size: torch.Size, speed: float) -> Tensor:
    """The way that the camera goes, without its shake, at `speed` on the meter's scale."""
    cells = [round(8 * side / min(size)) for side in size]
    flow = camera_flow(terms_of(path[1:] @ path[:-1].inverse(), size).float(), cells).flatten(2)
    isotropic = flow.new_tensor([[1], [0], [1]]).expand(len(flow), 3, flow.shape[-1])
    terms = fit_terms(isotropic, flow, cells, stride=1, ridge=SIMILARITY_RIDGE)
    terms = blur_in_time(terms, STEADY * fps)
    terms[:, 2] += 1e-7  # A camera that has chosen no direction zooms in, leaving nothing to fill.
    own_speed = 100 * fps * magnitude(camera_flow(terms, cells)).mean() / min(size)
    rates = homographies((terms * speed / own_speed).double(), size) - torch.eye(3)
    return chain_steps(torch.linalg.matrix_exp(rates)) @ path[0]


def _subject(frames: Tensor, path: Tensor, index: int, other: int) -> Subject:
    return find_subject(frames[index], frames[other], path[other] @ path[index].inverse())


def _carried_on(frame: Tensor, subject: Subject, view: Tensor, ahead: float) -> list[Tensor]:
    """The frame and its subject's mask, dragged `ahead` times as far as the subject just came."""
    size = frame.shape[:2]
    grid = homography_grid(view[None], size, frame.device)
    grid = grid + ahead * sample(upsample(subject.body_flow(), size), grid)
    planes = torch.cat([as_planes(frame), subject.mask(size)], 1)
    return list(sample(planes, grid, sharp=True).split([3, 1], 1))


def _alike(picture: Tensor, other: Tensor) -> Tensor:
    size = picture.shape[-2:]
    step = max(1, min(size) / CELLS)
    change = gaussian_pool(
        (picture - other).abs().amax(1, True), [round(s / step) for s in size], step / 2
    )
    return upsample((2 - 2 * F.max_pool2d(change, 3, 1, 1) / CHANGED).clamp(0, 1), size)
