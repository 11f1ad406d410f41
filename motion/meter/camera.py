"""Fit the camera's share of a flow: a homography, to first order in the motion.

Its eight terms are a shift in x and y, zoom, roll, two shears and two of perspective.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from ..frames import Box

GUESSES = 32
TOLERANCE = 0.05  # working pixels: about the flow's own error on good texture
LEEWAY = 0.2  # a guess this near a vector, as a share of its length, wins its vote
STILL_BONUS = 1.2  # under a moving camera, little texture stays exactly in place
INERTIA = 1.5  # what a jerk of the camera costs, in the logarithm of votes
HELD = 0.97  # a frame repeats the last when this share of the votes is for no move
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
def _outwardness(rows: int, columns: int, device: torch.device) -> Tensor:
    """0 at the centre, a half in the middle of each side, 1 in the corners."""
    x, y = (torch.linspace(-1, 1, n, device=device) for n in (columns, rows))
    return (x**2 + y[:, None] ** 2) / 2


def backdrop_prior(rows: int, columns: int, device: torch.device) -> Tensor:
    """How likely each cell is to show the background. Subjects keep to the middle and bottom."""
    top_first = torch.linspace(1.3, 0.7, rows, device=device)[:, None]
    return (0.03 + _outwardness(rows, columns, device) ** 1.5) * top_first


def fit_camera(flow: Tensor, structure: Tensor, matched: Tensor, blank: Tensor) -> CameraFit:
    """A seeded RANSAC, then reweighted least squares.

    `matched` says how far each cell's vector can be trusted, and `blank` where there is nothing to
    match. `structure`, of trace 1, keeps an edge from voting along its own direction.
    """
    rows, columns = flow.shape[-2:]
    basis, prior = _basis(rows, columns, flow.device), backdrop_prior(rows, columns, flow.device)
    metric = 0.95 * sparse(structure) + flow.new_tensor([[0.025], [0.0], [0.025]])
    weight = sparse(matched * prior) + 1e-9
    # The corners choose between the layers: a large subject leaves little else to the background.
    ballot = weight * (0.02 + sparse(_outwardness(rows, columns, flow.device)) ** 4)
    total = weight.sum(1, True)
    points = _Points(
        sparse(basis),
        sparse(flow),
        metric,
        weight=weight / total,
        ballot=ballot / ballot.sum(1, True),
        still_vote=0.03 + 0.01 * sparse(prior).sum() / total,
        blank_vote=_isolation(blank)[:, None] * sparse(blank * prior).sum(1, True) / total,
    )
    terms = points.best(points.guesses())
    for _ in range(4):
        terms = points.improve(terms)
    terms = points.best(torch.stack([torch.zeros_like(terms), terms], 1))
    return CameraFit(terms, torch.tensordot(terms, basis, 1))


def homographies(terms: Tensor, size: Sequence[int], bars: Box) -> Tensor:
    """(pairs, 3, 3): the terms of (h, w) working frames, in the whole frame's -1 to 1."""
    right, down, zoom, roll, stretch, skew, lean_x, lean_y = terms.T / min(size)
    one = torch.ones_like(zoom)
    entries = [
        *(one + zoom + stretch, skew - roll, right),
        *(skew + roll, one + zoom - stretch, down),
        *(-lean_x, -lean_y, one),
    ]
    height, width = (side / min(size) / (2 - 4 * bar) for side, bar in zip(size, bars, strict=True))
    unit = terms.new_tensor([width, height, 1])
    return torch.stack(entries, 1).view(-1, 3, 3) * unit / unit[:, None]


def sparse(planes: Tensor) -> Tensor:
    """Every other row and column, flattened. Windows overlap, so a fit loses nothing."""
    return planes[..., 1::2, 1::2].flatten(-2).contiguous()


def _isolation(blank: Tensor) -> Tensor:
    """1 where the texture is an island in a blank, 0 where it spans the frame as scenery does."""
    edges = blank[:, :, :2], blank[:, :, -2:], blank[:, :2], blank[:, -2:]
    sides = torch.stack([edge.mean((1, 2)) for edge in edges], 1)
    free = sides.view(-1, 2, 2).amax(2).amin(1)
    return ((free - 0.6) / 0.3).clamp(0, 1) * sides.mean(1)


def _steadiest(guesses: Tensor, votes: Tensor) -> list[int]:
    """The best-supported run of guesses, less a toll for each jerk (Viterbi's algorithm).

    Pair by pair, the camera would jump to a large subject whenever that briefly led the vote.
    """
    moves = guesses[..., :4] * guesses.new_tensor([1, 1, 0.5, 0.5])
    size = moves.square().sum(-1)
    change = (moves[:-1, :, None] - moves[1:, None]).square().sum(-1)
    slack = 4 * TOLERANCE**2 + 0.25 * (size[:-1, :, None] + size[1:, None])
    tolls = INERTIA * ((change / slack - 1) / 2).clamp(0, 1)
    # A held frame stops everything at once, and says nothing about the camera.
    live = votes[:, 0] < HELD * STILL_BONUS
    tolls *= (live[:-1] & live[1:])[:, None, None]
    # In logarithms, so that a guess which nothing supports loses to any jerk, as in a shake.
    support = votes.clamp(min=0.02).log()
    total, sources = support[0], []
    for toll, own in zip(tolls, support[1:], strict=True):
        reached, source = (total[:, None] - toll).max(0)
        total = reached + own
        sources.append(source.tolist())
    path = [int(total.argmax())]
    for came_from in reversed(sources):
        path.append(came_from[path[-1]])
    return path[::-1]


@dataclass(frozen=True)
class _Points:
    basis: Tensor  # (8, 2, points)
    flow: Tensor  # (pairs, 2, points)
    metric: Tensor  # (pairs, 3, points)
    weight: Tensor  # (pairs, points), summing to 1
    ballot: Tensor  # the same, for choosing among guesses
    still_vote: Tensor  # (pairs, 1): cast against any move, heavily where little was matched
    blank_vote: Tensor  # (pairs, 1): cast against any move but a zoom

    def squared_error(self, terms: Tensor) -> Tensor:
        """(pairs, models, points), for (pairs, models, 8) terms."""
        x, y = (torch.tensordot(terms, self.basis, 1) - self.flow[:, None]).unbind(2)
        xx, xy, yy = self.metric[:, None].unbind(2)
        error: Tensor = (xx * x).addcmul_(2 * xy, y).mul_(x).addcmul_(yy * y, y)
        return error

    def guesses(self) -> Tensor:
        """A still camera, and the shift, zoom and roll through each of many pairs of points."""
        draws = torch.rand(2 * GUESSES, generator=torch.Generator().manual_seed(0))
        draws = draws.to(self.weight).repeat(len(self.weight), 1)
        picks = torch.searchsorted(self.weight.cumsum(1), draws).clamp(max=self.weight.shape[1] - 1)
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
        """The winner for each pair. The first guess is the still camera."""
        slack = TOLERANCE**2 + LEEWAY**2 * self.flow.square().sum(1, True)
        votes = (slack / self.squared_error(guesses).add_(slack) @ self.ballot[..., None])[..., 0]
        votes[:, 0] *= STILL_BONUS
        shift, zoom = guesses[..., :2].norm(dim=-1), guesses[..., 2].abs() / 2
        other = guesses[..., 3:].norm(dim=-1) / 2
        any_move = shift**2 + zoom**2 + other**2
        # A lone figure that slides over a blank has moved. One that only grows was zoomed in on.
        not_zoom = (shift - zoom).relu() ** 2 + (other - zoom / 2).relu() ** 2
        votes -= self.still_vote * any_move / (any_move + TOLERANCE**2)
        votes -= self.blank_vote * not_zoom / (not_zoom + TOLERANCE**2)
        return guesses[torch.arange(len(guesses)), _steadiest(guesses, votes)]

    def improve(self, terms: Tensor) -> Tensor:
        error = self.squared_error(terms[:, None])[:, 0]
        typical = ((error + TOLERANCE**2).log() * self.ballot).sum(1, True).exp()
        weight = self.weight / (1 + error / typical) ** 2
        xx, xy, yy = (self.metric * weight[:, None])[:, :, None].unbind(1)
        x, y = self.basis.unbind(1)
        weighted = torch.cat([xx * x + xy * y, xy * x + yy * y], -1)
        normal = weighted @ self.basis.flatten(1).T
        normal += torch.diag(terms.new_tensor(STIFFNESS)) * weight.sum(1)[:, None, None]
        target = weighted @ self.flow.flatten(1)[..., None]
        solved: Tensor = torch.linalg.solve(normal.cpu().double(), target.cpu().double())
        return solved[..., 0].float().to(terms.device)
