"""Optical flow without weights: a coarse block search, refined by Lucas-Kanade.

A flow is (pairs, 2, rows, columns): x and y in working pixels, one vector for each 4x4 cell.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .maps import CELL, median3
from .resample import gaussian_pool, local_linear_blur, upsample
from .warp import flow_grid, sample_zero_padded

REACH = 6  # cells searched to each side of the whole picture's shift
FAINT = 0.008  # contrast below this, 2 levels of 255, is not amplified
DAMPING = 0.004  # where the squared gradient is smaller, the previous estimate stands


def gradient(planes: Tensor, pixel: int) -> Tensor:
    """(N, 2, h, w): x and y slopes per working pixel, of planes whose pixel spans `pixel`."""
    slopes = planes.new_zeros(len(planes), 2, *planes.shape[-2:])
    torch.sub(planes[:, :, 2:], planes[:, :, :-2], out=slopes[:, 0, :, 1:-1])
    torch.sub(planes[:, 2:], planes[:, :-2], out=slopes[:, 1, 1:-1])
    return slopes.mul_(0.5 / pixel)


@dataclass
class Level:
    """One resolution of (pairs + 1) consecutive frames, with brightness and contrast evened out."""

    detail: Tensor
    broad: Tensor  # the shading that the detail leaves out
    contrast: Tensor  # per frame and cell
    pixel: int  # working pixels per pixel
    window: float  # sigma of a cell's window, in pixels

    @classmethod
    def of(cls, grey: Tensor, pixel: int, window: float) -> "Level":
        size = grey.shape[-2:]
        coarse = size[0] * pixel // CELL, size[1] * pixel // CELL
        broad = local_linear_blur(grey, 1.1 * window)
        detail = grey - broad
        contrast = (gaussian_pool(detail.square(), coarse, 1.5 * window) + FAINT**2).sqrt()
        return cls(detail.mul_(upsample(1 / contrast, size)), broad, contrast, pixel, window)

    @property
    def cells(self) -> tuple[int, int]:
        height, width = self.detail.shape[-2:]
        return height * self.pixel // CELL, width * self.pixel // CELL

    def average(self, planes: Tensor) -> Tensor:
        return gaussian_pool(planes, self.cells, self.window)

    @cached_property
    def energy(self) -> Tensor:
        """Per frame and cell: near 1 on texture, near 0 where the picture is blank."""
        return self.average(self.detail.square())

    @cached_property
    def gradient(self) -> Tensor:
        return gradient(self.detail[:-1], self.pixel)

    @cached_property
    def structure(self) -> Tensor:
        """The xx, xy and yy entries of each cell's structure tensor."""
        x, y = self.gradient.unbind(1)
        return torch.stack([self.average(a * b) for a, b in ((x, x), (x, y), (y, y))], 1)

    @property
    def directions(self) -> Tensor:
        """`structure` scaled to a trace of 1: in which directions each cell can show motion."""
        return self.structure / (self.structure[:, :1] + self.structure[:, 2:] + 1e-9)

    def _difference(self, dense_flow: Tensor) -> Tensor:
        grid = flow_grid(dense_flow, 1 / self.pixel)
        return sample_zero_padded(self.detail[1:], grid).sub_(self.detail[:-1])

    def mismatch(self, flow: Tensor) -> Tensor:
        """Per cell, the mean squared difference that is left after following `flow`."""
        return self.average(self._difference(upsample(flow, self.detail.shape[-2:])).square_())

    def refine(self, flow: Tensor) -> Tensor:
        """One Lucas-Kanade step, each pixel linearised about its own vector."""
        dense = upsample(flow, self.detail.shape[-2:])
        along = self._difference(dense).neg_()
        along.addcmul_(self.gradient[:, 0], dense[:, 0]).addcmul_(self.gradient[:, 1], dense[:, 1])
        damping = DAMPING / self.pixel**2
        x, y = (self.average(self.gradient * along[:, None]) + damping * flow).unbind(1)
        xx, xy, yy = self.structure.unbind(1)
        xx, yy = xx + damping, yy + damping
        solved = torch.stack([yy * x - xy * y, xx * y - xy * x], 1) / (xx * yy - xy * xy)[:, None]
        return flow + (solved - flow).clamp_(-1.5 * self.pixel, 1.5 * self.pixel)


@dataclass(frozen=True)
class Pyramid:
    """Working frames at a half and a quarter of their size."""

    fine: Level
    coarse: Level

    @classmethod
    def of(cls, grey: Tensor, softness: float = 1.0) -> "Pyramid":
        """`softness` widens the windows, for frames that were enlarged and have no fine detail."""
        height, width = grey.shape[-2:]
        half = gaussian_pool(grey, (height // 2, width // 2), 0.9)
        quarter = gaussian_pool(half, (height // 4, width // 4), 1.1)
        return cls(Level.of(half, 2, 1.8 * softness), Level.of(quarter, 4, 2.0))


def estimate_flow(pyramid: Pyramid) -> Tensor:
    flow = median3(_search(pyramid.coarse))
    flow = flow.repeat_interleave(2, -1).repeat_interleave(2, -2)
    flow = _adopt_neighbours(pyramid.coarse, pyramid.coarse.refine(flow))
    return pyramid.fine.refine(median3(pyramid.fine.refine(flow)))


def _picture_shifts(detail: Tensor) -> list[list[int]]:
    """Per pair, the (y, x) shift at which the two frames correlate best."""
    height, width = detail.shape[-2:]
    spectrum = torch.fft.rfft2(detail)
    cross = spectrum[1:] * spectrum[:-1].conj()
    surface = torch.fft.irfft2(cross / (cross.abs() + 1e-6).sqrt(), s=(height, width))
    return [
        [
            (peak // width + height // 2) % height - height // 2,
            (peak + width // 2) % width - width // 2,
        ]
        for peak in surface.flatten(1).argmax(1).tolist()
    ]


def _search(level: Level) -> Tensor:
    """The best whole-cell shift for each block of 2x2 cells."""
    height, width = level.cells
    steps = torch.arange(-REACH, REACH + 1).to(level.detail)
    offsets = torch.cartesian_prod(steps, steps)
    # Of equal matches, as along an edge or on a blank, the nearest wins.
    toll = -0.03 * offsets.norm(dim=1)[:, None, None]
    margin = max(height, width) // 2 + REACH
    padded = F.pad(level.detail[1:], (margin,) * 4)
    best = []
    shifts = _picture_shifts(level.detail)
    for first, second, (y, x) in zip(level.detail[:-1], padded, shifts, strict=True):
        top, left = margin + y - REACH, margin + x - REACH
        area = second[top : top + height + 2 * REACH, left : left + width + 2 * REACH]
        # Two cells of each block, on its diagonal, match as surely as all four.
        even, odd = (_differences(first, area, corner) for corner in (0, 1))
        cost = gaussian_pool(even.square_().addcmul_(odd, odd), even.shape[-2:], level.window / 2)
        best.append(_argmax(toll - cost))
    cells = offsets[torch.stack(best)] + offsets.new_tensor(shifts)[:, None, None]
    return cells.flip(-1).movedim(-1, 1) * CELL


def _differences(first: Tensor, area: Tensor, corner: int) -> Tensor:
    """(shifts, blocks down, blocks across): one corner of each block against all of `area`."""
    height, width = first.shape
    # Packed first, so that the subtraction runs over long stretches of adjacent memory.
    columns = area.unfold(1, width, 1)[..., corner::2]
    packed = columns.unflatten(0, (-1, 2)).permute(1, 2, 0, 3).contiguous()
    blocks = first[corner::2, corner::2].contiguous()
    result = first.new_empty(2 * REACH + 1, 2 * REACH + 1, *blocks.shape)
    for parity in (0, 1):
        row, rows = parity + corner, result[parity::2]
        moved = packed[row % 2, :, row // 2 :].unfold(1, height // 2, 1)[:, : len(rows)]
        torch.sub(moved.permute(1, 0, 3, 2), blocks, out=rows)
    return result.flatten(0, 1)


def _argmax(scores: Tensor) -> Tensor:
    """`scores.argmax(0)`, which torch does not vectorise, by pooling, which it does."""
    column = scores.flatten(1)[None, :, None].permute(0, 3, 1, 2)
    best: Tensor = F.max_pool2d(column, (len(scores), 1), return_indices=True)[1]
    return best.view(scores.shape[1:])


def _adopt_neighbours(level: Level, flow: Tensor, distance: int = 3) -> Tensor:
    """Give each cell a nearby cell's vector, or none, where that matches better."""
    height, width = level.cells
    padded = F.pad(flow, (distance,) * 4, mode="replicate")
    corners = ((0, distance), (2 * distance, distance), (distance, 0), (distance, 2 * distance))
    candidates = [padded[..., y : y + height, x : x + width] for y, x in corners]
    least = level.mismatch(flow)
    for candidate in (*candidates, torch.zeros_like(flow)):
        mismatch = level.mismatch(candidate)
        flow = torch.where((mismatch < least)[:, None], candidate, flow)
        least = torch.minimum(least, mismatch)
    return flow


def raft_flow(model: nn.Module, frames: Tensor) -> Tensor:
    """From (N + 1, 3, h, w) frames in 0..1 to (N, 2, h, w) flows in pixels."""
    frames = frames.clamp(0, 1) * 2 - 1
    # A pair at a time: RAFT keeps a table of every place against every other.
    pairs = zip(frames[:-1].split(1), frames[1:].split(1), strict=True)
    return torch.cat([model(first, second)[-1] for first, second in pairs])
