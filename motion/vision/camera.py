"""The camera's move between two frames: a homography, to first order in the motion.

Its eight terms are a shift in x and y, zoom, roll, two shears and two of perspective.
"""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from .maps import cell_coordinates, subsample

STIFFNESS = (1e-6, 1e-6, 1e-5, 1e-5, 5e-4, 5e-4, 5e-4, 5e-4)  # a guard against wild extrapolation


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


def flow_of(terms: Tensor, cells: Sequence[int]) -> Tensor:
    """(pairs, 2, rows, columns), for (pairs, 8) terms."""
    flow: Tensor = torch.tensordot(terms, basis(*cells, terms.device), 1)
    return flow


@lru_cache(maxsize=16)
def _products(rows: int, columns: int, device: torch.device) -> Tensor:
    """(3 * points, 64): what each point's xx, xy and yy add to the normal equations."""
    x, y = subsample(basis(rows, columns, device)).unbind(1)
    products = x * x[:, None], x * y[:, None] + y * x[:, None], y * y[:, None]
    return torch.cat(products, -1).flatten(0, 1).T.contiguous()


def least_squares(metric: Tensor, target: Tensor, cells: Sequence[int]) -> Tensor:
    """The terms whose flow f best meets `metric @ f = target` at the sparse points."""
    normal = (metric.flatten(1) @ _products(*cells, metric.device)).view(-1, 8, 8)
    weight = (metric[:, 0] + metric[:, 2]).sum(1) + 1e-9
    normal += torch.diag(metric.new_tensor(STIFFNESS)) * weight[:, None, None]
    right = target.flatten(1) @ subsample(basis(*cells, metric.device)).flatten(1).T
    solved: Tensor = torch.linalg.solve(normal.cpu().double(), right.cpu().double())
    return solved.float().to(metric.device)


def homographies(terms: Tensor, size: Sequence[int]) -> Tensor:
    """(pairs, 3, 3): the terms of (h, w) working frames, with x and y from -1 to 1 across them."""
    right, down, zoom, roll, stretch, skew, lean_x, lean_y = terms.T / min(size)
    one = torch.ones_like(zoom)
    entries = [
        *(one + zoom + stretch, skew - roll, right),
        *(skew + roll, one + zoom - stretch, down),
        *(-lean_x, -lean_y, one),
    ]
    unit = terms.new_tensor([size[1], size[0], 2 * min(size)])
    return torch.stack(entries, 1).view(-1, 3, 3) * unit / unit[:, None]
