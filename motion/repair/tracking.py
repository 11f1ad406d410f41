"""Find a shot's backdrop, and follow it from the first frame to a fraction of a pixel.

Corners of the first frame are found again in each later one, so that errors don't add up. Each is
followed on its own through a few keyframes. RANSAC (Fischler and Bolles, 1981) over whole tracks
then finds the backdrop: a subject can move as one for a moment, but seldom for seconds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from ..vision.camera import SIMILARITY_RIDGE, homographies
from ..vision.features import Matches, Patches, find_corners
from .camera import Points, Shifts, local_quadratic, votes
from .proxy import Proxy, batches

KEYFRAME_RATE = 4  # per second
MIN_TEXTURE = 0.5  # of `Patches.texture`, for a point to be followed
MIN_POINTS = 8
TOLERANCE = 0.25  # working pixels by which a point of the backdrop may miss the camera's path
ANNEALING = (8, 4, 2, 1)  # times the tolerance, in each round of a robust fit
# Parallax can pass for shear, and a backdrop in one corner would exaggerate it. See `Shifts.fit`.
RIDGE = (1e-6, 1e-6, 1e-6, 1e-6, 0.05, 0.05, 2.5e-4, 2.5e-4)

MAX_VOTING_KEYFRAMES = 16
HYPOTHESES = 192  # each from two points
FINALISTS, REFINEMENTS = 8, 4

MIN_HOLD = 0.1  # of the firmest point's: those with less are not followed through every frame
MIN_SEEN = 0.1  # of the backdrop: a frame that shows less of it is bridged from its neighbours
STEADY_SECONDS = 0.5  # sigma over which shear and perspective are smoothed, as they would wobble


@dataclass(frozen=True)
class Backdrop:
    """What a lock would hold still, and how the rest of the picture would fare."""

    patches: Patches
    weight: Tensor  # (points,)
    terms: Tensor  # (frames, 8): the camera's path, interpolated between keyframes
    support: float  # see `Points.support`
    still_support: float  # of what stands still with no lock
    # Shares of the points that keep their look, whether they move or not:
    stilled: float
    set_moving: float

    def largest_shift(self, terms: Tensor) -> float:
        """The furthest that a path takes its points on average, in percent of the short side."""
        distances = (_project(self.patches, terms)[0] - self.patches.points).norm(dim=2)
        furthest = (distances @ self.weight).max() / self.weight.sum()
        return 100 * float(furthest) / min(self.patches.size)


def find_backdrop(
    proxy: Proxy, frames: Sequence[int], subject_mask: Tensor | None
) -> Backdrop | None:
    """None if the first of the `frames` has next to nothing to follow."""
    first = proxy.pictures(frames[:1])
    patches = Patches(first, find_corners(first))
    points = Points.of(patches, frames[:1], proxy.bars, subject_mask)
    usable = (patches.texture[0] > MIN_TEXTURE) & (points.shares[0] > 0)
    if len(frames) < 2 or usable.sum() < MIN_POINTS:
        return None
    patches, points = patches.subset(usable), Points(*(part[:, usable] for part in points))
    prior = points.shares[0] / points.shares.mean()

    keys = frames[: 0 : -max(1, round(proxy.fps / KEYFRAME_RATE))][::-1]
    matches = _follow_keyframes(proxy, keys, patches, prior)
    voting = torch.linspace(0, len(keys) - 1, min(len(keys), MAX_VOTING_KEYFRAMES)).round().long()
    tracks = _Tracks.of(patches, Matches(*(part[voting] for part in matches)))
    path = tracks.consensus(points, prior)
    hold, still_hold = tracks.hold(torch.cat([path, 0 * path], 1))

    stilled, set_moving = votes(tracks.motion(0 * path), tracks.motion(path))
    lasting = prior * tracks.found.mean((0, 1)) ** 2
    lasting /= lasting.sum() + 1e-9

    shifts = Shifts.of(patches, matches.positions - patches.points)
    key_terms, seen = _robust_fit(shifts, hold * prior, matches)
    known = [frames[0], *compress(keys, seen)]
    terms = interpolate(torch.cat([torch.zeros(1, 8), key_terms[seen]]), known, frames)
    steady = local_quadratic(terms[:, 4:], STEADY_SECONDS * proxy.fps)
    terms[:, 4:] = steady - steady[0]
    firm = hold >= MIN_HOLD * hold.max()
    return Backdrop(
        patches=patches.subset(firm),
        weight=(hold * prior)[firm],
        terms=terms,
        support=float(points.support(hold[None])),
        still_support=float(points.support(still_hold[None])),
        stilled=float(lasting[stilled].sum()),
        set_moving=float(lasting[set_moving].sum()),
    )


def follow_backdrop(
    proxy: Proxy, frames: Sequence[int], backdrop: Backdrop
) -> tuple[Tensor, Tensor]:
    """The camera's (frames, 8) terms, refined in every frame; and which show the backdrop."""
    patches, terms = backdrop.patches, backdrop.terms.clone()
    seen = torch.ones(len(frames), dtype=torch.bool)
    for batch in map(list, batches(range(1, len(frames)))):
        expected, linear = _project(patches, terms[batch])
        matches = patches.locate(proxy.pictures(frames[i] for i in batch), expected, linear)
        shifts = Shifts.of(patches, matches.positions - expected)
        steps, seen[batch] = _robust_fit(shifts, backdrop.weight, matches, SIMILARITY_RIDGE)
        terms[batch] += steps
    return terms, seen


def interpolate(terms: Tensor, known: Sequence[int], wanted: Sequence[int]) -> Tensor:
    """The terms of the `known` frames, linearly interpolated to the `wanted` ones."""
    columns = [np.interp(wanted, known, term) for term in terms.T.numpy()]
    return torch.from_numpy(np.stack(columns, 1)).float()


def _follow_keyframes(
    proxy: Proxy, keys: Sequence[int], patches: Patches, prior: Tensor
) -> Matches:
    """A point is sought where it last was. If it was lost, a running guess of the camera says."""
    starts, linear = _project(patches, torch.zeros(1, 8))
    trust, history = torch.ones_like(prior), []
    for key in keys:
        matches = patches.locate(proxy.pictures([key]), starts, linear)
        history.append(matches)
        shifts = Shifts.of(patches, matches.positions - patches.points)
        terms, seen = _robust_fit(shifts, prior * (trust / trust.max()) ** 2, matches)
        if seen:
            trust += (matches.found * _agreement(shifts.errors(terms[None]), 2 * TOLERANCE))[0, 0]
            expected, linear = _project(patches, terms)
            starts = torch.where(matches.found[..., None], matches.positions, expected)
    return Matches(*map(torch.cat, zip(*history, strict=True)))


@dataclass(frozen=True)
class _Tracks:
    """The points' tracks through the keyframes. Terms are (keyframes, hypotheses, 8)."""

    shifts: Shifts
    found: Tensor  # (keyframes, 1, points), 0 or 1
    chances: Tensor  # (points,): the keyframes that could have shown each, and one more

    @classmethod
    def of(cls, patches: Patches, matches: Matches) -> "_Tracks":
        shifts = Shifts.of(patches, matches.positions - patches.points)
        return cls(shifts, matches.found[:, None].float(), matches.visible.sum(0) + 1)

    def consensus(self, points: Points, prior: Tensor) -> Tensor:
        """The one hypothesis with the most support, by RANSAC with local refinement."""
        x, y = self.shifts.basis[0, :, :, :2].unbind(1)
        cornerness = (x[:, 0] * y[:, 1] - x[:, 1] * y[:, 0]).abs()
        odds = prior * cornerness * self.found.mean((0, 1)) ** 2 + 1e-9
        seeded = torch.Generator().manual_seed(0)
        pairs = torch.multinomial(odds.expand(HYPOTHESES, -1), 2, generator=seeded)
        chosen = torch.zeros(HYPOTHESES, len(odds)).scatter_(1, pairs, 1)
        terms = self.shifts.fit(chosen * self.found, SIMILARITY_RIDGE)
        tolerance = 2 * TOLERANCE  # for two points' errors, and the perspective that they lack
        terms = terms[:, points.support(self.hold(terms, tolerance)).topk(FINALISTS).indices]
        for _ in range(REFINEMENTS):
            agreement = self.found * _agreement(self.shifts.errors(terms), tolerance)
            terms = self.shifts.fit(agreement * self.hold(terms, tolerance) * prior, RIDGE)
            tolerance = TOLERANCE
        return terms[:, points.support(self.hold(terms)).argmax(), None]

    def hold(self, terms: Tensor, tolerance: float = TOLERANCE) -> Tensor:
        """(hypotheses, points): towards 1 for a point that keeps to the path throughout."""
        agreement = self.found * _agreement(self.shifts.errors(terms), tolerance)
        return (agreement.sum(0) / self.chances) ** 2

    def motion(self, terms: Tensor) -> Tensor:
        """(points,): the sum of each one's squared distances from its start, under one path."""
        return (self.found * self.shifts.errors(terms)).sum((0, 1))


def _robust_fit(
    shifts: Shifts, weight: Tensor, matches: Matches, ridge: Sequence[float] = RIDGE
) -> tuple[Tensor, Tensor]:
    """(N, 8) terms by reweighted least squares, and whether enough of the points bear them out."""
    found = agreeing = (weight * matches.found)[:, None]
    for factor in ANNEALING:
        terms = shifts.fit(agreeing, ridge)
        agreeing = found * _agreement(shifts.errors(terms), factor * TOLERANCE)
    return terms[:, 0], agreeing.sum((1, 2)) > MIN_SEEN * (weight * matches.visible).sum(1)


def _agreement(errors: Tensor, tolerance: float) -> Tensor:
    """From 1 to 0, for squared errors: the weights of the Geman-McClure loss."""
    return errors.div_(tolerance**2).add_(1).square_().reciprocal_()


def _project(patches: Patches, terms: Tensor) -> tuple[Tensor, Tensor]:
    """Where (N, 8) terms take the patches, and how they grow and turn them."""
    unit = torch.tensor([patches.size[1] / 2, patches.size[0] / 2, 1])
    path = homographies(terms, patches.size) * unit[:, None] / unit
    moved = patches.points @ path[:, :, :2].mT + path[:, None, :, 2]
    return moved[..., :2] / moved[..., 2:].clamp(min=0.1), path[:, :2, :2]
