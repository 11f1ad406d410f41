"""How well a flow explains each pair of frames, and where it beats the camera's flow.

Errors are `PyramidLevel.mismatch`, and energies `PyramidLevel.energy`.
"""

import torch
from torch import Tensor

from ..vision.flow import MIN_CONTRAST, PyramidLevel
from ..vision.maps import CELL, cell_coordinates, magnitude, ramp, subsample

ERROR_FLOOR = 0.003  # what resampling alone leaves
MAX_FLOW_GRAIN = 0.025  # brightness, RMS: any more, and it is the picture that changed
GRAIN_QUANTILE = 0.2  # of the cells' errors
NOISE_MARGIN = 3  # times the grain's power
BLANK_ENERGY, TEXTURED_ENERGY = 0.02, 0.15
TRUSTED_ERROR = 0.7, 0.2  # ramp of a cell's error over its energy
MOVING_ERROR = 0.6, 0.35  # ramp of the flow's error over the camera's
FULL_CONTRAST = 0.05  # brightness, RMS: a cell with this much counts fully in a correlation
CHANGED_ERROR, UNMATCHED_ERROR = 0.6, 0.3  # shares of the error between unrelated textures
# Added to denominators, so that a few odd cells in an empty picture decide nothing.
PRIOR_ENERGY, PRIOR_CHANGED_SHARE = 0.006, 0.015
MAX_VIEW_MARGIN = 3  # cells


class FlowMatch:
    """Every map is (pairs, rows, columns)."""

    def __init__(self, level: PyramidLevel, flow: Tensor) -> None:
        self.level, self.flow, self.error = level, flow, level.mismatch(flow)
        energy, power = level.energy[:-1], level.contrast[:-1] ** 2
        self.grain = _grain(subsample(self.error), subsample(power))
        self.noise = self.grain / power  # the error that grain alone leaves
        # 0 to 1: the cell has no texture but noise.
        self.blank = ramp(energy - self.noise, TEXTURED_ENERGY, BLANK_ENERGY)
        # 0 to 1: the cell has texture, and its vector matches it.
        textured = ramp(energy, BLANK_ENERGY, TEXTURED_ENERGY)
        self.confidence = textured * ramp(self.error / (energy + 1e-3), *TRUSTED_ERROR)
        # The share of a cell's texture that its vector fails to match. Small on faint texture.
        self.relative_error = self.error / (energy + 0.3)

    def moving(self, camera_error: Tensor) -> Tensor:
        """0 to 1: the cell's own vector matches clearly better than the camera's."""
        floor = ERROR_FLOOR + NOISE_MARGIN * self.noise
        return ramp((self.error + floor) / (camera_error + floor), *MOVING_ERROR)

    def explained_by_camera(self, camera_error: Tensor, pairs: Tensor) -> Tensor:
        """(rows, columns): where the camera's flow halves the error, over the marked `pairs`."""
        still_error = self.level.average(self.level.detail.diff(dim=0).square_())
        gain = still_error - 2 * camera_error - self.noise - ERROR_FLOOR
        return (gain * pairs).sum(0) > 0

    def correlation_and_unmatched(
        self, camera_error: Tensor, visible: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Those two fields of `Pair`, over the cells whose contrast stands above the grain."""
        contrast = torch.maximum(self.level.contrast[1:], self.level.contrast[:-1])
        signal = contrast**2 - MIN_CONTRAST**2 - NOISE_MARGIN * self.grain
        weight = ramp(signal, 0, FULL_CONTRAST**2) * visible
        error = torch.minimum(self.error, camera_error)
        unrelated = self.level.energy[:-1] + self.level.energy[1:]
        changed = (camera_error > CHANGED_ERROR * unrelated) * weight
        unmatched = changed * (error > UNMATCHED_ERROR * unrelated)
        return (
            1 - (error * weight).mean((1, 2)) / ((unrelated * weight).mean((1, 2)) + PRIOR_ENERGY),
            unmatched.mean((1, 2)) / (changed.mean((1, 2)) + PRIOR_CHANGED_SHARE),
        )


def _grain(error: Tensor, power: Tensor) -> Tensor:
    """The noise's power in brightness. Noise never matches, so the best cells show it."""
    raw_error = error * power
    # Fine texture never matches perfectly either, but unlike grain it spares flat areas.
    in_flat_areas = (raw_error / power**2).sum(1) / (1 / power**2).sum(1)
    grain = torch.minimum(raw_error.quantile(GRAIN_QUANTILE, 1), in_flat_areas)
    return grain.clamp(max=MAX_FLOW_GRAIN**2)[:, None, None]


def stays_in_view(flow: Tensor) -> Tensor:
    """1 on the cells whose windows lie inside both frames. What enters or leaves has no match."""
    rows, columns = flow.shape[-2:]
    start = cell_coordinates(rows, columns, flow.device) * min(rows, columns)
    x, y = torch.maximum(start.abs(), (start + flow / CELL).abs()).unbind(1)
    margin = (1 + magnitude(flow) / 2).clamp(max=MAX_VIEW_MARGIN)
    return ((x + margin < columns / 2) & (y + margin < rows / 2)).float()
