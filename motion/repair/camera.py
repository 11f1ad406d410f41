"""What locking and smoothing share: their result, and how a camera is read from tracked points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..frames import Bars
from ..meter.masks import Masks
from ..vision.features import SPACING, Patches
from ..vision.maps import backdrop_prior, cells_of, ramp
from ..vision.warp import sample

MAX_CROP = 0.25  # of the width and of the height
MIN_SUPPORT = 0.025  # of `Points.support`, for points to pass for the backdrop
RIM, MIN_ON_RIM = 0.7, 0.2  # of `Points.outwardness`; and the share of points beyond it
CLEAR_CHANGE = 3  # the factor by which a point's motion must fall or rise, for it to vote
MIN_MAJORITY = 4  # the votes of the points that are stilled, over those that are set moving
RIDGE_POINTS = 20  # added to a fit's weight, so that a fit to few points is stiffer


@dataclass(frozen=True, eq=False)
class CameraFix:
    """A shot's lock or smoothing, or the reason that it has none."""

    shot: range
    drift: float  # in percent of the short side: the largest drift, or the shake's RMS
    reason: str | None = None  # why the shot is left as it is
    views: Tensor | None = None  # (frames, 3, 3), from the new picture to each frame
    crop: float = 0.0
    filled: float = 0.0  # the largest share of a frame that comes from earlier ones
    flashed: frozenset[int] = frozenset()  # frames that neither take nor give any border


class Points(NamedTuple):
    """Where the patches of N pictures are, and how much each may say about the camera."""

    positions: Tensor  # (N, points, 2), from -1 to 1 across the picture
    shares: Tensor  # (N, points): of the picture outside the mask; none for a blank patch

    @classmethod
    def of(
        cls, patches: Patches, frames: Sequence[int], bars: Bars, subject_mask: Tensor | None
    ) -> "Points":
        """`patches` are at all of `find_corners`' points in these frames."""
        height, width = patches.size
        positions = patches.points / torch.tensor([width / 2, height / 2])
        # Half of the prior's strength: the far corners alone are a poor guide.
        prior = backdrop_prior(height // SPACING, width // SPACING, positions.device).sqrt()
        shares = prior.flatten().expand(len(frames), -1)
        if subject_mask is not None:
            masks, cells = Masks(subject_mask, None), cells_of(patches.size)
            free = [masks.regions([i, i], bars, cells, positions.device).backdrop for i in frames]
            shares = shares * sample(torch.stack(free), positions.mT[..., None]).flatten(1).round()
        return cls(positions, shares / (shares.sum(1, True) + 1e-9) * patches.texture)

    def outwardness(self) -> Tensor:
        """(N, points): 0 at the centre and below it, where subjects are; 1 at the top and sides."""
        x, y = self.positions.unbind(2)
        return torch.maximum(x.abs(), -y)

    def support(self, held: Tensor) -> Tensor:
        """(N,): how well the points that are `held`, (N, points) in 0..1, pass for a backdrop.

        It is their share of the picture times their spread, which is 1 for all of it. A backdrop
        reaches round the picture, to its top or sides, but a subject or a logo stays in one part.
        """
        weight = held * self.shares
        total = weight.sum(1)
        weight = weight[..., None] / (total[:, None, None] + 1e-9)
        offsets = self.positions - (weight * self.positions).sum(1, True)
        spread = 3 * ((weight * offsets).mT @ offsets).det().clamp(min=0).sqrt()
        on_rim = (weight[..., 0] * (self.outwardness() > RIM)).sum(1)
        support: Tensor = total * spread * ramp(on_rim, 0, MIN_ON_RIM)
        return support


class Shifts(NamedTuple):
    """Tracked points' shifts in N frames, each scaled by how well its patch shows it."""

    values: Tensor  # (N, points, 2), in pixels
    basis: Tensor  # (N or 1, points, 2, 8): what a unit of each of the camera's terms adds

    @classmethod
    def of(cls, patches: Patches, shifts: Tensor) -> "Shifts":
        whitening = patches.whitening
        return cls((whitening * shifts[:, :, None]).sum(-1), whitening @ patches.camera_basis())

    def fit(self, weight: Tensor, ridge: Sequence[float]) -> Tensor:
        """(N, fits, 8) terms by least squares, for (N, fits, points) weights.

        The `ridge` penalties on the terms are shares of a fit's weight.
        """
        x, y = self.basis.unbind(2)
        products = x[..., None] * x[..., None, :] + y[..., None] * y[..., None, :]
        normal = (weight @ products.flatten(2)).unflatten(2, (8, 8))
        penalty = torch.tensor(ridge) * (weight.sum(2, True) + RIDGE_POINTS)
        right = weight @ (x * self.values[..., :1] + y * self.values[..., 1:])
        terms: Tensor = torch.linalg.solve(normal + penalty.diag_embed(), right)
        return terms

    def residuals(self, terms: Tensor) -> Tensor:
        """(N, fits, 2, points): what (N, fits, 8) terms leave of the shifts."""
        explained: Tensor = terms @ self.basis.permute(0, 3, 2, 1).flatten(2)
        return self.values.mT[:, None] - explained.view(*terms.shape[:2], 2, -1)

    def errors(self, terms: Tensor) -> Tensor:
        """(N, fits, points): the residuals' squared lengths."""
        return self.residuals(terms).square_().sum(2)


def votes(before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    """Which points a fix stills, and which it sets moving, from their squared motions."""
    return after * CLEAR_CHANGE**2 < before, before * CLEAR_CHANGE**2 < after


def local_quadratic(values: Tensor, sigma: float, known: Tensor | None = None) -> Tensor:
    """Smooth (frames, terms) in time by local regression, in a Gaussian window of `sigma` frames.

    Unlike a blur, it keeps a steady or steadily quickening move, right up to the ends.
    """
    reach = round(3.5 * sigma) + 1
    times = torch.arange(-reach, reach + 1, dtype=torch.float64) / sigma
    powers = torch.linalg.vander(times, N=3)

    def windows(series: Tensor) -> Tensor:
        return F.pad(series.double(), (0, 0, reach, reach)).unfold(0, len(times), 1)

    known = torch.ones(len(values)) if known is None else known
    weighted = powers.T * torch.exp(-(times**2) / 2) * windows(known[:, None])
    inverse = (weighted @ powers + 1e-9 * torch.eye(3)).inverse()
    smooth: Tensor = (inverse[:, :1] @ weighted * windows(values)).sum(2)
    return smooth.to(values.dtype)
