"""Change detection: does anything in the picture change, once the camera's move is undone?

A frozen clip repeats its frames up to noise, however far apart they lie. Slow or small action,
which the flow between consecutive frames misses, adds up over several.
"""

import torch
from einops import rearrange, repeat
from torch import Tensor

from ..vision.camera import camera_flow, fit_terms
from ..vision.flow import structure_tensor
from ..vision.maps import (
    cells_of,
    downweight_outliers,
    ramp,
    subsample,
    weighted_quantile,
    weighted_squared_norm,
)
from ..vision.resample import binomial_blur, gaussian_pool
from ..vision.warp import homography_grid, sample_zero_padded

WINDOW = 1.4  # sigma of a cell's window, in pixels of half size
MIN_CHANGE = 0.005  # brightness: a smaller change is noise
MIN_RELATIVE_CHANGE = 0.02  # the same, as a share of a cell's power
MAX_GRAIN = 0.02  # brightness, RMS
MAX_RESAMPLING_ERROR = 0.02  # the share of a cell's power that resampling and codecs may disturb
GRAIN_MARGIN, RESAMPLING_MARGIN = 6, 4  # times the median cell's, to cover the worst cell's
MIN_CAMERA_MOVE = 0.002  # of a homography's entries: under this, the frame's edges stay in place
EDGE_FADE = 1.3, 3.5  # cells from the frame's edge, between which a cell goes from unseen to seen


class ChangeDetector:
    """High-passed working frames, ready to be compared any number of frames apart.

    They are compared at every other pixel, but warped at full size: interpolating the half-size
    frames would itself change them by more than a talking mouth does.

    `steps` are the camera's homographies, and `visible` the cells to look at. A change is a cell's
    squared difference over that of noise, so it is over 1 where the cell has changed.
    """

    def __init__(self, grey: Tensor, shading: Tensor, softness: float, visible: Tensor) -> None:
        height, width = grey.shape[-2:]
        self.softness, self.visible = softness, visible
        self.cells = cells_of(grey.shape)
        # The blur also smooths the blocks of the upsampled shading.
        detail = grey - repeat(shading, "n h w -> n (h 2) (w 2)")
        self.full_size = binomial_blur(detail, round(2 * softness**2))
        # Each block of 2x2 pixels gives one value and its two slopes.
        blocks = rearrange(self.full_size[:-1], "n (h a) (w b) -> (a b) (n h w)", a=2, b=2)
        mix = grey.new_tensor([[0.5, 0.5, 0.5, 0.5], [-1, 1, -1, 1], [-1, -1, 1, 1]]) / 2
        planes = (mix @ blocks).view(3, -1, height // 2, width // 2)
        self.templates, self.gradient = planes[0], planes[1:].movedim(0, 1)
        self.power = self._average(self.templates.square())
        y, x = (torch.arange(n, device=grey.device) for n in self.cells)
        to_edge = torch.minimum(torch.minimum(y, y.flip(0))[:, None], torch.minimum(x, x.flip(0)))
        self.interior = ramp(to_edge / softness, *EDGE_FADE)

    def change(self, steps: Tensor, lag: int) -> Tensor:
        """Of each pair's second frame since `lag` frames before, or else since the first of all."""
        difference, seen, power = self._compare(steps, lag)
        error = self._average(difference.square_())
        return error / self._noise(error, seen, power) * seen

    def align(self, steps: Tensor, trust: Tensor) -> tuple[Tensor, Tensor]:
        """The (pairs, 8) further camera terms that best align each pair, and the change left.

        By Gauss-Newton: a further shift d adds about 2 slope . d + d' structure d to an error.
        """
        difference, seen, power = self._compare(steps, lag=1)
        structure = structure_tensor(self.gradient, self.cells, WINDOW)
        slope = torch.stack([self._average(g * difference) for g in self.gradient.unbind(1)], 1)
        error = unaligned = self._average(difference.square_())
        noise = self._noise(error, seen, power)
        for _ in range(2):
            weight = downweight_outliers(trust * seen / noise, error, noise)[:, None]
            terms = fit_terms(subsample(structure * weight), subsample(-slope * weight), self.cells)
            shift = camera_flow(terms, self.cells)
            linear = 2 * (shift * slope).sum(1)
            error = (unaligned + linear + weighted_squared_norm(structure, shift)).relu()
        return terms, error / noise * seen

    def _average(self, planes: Tensor) -> Tensor:
        return gaussian_pool(planes, self.cells, WINDOW)

    def _compare(self, steps: Tensor, lag: int) -> tuple[Tensor, Tensor, Tensor]:
        """The pixels' difference. By cell, 1 where both frames show it, and the earlier's power."""
        device = steps.device
        moves = steps.clone()
        for back in range(1, min(lag, len(steps))):
            moves[back:] = moves[back:] @ steps[:-back]
        earlier = (torch.arange(len(steps), device=device) + 1 - lag).clamp(min=0)
        grid = homography_grid(moves, self.templates.shape[1:], device)
        difference = sample_zero_padded(self.full_size[1:], grid).sub_(self.templates[earlier])

        # Near the edge the high-pass depends on where the frame ends, which a camera move changes.
        moved = (moves - torch.eye(3).to(moves)).abs().amax((1, 2), True) > MIN_CAMERA_MOVE
        inner = torch.where(moved, self.interior, 1)
        cell_grid = homography_grid(moves, self.cells, device)
        seen_later = sample_zero_padded(self.visible * inner, cell_grid)
        return difference, self.visible[earlier] * inner * seen_later, self.power[earlier]

    def _noise(self, error: Tensor, seen: Tensor, power: Tensor) -> Tensor:
        """The most error that grain, codecs and resampling leave, judged by the median cell."""
        grain = weighted_quantile(error[:, ::2], seen[:, ::2], 0.5).clamp(max=MAX_GRAIN**2)
        resampling = weighted_quantile(
            (error / (power + 1e-7))[:, ::2], (seen * power)[:, ::2], 0.5
        )
        resampling = resampling.clamp(max=MAX_RESAMPLING_ERROR)
        relative = MIN_RELATIVE_CHANGE * self.softness**2 + RESAMPLING_MARGIN * resampling
        return MIN_CHANGE**2 + GRAIN_MARGIN * grain + relative * power
