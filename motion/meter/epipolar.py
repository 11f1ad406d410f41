"""Fit the epipole, through which all parallax points, to what the camera's flow leaves.

A model is (pairs, 9): the epipole in homogeneous coordinates, then six terms of a quadratic in x
and y. The camera's fit need not be any real plane's flow, and the quadratic absorbs the difference.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..vision.maps import cell_coordinates, subsample
from ..vision.resample import blur_in_time

MIN_CORNERNESS = 0.3  # the weaker direction's share of a cell's gradient: less is partly an edge
MAX_EDGENESS = 0.98
SCATTER_SIGMA = 0.7  # pairs
RIDGES = 0.1, 1e-2, 1e-4  # on the quadratic, in each round of the fit
# A vector's allowed squared distance from its line: working pixels, and a share of its own length.
INLIER_VARIANCE, INLIER_RELATIVE_VARIANCE = 0.01, 0.02


class Aperture(NamedTuple):
    """The aperture problem: motion along an edge cannot be seen, so the flow's is discounted."""

    edgeness: Tensor  # 0 on texture, near 1 on a straight edge
    tangent: Tensor

    @classmethod
    def of(cls, unit_structure: Tensor) -> "Aperture":
        xx, xy, yy = unit_structure.unbind(1)
        least_eigenvalue = (1 - ((xx - yy) ** 2 + 4 * xy**2).sqrt()) / 2
        normal = torch.atan2(2 * xy, xx - yy) / 2
        tangent = torch.stack([-normal.sin(), normal.cos()], 1)
        return cls((1 - least_eigenvalue / MIN_CORNERNESS).clamp(0, MAX_EDGENESS), tangent)

    def visible_length(self, vectors: Tensor) -> Tensor:
        x, y = vectors.unbind(1)
        along = x * self.tangent[:, 0] + y * self.tangent[:, 1]
        return (x * x + y * y - self.edgeness * along * along).clamp(min=1e-12).sqrt()


def distance_from_lines(
    residual: Tensor, aperture: Aperture, weight: Tensor, camera: Tensor
) -> Tensor:
    """How far each vector's tip is from the line that joins its cell to the epipole.

    `camera` holds the terms of the fit that left `residual`.
    """
    coordinates = cell_coordinates(residual.shape[-2], residual.shape[-1], residual.device)
    fewer = Aperture(*map(subsample, aperture))
    model = _fit(subsample(residual), subsample(coordinates), fewer, subsample(weight), camera)
    return _distance(model, residual, coordinates, aperture)


def _fit(
    residual: Tensor, coordinates: Tensor, aperture: Aperture, weight: Tensor, camera: Tensor
) -> Tensor:
    """The model that most vectors agree on, by Taubin's method with reweighting."""
    features, monomials = _constraint_features(residual, coordinates)
    features = torch.cat([features, monomials.expand(len(features), -1, -1)], 1)
    length = aperture.visible_length(residual)
    x, y = coordinates
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    jacobian = torch.stack([torch.stack([one, zero, -x]), torch.stack([zero, one, -y])])
    covariances = (jacobian[:, :, None] * jacobian[:, None]).sum(0).flatten(0, 1).T

    def solve(trust: Tensor, ridge: float) -> Tensor:
        trust = (trust + 1e-9) / (trust + 1e-9).sum(1, True)
        scatter = (features * trust[:, None]) @ features.mT
        scatter = blur_in_time(scatter, SCATTER_SIGMA).cpu().double()
        quadratic = torch.linalg.solve(
            scatter[:, 3:, 3:] + ridge * torch.eye(6), scatter[:, 3:, :3]
        )
        schur = scatter[:, :3, :3] - scatter[:, :3, 3:] @ quadratic
        # Whitened by the noise's covariance, or noise would draw the epipole to the centre.
        noise = (trust @ covariances).view(-1, 3, 3).cpu().double() + 1e-6 * torch.eye(3)
        whiten = torch.linalg.cholesky(noise).inverse()
        epipole = whiten.mT @ torch.linalg.eigh(whiten @ schur @ whiten.mT).eigenvectors[..., :1]
        return torch.cat([epipole, -quadratic @ epipole], 1)[..., 0].float().to(residual.device)

    def misfit(model: Tensor) -> Tensor:
        distance = torch.minimum(length, _distance(model, residual, coordinates, aperture))
        return distance**2 / (INLIER_VARIANCE + INLIER_RELATIVE_VARIANCE * length**2)

    def better(one: Tensor, other: Tensor) -> Tensor:
        first, second = ((weight / (1 + misfit(model))).sum(1, True) for model in (one, other))
        return torch.where(first >= second, one, other)

    trust = weight * (1 - aperture.edgeness) / (length**2 + 0.2)
    # A camera that travels without turning has its epipole where its own flow vanishes.
    no_rotation = F.pad(camera[:, :3] * camera.new_tensor([1, 1, -1]) + 1e-6, (0, 6))
    model = better(F.normalize(no_rotation), solve(trust, RIDGES[0]))
    for ridge in RIDGES[1:]:
        model = better(model, solve(trust / (1 + misfit(model)), ridge))
    return model


def _distance(model: Tensor, residual: Tensor, coordinates: Tensor, aperture: Aperture) -> Tensor:
    features, monomials = _constraint_features(residual, coordinates)
    error = (model[:, None, :3] @ features)[:, 0] + model[:, 3:] @ monomials
    error = error.view_as(aperture.edgeness).abs() * (1 - aperture.edgeness).sqrt()
    # Up to a common factor, so that the epipole may lie at infinity.
    towards_epipole = model[:, :2, None] - coordinates.flatten(1) * model[:, 2:3, None]
    return error / aperture.visible_length(towards_epipole.view_as(residual))


def _constraint_features(residual: Tensor, coordinates: Tensor) -> tuple[Tensor, Tensor]:
    """What multiplies the model's first three terms, and its last six, in the constraint."""
    (x, y), (u, v) = coordinates, residual.unbind(1)
    monomials = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y])
    return torch.stack([v, -u, y * u - x * v], 1).flatten(2), monomials.flatten(1)
