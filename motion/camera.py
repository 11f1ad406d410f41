"""Fit the camera's share of a flow: a homography, to first order in the motion.

Its eight terms are a shift in x and y, zoom, roll, two shears and two of perspective.
"""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

GUESSES = 48
TOLERANCE = 0.08  # working pixels: about the flow's own error on good texture
BLANK_VOTE = 0.25
STIFFNESS = (1e-6, 1e-6, 1e-5, 1e-5, 5e-4, 5e-4, 5e-4, 5e-4)  # a guard against wild extrapolation


@dataclass(frozen=True)
class CameraFit:
    terms: Tensor  # (pairs, 8)
    flow: Tensor  # (pairs, 2, rows, columns)


def cell_positions(rows: int, columns: int, device: torch.device) -> Tensor:
    """(2, rows, columns): x and y in short sides from the centre."""
    x, y = (torch.arange(n, device=device) - (n - 1) / 2 for n in (columns, rows))
    return torch.stack(torch.meshgrid(x, y, indexing="xy")) / min(rows, columns)


@lru_cache(maxsize=16)
def _basis(rows: int, columns: int, device: torch.device) -> Tensor:
    """(8, 2, rows, columns): the flow of each term."""
    x, y = cell_positions(rows, columns, device)
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    flows = (
        (one, zero),
        (zero, one),
        (x, y),
        (-y, x),
        (x, -y),
        (y, x),
        (x * x, x * y),
        (x * y, y * y),
    )
    return torch.stack([torch.stack(flow) for flow in flows])


@lru_cache(maxsize=16)
def backdrop_prior(rows: int, columns: int, device: torch.device) -> Tensor:
    """How likely each cell is to show the background: subjects keep to the middle."""
    x, y = (torch.linspace(-1, 1, n, device=device) for n in (columns, rows))
    return 0.03 + ((x**2 + y[:, None] ** 2) / 2) ** 1.5


def fit_camera(flow: Tensor, structure: Tensor, matched: Tensor, blank: Tensor) -> CameraFit:
    """A seeded RANSAC, then reweighted least squares.

    `matched` says how far each cell's vector can be trusted. `blank` cells have none, and vote
    weakly for a still camera. `structure` keeps an edge from voting along its own direction.
    """
    rows, columns = flow.shape[-2:]
    basis, prior = _basis(rows, columns, flow.device), backdrop_prior(rows, columns, flow.device)
    blank_share = (blank * prior).sum((1, 2), keepdim=True) / prior.sum()
    vote = BLANK_VOTE * blank * blank_share**2
    textured = (matched > vote)[:, None]
    even = flow.new_tensor([0.5, 0.0, 0.5]).view(3, 1, 1)
    metric = structure / (structure[:, :1] + structure[:, 2:] + 1e-9)
    metric = torch.where(textured, 0.95 * metric + 0.05 * even, even)

    def sparse(planes: Tensor) -> Tensor:
        return planes[..., 1::2, 1::2].flatten(-2).contiguous()

    weight = sparse(torch.maximum(matched, vote) * prior) + 1e-9
    points = _Points(
        sparse(basis), sparse(flow * textured), sparse(metric), weight / weight.sum(1, True)
    )
    terms = points.best(points.guesses())
    for _ in range(6):
        terms = points.improve(terms)
    return CameraFit(terms, torch.tensordot(terms, basis, 1))


@dataclass(frozen=True)
class _Points:
    basis: Tensor  # (8, 2, points)
    flow: Tensor  # (pairs, 2, points)
    metric: Tensor  # (pairs, 3, points)
    weight: Tensor  # (pairs, points), summing to 1

    def squared_error(self, terms: Tensor) -> Tensor:
        """(pairs, models, points), for (pairs, models, 8) terms."""
        x, y = (torch.tensordot(terms, self.basis, 1) - self.flow[:, None]).unbind(2)
        xx, xy, yy = self.metric[:, None].unbind(2)
        return (xx * x).addcmul_(2 * xy, y).mul_(x).addcmul_(yy * y, y)

    def guesses(self) -> Tensor:
        """A still camera, and the shift, zoom and roll through each of many pairs of points."""
        draws = torch.rand(2 * GUESSES, generator=torch.Generator().manual_seed(0))
        below = self.weight.cumsum(1)[:, None] < draws.to(self.weight)[:, None]
        picks = below.sum(-1).clamp(max=self.weight.shape[1] - 1)
        place, other_place = self.basis[2][:, picks].chunk(2, -1)
        flows = self.flow.gather(2, picks[:, None].expand(-1, 2, -1))
        flow, other_flow = flows.transpose(0, 1).chunk(2, -1)
        (x, y), (dx, dy), (du, dv) = place, other_place - place, other_flow - flow
        span = dx * dx + dy * dy + 1e-4
        zoom, roll = (du * dx + dv * dy) / span, (dv * dx - du * dy) / span
        shift = flow[0] - zoom * x + roll * y, flow[1] - zoom * y - roll * x
        guesses = flow.new_zeros(len(picks), GUESSES + 1, 8)
        guesses[:, 1:, :4] = torch.stack([*shift, zoom, roll], -1)
        return guesses

    def best(self, guesses: Tensor) -> Tensor:
        # A logarithm has no threshold to set: it parts slow objects from the background as it
        # does fast ones.
        loss = self.squared_error(guesses).add_(TOLERANCE**2).log_() @ self.weight[..., None]
        return guesses[torch.arange(len(guesses)), loss[..., 0].argmin(1)]

    def improve(self, terms: Tensor) -> Tensor:
        error = self.squared_error(terms[:, None])[:, 0]
        typical = ((error + TOLERANCE**2).log() * self.weight).sum(1, True).exp()
        weight = self.weight / (1 + error / typical) ** 2
        xx, xy, yy = (self.metric * weight[:, None])[:, :, None].unbind(1)
        x, y = self.basis.unbind(1)
        weighted = torch.cat([xx * x + xy * y, xy * x + yy * y], -1)
        normal = weighted @ self.basis.flatten(1).T
        normal += torch.diag(terms.new_tensor(STIFFNESS)) * weight.sum(1)[:, None, None]
        target = weighted @ self.flow.flatten(1)[..., None]
        solved: Tensor = torch.linalg.solve(normal.cpu().double(), target.cpu().double())
        return solved[..., 0].float().to(terms.device)
