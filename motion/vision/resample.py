"""Blur and resize (..., H, W) planes, as one matrix product for each axis.

At the meter's sizes this is several times faster than convolution, pooling or interpolation.
"""

from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

KERNEL_RADIUS = 3.5  # sigmas. Longer tails would hold denormal numbers, which slow a CPU down


def gaussian_pool(planes: Tensor, size: Sequence[int], sigma: float) -> Tensor:
    """Gaussian-weighted means on a grid of `size`. `sigma` is in input pixels."""
    rows = _weights(planes.shape[-2], size[0], sigma, planes.device)
    columns = _weights(planes.shape[-1], size[1], sigma, planes.device)
    if len(rows) < planes.shape[-2]:  # Shrinking first leaves less for the second product.
        return rows @ planes @ columns.T
    return rows @ (planes @ columns.T)


def gaussian_blur(planes: Tensor, sigma: float) -> Tensor:
    return gaussian_pool(planes, planes.shape[-2:], sigma)


def blur_channels_last(picture: Tensor, sigma: float) -> Tensor:
    """`gaussian_blur` for one (H, W, C) picture."""
    rows, columns = (_weights(n, n, sigma, picture.device) for n in picture.shape[:2])
    return columns @ (rows @ picture.flatten(1)).view_as(picture)


def upsample(planes: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear interpolation to `size`."""
    rows = _weights(planes.shape[-2], size[0], None, planes.device)
    columns = _weights(planes.shape[-1], size[1], None, planes.device)
    return rows @ (planes @ columns.T)


def binomial_blur(planes: Tensor, radius: int) -> Tensor:
    """A zero-padded blur of variance `radius / 2`. At small radii it beats `gaussian_blur`."""
    planes = F.pad(planes, (radius,) * 4)
    for axis in (-1, -2) * (2 * radius):
        length = planes.shape[axis] - 1
        planes = planes.narrow(axis, 0, length).lerp(planes.narrow(axis, 1, length), 0.5)
    return planes


def blur_in_time(values: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur along the first axis."""
    weights = _weights(len(values), len(values), sigma, values.device)
    return (weights @ values.reshape(len(values), -1)).view_as(values)


def local_linear_blur(planes: Tensor, sigma: float) -> Tensor:
    """Local linear regression: a Gaussian blur that keeps a ramp straight up to the border."""
    rows, columns = (_line_fit(length, sigma, planes.device) for length in planes.shape[-2:])
    return rows @ planes @ columns.T


@lru_cache(maxsize=32)
def _line_fit(length: int, sigma: float, device: torch.device) -> Tensor:
    weights = _weights(length, length, sigma, device)
    index = torch.arange(length, device=device)
    offset = index - index[:, None]
    mean = (weights * offset).sum(1, True)
    variance = (weights * (offset - mean) ** 2).sum(1, True)
    return weights * (1 - mean * (offset - mean) / variance)


@lru_cache(maxsize=128)
def _weights(source: int, target: int, sigma: float | None, device: torch.device) -> Tensor:
    """(target, source): a Gaussian kernel in each row, or a bilinear one if `sigma` is None."""
    centres = (torch.arange(target) + 0.5) * source / target - 0.5
    distance = (torch.arange(source) - centres[:, None]).abs()
    if sigma is None:
        weights = (1 - distance).clamp(min=0)
    else:
        weights = torch.exp(-0.5 * (distance / sigma) ** 2) * (distance < KERNEL_RADIUS * sigma)
    return (weights / weights.sum(1, keepdim=True)).to(device)
