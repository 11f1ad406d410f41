"""Small steps on (pairs, rows, columns) maps of cells, which every stage of the meter uses."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..resample import blur_along


def ramp(values: Tensor, zero: float, one: float) -> Tensor:
    return ((values - zero) / (one - zero)).clamp(0, 1)


def length(flow: Tensor) -> Tensor:
    return torch.hypot(flow[:, 0], flow[:, 1])


def along(directions: Tensor, flow: Tensor) -> Tensor:
    """A flow's squared length under each cell's xx, xy and yy: what of it the texture can show."""
    (xx, xy, yy), (x, y) = directions.unbind(1), flow.unbind(1)
    return (xx * x).addcmul_(xy, y, value=2).mul_(x).addcmul_(yy * y, y)


def sparse(planes: Tensor) -> Tensor:
    """Every other row and column, flattened. Windows overlap, so a fit loses nothing."""
    return planes[..., 1::2, 1::2].flatten(-2).contiguous()


def quantile(values: Tensor, weight: Tensor, share: float) -> Tensor:
    """Per pair, weighted, shaped to broadcast over cells."""
    values, order = sparse(values).sort(1)
    total = sparse(weight).gather(1, order).cumsum(1)
    return values.gather(1, (total < share * total[:, -1:]).sum(1, True))[..., None]


def largest(values: Tensor, count: int) -> Tensor:
    """Per pair, the mean of its largest cells."""
    return values.flatten(1).topk(count, sorted=False).values.mean(1)


def widened(planes: Tensor, cells: int) -> Tensor:
    return F.max_pool2d(planes[..., None, :, :], 2 * cells + 1, 1, cells)[..., 0, :, :]


def over_pairs(values: Tensor, sigma: float) -> Tensor:
    """Blurred in time."""
    return blur_along(values.reshape(len(values), -1), sigma).view_as(values)
