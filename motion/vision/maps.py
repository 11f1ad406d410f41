"""Small steps on (pairs, rows, columns) maps of cells, which every stage of the meter uses."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .resample import blur_first_axis


def ramp(values: Tensor, zero: float, one: float) -> Tensor:
    return ((values - zero) / (one - zero)).clamp(0, 1)


def magnitude(flow: Tensor) -> Tensor:
    return torch.hypot(flow[:, 0], flow[:, 1])


def weighted_squared_norm(directions: Tensor, flow: Tensor) -> Tensor:
    """A flow's squared length under each cell's xx, xy and yy: what of it the texture can show."""
    (xx, xy, yy), (x, y) = directions.unbind(1), flow.unbind(1)
    return (xx * x).addcmul_(xy, y, value=2).mul_(x).addcmul_(yy * y, y)


def subsample(planes: Tensor) -> Tensor:
    """Every other row and column, flattened. Windows overlap, so a fit loses nothing."""
    return planes[..., 1::2, 1::2].flatten(-2).contiguous()


def weighted_quantile(values: Tensor, weight: Tensor, share: float) -> Tensor:
    """Per pair, weighted, shaped to broadcast over cells."""
    values, order = subsample(values).sort(1)
    total = subsample(weight).gather(1, order).cumsum(1)
    return values.gather(1, (total < share * total[:, -1:]).sum(1, True))[..., None]


def top_mean(values: Tensor, count: int) -> Tensor:
    """Per pair, the mean of its largest cells."""
    return values.flatten(1).topk(count, sorted=False).values.mean(1)


def dilate(planes: Tensor, cells: int) -> Tensor:
    return F.max_pool2d(planes[..., None, :, :], 2 * cells + 1, 1, cells)[..., 0, :, :]


def blur_in_time(values: Tensor, sigma: float) -> Tensor:
    """Blurred in time."""
    return blur_first_axis(values.reshape(len(values), -1), sigma).view_as(values)
