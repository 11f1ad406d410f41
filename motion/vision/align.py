"""Direct alignment: Gauss-Newton steps on the camera's terms, from differences of pixels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .camera import camera_flow, fit_terms
from .maps import subsample, weighted_squared_norm
from .resample import gaussian_pool


@dataclass(frozen=True)
class AlignmentError:
    """Per cell, the mean squared difference between a warped picture and its template.

    After a further shift d, it is about `value` + 2 `slope` . d + d' `structure` d.
    """

    value: Tensor  # (N, rows, columns)
    slope: Tensor  # (N, 2, rows, columns)
    structure: Tensor  # (N, 3, rows, columns): the template's structure tensor

    @classmethod
    def of(
        cls, difference: Tensor, gradient: Tensor, structure: Tensor, window: float
    ) -> "AlignmentError":
        """From the (N, h, w) warped pictures minus the template, and the template's gradient."""
        cells = structure.shape[-2:]
        value = gaussian_pool(difference.square(), cells, window)
        slopes = [gaussian_pool(part * difference, cells, window) for part in gradient.unbind(1)]
        return cls(value, torch.stack(slopes, 1), structure)

    def after(self, terms: Tensor) -> Tensor:
        """The predicted `value` after a further camera move."""
        shift = camera_flow(terms, self.value.shape[-2:])
        linear = 2 * (shift * self.slope).sum(1)
        return (self.value + linear + weighted_squared_norm(self.structure, shift)).relu()

    def best_terms(self, weight: Tensor) -> Tensor:
        """(N, 8): the move that minimises the weighted error."""
        structure = subsample(self.structure * weight[:, None])
        return fit_terms(structure, subsample(-self.slope * weight[:, None]), weight.shape[-2:])


def downweight_outliers(weight: Tensor, squared_error: Tensor, scale: Tensor) -> Tensor:
    """The weights of iteratively reweighted least squares, for the Geman-McClure loss."""
    return weight / (1 + squared_error / scale) ** 2


def geometric_mean(values: Tensor, shares: Tensor) -> Tensor:
    """Over all axes but the first, along which `shares` sum to 1. A robust scale for errors."""
    return (values.log() * shares).sum(list(range(1, values.ndim)), True).exp()
