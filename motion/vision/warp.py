"""Resample (N, C, H, W) pictures at other places.

A place is x and y, from -1 at the left or top edge to 1 at the other. A transform is a 3x3
homography on the CPU, from places in the result to the places that they are read from.
"""

from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

SHARPENING = 1.25  # over 1, since the derivative is taken from the blurred result


@lru_cache(maxsize=16)
def pixel_grid(height: int, width: int, device: torch.device) -> Tensor:
    """(2, H, W): each pixel's own place."""
    x, y = ((2 * torch.arange(n, device=device) + 1) / n - 1 for n in (width, height))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))


def homography_grid(transforms: Tensor, size: Sequence[int], device: torch.device) -> Tensor:
    """(N, 2, H, W): the places at which (N, 3, 3) transforms read each pixel."""
    x, y = pixel_grid(size[0], size[1], device)
    return _project(transforms, x[:1], y[:, :1])


def transform_grid(grid: Tensor, transforms: Tensor) -> Tensor:
    """An (N, 2, H, W) grid's places, each taken through its transform."""
    return _project(transforms, grid[:, :1], grid[:, 1:])


def _project(transforms: Tensor, x: Tensor, y: Tensor) -> Tensor:
    matrices = transforms.float().to(x.device)[..., None, None]
    points = matrices[:, :, 0] * x + (matrices[:, :, 1] * y + matrices[:, :, 2])
    return points[:, :2].div_(points[:, 2:])


def sample(pictures: Tensor, grid: Tensor, *, sharp: bool = False) -> Tensor:
    """The pictures at an (N, 2, h, w) grid of about their own scale. Past an edge, they repeat it.

    Bilinear sampling at a fraction f of a pixel blurs by f (1 - f) / 2 of the second derivative,
    which would pulse as a camera drifts. `sharp` takes that back. It is about as exact as torch's
    bicubic, which takes twice the time, and which Apple's GPUs lack.
    """
    height, width = pictures.shape[-2:]
    sides = grid.new_tensor([width, height])[:, None, None]
    # Clamping stands in for border padding, which those GPUs lack too.
    inside = (grid * (sides / (sides - 1))).clamp_(-1, 1)
    result = F.grid_sample(pictures, inside.movedim(1, -1), align_corners=True)
    if sharp:
        fractions = inside.add_(1).mul_((sides - 1) / 2).frac_()
        blurs = fractions.addcmul_(fractions, fractions, value=-1).split(1, 1)
        for axis, blur in zip((-1, -2), blurs, strict=True):
            length = result.shape[axis] - 2
            before, middle, after = (result.narrow(axis, start, length) for start in range(3))
            half_derivative = before.lerp(after, 0.5).sub_(middle)
            middle.addcmul_(half_derivative, blur.narrow(axis, 1, length), value=-SHARPENING)
    return result


def in_view(grid: Tensor) -> Tensor:
    """(N, h, w): which places of a grid lie inside the picture."""
    return torch.maximum(grid[:, 0].abs(), grid[:, 1].abs()) <= 1


def warp(frame: Tensor, transform: Tensor) -> Tensor:
    """An (H, W, C) frame in 0..1, resampled once."""
    grid = homography_grid(transform[None], frame.shape[:2], frame.device)
    return as_frame(sample(as_planes(frame), grid, sharp=True)).to(frame.dtype)


def as_planes(frame: Tensor) -> Tensor:
    """An (H, W, C) frame as (1, C, H, W) float32."""
    return frame.float().movedim(-1, 0)[None]


def as_frame(planes: Tensor) -> Tensor:
    """The other way. Sharp sampling overshoots, so this clamps, in place."""
    return planes[0].clamp_(0, 1).movedim(0, -1)
