"""Tell depth from motion. When the camera travels, near things slide past far ones."""

import torch
from torch import Tensor

from .camera import backdrop_prior, cell_positions

DEPTH_RANGE = 12.0
MOST_PARALLAX = 3.0


def without_parallax(residual: Tensor, matched: Tensor, camera_step: Tensor) -> Tensor:
    """The length of each residual vector, less what depth can account for.

    Parallax points along the lines through one epipole. So does a rigid object that slides past,
    so direction alone would erase every tracking shot. The scene must also show depth: only as
    much is forgiven as the background's own spread along those lines makes plausible.
    """
    rows, columns = residual.shape[-2:]
    x, y = cell_positions(rows, columns, residual.device).flatten(1)
    u, v = residual.flatten(2).unbind(1)
    length = torch.hypot(u, v)
    weight = matched.flatten(1) * backdrop_prior(rows, columns, residual.device).flatten()

    lines = torch.stack([v, -u, y * u - x * v], 1)
    trust = weight / (length**2 + 0.25)
    across = torch.zeros_like(length)
    for _ in range(3):
        robust = trust / (1 + across**2 / (0.01 + 0.05 * length**2))
        scatter = (lines * robust[:, None]) @ lines.mT
        epipole = torch.linalg.eigh(scatter.cpu()).eigenvectors[..., :1].to(residual.device)
        ex, ey = epipole[:, 0] - x * epipole[:, 2], epipole[:, 1] - y * epipole[:, 2]
        across = (v * ex - u * ey).abs() / (torch.hypot(ex, ey) + 1e-6)
    along = (length**2 - across**2).clamp(min=0).sqrt()

    spread = _weighted_median(along, weight)
    allowance = torch.minimum(DEPTH_RANGE * spread, MOST_PARALLAX * camera_step[:, None])
    return torch.hypot(across, (along - allowance).clamp(min=0)).view(-1, rows, columns)


def _weighted_median(values: Tensor, weight: Tensor) -> Tensor:
    values, order = values[:, ::3].sort(1)
    total = weight[:, ::3].gather(1, order).cumsum(1)
    return values.gather(1, (total < total[:, -1:] / 2).sum(1, True))
