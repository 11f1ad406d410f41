"""Change detection: does anything in the picture change, once the camera's move is undone?

A frozen clip repeats its frames up to noise, however far apart they lie. Slow or small action,
which the flow between consecutive frames misses, adds up over several.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from einops import rearrange, repeat
from torch import Tensor

from ..vision.align import AlignmentError, downweight_outliers
from ..vision.flow import structure_tensor
from ..vision.maps import cells_of, ramp, weighted_quantile
from ..vision.resample import binomial_blur, gaussian_pool
from ..vision.warp import homography_grid, sample_zero_padded

WINDOW = 1.4  # sigma of a cell's window, in pixels of half size
MIN_CHANGE = 0.005  # brightness: a smaller change is noise
MIN_RELATIVE_CHANGE = 0.02  # the same, as a share of a cell's power
MAX_GRAIN = 0.02  # brightness, RMS
MAX_RESAMPLING_ERROR = 0.02  # the share of a cell's power that resampling and codecs may disturb
MAX_LIGHTING_CHANGE = 0.1  # and the share that a change of lighting may
GRAIN_MARGIN, RESAMPLING_MARGIN = 6, 4  # times the median cell's, to cover the worst cell's
FULL_TEXTURE = 0.03  # brightness, RMS: a cell with this much counts fully as textured
MIN_CAMERA_MOVE = 0.002  # of a homography's entries: under this, the frame's edges stay in place
EDGE_FADE = 1.3, 3.5  # cells from the frame's edge, between which a cell goes from unseen to seen


@dataclass(frozen=True)
class FrameDifference:
    """Each frame against an earlier one, aligned by the camera's move. All maps are by cell."""

    error: AlignmentError
    power: Tensor  # the mean square of the frames' detail
    seen: Tensor  # 1 where both frames show the cell
    softness: float

    def camera_correction(self, trust: Tensor) -> Tensor:
        """(pairs, 8): the further camera terms that best explain the difference."""
        error = self.error.value
        noise = self._noise(error)
        for _ in range(2):
            weight = downweight_outliers(trust * self.seen / noise, error, noise)
            terms = self.error.best_terms(weight)
            error = self.error.after(terms)
        return terms

    def change(self, correction: Tensor) -> Tensor:
        """The error after `correction`, over the noise. Over 1 where a cell has changed."""
        error = self.error.after(correction)
        return error / self._noise(error) * self.seen

    def _noise(self, error: Tensor) -> Tensor:
        """The most error that grain, codecs and resampling leave, judged by the median cell."""
        error, power, seen = (cells[:, ::2] for cells in (error, self.power, self.seen))
        grain = weighted_quantile(error, seen, 0.5).clamp(max=MAX_GRAIN**2)
        textured = seen * power.clamp(max=FULL_TEXTURE**2)
        resampling = weighted_quantile(error / (power + 1e-7), textured, 0.5)
        resampling = resampling.clamp(max=MAX_RESAMPLING_ERROR)
        relative = MIN_RELATIVE_CHANGE * self.softness**2 + RESAMPLING_MARGIN * resampling
        return MIN_CHANGE**2 + GRAIN_MARGIN * grain + relative * self.power


class ChangeDetector:
    """High-passed working frames, ready to be compared any number of frames apart.

    They are compared at every other pixel, but warped at full size: interpolating the half-size
    frames would itself change them by more than a talking mouth does.
    """

    def __init__(self, grey: Tensor, shading: Tensor, softness: float) -> None:
        height, width = grey.shape[-2:]
        self.softness = softness
        self.cells = cells_of(grey.shape)
        # The blur also smooths the blocks of the upsampled shading.
        detail = grey - repeat(shading, "n h w -> n (h 2) (w 2)")
        self.full_size = binomial_blur(detail, round(2 * softness**2))
        # Each block of 2x2 pixels gives one value and its two slopes.
        blocks = rearrange(self.full_size[:-1], "n (h a) (w b) -> (a b) (n h w)", a=2, b=2)
        mix = grey.new_tensor([[0.5, 0.5, 0.5, 0.5], [-1, 1, -1, 1], [-1, -1, 1, 1]]) / 2
        planes = (mix @ blocks).view(3, -1, height // 2, width // 2)
        self.templates, self.gradient = planes[0], planes[1:].movedim(0, 1)
        self.power = gaussian_pool(self.templates.square(), self.cells, WINDOW)
        self.structure = structure_tensor(self.gradient, self.cells, WINDOW)

    def compare(self, steps: Tensor, visible: Tensor, lag: int) -> FrameDifference:
        """Each pair's second frame with the frame `lag` before it, or else with the first of all.

        `steps` are the camera's homographies, and `visible` the cells to look at.
        """
        device = steps.device
        moves = steps.clone()
        for back in range(1, min(lag, len(steps))):
            moves[back:] = moves[back:] @ steps[:-back]
        earlier = (torch.arange(len(steps), device=device) + 1 - lag).clamp(min=0)
        grid = homography_grid(moves, self.templates.shape[1:], device)
        warped = sample_zero_padded(self.full_size[1:], grid)

        before, after = self.power[earlier], gaussian_pool(warped.square(), self.cells, WINDOW)
        power = (before + after) / 2
        difference = warped.sub_(self.templates[earlier])
        error = AlignmentError.of(
            difference, self.gradient[earlier], self.structure[earlier], WINDOW
        )
        lighting = (before.sqrt() - after.sqrt()).square().minimum(MAX_LIGHTING_CHANGE * power)
        error = replace(error, value=(error.value - lighting).relu())

        # Near the edge the high-pass depends on where the frame ends, which a camera move changes.
        moved = (moves - torch.eye(3).to(moves)).abs().amax((1, 2), True) > MIN_CAMERA_MOVE
        inner = torch.where(moved, _interior(*self.cells, self.softness, device), 1)
        seen_later = sample_zero_padded(visible * inner, homography_grid(moves, self.cells, device))
        return FrameDifference(error, power, visible[earlier] * inner * seen_later, self.softness)


@lru_cache(maxsize=16)
def _interior(rows: int, columns: int, softness: float, device: torch.device) -> Tensor:
    y, x = (torch.arange(n, device=device) for n in (rows, columns))
    to_edge = torch.minimum(torch.minimum(y, y.flip(0))[:, None], torch.minimum(x, x.flip(0)))
    return ramp(to_edge / softness, *EDGE_FADE)
