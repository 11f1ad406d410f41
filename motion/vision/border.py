"""Fill the border that a warp leaves empty."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .resample import gaussian_blur, upsample
from .warp import homography_grid, in_view

MASK_SIDE = 96  # mask pixels on the short side
FEATHER = 1.0  # sigma, in mask pixels, of the fade from a picture into its filling


def fill_border(picture: Tensor, views: Tensor, donor: Tensor, usable: Tensor | float = 1) -> None:
    """Blend an aligned `donor` into an (H, W, C) picture, in place, where the warp left it empty.

    `views`, (N, 3, 3), are the transforms that it was sampled through. `usable`, (H, W), is 0
    where the donor has nothing to give.
    """
    corners = views @ views.new_tensor([[-1, 1, -1, 1], [-1, -1, 1, 1], [1, 1, 1, 1]])
    if (corners[:, :2].abs() > corners[:, 2:]).any():
        weight = _border_mask(views, picture.shape[:2], picture.device) * usable
        picture.lerp_(donor, weight[..., None].to(picture))


def _border_mask(views: Tensor, size: Sequence[int], device: torch.device) -> Tensor:
    """(H, W): 1 where any view leaves its source, fading to 0 a little way inside."""
    rows, columns = (round(side * MASK_SIDE / min(size)) for side in size)
    # Sampled from edge to edge, so that a gap thinner than a mask pixel is found too.
    to_edges = torch.diag(views.new_tensor([columns / (columns - 1), rows / (rows - 1), 1]))
    grid = homography_grid(views @ to_edges, (rows, columns), device)
    empty = ~in_view(grid * 0.9999).all(0)  # the factor forgives rounding at the very edge
    return upsample(gaussian_blur(empty.float(), FEATHER).mul_(4).clamp_(max=1), size)
