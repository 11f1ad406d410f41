"""Fit the camera to the backdrop's flow and not the subject's: RANSAC, then reweighted refits.

Speeds and tolerances are in working pixels per pair. A ramp is two values, from 0 to 1.
"""

import torch
from torch import Tensor

from ..vision.camera import TERM_REACH, basis, camera_flow, fit_terms
from ..vision.maps import (
    backdrop_prior,
    border_band,
    downweight_outliers,
    geometric_mean,
    magnitude,
    ramp,
    squared_radius,
    subsample,
    weighted_squared_norm,
)
from ..vision.resample import blur_in_time
from .matching import FlowMatch

HYPOTHESES = 32
REFITS = 4
FLOW_TOLERANCE = 0.05  # about the flow's own error on good texture
# Further tolerances, as shares of a vector's length: to vote for a hypothesis, to count as steady,
# to take part in the direct alignment, and to count as support in `ambiguity`.
VOTE_TOLERANCE, STEADY_TOLERANCE, ALIGN_TOLERANCE, SUPPORT_TOLERANCE = 0.2, 0.1, 0.03, 0.3
STILL_BONUS = 1.2  # times a still camera's votes: under a moving one, little stays exactly in place
MOVE_PENALTY = 0.03  # the share of the votes that any move loses
JERK_PENALTY = 1.5  # in the logarithm of votes
MIN_VOTES = 0.02  # a share: fewer count as this many
REPEAT_VOTES = 0.97  # with this share of the votes for no move, a frame repeats the last
MIN_PAIR_CONFIDENCE = 0.6  # of the median pair's
BLURRING_SPEED = 2.0  # a faster camera blurs the border too much for it to match

# Ramps of shares of the border, for `no_sign_of_rest`, `_isolation` and `ambiguity`.
LITTLE_AT_REST, LITTLE_BLANK, MOSTLY_BLANK = (0.08, 0.04), (0.55, 0.45), (0.6, 0.9)
LITTLE_SUPPORT = 0.25, 0.1
MOSTLY_MOVING = 0.4, 0.7  # ramp of a share of the trusted cells

# When the fit is suspected of following a subject.
MIN_PAIRS = 4
POORLY_EXPLAINED, HALF_EXPLAINED = 0.25, 0.5  # shares of the border

# The refit to steady cells.
STEADY_SIGMA = 3.0  # pairs
MIN_SUBJECT_SHARE = 0.003  # of the trusted cells, that move apart from the camera
REFIT_SPEED_RATIO, REFIT_SPEED_MARGIN = 2, 0.6  # how much faster it may make the camera
BRISK_SPEED = 0.9  # a camera this fast is kept moving, even if no cell is steady


class CameraVotes:
    """What each cell of each pair says about the camera. `allowed` is 0 on overlays and masks."""

    def __init__(self, match: FlowMatch, allowed: Tensor) -> None:
        self.match, self.allowed = match, allowed
        self.flow, self.confidence, self.blank = match.flow, match.confidence, match.blank
        self.structure = match.level.unit_structure  # keeps an edge from voting along itself
        self.at_rest = weighted_squared_norm(self.structure, self.flow) < (2 * FLOW_TOLERANCE) ** 2
        # Per pair, 1 where the frame's border is neither at rest nor blank.
        restless = ramp(self._border_share(self.confidence * self.at_rest), *LITTLE_AT_REST)
        textured = ramp(self._border_share(self.blank), *LITTLE_BLANK)
        self.no_sign_of_rest = allowed.amax((1, 2)) * restless * textured
        # 0 for a pair that matches far worse than the others, as across a cut.
        confidence = self.confidence.mean((1, 2), True)
        self.usable_pairs = (confidence >= MIN_PAIR_CONFIDENCE * confidence.median()).float()

    def fit(self) -> Tensor:
        """(pairs, 8) terms."""
        return _Ransac(self, self.flow, self.confidence, self.no_sign_of_rest).fit()

    def followed_subject(self, camera: Tensor, camera_error: Tensor) -> bool:
        """Whether a slow camera's flow is probably a subject's: it jerks, or misses the border."""
        usable = self.usable_pairs
        speed, jerk = (
            (magnitude(flow) * usable[1:] * usable[:-1]).mean().item()
            for flow in (camera[1:], camera.diff(dim=0))
        )
        if len(camera) < MIN_PAIRS or not 0 < speed < BLURRING_SPEED:
            return False
        explained = self.match.explained_by_camera(camera_error, usable)
        share = self._border_share(explained).mean().item()
        jerky = jerk > share / HALF_EXPLAINED * speed
        return share < POORLY_EXPLAINED or (share < HALF_EXPLAINED and jerky)

    def refit_to_steady_cells(self, terms: Tensor, camera_error: Tensor) -> Tensor:
        """Refit the camera to cells whose flow is steady over 1 to 2 s, which rejects a subject.

        `terms` are kept where they leave nothing moving, or the camera would run on into a stall.
        """
        weight = (self.confidence + 0.01) * self.usable_pairs
        total = blur_in_time(weight, STEADY_SIGMA) + 1e-6
        mean = blur_in_time(self.flow * weight[:, None], STEADY_SIGMA) / total[:, None]
        variance = blur_in_time(self._squared_distance(mean) * weight, 2 * STEADY_SIGMA)
        variance /= blur_in_time(weight, 2 * STEADY_SIGMA) + 1e-6
        tolerance = FLOW_TOLERANCE + STEADY_TOLERANCE * magnitude(mean)
        confidence = downweight_outliers(total, variance, tolerance**2)
        steady = _Ransac(self, mean, confidence, torch.zeros_like(self.no_sign_of_rest)).fit()

        subject = (self.match.moving(camera_error) * self.confidence * self.allowed).sum((1, 2))
        accepted = subject > MIN_SUBJECT_SHARE * (self.confidence.sum((1, 2)) + 1)
        cells = self.flow.shape[-2:]
        old, new = (magnitude(camera_flow(each, cells)).mean((1, 2)) for each in (terms, steady))
        # A refit that is much faster has found a steady subject.
        accepted &= new < REFIT_SPEED_RATIO * old + REFIT_SPEED_MARGIN
        # Over waves or blurred grass nothing is steady, which must not stop a moving camera.
        if self.no_sign_of_rest.mean() > 0.5 and old.median() > BRISK_SPEED:
            accepted &= new > 0
        return torch.where(accepted[:, None], steady, terms)

    def agreement(self, camera: Tensor) -> Tensor:
        """0 to 1: how surely each cell moves with the camera's flow."""
        tolerance = FLOW_TOLERANCE + ALIGN_TOLERANCE * magnitude(camera)
        return downweight_outliers(self.allowed, self._squared_distance(camera), tolerance**2)

    def ambiguity(self, camera: Tensor) -> Tensor:
        """Per pair, 0 to 1: most texture moves, and little of the border supports the camera."""
        speed = magnitude(camera)
        tolerance = 2 * FLOW_TOLERANCE + SUPPORT_TOLERANCE * speed
        agrees = self.confidence * (self._squared_distance(camera) < tolerance**2)
        blurred = (1 - self.confidence) * (1 - self.blank) * (speed > BLURRING_SPEED)
        moves = (self.confidence * ~self.at_rest).sum((1, 2)) / (self.confidence.sum((1, 2)) + 1)
        support = self._border_share(agrees + blurred)
        return ramp(support, *LITTLE_SUPPORT) * ramp(moves, *MOSTLY_MOVING)

    def _squared_distance(self, flow: Tensor) -> Tensor:
        return weighted_squared_norm(self.structure, self.flow - flow)

    def _border_share(self, cells: Tensor) -> Tensor:
        border = border_band(*cells.shape[-2:], cells.device) * self.allowed
        return (border * cells).sum((1, 2)) / (border.sum((1, 2)) + 1e-6)


def _isolation(blank: Tensor) -> Tensor:
    """1 where the texture is an island in a blank, 0 where it spans the frame as scenery does."""
    edges = blank[:, :, :2], blank[:, :, -2:], blank[:, :2], blank[:, -2:]
    sides = torch.stack([edge.mean((1, 2)) for edge in edges], 1)
    blank_on_both_axes = sides.view(-1, 2, 2).amax(2).amin(1)
    return ramp(blank_on_both_axes, *MOSTLY_BLANK) * sides.mean(1)


class _Ransac:
    """Fits the subsampled cells of `flow`, as points. Weights are (pairs, points), and sum to 1.

    A move needs fewer votes in the pairs that have `no_sign_of_rest`.
    """

    def __init__(
        self, votes: CameraVotes, flow: Tensor, confidence: Tensor, no_sign_of_rest: Tensor
    ) -> None:
        self.cells, device = votes.match.level.cells, flow.device
        self.basis, self.flow = subsample(basis(*self.cells, device)), subsample(flow)
        # Slightly isotropic, so that no direction is wholly free.
        self.structure = 0.98 * subsample(votes.structure) + flow.new_tensor([[0.01], [0], [0.01]])
        prior = backdrop_prior(*self.cells, device) * votes.allowed
        weight = subsample(confidence * prior) + 1e-9
        total = weight.sum(1, True)
        self.weight = weight / total
        # The corners choose between hypotheses, since a large subject covers all else.
        vote_weight = weight * (0.02 + subsample(squared_radius(*self.cells, device)) ** 4)
        self.vote_weight = vote_weight / vote_weight.sum(1, True)
        # Votes against any move, more where little was matched; and against any move but a zoom.
        self.move_penalty = MOVE_PENALTY + 0.01 * (subsample(prior).sum(1, True) + 1) / total
        blank = subsample(votes.blank * prior).sum(1, True)
        self.slide_penalty = _isolation(votes.blank)[:, None] * blank / total
        self.no_sign_of_rest = no_sign_of_rest[:, None]

    def fit(self) -> Tensor:
        terms = self.best(self.hypotheses())
        for _ in range(REFITS):
            terms = self.refit(terms)
        return self.best(torch.stack([torch.zeros_like(terms), terms], 1))

    def hypotheses(self) -> Tensor:
        """A still camera, then similarities through two points each, drawn with a fixed seed."""
        draws = torch.rand(2 * HYPOTHESES, generator=torch.Generator().manual_seed(0))
        draws = draws.to(self.weight).repeat(len(self.weight), 1)
        picks = torch.searchsorted(self.weight.cumsum(1), draws).clamp(max=self.weight.shape[1] - 1)
        point, other_point = self.basis[2][:, picks].chunk(2, -1)  # The zoom's flow is (x, y).
        flows = self.flow.gather(2, picks[:, None].expand(-1, 2, -1))
        flow, other_flow = flows.transpose(0, 1).chunk(2, -1)
        (x, y), (dx, dy), (du, dv) = point, other_point - point, other_flow - flow
        span = dx * dx + dy * dy + 1e-4
        zoom, roll = (du * dx + dv * dy) / span, (dv * dx - du * dy) / span
        shift = flow[0] - zoom * x + roll * y, flow[1] - zoom * y - roll * x
        terms = flow.new_zeros(len(picks), HYPOTHESES + 1, 8)
        terms[:, 1:, :4] = torch.stack([*shift, zoom, roll], -1)
        return terms

    def best(self, hypotheses: Tensor) -> Tensor:
        """Each pair's winner, of (pairs, hypotheses, 8) terms whose first is the still camera."""
        tolerance = FLOW_TOLERANCE**2 + VOTE_TOLERANCE**2 * self.flow.square().sum(1, True)
        inliers = tolerance / self._squared_error(hypotheses).add_(tolerance)
        votes = (inliers @ self.vote_weight[..., None])[..., 0]
        votes[:, 0] *= STILL_BONUS
        shift, zoom = hypotheses[..., :2].norm(dim=-1), hypotheses[..., 2].abs() / 2
        other = hypotheses[..., 3:].norm(dim=-1) / 2
        any_move = shift**2 + zoom**2 + other**2
        # A lone figure that slides over a blank has moved. One that only grows was zoomed in on.
        slide = (shift - zoom).relu() ** 2 + (other - zoom / 2).relu() ** 2
        moves = any_move / (any_move + FLOW_TOLERANCE**2)
        votes *= 1 - 0.5 * self.no_sign_of_rest * (1 - moves)
        votes -= self.move_penalty * (1 - self.no_sign_of_rest) * moves
        votes -= self.slide_penalty * slide / (slide + FLOW_TOLERANCE**2)
        return hypotheses[torch.arange(len(hypotheses)), _viterbi(hypotheses, votes)]

    def refit(self, terms: Tensor) -> Tensor:
        """One round of iteratively reweighted least squares."""
        error = self._squared_error(terms[:, None])[:, 0]
        typical = geometric_mean(error + FLOW_TOLERANCE**2, self.vote_weight)
        structure = self.structure * downweight_outliers(self.weight, error, typical)[:, None]
        (xx, xy, yy), (u, v) = structure.unbind(1), self.flow.unbind(1)
        return fit_terms(structure, torch.stack([xx * u + xy * v, xy * u + yy * v], 1), self.cells)

    def _squared_error(self, terms: Tensor) -> Tensor:
        """(pairs, hypotheses, points), for (pairs, hypotheses, 8) terms."""
        residual = torch.tensordot(terms, self.basis, 1) - self.flow[:, None]
        return weighted_squared_norm(self.structure[:, :, None], residual.transpose(1, 2))


def _viterbi(hypotheses: Tensor, votes: Tensor) -> list[int]:
    """The sequence of hypotheses with the most votes, less a penalty for each jerk.

    Chosen pair by pair, the camera would jump to a large subject whenever that briefly led.
    """
    moves = hypotheses[..., :4] * hypotheses.new_tensor(TERM_REACH[:4])
    size = moves.square().sum(-1)
    change = (moves[:-1, :, None] - moves[1:, None]).square().sum(-1)
    tolerance = 4 * FLOW_TOLERANCE**2 + 0.25 * (size[:-1, :, None] + size[1:, None])
    penalties = JERK_PENALTY * ramp(change / tolerance, 1, 3)
    # A repeated frame stops everything at once, and says nothing about the camera.
    is_new = votes[:, 0] < REPEAT_VOTES * STILL_BONUS
    penalties *= (is_new[:-1] & is_new[1:])[:, None, None]
    # In logarithms, so that a hypothesis without votes loses to any jerk, as in a shake.
    scores = votes.clamp(min=MIN_VOTES).log()
    total, back_pointers = scores[0], []
    for penalty, score in zip(penalties, scores[1:], strict=True):
        best, previous = (total[:, None] - penalty).max(0)
        total = best + score
        back_pointers.append(previous.tolist())
    path = [int(total.argmax())]
    for pointers in reversed(back_pointers):
        path.append(pointers[path[-1]])
    return path[::-1]
