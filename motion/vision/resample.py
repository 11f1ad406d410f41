"""Blur and resize (..., H, W) planes with two small matrix products.

At the meter's sizes this is several times faster than convolution, pooling or interpolation.
"""

from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor


def gaussian_pool(planes: Tensor, size: Sequence[int], sigma: float) -> Tensor:
    """Gaussian-weighted means on a grid of `size`. `sigma` is in input pixels."""
    rows = _weights(planes.shape[-2], size[0], sigma, planes.device)
    columns = _weights(planes.shape[-1], size[1], sigma, planes.device)
    if len(rows) < planes.shape[-2]:  # Shrinking first leaves less for the second product.
        return rows @ planes @ columns.T
    return rows @ (planes @ columns.T)


def upsample(planes: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear interpolation to `size`."""
    rows = _weights(planes.shape[-2], size[0], None, planes.device)
    columns = _weights(planes.shape[-1], size[1], None, planes.device)
    return rows @ (planes @ columns.T)


def binomial_blur(planes: Tensor, radius: int) -> Tensor:
    """Of variance `radius / 2`, over a surround of zeros. At small radii, faster than `pool`."""
    planes = F.pad(planes, (radius,) * 4)
    for axis in (-1, -2) * (2 * radius):
        length = planes.shape[axis] - 1
        planes = planes.narrow(axis, 0, length).lerp(planes.narrow(axis, 1, length), 0.5)
    return planes


def blur_first_axis(rows: Tensor, sigma: float) -> Tensor:
    """(N, M) values, blurred along their first axis."""
    return _weights(len(rows), len(rows), sigma, rows.device) @ rows


def local_linear_blur(planes: Tensor, sigma: float) -> Tensor:
    """A blur that keeps a gradient straight up to the border, where a plain one would bend it."""
    rows, columns = (_line_fit(length, sigma, planes.device) for length in planes.shape[-2:])
    return rows @ planes @ columns.T


@lru_cache(maxsize=32)
def _line_fit(length: int, sigma: float, device: torch.device) -> Tensor:
    weights = _weights(length, length, sigma, device)
    place = torch.arange(length, device=device)
    offset = place - place[:, None]
    mean = (weights * offset).sum(1, True)
    variance = (weights * (offset - mean) ** 2).sum(1, True)
    return weights * (1 - mean * (offset - mean) / variance)


@lru_cache(maxsize=128)
def _weights(source: int, target: int, sigma: float | None, device: torch.device) -> Tensor:
    centres = (torch.arange(target) + 0.5) * source / target - 0.5
    distance = (torch.arange(source) - centres[:, None]).abs()
    if sigma is None:
        weights = (1 - distance).clamp(min=0)
    else:
        # Cut the tails off: denormal numbers slow a CPU down many times over.
        weights = torch.exp(-0.5 * (distance / sigma) ** 2) * (distance < 3.5 * sigma)
    return (weights / weights.sum(1, keepdim=True)).to(device)
