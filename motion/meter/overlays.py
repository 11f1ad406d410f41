"""Find logos, subtitles and panels: what stays on the screen whatever the camera does.

A fixed camera's backdrop stays too. An overlay is small and sharp, or ends in a straight line
across the whole frame.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..vision.flow import central_gradient
from ..vision.maps import CELL, dilate, ramp, squared_radius
from ..vision.resample import gaussian_pool

SAMPLES = 10  # frames compared
SHARP = 0.04  # the step in brightness across a pixel of lettering, at the least
FINE = 0.3  # its squared curvature over its squared slope
LARGEST_MARK = 0.05  # shares of the frame
LARGEST_LOGO = 0.12
LARGEST_PANEL = 0.48


@dataclass(frozen=True)
class Overlays:
    """Maps of (rows, columns) cells, for a run of frames."""

    lettering: Tensor  # 1 where fine, strong edges stay exactly in place
    pinned: Tensor  # 1 where any strong edges roughly stay
    fine: Tensor  # the fine ones among them, such as a logo that the picture shows through
    edges: Tensor  # their structure tensor's xx, xy and yy, scaled by how fine they are
    panels: Tensor

    @classmethod
    def of(cls, grey: Tensor) -> "Overlays":
        grey = grey[:: max(1, len(grey) // SAMPLES)]
        cells = [side // CELL for side in grey.shape[-2:]]
        slopes = central_gradient(grey)
        x, y = mean = slopes.mean(0)
        power, lasting = slopes.square_().mean(0).sum(0), mean.square().sum(0)
        share = lasting / (power + 1e-6)
        stays, exactly = ramp(share, 0.7, 0.9), ramp(share, 0.9, 0.97)
        bend = central_gradient(mean).square().sum((0, 1))
        planes = [x * x * stays, x * y * stays, y * y * stays, bend * stays, bend * exactly, power]
        xx, xy, yy, bent, exactly_bent, whole = gaussian_pool(torch.stack(planes), cells, 2.5)
        strength = xx + yy + 1e-9
        pinned = (strength > SHARP**2) & (strength > 0.3 * whole)
        lettering = pinned & (exactly_bent > FINE * strength)
        edges = torch.stack([xx, xy, yy]) * bent / strength**2
        fine = pinned & (bent > FINE * strength)
        return cls(
            lettering.float(), pinned.float(), fine.float(), edges, _panels(_variance(grey), cells)
        )

    def suspected(self) -> Tensor:
        """What must not vote on the camera."""
        lettering, fine = (cells * (1 - self.panels) for cells in (self.lettering, self.fine))
        suspects = self.panels + fine * (fine.mean() < LARGEST_MARK)
        if lettering.mean() < LARGEST_LOGO or _in_one_band(lettering):
            suspects += lettering
        return dilate(suspects.clamp(max=1), 2)

    def confirmed(self, camera_flow: Tensor) -> Tensor:
        """What stayed although the camera should have carried it off."""
        travel = camera_flow.cumsum(0)
        x, y = (travel - travel.mean(0)).unbind(1)
        spread = torch.stack([x * x, 2 * x * y, y * y]).mean(1)
        smear = (spread * self.edges).sum(0)
        left_behind = torch.maximum(self.lettering * (smear > 0.3), self.pinned * (smear > 1))
        # A subject that the camera tracks or circles stays too, but in the middle.
        outward = squared_radius(*self.pinned.shape, self.pinned.device)
        if dilate(left_behind, 2)[outward < 0.12].mean() > 0.35:
            return self.panels
        left_behind *= outward > 0.12
        return torch.maximum(dilate(left_behind, 3), dilate(self.panels, 3))


def _in_one_band(cells: Tensor) -> bool:
    """Whether nearly all of them lie in the third of the frame along one side."""
    thirds = (part.sum() for axis in (0, 1) for part in cells.chunk(3, axis)[::2])
    return any(third > 0.93 * cells.sum() for third in thirds)


def _variance(grey: Tensor) -> Tensor:
    centred = grey - grey.mean(0)
    return centred.square_().mean(0)


def _panels(variance: Tensor, cells: list[int]) -> Tensor:
    rows, columns = cells
    inside = variance.new_zeros(cells)
    top, bottom = _panel(variance), _panel(variance.flip(0))
    left, right = _panel(variance.T), _panel(variance.T.flip(0))
    inside[top : rows - bottom, left : columns - right] = 1
    # Panels all round a small picture are a still scene with a moving box in it.
    return (1 - inside) * (inside.mean() >= 1 - LARGEST_PANEL - 0.05)


def _panel(variance: Tensor) -> int:
    """How many rows of cells at the top are a still panel."""
    variance = variance[: round(LARGEST_PANEL * len(variance)) + 3]
    above = variance[:-3].cumsum(0) / torch.arange(1, len(variance) - 2).to(variance)[:, None]
    calm = torch.maximum(variance[:-3], above) + 4e-6
    abrupt = (variance[3:] > 4 * calm).float()
    row = CELL + int(abrupt[CELL:].mean(1).argmax())
    ends = abrupt[row].chunk(5)
    straight = abrupt[row].mean() > 0.62 and all(ends[end].mean() > 0.15 for end in (0, -1))
    # Only noise stirs a panel, and that evenly.
    still = above[row].quantile(0.9) < 3 * above[row].median() + 1e-4
    return (row + CELL + 1) // CELL if straight and still else 0
