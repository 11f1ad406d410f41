"""The camera model: a homography, to first order in the motion.

Its eight terms are a shift in x and y, zoom, roll, two shears and two of perspective. Each is a
coefficient, in pixels, of one flow of `basis`. A path is (frames, 3, 3) on the CPU: for each
frame, the transform from a point of the first frame to that point in this one, in `warp`'s
coordinates.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

import torch
from torch import Tensor

from .maps import cell_coordinates, subsample
from .warp import homography_grid, pixel_grid

# The pixels by which a unit of each term moves a point half a short side from the centre.
TERM_REACH = (1, 1, 0.5, 0.5, 0.5, 0.5, 0.25, 0.25)
# Ridge penalties on the terms, as shares of a fit's total weight.
WEAK_RIDGE = (1e-6, 1e-6, 1e-5, 1e-5, 5e-4, 5e-4, 5e-4, 5e-4)  # against wild extrapolation
SIMILARITY_RIDGE = (1e-6, 1e-6, 1e-6, 1e-6, 1e6, 1e6, 1e6, 1e6)  # only shift, zoom and roll


@lru_cache(maxsize=16)
def basis(rows: int, columns: int, device: torch.device) -> Tensor:
    """(8, 2, rows, columns): the flow of each term."""
    x, y = cell_coordinates(rows, columns, device)
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    flows = (
        (one, zero),
        (zero, one),
        (x, y),
        (-y, x),
        (x, -y),
        (y, x),
        (x * x, x * y),
        (x * y, y * y),
    )
    return torch.stack([torch.stack(flow) for flow in flows])


def camera_flow(terms: Tensor, cells: Sequence[int]) -> Tensor:
    """(N, 2, rows, columns), for (N, 8) terms."""
    flow: Tensor = torch.tensordot(terms, basis(*cells, terms.device), 1)
    return flow


def fit_terms(
    structure: Tensor,
    target: Tensor,
    cells: Sequence[int],
    *,
    stride: int = 2,
    ridge: Sequence[float] = WEAK_RIDGE,
) -> Tensor:
    """(N, 8) terms whose flow v minimises the sum of v' structure v - 2 target . v: least squares.

    `structure` is (N, 3, points) and `target` (N, 2, points), at the cells that `subsample` keeps
    at `stride`.
    """
    device = structure.device
    normal = (structure.flatten(1) @ _basis_products(*cells, stride, device)).view(-1, 8, 8)
    total_weight = (structure[:, 0] + structure[:, 2]).sum(1, True) + 1e-9
    penalty = structure.new_tensor(ridge) * total_weight
    right = target.flatten(1) @ subsample(basis(*cells, device), stride).flatten(1).T
    normal += penalty.diag_embed()
    solved: Tensor = torch.linalg.solve(normal.cpu().double(), right.cpu().double())
    return solved.float().to(device)


@lru_cache(maxsize=16)
def _basis_products(rows: int, columns: int, stride: int, device: torch.device) -> Tensor:
    """(3 * points, 64): what each point's xx, xy and yy add to the normal equations."""
    x, y = subsample(basis(rows, columns, device), stride).unbind(1)
    products = x * x[:, None], x * y[:, None] + y * x[:, None], y * y[:, None]
    return torch.cat(products, -1).flatten(0, 1).T.contiguous()


def homographies(terms: Tensor, size: Sequence[int]) -> Tensor:
    """(N, 3, 3) transforms, for (N, 8) terms in the pixels of an (h, w) picture."""
    right, down, zoom, roll, stretch, skew, lean_x, lean_y = terms.T / min(size)
    one = torch.ones_like(zoom)
    entries = [
        *(one + zoom + stretch, skew - roll, right),
        *(skew + roll, one + zoom - stretch, down),
        *(-lean_x, -lean_y, one),
    ]
    unit = terms.new_tensor([size[1], size[0], 2 * min(size)])
    return torch.stack(entries, 1).view(-1, 3, 3) * unit / unit[:, None]


def terms_of(transforms: Tensor, size: Sequence[int]) -> Tensor:
    """The inverse of `homographies`."""
    unit = transforms.new_tensor([size[1], size[0], 2 * min(size)])
    entries = transforms / transforms[:, 2:, 2:] * unit[:, None] / unit
    xx, xy, right, yx, yy, down, wx, wy, _ = entries.flatten(1).T
    zoom, roll, stretch, skew = (xx + yy) / 2 - 1, (yx - xy) / 2, (xx - yy) / 2, (yx + xy) / 2
    return torch.stack([right, down, zoom, roll, stretch, skew, -wx, -wy], 1) * min(size)


def chain_steps(steps: Tensor) -> Tensor:
    """The (N + 1, 3, 3) path of N transforms, each from one frame to the next."""
    start = torch.eye(3).to(steps)
    path = torch.stack([*accumulate(steps, lambda pose, step: step @ pose, initial=start)])
    return path / path[:, 2:, 2:]


def mean_displacement(transforms: Tensor, size: Sequence[int]) -> Tensor:
    """(N,): how far each transform moves a picture's points, in percent of its short side."""
    device = transforms.device
    x, y = (homography_grid(transforms, (6, 6), device) - pixel_grid(6, 6, device)).unbind(1)
    return torch.hypot(x * size[1], y * size[0]).mean((1, 2)) * 50 / min(size)
