"""Whether anything in the picture changes, once the camera's move is undone.

A frozen clip repeats its frames up to noise, however far apart they lie. Slow or small action,
which the flow between two frames misses, builds up.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from einops import rearrange, repeat
from torch import Tensor

from ..vision.camera import camera_flow, fit_terms
from ..vision.maps import CELL, ramp, subsample, weighted_quantile, weighted_squared_norm
from ..vision.resample import binomial_blur, gaussian_pool
from ..vision.warp import homography_grid, sample_zero_padded

WINDOW = 1.4  # sigma of a cell's window, in pixels of half size
FAINTEST = 0.005  # the least change in brightness that counts
SLIGHTEST = 0.02  # and the least share of a cell's own power
HEAVIEST_GRAIN = 0.02
HEAVIEST_BLUR = 0.02  # the share of a cell's power that resampling and codecs may disturb
RELIT = 0.1  # the share that a change of light may


@dataclass(frozen=True)
class Comparison:
    """Each frame against an earlier one, read along the camera's move. All maps are by cell."""

    error: Tensor  # the mean squared difference
    power: Tensor
    pull: Tensor  # half the error's gradient in a further shift
    structure: Tensor  # and half its curvature: xx, xy and yy
    seen: Tensor  # 1 where both frames show the cell
    softness: float

    def noise(self, error: Tensor) -> Tensor:
        """The most that grain, codecs and resampling leave, judged by the quieter half."""
        error, power, seen = (cells[:, ::2] for cells in (error, self.power, self.seen))
        grain = weighted_quantile(error, seen, 0.5).clamp(max=HEAVIEST_GRAIN**2)
        textured = seen * power.clamp(max=0.03**2)
        blur = weighted_quantile(error / (power + 1e-7), textured, 0.5).clamp(max=HEAVIEST_BLUR)
        return FAINTEST**2 + 6 * grain + (SLIGHTEST * self.softness**2 + 4 * blur) * self.power

    def correction(self, trust: Tensor) -> Tensor:
        """(pairs, 8): the camera's terms that best take up what is left (Gauss-Newton)."""
        error, noise = self.error, self.noise(self.error)
        for _ in range(2):
            weight = (trust * self.seen / noise / (1 + error / noise) ** 2)[:, None]
            metric, target = subsample(self.structure * weight), subsample(-self.pull * weight)
            terms = fit_terms(metric, target, error.shape[-2:])
            error = self._error_after(terms)
        return terms

    def change(self, correction: Tensor) -> Tensor:
        """Over 1 where a cell has changed by more than noise."""
        error = self._error_after(correction)
        return error / self.noise(error) * self.seen

    def _error_after(self, terms: Tensor) -> Tensor:
        shift = camera_flow(terms, self.error.shape[-2:])
        return (
            self.error
            + 2 * (shift * self.pull).sum(1)
            + weighted_squared_norm(self.structure, shift)
        ).relu()


class Frames:
    """Working frames, ready to be compared at any distance.

    They are compared at every other pixel, but read at full size: interpolating the half-size
    frames would itself change them by more than a mouth does.
    """

    def __init__(self, grey: Tensor, broad: Tensor, softness: float) -> None:
        height, width = grey.shape[-2:]
        self.softness = softness
        self.cells = height // CELL, width // CELL
        # The blur also smooths the steps of the enlarged shading.
        detail = grey - repeat(broad, "n h w -> n (h 2) (w 2)")
        self.sharp = binomial_blur(detail, round(2 * softness**2))
        # Each block of 2x2 pixels gives one value and its two slopes.
        blocks = rearrange(self.sharp[:-1], "n (h a) (w b) -> (a b) (n h w)", a=2, b=2)
        mix = grey.new_tensor([[0.5, 0.5, 0.5, 0.5], [-1, 1, -1, 1], [-1, -1, 1, 1]]) / 2
        self.detail, self.x, self.y = (mix @ blocks).view(3, -1, height // 2, width // 2)
        self.power = self._average(self.detail.square())
        products = (self.x, self.x), (self.x, self.y), (self.y, self.y)
        self.structure = torch.stack([self._average(a * b) for a, b in products], 1)

    def compare(self, steps: Tensor, scene: Tensor, lag: int) -> Comparison:
        """Each pair's last frame with the one `lag` before it, or else with the first of all.

        `steps` are the camera's homographies, and `scene` the cells to look at.
        """
        moves = steps.clone()
        for back in range(1, min(lag, len(steps))):
            moves[back:] = moves[back:] @ steps[:-back]
        first = (torch.arange(len(steps), device=steps.device) + 1 - lag).clamp(min=0)
        after = _followed(self.sharp[1:], moves, self.detail.shape[1:])
        one, other = self.power[first], self._average(after.square())
        difference = after.sub_(self.detail[first])
        pull = [self._average(slope[first].mul_(difference)) for slope in (self.x, self.y)]
        power = (one + other) / 2
        relit = torch.minimum((one.sqrt() - other.sqrt()).square(), RELIT * power)
        error = (self._average(difference.square_()) - relit).relu()
        # Near the edge, detail depends on where the frame ends, which matters once that has moved.
        moved = (moves - torch.eye(3).to(moves)).abs().amax((1, 2), True) > 0.002
        inner = torch.where(moved, _inner(*self.cells, self.softness, moves.device), 1)
        seen = (scene[first] * inner) * _followed(scene * inner, moves, self.cells)
        return Comparison(
            error, power, torch.stack(pull, 1), self.structure[first], seen, self.softness
        )

    def _average(self, planes: Tensor) -> Tensor:
        return gaussian_pool(planes, self.cells, WINDOW)


@lru_cache(maxsize=16)
def _inner(rows: int, columns: int, softness: float, device: torch.device) -> Tensor:
    y, x = (torch.arange(n, device=device) for n in (rows, columns))
    inside = torch.minimum(torch.minimum(y, y.flip(0))[:, None], torch.minimum(x, x.flip(0)))
    return ramp(inside, 1.3 * softness, 3.5 * softness)


def _followed(planes: Tensor, moves: Tensor, size: Sequence[int]) -> Tensor:
    """Each plane, read where its homography takes each pixel."""
    return sample_zero_padded(planes, homography_grid(moves, size, planes.device))
