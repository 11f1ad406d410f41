"""Fill the border that a warp leaves empty."""

import math

from torch import Tensor

from .warp import pixel_grid, transform_grid

FEATHER = 0.02  # of the short side: the fade from a picture into its filling
FEATHER_PER_GAP = 8  # a thinner gap gets a thinner fade, so that none appears where no gap is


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
