"""Dense optical flow without weights: coarse block matching, refined by Lucas-Kanade.

A flow is (pairs, 2, rows, columns): x and y in working pixels, one vector for each cell.
"""

from collections.abc import Callable, Sequence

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


def adopt_neighbours(
    flow: Tensor,
    distance: int,
    mismatch: Callable[[Tensor], Tensor],
    *,
    ratio: float = 1,
    also: Sequence[Tensor] = (),
) -> Tensor:
    """PatchMatch's propagation, which sharpens a flow's edges.

    A cell tries the vectors `distance` cells above it, below, to its left and right, and those in
    `also`. It takes the one of least `mismatch`, if that is under `ratio` times its own.
    """
    rows, columns = flow.shape[-2:]
    padded = F.pad(flow, (distance,) * 4, mode="replicate")
    corners = (0, distance), (2 * distance, distance), (distance, 0), (distance, 2 * distance)
    neighbours = [padded[..., y : y + rows, x : x + columns] for y, x in corners]
    least = ratio * mismatch(flow)
    for candidate in (*neighbours, *also):
        error = mismatch(candidate)
        flow = torch.where((error < least)[:, None], candidate, flow)
        least = torch.minimum(least, error)
    return flow


class PyramidLevel:
    """One resolution of (pairs + 1) consecutive frames.

    A pixel spans `scale` working pixels, and `window` is the sigma of a cell's window, in pixels.
    """

    def __init__(self, grey: Tensor, scale: int, window: float) -> None:
        self.scale, self.window = scale, window
        self.cells = cells_of([side * scale for side in grey.shape[-2:]])
        # The frames' detail is high-passed, and divided by each cell's RMS contrast.
        self.shading = local_linear_blur(grey, 1.1 * window)
        detail = grey - self.shading
        power = gaussian_pool(detail.square(), self.cells, 1.5 * window)
        self.contrast = (power + MIN_CONTRAST**2).sqrt()
        self.detail = detail.mul_(upsample(1 / self.contrast, detail.shape[-2:]))
        self.energy = self.average(self.detail.square())  # near 1 on texture, 0 on a blank
        self.gradient = central_gradient(self.detail[:-1], scale)
        self.structure = structure_tensor(self.gradient, self.cells, window)

    def average(self, planes: Tensor) -> Tensor:
        return gaussian_pool(planes, self.cells, self.window)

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


class Pyramid:
    """(N, h, w) working frames at a half and a quarter of their size."""

    def __init__(self, grey: Tensor, softness: float = 1.0) -> None:
        """`softness` widens the windows, for frames that were upsampled and lack fine detail."""
        height, width = grey.shape[-2:]
        half = gaussian_pool(grey, (height // 2, width // 2), sigma=0.9)
        quarter = gaussian_pool(half, (height // 4, width // 4), sigma=1.1)
        self.fine = PyramidLevel(half, scale=2, window=1.8 * softness)
        self.coarse = PyramidLevel(quarter, scale=4, window=2.0)

    def flow(self) -> Tensor:
        flow = median3(_match_blocks(self.coarse))
        flow = self.coarse.refine(flow.repeat_interleave(2, -1).repeat_interleave(2, -2))
        at_rest = torch.zeros_like(flow)
        flow = adopt_neighbours(flow, NEIGHBOUR_DISTANCE, self.coarse.mismatch, also=[at_rest])
        return self.fine.refine(median3(self.fine.refine(flow)))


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
