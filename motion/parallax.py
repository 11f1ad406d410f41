"""Tell depth from motion. When the camera travels, near things slide past far ones.

Parallax points along the lines through one point, the epipole. So does any rigid thing that slides
past, so direction alone would erase every tracking shot. The scene must also show depth: a flat
backdrop and one layer moving over it are a subject, while many depths along those lines are
scenery.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .camera import backdrop_prior, cell_positions, sparse

DEPTH_RANGE = 12.0  # the nearest things, against the scene's typical parallax
MOST_PARALLAX = 5.0  # against the camera's own flow
SLACK = 0.15  # radians that parallax may stray from its line: generated geometry is approximate
EDGE = 0.3  # a cell with less of its gradient than this in the weaker direction is partly an edge


def without_parallax(
    residual: Tensor, directions: Tensor, matched: Tensor, camera_step: Tensor
) -> Tensor:
    """The length of each cell's residual vector, less what depth can account for."""
    rows, columns = residual.shape[-2:]
    edges = _Edges.of(directions)
    length = edges.length(residual)
    prior = backdrop_prior(rows, columns, residual.device)
    across = _off_the_lines(residual, length, edges, matched * prior)

    camera_step = camera_step[:, None, None]
    in_layer = matched * length.clamp(max=camera_step + 0.1)
    layer = torch.stack([_quantile(part, in_layer, 0.5) for part in residual.unbind(1)], 1)
    beyond_layers = torch.minimum(length, edges.length(residual - layer))
    # Noise and flapping limbs spread every way. Depth spreads along the lines only.
    depth = (_quantile(beyond_layers, matched, 0.75) - _quantile(across, matched, 0.75)).relu()
    allowance = torch.minimum(DEPTH_RANGE * depth, MOST_PARALLAX * camera_step)
    astray = across - SLACK * torch.minimum(length, allowance)
    # Reflections and soft geometry wobble all over a moving picture. A subject stands out of that.
    wobble = 2 * _quantile(torch.minimum(across, beyond_layers), matched, 0.5)
    wobble = torch.minimum(wobble, 0.2 * camera_step)
    return (torch.maximum(astray, length - allowance) - wobble).relu()


@dataclass(frozen=True)
class _Edges:
    """Motion along an edge cannot be seen, so whatever the flow claims there is discounted."""

    doubt: Tensor  # 0 on texture, near 1 on a straight edge
    tangent: Tensor

    @classmethod
    def of(cls, directions: Tensor) -> "_Edges":
        xx, xy, yy = directions.unbind(1)
        weaker = (1 - ((xx - yy) ** 2 + 4 * xy**2).sqrt()) / 2
        normal = torch.atan2(2 * xy, xx - yy) / 2
        tangent = torch.stack([-normal.sin(), normal.cos()], 1)
        return cls((1 - weaker / EDGE).clamp(0, 0.98), tangent)

    def length(self, vectors: Tensor) -> Tensor:
        x, y = vectors.unbind(1)
        along = x * self.tangent[:, 0] + y * self.tangent[:, 1]
        return (x * x + y * y - self.doubt * along * along).clamp(min=1e-12).sqrt()


def _off_the_lines(residual: Tensor, length: Tensor, edges: _Edges, weight: Tensor) -> Tensor:
    """How far each vector is from the lines through the epipole that most vectors agree on."""
    place = cell_positions(*residual.shape[-2:], residual.device)
    (x, y), (u, v) = place, residual.unbind(1)
    # The camera fit need not be any real plane's flow. A quadratic takes up the difference.
    bends = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y]).expand(len(u), -1, -1, -1)
    terms = torch.cat([torch.stack([v, -u, y * u - x * v], 1), bends], 1)
    few = sparse(terms)
    trust, spread = weight * (1 - edges.doubt) / (length**2 + 0.25), 0.01 + 0.02 * length**2
    across = torch.zeros_like(length)
    for _ in range(3):
        scatter = (few * sparse(trust / (1 + across**2 / spread))[:, None]) @ few.mT
        scatter = scatter.cpu().double()
        bend = torch.linalg.solve(scatter[:, 3:, 3:] + 1e-3 * torch.eye(6), scatter[:, 3:, :3])
        unbent = scatter[:, :3, :3] - scatter[:, :3, 3:] @ bend
        epipole = torch.linalg.eigh(unbent).eigenvectors[..., :1]
        model = torch.cat([epipole, -bend @ epipole], 1).float().to(place.device)
        towards = model[:, :2, None] - place * model[:, 2:3, None]
        cross = (model.mT @ terms.flatten(2)).view_as(length).abs()
        across = torch.minimum(length, cross * (1 - edges.doubt).sqrt() / edges.length(towards))
    return across


def _quantile(values: Tensor, weight: Tensor, share: float) -> Tensor:
    """Per pair, weighted, shaped to broadcast over cells."""
    values, order = sparse(values).sort(1)
    total = sparse(weight).gather(1, order).cumsum(1)
    return values.gather(1, (total < share * total[:, -1:]).sum(1, True))[..., None]
