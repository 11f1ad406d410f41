"""Dense optical flow without weights: coarse block matching, refined by Lucas-Kanade.

A flow is (pairs, 2, rows, columns): x and y in working pixels, one vector for each cell.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from .maps import CELL, cells_of, median3
from .resample import blur_channels_last, gaussian_pool, local_linear_blur, upsample
from .warp import flow_grid, sample_zero_padded

SEARCH_RADIUS = 6  # cells, to each side of the whole picture's shift
DISTANCE_PENALTY = 0.03  # mismatch per cell of shift, so that the nearest of equal matches wins
NEIGHBOUR_DISTANCE = 3  # cells
MIN_CONTRAST = 0.008  # brightness (2 levels of 255): fainter texture is not amplified
DAMPING = 0.004  # squared gradient per pixel of a level
MAX_STEP = 1.5  # pixels of a level


def central_gradient(planes: Tensor, scale: int = 1) -> Tensor:
    """(N, 2, h, w): x and y slopes per working pixel, where a pixel spans `scale` of those."""
    slopes = planes.new_zeros(len(planes), 2, *planes.shape[-2:])
    torch.sub(planes[:, :, 2:], planes[:, :, :-2], out=slopes[:, 0, :, 1:-1])
    torch.sub(planes[:, 2:], planes[:, :-2], out=slopes[:, 1, 1:-1])
    return slopes.mul_(0.5 / scale)


def structure_tensor(gradient: Tensor, cells: Sequence[int], window: float) -> Tensor:
    """(N, 3, rows, columns): xx, xy and yy of an (N, 2, h, w) gradient, in Gaussian windows."""
    x, y = gradient.unbind(1)
    products = (x, x), (x, y), (y, y)
    return torch.stack([gaussian_pool(a * b, cells, window) for a, b in products], 1)


def normalise_contrast(
    detail: Tensor, cells: Sequence[int], window: float
) -> tuple[Tensor, Tensor]:
    """High-passed planes divided, in place, by their local RMS contrast; and that contrast."""
    contrast = (gaussian_pool(detail.square(), cells, window) + MIN_CONTRAST**2).sqrt()
    return detail.mul_(upsample(1 / contrast, detail.shape[-2:])), contrast


def lucas_kanade_step(
    flow: Tensor,
    gradient: Tensor,
    structure: Tensor,
    difference: Tensor,
    *,
    window: float,
    damping: float,
    max_step: float,
) -> Tensor:
    """One damped step of Lucas and Kanade (1981), from `flow`.

    Each cell's new vector v minimises the window's mean of (gradient . v - difference)^2, plus
    damping |v - flow|^2. So `difference`, (N, h, w), is what the whole vector has to explain: the
    first frame minus the warped second, plus gradient . (the flow that warped it).
    """
    projected = gaussian_pool(gradient * difference[:, None], flow.shape[-2:], window)
    x, y = (projected + damping * flow).unbind(1)
    xx, xy, yy = structure.unbind(1)
    xx, yy = xx + damping, yy + damping
    solved = torch.stack([yy * x - xy * y, xx * y - xy * x], 1) / (xx * yy - xy * xy)[:, None]
    return flow + (solved - flow).clamp_(-max_step, max_step)


def shifted_flows(flow: Tensor, distance: int) -> list[Tensor]:
    """Each cell with the vector from `distance` cells above it, below, to its left and right."""
    rows, columns = flow.shape[-2:]
    padded = F.pad(flow, (distance,) * 4, mode="replicate")
    corners = (0, distance), (2 * distance, distance), (distance, 0), (distance, 2 * distance)
    return [padded[..., y : y + rows, x : x + columns] for y, x in corners]


def adopt_best(
    flow: Tensor, candidates: list[Tensor], mismatch: Callable[[Tensor], Tensor], ratio: float = 1
) -> Tensor:
    """PatchMatch's propagation, which sharpens a flow's edges.

    Each cell takes the candidate of least `mismatch`, if that is under `ratio` times its own.
    """
    least = ratio * mismatch(flow)
    for candidate in candidates:
        error = mismatch(candidate)
        flow = torch.where((error < least)[:, None], candidate, flow)
        least = torch.minimum(least, error)
    return flow


@dataclass
class PyramidLevel:
    """One resolution of (pairs + 1) consecutive frames."""

    detail: Tensor  # the frames, high-passed and of unit local contrast
    shading: Tensor  # what the high-pass took out
    contrast: Tensor  # per frame and cell
    scale: int  # working pixels per pixel
    window: float  # sigma of a cell's window, in pixels

    @classmethod
    def of(cls, grey: Tensor, scale: int, window: float) -> "PyramidLevel":
        cells = cells_of([side * scale for side in grey.shape[-2:]])
        shading = local_linear_blur(grey, 1.1 * window)
        detail, contrast = normalise_contrast(grey - shading, cells, 1.5 * window)
        return cls(detail, shading, contrast, scale, window)

    @property
    def cells(self) -> tuple[int, int]:
        return self.contrast.shape[-2], self.contrast.shape[-1]

    def average(self, planes: Tensor) -> Tensor:
        return gaussian_pool(planes, self.cells, self.window)

    @cached_property
    def energy(self) -> Tensor:
        """Per frame and cell: near 1 on texture, near 0 where the picture is blank."""
        return self.average(self.detail.square())

    @cached_property
    def gradient(self) -> Tensor:
        return central_gradient(self.detail[:-1], self.scale)

    @cached_property
    def structure(self) -> Tensor:
        return structure_tensor(self.gradient, self.cells, self.window)

    @property
    def unit_structure(self) -> Tensor:
        """`structure` scaled to a trace of 1: the directions in which a cell can show motion."""
        return self.structure / (self.structure[:, :1] + self.structure[:, 2:] + 1e-9)

    def mismatch(self, flow: Tensor) -> Tensor:
        """Per cell, the mean squared difference after warping by `flow`. About 2 if unrelated."""
        return self.average(self._difference(upsample(flow, self.detail.shape[-2:])).square_())

    def refine(self, flow: Tensor) -> Tensor:
        dense = upsample(flow, self.detail.shape[-2:])
        difference = self._difference(dense).neg_()
        for axis in (0, 1):
            difference.addcmul_(self.gradient[:, axis], dense[:, axis])
        return lucas_kanade_step(
            flow,
            self.gradient,
            self.structure,
            difference,
            window=self.window,
            damping=DAMPING / self.scale**2,
            max_step=MAX_STEP * self.scale,
        )

    def _difference(self, dense_flow: Tensor) -> Tensor:
        grid = flow_grid(dense_flow, 1 / self.scale)
        return sample_zero_padded(self.detail[1:], grid).sub_(self.detail[:-1])


@dataclass(frozen=True)
class Pyramid:
    """Working frames at a half and a quarter of their size."""

    fine: PyramidLevel
    coarse: PyramidLevel

    @classmethod
    def of(cls, grey: Tensor, softness: float = 1.0) -> "Pyramid":
        """`softness` widens the windows, for frames that were upsampled and lack fine detail."""
        height, width = grey.shape[-2:]
        half = gaussian_pool(grey, (height // 2, width // 2), sigma=0.9)
        quarter = gaussian_pool(half, (height // 4, width // 4), sigma=1.1)
        return cls(
            fine=PyramidLevel.of(half, scale=2, window=1.8 * softness),
            coarse=PyramidLevel.of(quarter, scale=4, window=2.0),
        )


def estimate_flow(pyramid: Pyramid) -> Tensor:
    flow = median3(_match_blocks(pyramid.coarse))
    flow = pyramid.coarse.refine(flow.repeat_interleave(2, -1).repeat_interleave(2, -2))
    candidates = [*shifted_flows(flow, NEIGHBOUR_DISTANCE), torch.zeros_like(flow)]
    flow = adopt_best(flow, candidates, pyramid.coarse.mismatch)
    return pyramid.fine.refine(median3(pyramid.fine.refine(flow)))


def _global_shifts(detail: Tensor) -> list[list[int]]:
    """Per pair, the whole picture's (y, x) shift, by phase correlation with partial whitening."""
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


def _match_blocks(level: PyramidLevel) -> Tensor:
    """The best whole-cell shift for each block of 2x2 cells, by exhaustive search."""
    height, width = level.cells
    span = 2 * SEARCH_RADIUS + 1
    steps = torch.arange(-SEARCH_RADIUS, SEARCH_RADIUS + 1).to(level.detail)
    offsets = torch.cartesian_prod(steps, steps)
    penalty = DISTANCE_PENALTY * offsets.norm(dim=1)
    margin = max(height, width) // 2 + SEARCH_RADIUS
    padded = F.pad(level.detail[1:], (margin,) * 4)
    best = []
    shifts = _global_shifts(level.detail)
    for first, second, (y, x) in zip(level.detail[:-1], padded, shifts, strict=True):
        top, left = margin + y - SEARCH_RADIUS, margin + x - SEARCH_RADIUS
        area = second[top:, left:][: height + 2 * SEARCH_RADIUS, : width + 2 * SEARCH_RADIUS]
        # The two cells on a block's diagonal match as reliably as all four.
        even, odd = (_windows(area[k:, k:], span) - first[k::2, k::2].T[..., None] for k in (0, 1))
        cost = blur_channels_last(even.square_().addcmul_(odd, odd), level.window / 2)
        best.append(cost.add_(penalty).min(-1).indices.T)
    cells = offsets[torch.stack(best)] + offsets.new_tensor(shifts)[:, None, None]
    return cells.flip(-1).movedim(-1, 1) * CELL


def _windows(plane: Tensor, span: int) -> Tensor:
    """(columns, rows, span * span): the square at every other pixel of an (h, w) plane.

    Columns come first, since each square is then one run of memory, which is quickest to read.
    """
    strips = plane.T.unfold(0, span, 2).flatten(1)
    return strips.unfold(1, span * span, 2 * span)
