"""How well a flow explains each pair of frames, and where it beats the camera's."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..vision.flow import MIN_CONTRAST, PyramidLevel
from ..vision.maps import CELL, cell_coordinates, magnitude, ramp, subsample

ERROR_FLOOR = 0.003  # of the mismatch, which is about 2 between unrelated textures
HEAVIEST_GRAIN = 0.025  # any more, and it is the picture that changed


@dataclass
class Matching:
    """Every map is (pairs, rows, columns)."""

    level: PyramidLevel
    flow: Tensor

    @cached_property
    def error(self) -> Tensor:
        return self.level.mismatch(self.flow)

    @cached_property
    def grain(self) -> Tensor:
        """The power of the noise. It never matches, so even the best cells keep that much error."""
        power = subsample(self.level.contrast[:-1]) ** 2
        raw = subsample(self.error) * power
        # Fine texture never matches perfectly either, but unlike grain it spares the flats.
        in_flats = (raw / power**2).sum(1) / (1 / power**2).sum(1)
        grain = torch.minimum(raw.quantile(0.2, 1), in_flats)
        return grain.clamp(max=HEAVIEST_GRAIN**2)[:, None, None]

    @cached_property
    def noise(self) -> Tensor:
        """The mismatch that grain alone leaves."""
        return self.grain / self.level.contrast[:-1] ** 2

    @cached_property
    def matched(self) -> Tensor:
        """0 to 1: how far each vector can be trusted."""
        energy = self.level.energy[:-1]
        return ramp(energy, 0.02, 0.15) * ramp(self.error / (energy + 1e-3), 0.7, 0.2)

    @property
    def blank(self) -> Tensor:
        return ramp(self.level.energy[:-1] - self.noise, 0.15, 0.02)

    @cached_property
    def unexplained(self) -> Tensor:
        """The share of a cell's texture that its vector fails to carry over."""
        return self.error / (self.level.energy[:-1] + 0.3)

    def moving(self, camera_error: Tensor) -> Tensor:
        """0 to 1: a vector counts only if it matches clearly better than the camera's."""
        floor = ERROR_FLOOR + 3 * self.noise
        return ramp((self.error + floor) / (camera_error + floor), 0.6, 0.35)

    def helped(self, camera_error: Tensor, pairs: Tensor) -> Tensor:
        """The (rows, columns) cells whose change over the marked `pairs` the camera halves."""
        still_error = self.level.average(self.level.detail.diff(dim=0).square_())
        gain = still_error - 2 * camera_error - self.noise - ERROR_FLOOR
        return (gain * pairs).sum(0) > 0

    def match_and_stray(self, camera_error: Tensor, in_view: Tensor) -> tuple[Tensor, Tensor]:
        """The two figures of `Pair`, over the cells whose contrast stands above the grain."""
        contrast = torch.maximum(self.level.contrast[1:], self.level.contrast[:-1])
        weight = ramp(contrast**2 - MIN_CONTRAST**2 - 3 * self.grain, 0, 0.05**2) * in_view
        error = torch.minimum(self.error, camera_error)
        unrelated = self.level.energy[:-1] + self.level.energy[1:]
        changed = (camera_error > 0.6 * unrelated) * weight
        # The constants keep a few odd cells in an empty picture from deciding anything.
        match = 1 - (error * weight).mean((1, 2)) / ((unrelated * weight).mean((1, 2)) + 0.006)
        stray = (changed * (error > 0.3 * unrelated)).mean((1, 2)) / (changed.mean((1, 2)) + 0.015)
        return match, stray


def stays_in_view(flow: Tensor) -> Tensor:
    """1 on the cells whose windows lie inside both frames. What enters or leaves has no match."""
    rows, columns = flow.shape[-2:]
    place = cell_coordinates(rows, columns, flow.device) * min(rows, columns)
    x, y = torch.maximum(place.abs(), (place + flow / CELL).abs()).unbind(1)
    margin = (1 + magnitude(flow) / 2).clamp(max=3)
    return ((x + margin < columns / 2) & (y + margin < rows / 2)).float()
