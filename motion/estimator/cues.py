"""The network's input: local flow, warping errors and brightness, on a small grid.

These fixed features stand in for the early layers of a large backbone, so that a small network
learns from few clips. Their values are part of the estimator's file format. That is why they have
a pyramid and constants of their own, and do not call the meter's flow, which is free to improve.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

import torch
from torch import Tensor
from torch.nn import functional as F

from ..frames import (
    WORKING_FPS,
    WORKING_SIDE,
    TimedFrame,
    at_working_rate,
    block_average,
    crop_and_resize,
    find_bars,
    validate_frames,
)
from ..vision.flow import lucas_kanade_step, structure_tensor
from ..vision.resample import gaussian_pool, upsample
from ..vision.warp import flow_grid, sample_zero_padded

GRID = 16  # cells on each side
VECTORS = 3  # the first channels are (x, y) vectors; the rest have no direction
CHANNELS = 2 * VECTORS + 6

_BATCH = 8  # pairs
_SCALES = (16, 8, 4, 2, 1)  # working pixels per pixel of each level, coarse to fine
_CELL = 4  # working pixels, at the least
_MIN_VARIANCE = 2e-4  # squared brightness: fainter texture is not amplified
_DAMPING = 0.01  # squared gradient per pixel of a level


def stream_cues(
    timed_frames: Iterable[TimedFrame], device: torch.device | str | None = None
) -> Iterator[Tensor]:
    """(pairs, CHANNELS, GRID, GRID) cues, a second of the clip at a time."""
    small = (
        (seconds, block_average(frame, WORKING_SIDE, colour=False))
        for seconds, frame in at_working_rate(validate_frames(timed_frames))
    )
    batch = [next(small)]
    while len(batch := [batch[-1], *islice(small, _BATCH)]) > 1:
        times, pictures = zip(*batch, strict=True)
        frames = torch.stack(pictures).cpu()  # Apple's GPUs have no antialiased resize
        grey = crop_and_resize(frames, find_bars(frames), WORKING_SIDE)[:, 0].to(device)
        intervals = torch.tensor(times, dtype=torch.float64).diff().float() * WORKING_FPS
        yield _cues(grey, intervals.to(grey.device))


def reorient(cues: Tensor, *, mirror: bool, flip: bool, transpose: bool) -> Tensor:
    """For augmentation: the cues of the same clip mirrored, upside down or transposed."""
    x, y = cues[..., 0 : 2 * VECTORS : 2, :, :], cues[..., 1 : 2 * VECTORS : 2, :, :]
    scalars = cues[..., 2 * VECTORS :, :, :]
    x, y = -x if mirror else x, -y if flip else y
    vectors = torch.stack((y, x) if transpose else (x, y), -3).flatten(-4, -3)
    cues = torch.cat([vectors, scalars], -3).flip([-1] * mirror + [-2] * flip)
    return cues.mT if transpose else cues


def _cues(grey: Tensor, intervals: Tensor) -> Tensor:
    """`intervals` are the pairs' durations, in frames at the working rate."""
    height, width = grey.shape[-2:]
    flow = grey.new_zeros(len(grey) - 1, 2, 1, 1)
    for scale in _SCALES:
        size = height // scale, width // scale
        cells = height // max(scale, _CELL), width // max(scale, _CELL)
        detail = _normalised(gaussian_pool(grey, size, 0.55 * scale) if scale > 1 else grey, cells)
        flow = upsample(flow, cells) if flow.shape[-1] > 1 else flow.expand(-1, -1, *cells)
        for _ in range(1 if scale == 1 else 2):
            flow = scale * _refine(detail, flow / scale)

    first, second = detail[:-1], detail[1:]
    warped = sample_zero_padded(second, flow_grid(upsample(flow, size)))
    energies = torch.stack([first, second - first, warped - first], 1).square()
    velocity = _on_grid(flow) / intervals[:, None, None, None]
    # Less the median vector, so that an object looks the same whatever the pan.
    relative = velocity - velocity.flatten(2).quantile(0.5, dim=2)[..., None, None]
    speeds = torch.stack([velocity.norm(dim=1), relative.norm(dim=1)], 1)
    # The divisors bring each channel to about -1..1.
    log_speeds = torch.asinh(speeds / 0.1) / 3
    return torch.cat(
        [
            velocity / (speeds[:, :1] + 1e-6) * log_speeds[:, :1],
            torch.asinh(relative / 0.5) / 2,
            relative / 6,
            log_speeds,
            _on_grid(energies).sqrt(),
            _on_grid(grey[:-1, None]),
        ],
        1,
    )


def _on_grid(planes: Tensor) -> Tensor:
    """Adaptive average pooling, as matrices: Apple's GPUs pool only by whole factors."""
    rows, columns = (
        F.adaptive_avg_pool1d(torch.eye(length), GRID).to(planes) for length in planes.shape[-2:]
    )
    return rows.T @ planes @ columns


def _normalised(grey: Tensor, cells: tuple[int, int]) -> Tensor:
    """Local contrast normalisation, so that flicker is not motion."""
    size = grey.shape[-2:]
    window = 1.5 * size[0] / cells[0]
    detail = grey - upsample(gaussian_pool(grey, cells, window), size)
    variance = gaussian_pool(detail.square(), cells, 1.5 * window)
    return detail * upsample((variance + _MIN_VARIANCE).rsqrt(), size)


def _refine(detail: Tensor, flow: Tensor) -> Tensor:
    """A Lucas-Kanade step on the mean of both frames' gradients, in this level's pixels."""
    size, cells = detail.shape[-2:], flow.shape[-2:]
    window = 1 + 0.6 * size[0] / cells[0]
    dense = upsample(flow, size)
    warped = sample_zero_padded(detail[1:], flow_grid(dense))
    dy, dx = torch.gradient((warped + detail[:-1]) / 2, dim=(1, 2))
    difference = detail[:-1] - warped + dx * dense[:, 0] + dy * dense[:, 1]
    gradient = torch.stack([dx, dy], 1)
    structure = structure_tensor(gradient, cells, window)
    return lucas_kanade_step(
        flow, gradient, structure, difference, window=window, damping=_DAMPING, max_step=1
    )
