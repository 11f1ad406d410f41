"""Find logos, subtitles and panels: what stays on the screen whatever the camera does.

A fixed camera's backdrop stays too. An overlay differs from it by being small and sharp, by ending
in a straight line across the whole frame, or by staying while the camera moves.
"""

import torch
from torch import Tensor

from .flow import central_gradient
from .maps import CELL, cells_of, dilate, ramp, squared_radius
from .resample import gaussian_pool

SAMPLE_FRAMES = 10
EDGE_WINDOW = 2.5  # sigma, in working pixels
MIN_EDGE_SLOPE = 0.04  # brightness per pixel
MIN_FINENESS = 0.3  # an edge's squared curvature over its squared slope, as in lettering
# Ramps of the share of a pixel's gradient power that survives averaging over time.
ROUGHLY_STATIC, EXACTLY_STATIC = (0.7, 0.9), (0.9, 0.97)
MIN_STATIC_SHARE = 0.3  # of a cell's gradient power

# Shares of the frame.
MAX_WATERMARK, MAX_LOGO, MAX_PANEL, MAX_ALL_PANELS = 0.05, 0.12, 0.48, 0.53
MIN_SHARE_IN_BAND = 0.93  # of the lettering, for more than `MAX_LOGO` of it to be subtitles
# The share of its own power by which the camera's travel would have blurred an edge.
MIN_LETTERING_BLUR, MIN_EDGE_BLUR = 0.3, 1.0
CENTRE = 0.12  # of `squared_radius`
MAX_CENTRE_COVER = 0.35  # the share of the centre over which what stays is a tracked subject
SUSPECT_MARGIN, CONFIRMED_MARGIN = 2, 3  # cells

PANEL_EDGE_WIDTH = 3  # pixels
PANEL_EDGE_RATIO = 4  # of the variance over time, just outside a panel to inside
MIN_EDGE_COVER, MIN_END_COVER = 0.62, 0.15  # the visible shares of a panel's edge and of its ends
MAX_PANEL_UNEVENNESS = 3  # its variance's 90th percentile over its median


class Overlays:
    """The evidence in (N, h, w) working frames, as (rows, columns) maps."""

    def __init__(self, grey: Tensor) -> None:
        grey = grey[:: max(1, len(grey) // SAMPLE_FRAMES)]
        gradient = central_gradient(grey)
        x, y = mean = gradient.mean(0)
        power = gradient.square_().mean(0).sum(0)
        static_share = mean.square().sum(0) / (power + 1e-6)
        roughly, exactly = ramp(static_share, *ROUGHLY_STATIC), ramp(static_share, *EXACTLY_STATIC)
        bend = central_gradient(mean).square().sum((0, 1))
        planes = [x * x * roughly, x * y * roughly, y * y * roughly, bend * roughly, bend * exactly]
        xx, xy, yy, curvature, exact_curvature, total = gaussian_pool(
            torch.stack([*planes, power]), cells_of(grey.shape), EDGE_WINDOW
        )
        strength = xx + yy + 1e-9
        static = (strength > MIN_EDGE_SLOPE**2) & (strength > MIN_STATIC_SHARE * total)
        self.static_edges = static.float()
        # Fine ones, such as a logo that the picture shows through; and those exactly in place.
        self.watermark = self.static_edges * (curvature > MIN_FINENESS * strength)
        self.lettering = self.static_edges * (exact_curvature > MIN_FINENESS * strength)
        # xx, xy and yy: how much of the edges' power a squared shift would blur.
        self.blur_rate = torch.stack([xx, xy, yy]) * curvature / strength**2
        self.panels = _panels(grey)

    def suspected(self) -> Tensor:
        """1 on what looks like an overlay, before the camera's move is known."""
        lettering, watermark = (c * (1 - self.panels) for c in (self.lettering, self.watermark))
        suspects = self.panels + watermark * (watermark.mean() < MAX_WATERMARK)
        if lettering.mean() < MAX_LOGO or _in_one_band(lettering):
            suspects += lettering
        return dilate(suspects.clamp(max=1), SUSPECT_MARGIN)

    def confirmed(self, travel: Tensor) -> Tensor:
        """1 on panels, and on edges that stayed although the camera should have moved them.

        `travel` is the camera's flow from the first frame to each of the others.
        """
        x, y = (travel - travel.mean(0)).unbind(1)
        covariance = torch.stack([x * x, 2 * x * y, y * y]).mean(1)
        blur = (covariance * self.blur_rate).sum(0)
        stayed = torch.maximum(
            self.lettering * (blur > MIN_LETTERING_BLUR), self.static_edges * (blur > MIN_EDGE_BLUR)
        )
        # A subject that the camera tracks or circles stays too, but in the centre.
        radius = squared_radius(*stayed.shape, stayed.device)
        if dilate(stayed, SUSPECT_MARGIN)[radius < CENTRE].mean() > MAX_CENTRE_COVER:
            return self.panels
        return dilate(torch.maximum(stayed * (radius > CENTRE), self.panels), CONFIRMED_MARGIN)


def _in_one_band(cells: Tensor) -> bool:
    """Whether nearly all marked cells lie in the third of the frame along one side."""
    thirds = (part.sum() for axis in (0, 1) for part in cells.chunk(3, axis)[::2])
    return any(third > MIN_SHARE_IN_BAND * cells.sum() for third in thirds)


def _panels(grey: Tensor) -> Tensor:
    variance = (grey - grey.mean(0)).square_().mean(0)
    rows, columns = cells_of(grey.shape)
    top, bottom = _top_panel(variance), _top_panel(variance.flip(0))
    left, right = _top_panel(variance.T), _top_panel(variance.T.flip(0))
    panels = variance.new_ones(rows, columns)
    panels[top : rows - bottom, left : columns - right] = 0
    # Panels all round a small picture are a still scene with a moving box in it.
    return panels * (panels.mean() <= MAX_ALL_PANELS)


def _top_panel(variance: Tensor) -> int:
    """How many rows of cells at the top are a still panel, from each pixel's variance over time."""
    variance = variance[: round(MAX_PANEL * len(variance)) + PANEL_EDGE_WIDTH]
    inside, outside = variance[:-PANEL_EDGE_WIDTH], variance[PANEL_EDGE_WIDTH:]
    mean_above = inside.cumsum(0) / torch.arange(1, len(inside) + 1).to(variance)[:, None]
    edge = (outside > PANEL_EDGE_RATIO * (torch.maximum(inside, mean_above) + 4e-6)).float()
    row = CELL + int(edge[CELL:].mean(1).argmax())
    first, *_, last = edge[row].chunk(5)
    reaches_ends = first.mean() > MIN_END_COVER and last.mean() > MIN_END_COVER
    straight = edge[row].mean() > MIN_EDGE_COVER and reaches_ends
    # Only noise changes a panel, and it does so evenly.
    above = mean_above[row]
    still = above.quantile(0.9) < MAX_PANEL_UNEVENNESS * above.median() + 1e-4
    return (row + CELL + 1) // CELL if straight and still else 0
