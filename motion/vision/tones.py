"""Tone curves: fitted by histogram matching, which needs no alignment, and applied to frames.

Curves are (3, KNOTS): what red, green and blue become, at evenly spaced values from 0 to 1.
"""

import torch
from torch import Tensor

from ..frames import LUMA

KNOTS = 17
STIFFNESS = 2e-4  # against the mean squared error. It also carries a curve over absent tones


def sorted_tones(pictures: Tensor) -> Tensor:
    """(..., 3, h * w): each colour's values in (..., 3, h, w) pictures, darkest first."""
    return pictures.flatten(-2).sort().values


def fit_curves(tones: Tensor, wanted: Tensor) -> Tensor:
    """The curves that take some `sorted_tones` nearest to others, by penalised least squares."""
    knots = torch.linspace(0, 1, KNOTS)
    basis = (1 - (tones[..., None] - knots).abs() * (KNOTS - 1)).relu()
    slopes = torch.eye(KNOTS).diff(dim=0)
    normal = basis.mT @ basis + STIFFNESS * tones.shape[-1] * slopes.T @ slopes
    offsets: Tensor = torch.linalg.solve(normal, basis.mT @ (wanted - tones)[..., None])
    return (knots + offsets[..., 0]).clamp(0, 1)


def apply_curves(frame: Tensor, curves: Tensor) -> Tensor:
    """An (H, W, C) frame through the curves. A grey one takes their luma, and alpha is kept."""
    if frame.shape[-1] < 3:
        curves = curves.new_tensor([LUMA]) @ curves
    table, colours = curves.flatten().to(frame.device), len(curves)
    places = frame[..., :colours].float().clamp(0, 1) * (KNOTS - 1)
    lower = places.floor().clamp_(max=KNOTS - 2)
    index = lower.long() + KNOTS * torch.arange(colours, device=frame.device)
    graded = table[index].lerp_(table[index + 1], places.sub_(lower))
    return torch.cat([graded.to(frame.dtype), frame[..., colours:]], -1)
