"""Operations on maps of cells, and the priors that depend only on where a cell is.

A cell is 4x4 pixels of a working frame. A map is (pairs, rows, columns): one value for each cell
of each pair of consecutive frames. A flow is (pairs, 2, rows, columns), x then y.
"""

from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

CELL = 4  # working pixels on a side
BORDER_DEPTH = 5  # cells


def cells_of(size: Sequence[int]) -> tuple[int, int]:
    """The rows and columns of cells in a picture whose shape ends in (height, width)."""
    return size[-2] // CELL, size[-1] // CELL


def ramp(values: Tensor, zero: float, one: float) -> Tensor:
    """A soft threshold: 0 at `zero`, 1 at `one`, linear between them and flat beyond."""
    return ((values - zero) / (one - zero)).clamp(0, 1)


def magnitude(flow: Tensor) -> Tensor:
    return torch.hypot(flow[:, 0], flow[:, 1])


def weighted_squared_norm(structure: Tensor, flow: Tensor) -> Tensor:
    """v' S v, for vectors v and structure tensors S, whose xx, xy and yy lie along axis 1."""
    (xx, xy, yy), (x, y) = structure.unbind(1), flow.unbind(1)
    return (xx * x).addcmul_(xy, y, value=2).mul_(x).addcmul_(yy * y, y)


def subsample(planes: Tensor, stride: int = 2) -> Tensor:
    """Every other row and column, flattened. Cells' windows overlap, so a fit loses little."""
    return planes[..., stride // 2 :: stride, stride // 2 :: stride].flatten(-2).contiguous()


def weighted_quantile(values: Tensor, weight: Tensor, share: float) -> Tensor:
    """(pairs, 1, 1), over the subsampled cells."""
    values, order = subsample(values).sort(1)
    total = subsample(weight).gather(1, order).cumsum(1)
    return values.gather(1, (total < share * total[:, -1:]).sum(1, True))[..., None]


def top_mean(values: Tensor, count: int) -> Tensor:
    """(pairs,): the mean of the `count` largest cells."""
    return values.flatten(1).topk(count, sorted=False).values.mean(1)


def downweight_outliers(weight: Tensor, squared_error: Tensor, scale: Tensor) -> Tensor:
    """The weights of iteratively reweighted least squares, for the Geman-McClure loss."""
    return weight / (1 + squared_error / scale) ** 2


def geometric_mean(values: Tensor, shares: Tensor) -> Tensor:
    """Over all axes but the first, along which `shares` sum to 1. A robust scale for errors."""
    return (values.log() * shares).sum(list(range(1, values.ndim)), True).exp()


def dilate(planes: Tensor, radius: int) -> Tensor:
    return F.max_pool2d(planes[..., None, :, :], 2 * radius + 1, 1, radius)[..., 0, :, :]


def median3(planes: Tensor) -> Tensor:
    """A separable 3x3 median filter: drops lone outliers and keeps edges."""
    planes = F.pad(planes, (1, 1, 1, 1), mode="replicate")
    for axis in (-1, -2):
        a, b, c = (planes.narrow(axis, start, planes.shape[axis] - 2) for start in range(3))
        planes = torch.maximum(torch.minimum(a, b), torch.minimum(torch.maximum(a, b), c))
    return planes


def cell_coordinates(rows: int, columns: int, device: torch.device) -> Tensor:
    """(2, rows, columns): x and y, in short sides from the centre."""
    x, y = (torch.arange(n, device=device) - (n - 1) / 2 for n in (columns, rows))
    return torch.stack(torch.meshgrid(x, y, indexing="xy")) / min(rows, columns)


@lru_cache(maxsize=16)
def squared_radius(rows: int, columns: int, device: torch.device) -> Tensor:
    """0 at the centre, a half in the middle of each side, 1 in the corners."""
    x, y = (torch.linspace(-1, 1, n, device=device) for n in (columns, rows))
    return (x**2 + y[:, None] ** 2) / 2


@lru_cache(maxsize=16)
def border_band(rows: int, columns: int, device: torch.device) -> Tensor:
    """1 on the cells near the frame's edge, except the outermost, whose windows are cut off."""
    cells = torch.zeros(rows, columns, device=device)
    cells[1:-1, 1:-1] = 1
    cells[BORDER_DEPTH:-BORDER_DEPTH, BORDER_DEPTH:-BORDER_DEPTH] = 0
    return cells


def backdrop_prior(rows: int, columns: int, device: torch.device) -> Tensor:
    """How likely each cell is to show the backdrop. Subjects keep to the middle and the bottom."""
    towards_top = torch.linspace(1.3, 0.7, rows, device=device)[:, None]
    return (0.03 + squared_radius(rows, columns, device) ** 1.5) * towards_top
