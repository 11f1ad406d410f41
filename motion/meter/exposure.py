"""Keep fades, flicker and flashes from passing for motion."""

import torch
from torch import Tensor

from ..vision.maps import weighted_quantile
from ..vision.resample import gaussian_pool

BLANK = 0.15  # a frame with less than this share of the usual contrast shows nothing
PATCHES = 16, 16


def evened_out(grey: Tensor) -> Tensor:
    """(N, h, w) frames at one exposure. A blank frame gives way to the last that shows anything."""
    patches = gaussian_pool(grey[:, ::2, ::2], PATCHES, 2.0)
    contrast = patches.std((1, 2)) + 1e-4
    shown = (contrast >= BLANK * contrast.quantile(0.75)).cpu()
    numbers = torch.arange(len(grey))
    source = torch.where(shown, numbers, numbers[shown][0]).cummax(0).values.to(grey.device)
    patches = patches[source]

    # By medians over the patches, so that a subject which comes or goes changes nothing.
    slopes = torch.hypot(*torch.gradient(patches, dim=(1, 2))) + 1e-3
    usual = slopes.median(0).values.expand_as(slopes)
    gain = weighted_quantile(usual / slopes, usual.clamp(max=0.03), 0.5).clamp(0.5, 1 / BLANK)
    patches *= gain
    lift = weighted_quantile(patches.median(0).values - patches, torch.ones_like(patches), 0.5)
    return grey[source].mul_(gain).add_(lift)
