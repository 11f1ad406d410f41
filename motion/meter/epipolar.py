"""The lines along which parallax points: all pass through one point, the epipole."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..vision.resample import blur_in_time

EDGE = 0.3  # a cell with less of its gradient than this in the weaker direction is partly an edge


@dataclass(frozen=True)
class Edges:
    """Motion along an edge cannot be seen, so whatever the flow claims there is discounted."""

    doubt: Tensor  # 0 on texture, near 1 on a straight edge
    tangent: Tensor

    @classmethod
    def of(cls, directions: Tensor) -> "Edges":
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


def fit_lines(
    residual: Tensor, place: Tensor, edges: Edges, weight: Tensor, camera: Tensor
) -> Tensor:
    """(pairs, 9): the epipole that most vectors agree on, then the quadratic.

    `camera` holds the terms of the fit that left `residual`.
    """
    crosses, bends = _terms(residual, place)
    terms = torch.cat([crosses, bends.expand(len(crosses), -1, -1)], 1)
    size = edges.length(residual)
    x, y = place
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    slopes = torch.stack([torch.stack([one, zero, -x]), torch.stack([zero, one, -y])])
    noises = (slopes[:, :, None] * slopes[:, None]).sum(0).flatten(0, 1).T

    def solve(trust: Tensor, stiffness: float) -> Tensor:
        trust = (trust + 1e-9) / (trust + 1e-9).sum(1, True)
        scatter = blur_in_time((terms * trust[:, None]) @ terms.mT, 0.7).cpu().double()
        bend = torch.linalg.solve(scatter[:, 3:, 3:] + stiffness * torch.eye(6), scatter[:, 3:, :3])
        unbent = scatter[:, :3, :3] - scatter[:, :3, 3:] @ bend
        # Against what noise would leave (Taubin), or noise would draw the epipole to the centre.
        noise = (trust @ noises).view(-1, 3, 3).cpu().double() + 1e-6 * torch.eye(3)
        whiten = torch.linalg.cholesky(noise).inverse()
        epipole = whiten.mT @ torch.linalg.eigh(whiten @ unbent @ whiten.mT).eigenvectors[..., :1]
        return torch.cat([epipole, -bend @ epipole], 1)[..., 0].float().to(place.device)

    def misfit(lines: Tensor) -> Tensor:
        across = torch.minimum(size, off_the_lines(lines, residual, place, edges))
        return across**2 / (0.01 + 0.02 * size**2)

    def better(one: Tensor, other: Tensor) -> Tensor:
        first, second = ((weight / (1 + misfit(lines))).sum(1, True) for lines in (one, other))
        return torch.where(first >= second, one, other)

    trust = weight * (1 - edges.doubt) / (size**2 + 0.2)
    # A camera that travels without turning has its epipole where its own flow vanishes.
    straight = F.pad(camera[:, :3] * camera.new_tensor([1, 1, -1]) + 1e-6, (0, 6))
    lines = better(F.normalize(straight), solve(trust, 0.1))
    for stiffness in (1e-2, 1e-4):
        lines = better(lines, solve(trust / (1 + misfit(lines)), stiffness))
    return lines


def off_the_lines(lines: Tensor, residual: Tensor, place: Tensor, edges: Edges) -> Tensor:
    """How far each vector is from the line that joins its place to the epipole."""
    crosses, bends = _terms(residual, place)
    error = (lines[:, None, :3] @ crosses)[:, 0] + lines[:, 3:] @ bends
    towards = towards_epipole(lines, place)
    return error.view_as(edges.doubt).abs() * (1 - edges.doubt).sqrt() / edges.length(towards)


def towards_epipole(lines: Tensor, place: Tensor) -> Tensor:
    """From each place to the epipole, up to a common factor, so that it may lie at infinity."""
    towards = lines[:, :2, None] - place.flatten(1) * lines[:, 2:3, None]
    return torch.unflatten(towards, -1, place.shape[1:])
