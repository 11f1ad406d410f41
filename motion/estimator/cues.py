"""What the estimator's network sees: local signs of motion between frames, on a small grid.

These fixed steps stand in for the early layers of a large backbone, so that a small network
learns from few clips. They know nothing of cameras or objects. They are part of the estimator's
file format, which is why they do not use the meter's flow: that is free to improve.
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
from ..vision.resample import gaussian_pool, upsample
from ..vision.warp import flow_grid, sample_zero_padded

GRID = 16
VECTORS = 3  # the first channels are (x, y) vectors; the rest have no direction
CHANNELS = 2 * VECTORS + 6

_BATCH = 8
_PIXELS = (16, 8, 4, 2, 1)  # working pixels to a pixel of each level, coarse to fine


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
        ticks = torch.tensor(times, dtype=torch.float64).diff().float() * WORKING_FPS
        yield _cues(grey, ticks.to(grey.device))


def reorient(cues: Tensor, *, mirror: bool, flip: bool, transpose: bool) -> Tensor:
    """The cues of the same clip mirrored, upside down or transposed, which moves just as much."""
    x, y, plain = (
        cues[..., 0 : 2 * VECTORS : 2, :, :],
        cues[..., 1 : 2 * VECTORS : 2, :, :],
        cues[..., 2 * VECTORS :, :, :],
    )
    x, y = -x if mirror else x, -y if flip else y
    vectors = torch.stack((y, x) if transpose else (x, y), -3).flatten(-4, -3)
    cues = torch.cat([vectors, plain], -3).flip([-1] * mirror + [-2] * flip)
    return cues.mT if transpose else cues


def _cues(grey: Tensor, ticks: Tensor) -> Tensor:
    height, width = grey.shape[-2:]
    shift = grey.new_zeros(len(grey) - 1, 2, 1, 1)
    for pixel in _PIXELS:
        size = height // pixel, width // pixel
        cells = height // max(pixel, 4), width // max(pixel, 4)
        detail = _detail(gaussian_pool(grey, size, 0.55 * pixel) if pixel > 1 else grey, cells)
        shift = upsample(shift, cells) if shift.shape[-1] > 1 else shift.expand(-1, -1, *cells)
        for _ in range(1 if pixel == 1 else 2):
            shift = pixel * _refine(detail, shift / pixel)

    first, second = detail[:-1], detail[1:]
    moved = sample_zero_padded(second, flow_grid(upsample(shift, size)))
    energies = torch.stack([first, second - first, moved - first], 1).square()
    speed = _on_grid(shift) / ticks[:, None, None, None]
    # Against the typical vector, so that an object looks the same whatever the pan.
    relative = speed - speed.flatten(2).quantile(0.5, dim=2)[..., None, None]
    lengths = torch.stack([speed.norm(dim=1), relative.norm(dim=1)], 1)
    logarithmic = torch.asinh(lengths / 0.1) / 3
    directions = speed / (lengths[:, :1] + 1e-6), relative / (lengths[:, 1:] + 1e-6)
    return torch.cat(
        [
            directions[0] * logarithmic[:, :1],
            torch.asinh(relative / 0.5) / 2,
            relative / 6,
            logarithmic,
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


def _detail(grey: Tensor, cells: tuple[int, int]) -> Tensor:
    """Brightness and contrast evened out, so that flicker is not motion."""
    size = grey.shape[-2:]
    window = 1.5 * size[0] / cells[0]
    detail = grey - upsample(gaussian_pool(grey, cells, window), size)
    return detail * upsample(
        (gaussian_pool(detail.square(), cells, 1.5 * window) + 2e-4).rsqrt(), size
    )


def _refine(detail: Tensor, shift: Tensor) -> Tensor:
    """One damped Gauss-Newton step on each cell's shift, in this level's pixels."""
    size, cells = detail.shape[-2:], shift.shape[-2:]
    dense = upsample(shift, size)
    moved = sample_zero_padded(detail[1:], flow_grid(dense))
    dy, dx = torch.gradient((moved + detail[:-1]) / 2, dim=(1, 2))
    along = detail[:-1] - moved + dx * dense[:, 0] + dy * dense[:, 1]
    products = torch.stack([dx * dx, dx * dy, dy * dy, dx * along, dy * along], 1)
    xx, xy, yy, x, y = gaussian_pool(products, cells, 1 + 0.6 * size[0] / cells[0]).unbind(1)
    damping = 0.01
    xx, yy, x, y = xx + damping, yy + damping, x + damping * shift[:, 0], y + damping * shift[:, 1]
    solved = torch.stack([yy * x - xy * y, xx * y - xy * x], 1) / (xx * yy - xy * xy)[:, None]
    return shift + (solved - shift).clamp(-1, 1)
