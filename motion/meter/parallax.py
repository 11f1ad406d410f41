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
NOISE = 0.03  # working pixels of spread that the flow shows on a flat scene
EDGE = 0.3  # a cell with less of its gradient than this in the weaker direction is partly an edge


def without_parallax(
    residual: Tensor, directions: Tensor, matched: Tensor, camera_step: Tensor
) -> Tensor:
    """The length of each cell's residual vector, less what depth can account for."""
    rows, columns = residual.shape[-2:]
    edges = _Edges.of(directions)
    length = edges.length(residual)
    prior = backdrop_prior(rows, columns, residual.device)
    place = cell_positions(rows, columns, residual.device)
    few = _Edges(sparse(edges.doubt), sparse(edges.tangent))
    lines = _fit_lines(sparse(residual), sparse(place), few, sparse(matched * prior))
    across = torch.minimum(length, _off_the_lines(lines, residual, place, edges))

    camera_step = camera_step[:, None, None]
    in_layer = matched * length.clamp(max=camera_step + 0.1)
    layer = torch.stack([_quantile(part, in_layer, 0.5) for part in residual.unbind(1)], 1)
    beyond_layers = torch.minimum(length, edges.length(residual - layer))
    # Noise and flapping limbs spread every way. Depth spreads along the lines only.
    depth = _quantile(beyond_layers, matched, 0.75) - _quantile(across, matched, 0.75)
    allowance = torch.minimum(DEPTH_RANGE * (depth - NOISE).relu(), MOST_PARALLAX * camera_step)
    # Parallax dies away towards the epipole, whatever the depth.
    reach = _towards(lines, place).square().sum(1).sqrt()
    allowance = allowance * (reach / reach.mean((1, 2), True)).clamp(max=1)
    astray = across - SLACK * torch.minimum(length, allowance)
    # Reflections and soft geometry wobble all over a moving picture. A subject stands out of that.
    wobble = _quantile(torch.minimum(across, beyond_layers), matched, 0.5)
    wobble = torch.minimum(2 * (wobble - NOISE).relu(), 0.2 * camera_step)
    # With no depth to mistake, a vector along an edge is as good as any.
    length = torch.lerp(torch.hypot(*residual.unbind(1)), length, allowance.clamp(max=1))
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


def _terms(residual: Tensor, place: Tensor) -> tuple[Tensor, Tensor]:
    """The epipolar constraint is linear in these: three terms a vector and six a place.

    The camera fit need not be any real plane's flow. The six, a quadratic, take up the difference.
    """
    (x, y), (u, v) = place, residual.unbind(1)
    bends = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y])
    return torch.stack([v, -u, y * u - x * v], 1).flatten(2), bends.flatten(1)


def _fit_lines(residual: Tensor, place: Tensor, edges: _Edges, weight: Tensor) -> Tensor:
    """(pairs, 9): the epipole that most vectors agree on, then the quadratic."""
    crosses, bends = _terms(residual, place)
    terms = torch.cat([crosses, bends.expand(len(crosses), -1, -1)], 1)
    length = edges.length(residual)

    def solve(trust: Tensor) -> Tensor:
        scatter = ((terms * trust[:, None]) @ terms.mT).cpu().double()
        bend = torch.linalg.solve(scatter[:, 3:, 3:] + 1e-3 * torch.eye(6), scatter[:, 3:, :3])
        unbent = scatter[:, :3, :3] - scatter[:, :3, 3:] @ bend
        epipole = torch.linalg.eigh(unbent).eigenvectors[..., :1]
        return torch.cat([epipole, -bend @ epipole], 1)[..., 0].float().to(place.device)

    trust = weight * (1 - edges.doubt) / (length**2 + 0.2)
    lines = solve(trust)
    for _ in range(2):
        across = torch.minimum(length, _off_the_lines(lines, residual, place, edges))
        lines = solve(trust / (1 + across**2 / (0.01 + 0.02 * length**2)))
    return lines


def _off_the_lines(lines: Tensor, residual: Tensor, place: Tensor, edges: _Edges) -> Tensor:
    """How far each vector is from the line that joins its place to the epipole."""
    crosses, bends = _terms(residual, place)
    error = (lines[:, None, :3] @ crosses)[:, 0] + lines[:, 3:] @ bends
    towards = _towards(lines, place)
    return error.view_as(edges.doubt).abs() * (1 - edges.doubt).sqrt() / edges.length(towards)


def _towards(lines: Tensor, place: Tensor) -> Tensor:
    """From each place to the epipole, up to a common factor, so that it may lie at infinity."""
    towards = lines[:, :2, None] - place.flatten(1) * lines[:, 2:3, None]
    return torch.unflatten(towards, -1, place.shape[1:])


def _quantile(values: Tensor, weight: Tensor, share: float) -> Tensor:
    """Per pair, weighted, shaped to broadcast over cells."""
    values, order = sparse(values).sort(1)
    total = sparse(weight).gather(1, order).cumsum(1)
    return values.gather(1, (total < share * total[:, -1:]).sum(1, True))[..., None]
