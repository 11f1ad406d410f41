"""Choose which of the picture's layers is the backdrop, whose flow is the camera's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..vision.camera import basis, camera_flow, fit_terms
from ..vision.maps import (
    backdrop_prior,
    border_band,
    magnitude,
    ramp,
    squared_radius,
    subsample,
    weighted_squared_norm,
)
from ..vision.resample import blur_in_time

GUESSES = 32
TOLERANCE = 0.05  # working pixels: about the flow's own error on good texture
LEEWAY = 0.2  # a guess this near a vector, as a share of its length, wins its vote
STILL_BONUS = 1.2  # under a moving camera, little texture stays exactly in place
INERTIA = 1.5  # what a jerk of the camera costs, in the logarithm of votes
HELD = 0.97  # a frame repeats the last when this share of the votes is for no move
SLOW = 2.0  # working pixels a pair; a faster camera blurs too much for its rim to match
STEADY = 3.0  # sigma, in pairs


@dataclass(frozen=True)
class Votes:
    """What each cell of each pair says about the camera."""

    flow: Tensor
    directions: Tensor  # of trace 1; keeps an edge from voting along its own direction
    matched: Tensor  # how far its vector can be trusted
    blank: Tensor  # where there is nothing to match
    allowed: Tensor  # 0 on overlays and under masks

    def camera(self, bold: bool = True) -> Tensor:
        """(pairs, 8) terms, by a seeded RANSAC and then reweighted least squares.

        If `bold`, a move needs fewer votes where nothing speaks for a still camera.
        """
        rows, columns = self.flow.shape[-2:]
        device = self.flow.device
        prior = backdrop_prior(rows, columns, device) * self.allowed
        weight = subsample(self.matched * prior) + 1e-9
        # The corners choose between the layers: a large subject leaves little else to the backdrop.
        ballot = weight * (0.02 + subsample(squared_radius(rows, columns, device)) ** 4)
        total = weight.sum(1, True)
        blank = subsample(self.blank * prior).sum(1, True)
        points = _Points(
            (rows, columns),
            subsample(basis(rows, columns, device)),
            subsample(self.flow),
            0.98 * subsample(self.directions) + self.flow.new_tensor([[0.01], [0.0], [0.01]]),
            weight=weight / total,
            ballot=ballot / ballot.sum(1, True),
            still_vote=0.03 + 0.01 * (subsample(prior).sum(1, True) + 1) / total,
            restless=self.restless[:, None] * bold,
            blank_vote=_isolation(self.blank)[:, None] * blank / total,
        )
        terms = points.best(points.guesses())
        for _ in range(4):
            terms = points.improve(terms)
        return points.best(torch.stack([torch.zeros_like(terms), terms], 1))

    def steadied(self, terms: Tensor, moving: Tensor) -> Tensor:
        """The camera of what keeps its course for a second or two, as people seldom do.

        `terms` stand in the pairs where they leave nothing `moving`.
        """
        weight = (self.matched + 0.01) * self.followed
        total = blur_in_time(weight, STEADY) + 1e-6
        course = blur_in_time(self.flow * weight[:, None], STEADY) / total[:, None]
        astray = weighted_squared_norm(self.directions, self.flow - course) * weight
        astray = blur_in_time(astray, 2 * STEADY) / (blur_in_time(weight, 2 * STEADY) + 1e-6)
        steadiness = 1 / (1 + astray / (TOLERANCE + 0.1 * magnitude(course)) ** 2) ** 2
        steady = replace(self, flow=course, matched=total * steadiness).camera(bold=False)
        # This is to calm a camera, or find a slow one. A much faster one is a steady subject.
        old, new = (
            magnitude(camera_flow(t, total.shape[1:])).mean((1, 2)) for t in (terms, steady)
        )
        taken = (new < 2 * old + 0.6) & (self._left_out(moving) > 0.003)
        # Nor is a camera still merely because nothing is steady, as over waves or blurred grass.
        net = magnitude(camera_flow(terms.mean(0, True), total.shape[1:])).mean()
        if self.restless.mean() > 0.5 and (
            old.median() > 0.9 or (net > 0.8 * old.mean() and old.all())
        ):
            taken &= new > 0
        return torch.where(taken[:, None], steady, terms)

    def agreement(self, camera: Tensor) -> Tensor:
        """0 to 1: how surely each cell moves with the camera's flow."""
        slack = (TOLERANCE + 0.03 * magnitude(camera)) ** 2
        return (
            self.allowed
            * (slack / (slack + weighted_squared_norm(self.directions, self.flow - camera))) ** 2
        )

    def wavers(self, camera: Tensor, moving: Tensor, helped: Tensor) -> bool:
        """Whether a slow camera has followed a subject: it jerks, or does little for the rim.

        `moving` is what its flow leaves out, and `helped` the cells whose change it explains.
        """
        followed = self.followed
        step, jerk = (
            (magnitude(flow) * followed[1:] * followed[:-1]).mean().item()
            for flow in (camera[1:], camera.diff(dim=0))
        )
        if len(camera) < 4 or step > SLOW or self._left_out(moving * followed).mean() < 0.02:
            return False
        carried = self._rim_share(helped).mean().item()
        return carried < 0.25 or (carried < 0.5 and jerk > 2 * carried * step)

    def doubt(self, camera: Tensor) -> Tensor:
        """Per pair, 0 to 1: nearly all texture moves, and little of the rim backs the camera."""
        speed = magnitude(camera)
        agrees = (
            weighted_squared_norm(self.directions, self.flow - camera)
            < (2 * TOLERANCE + 0.3 * speed) ** 2
        )
        blurred = (1 - self.matched) * (1 - self.blank) * (speed > SLOW)
        moves = self.matched * (
            weighted_squared_norm(self.directions, self.flow) > (2 * TOLERANCE) ** 2
        )
        share = moves.sum((1, 2)) / (self.matched.sum((1, 2)) + 1)
        support = self._rim_share(self.matched * agrees + blurred)
        return ramp(support, 0.25, 0.1) * ramp(share, 0.4, 0.7)

    @cached_property
    def restless(self) -> Tensor:
        """Per pair, 1 where the rim is neither at rest nor blank: nothing says "still"."""
        rests = self.matched * (
            weighted_squared_norm(self.directions, self.flow) < (2 * TOLERANCE) ** 2
        )
        corners = self.allowed * squared_radius(*rests.shape[1:], rests.device) ** 4
        in_corners = (rests * corners).sum((1, 2)) / (corners.sum((1, 2)) + 1e-6)
        return (
            self.allowed.amax((1, 2))
            * ramp(torch.maximum(self._rim_share(rests), in_corners / 2), 0.08, 0.04)
            * ramp(self._rim_share(self.blank), 0.55, 0.45)
        )

    @cached_property
    def followed(self) -> Tensor:
        """0 for a pair that matches far worse than the others, as across a cut."""
        matched = self.matched.mean((1, 2), True)
        return (matched >= 0.6 * matched.median()).float()

    def _left_out(self, moving: Tensor) -> Tensor:
        return (moving * self.matched * self.allowed).sum((1, 2)) / (self.matched.sum((1, 2)) + 1)

    def _rim_share(self, cells: Tensor) -> Tensor:
        edge = border_band(*cells.shape[-2:], cells.device) * self.allowed
        return (edge * cells).sum((1, 2)) / (edge.sum((1, 2)) + 1e-6)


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
    cells: Sequence[int]
    basis: Tensor  # (8, 2, points)
    flow: Tensor  # (pairs, 2, points)
    metric: Tensor  # (pairs, 3, points)
    weight: Tensor  # (pairs, points), summing to 1
    ballot: Tensor  # the same, for choosing among guesses
    still_vote: Tensor  # (pairs, 1): cast against any move, heavily where little was matched
    restless: Tensor  # (pairs, 1): see `Votes.restless`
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
        moved = any_move / (any_move + TOLERANCE**2)
        votes *= 1 - 0.5 * self.restless * (1 - moved)
        votes -= self.still_vote * (1 - self.restless) * moved
        votes -= self.blank_vote * not_zoom / (not_zoom + TOLERANCE**2)
        return guesses[torch.arange(len(guesses)), _steadiest(guesses, votes)]

    def improve(self, terms: Tensor) -> Tensor:
        error = self.squared_error(terms[:, None])[:, 0]
        typical = ((error + TOLERANCE**2).log() * self.ballot).sum(1, True).exp()
        weight = self.weight / (1 + error / typical) ** 2
        metric = self.metric * weight[:, None]
        (xx, xy, yy), (u, v) = metric.unbind(1), self.flow.unbind(1)
        return fit_terms(metric, torch.stack([xx * u + xy * v, xy * u + yy * v], 1), self.cells)
