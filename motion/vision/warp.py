"""Sampling grids, pictures warped by them, and the border that a warp leaves empty.

Coordinates are normalised: x and y run from -1 at the left or top edge to 1 at the other. A grid
is (N, 2, H, W): for each pixel of the result, the coordinates that it is read from. A transform is
a 3x3 homography in the same direction, from the result to the source.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

SHARPENING = 1.25  # over 1, since the derivative is taken from the blurred result
STRIPS = 12  # of a frame, in `warp`
MIN_DENOMINATOR = 0.1  # of a projection: keeps points from passing behind the camera
FEATHER = 0.02  # of the short side: the fade from a picture into its filling
FEATHER_PER_GAP = 8  # a thinner gap gets a thinner fade, so that none appears where no gap is


@lru_cache(maxsize=16)
def pixel_grid(height: int, width: int, device: torch.device) -> Tensor:
    """(2, H, W): the coordinates of each pixel's centre."""
    x, y = ((2 * torch.arange(n, device=device) + 1) / n - 1 for n in (width, height))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))


@lru_cache(maxsize=16)
def pixel_size(height: int, width: int, device: torch.device) -> Tensor:
    """(2, 1, 1): a pixel's width and height in coordinates."""
    return torch.tensor([2 / width, 2 / height], device=device).view(2, 1, 1)


def flow_grid(flow: Tensor, scale: float = 1) -> Tensor:
    """The grid that follows an (N, 2, H, W) flow, which times `scale` is in pixels."""
    size = flow.shape[-2:]
    unit = pixel_size(*size, flow.device) * scale
    return torch.addcmul(pixel_grid(*size, flow.device), flow, unit)


def homography_grid(transforms: Tensor, size: Sequence[int], device: torch.device) -> Tensor:
    """The grid of (N, 3, 3) transforms."""
    x, y = pixel_grid(size[0], size[1], device)
    return _project(transforms, x[:1], y[:, :1])


def transform_grid(grid: Tensor, transforms: Tensor) -> Tensor:
    """Each of a grid's points, mapped by its picture's transform."""
    return _project(transforms, grid[:, :1], grid[:, 1:])


def _project(transforms: Tensor, x: Tensor, y: Tensor) -> Tensor:
    matrices = transforms.float().to(x.device)[..., None, None]
    points = matrices[:, :, 0] * x + (matrices[:, :, 1] * y + matrices[:, :, 2])
    return points[:, :2].div_(points[:, 2:].clamp_(min=MIN_DENOMINATOR))


def in_view(grid: Tensor) -> Tensor:
    """(N, H, W): which of a grid's points lie inside the picture."""
    return torch.maximum(grid[:, 0].abs(), grid[:, 1].abs()) <= 1


def sample_zero_padded(planes: Tensor, grid: Tensor) -> Tensor:
    """Bilinear samples of (N, h, w) planes, which are 0 beyond their edges."""
    return F.grid_sample(planes[:, None], grid.movedim(1, -1), align_corners=False)[:, 0]


def sample(pictures: Tensor, grid: Tensor, *, sharp: bool = False) -> Tensor:
    """Bilinear samples of (N, C, h, w) pictures, whose edges repeat outwards.

    Sampling at a fraction f of a pixel blurs by f (1 - f) / 2 of the second derivative, which would
    pulse as a camera drifts. `sharp` subtracts that, given a grid of about the pictures' scale. It
    is about as exact as torch's bicubic, which takes twice the time, and which Apple's GPUs lack.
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


def warp(frame: Tensor, transform: Tensor) -> Tensor:
    """An (H, W, C) frame in 0..1, sampled sharply through one transform.

    It works in strips, since on a CPU fresh full-size buffers take longer than the arithmetic.
    """
    planes = as_planes(frame)
    height, width = planes.shape[-2:]
    x, y = pixel_grid(height, width, frame.device)
    result, rows = planes.new_empty(planes.shape), -(-height // STRIPS)
    for top in range(0, height, rows):
        above = min(top, 1)  # The sharpening needs a row to each side.
        grid = _project(transform[None], x[:1], y[top - above : top + rows + 1, :1])
        strip = sample(planes, grid, sharp=True)[:, :, above : above + rows]
        result[:, :, top : top + rows] = strip
    return as_frame(result).to(frame.dtype)


def fill_border(picture: Tensor, views: Tensor, donor: Tensor) -> None:
    """Blend an aligned `donor` into an (H, W, C) picture, in place, where the warp left it empty.

    `views`, (N, 3, 3), are the transforms that it was sampled through. Only a band along each
    side that has a gap is touched.
    """
    height, width = picture.shape[:2]
    grid = pixel_grid(height, width, picture.device)[None]
    corners = views.inverse() @ views.new_tensor([[-1, 1, -1, 1], [-1, -1, 1, 1], [1, 1, 1, 1]])
    corners = corners[:, :2] / corners[:, 2:]  # the source's, in the picture
    for axis, length, sides in ((0, width, ([0, 2], [1, 3])), (1, height, ([0, 1], [2, 3]))):
        feather = 2 * FEATHER * min(height, width) / length  # in coordinates
        for sign, ends in zip((-1, 1), sides, strict=True):
            gap = 1 - float((sign * corners[:, axis, ends]).min())
            if gap * length <= 1:  # it reaches no pixel's centre
                continue
            depth = min(length, math.ceil((gap + 2 * feather) * length / 2))
            band = 1 - axis, 0 if sign < 0 else length - depth, depth  # for `narrow`
            read = transform_grid(grid.narrow(2 + band[0], *band[1:]), views)[:, axis]
            outside = (sign * read).amax(0).sub_(1)
            fade = (FEATHER_PER_GAP * outside.amax(1 - axis, True)).clamp_(1e-9, feather)
            weight = outside.div_(fade).add_(1).clamp_(0, 1)[..., None].to(picture.dtype)
            picture.narrow(*band).lerp_(donor.narrow(*band), weight)


def as_planes(frame: Tensor) -> Tensor:
    """An (H, W, C) frame as (1, C, H, W) float32."""
    return frame.float().movedim(-1, 0)[None]


def as_frame(planes: Tensor) -> Tensor:
    """(1, C, H, W) planes as (H, W, C). Sharp sampling overshoots, so this clamps, in place."""
    return planes[0].clamp_(0, 1).movedim(0, -1)
