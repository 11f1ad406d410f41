"""Frame interpolation along a bilateral flow.

The flow is defined on the new frame's grid: each cell gets the vector along which the frames
before and after it agree. That leaves no holes, and their disagreement measures the ghosting.
A flow here is (1, 2, rows, columns), from the first frame to the second, in `warp`'s coordinates.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import torch
from torch import Tensor

from ..frames import NO_BARS, WORKING_SIDE, block_average, crop_and_resize
from .flow import (
    Pyramid,
    adopt_best,
    estimate_flow,
    lucas_kanade_step,
    shifted_flows,
    structure_tensor,
)
from .maps import cells_of, median3
from .resample import gaussian_blur, gaussian_pool, upsample
from .warp import (
    as_frame,
    as_planes,
    homography_grid,
    in_view,
    pixel_grid,
    pixel_size,
    sample,
    transform_grid,
)

T = TypeVar("T")
# Takes two (H, W, C) frames, and how far from the first to the second, from 0 to 1.
Interpolator = Callable[[Tensor, Tensor, float], Tensor]

SNAP_DISTANCE = 0.02  # frames: a position this near a real frame takes that frame
FINE_SIDE = 2 * WORKING_SIDE
MATCH_WINDOW = 2.0  # sigma, in pixels of each level
REFINE_WINDOW = 3.0  # the same, for Lucas-Kanade
REFINE_STEPS = 2
REFINE_DAMPING = 2e-5  # squared brightness per pixel
REFINE_MAX_STEP = 1.5  # pixels of each level
ADOPT_DISTANCE = 2  # cells
ADOPT_RATIO = 0.8  # of a cell's own mismatch, which a neighbour's vector must beat
GHOST_DIFFERENCE = 0.1  # brightness: warped frames that differ by this much blend to a ghost
MIN_BLEND_WEIGHT = 0.02  # so that a frame can take over where the other is out of view


@torch.inference_mode()
def interpolate_frame(
    first: Tensor, second: Tensor, share: float = 0.5, views: Tensor | None = None
) -> Tensor:
    """The frame at `share` of the way from one (H, W, C) frame to the next. Over 1 extrapolates.

    `views`, (2, 3, 3), are transforms to apply to the two frames in the same resampling.
    """
    small = torch.stack([block_average(f, FINE_SIDE, colour=False) for f in (first, second)])
    if views is not None:
        small = sample(small, homography_grid(views, small.shape[-2:], small.device))
    grey = crop_and_resize(small, NO_BARS, WORKING_SIDE)
    flow = _splatted_flow(grey, share)
    for pictures in (grey, crop_and_resize(small, NO_BARS, FINE_SIDE)):
        pair = FramePair(pictures, share)
        flow = pair.refine(upsample(flow, pair.cells))

    grids = _source_grids(flow, first.shape[:2], share)
    grids = grids if views is None else transform_grid(grids, views)
    result = sample(as_planes(second), grids[1:], sharp=True)
    if share < 1:
        weight = upsample(pair.weight_of_second(flow), first.shape[:2])
        result = sample(as_planes(first), grids[:1], sharp=True).lerp_(result, weight)
    return as_frame(result).to(first.dtype)


def bracketing_frames(
    frames: Iterable[T], positions: Iterable[float]
) -> Iterator[tuple[T, T, float]]:
    """For each position, the frames before and after it, and its share: 1 on a real frame."""
    source = iter(frames)
    previous = current = next(source)
    reached = 0
    for position in positions:
        for frame in islice(source, max(0, math.ceil(position - SNAP_DISTANCE) - reached)):
            previous, current, reached = current, frame, reached + 1
        share = position - reached + 1
        yield previous, current, 1 if abs(share - 1) <= SNAP_DISTANCE else share


def _source_grids(flow: Tensor, size: Sequence[int], share: float) -> Tensor:
    """(2, 2, H, W): where each new pixel lies in the first frame, and in the second."""
    times = flow.new_tensor([-share, 1 - share])[:, None, None, None]
    return torch.addcmul(pixel_grid(size[0], size[1], flow.device), upsample(flow, size), times)


def _splatted_flow(grey: Tensor, share: float) -> Tensor:
    """The forward and backward flows, each vector splatted to where it is at the moment `share`.

    Where vectors collide, one that matches well, and better than no motion does, outweighs the
    others. So what moves passes in front.
    """
    round_trip, size, device = grey[[0, 1, 0]], grey.shape[-2:], grey.device
    flows = estimate_flow(Pyramid.of(round_trip[:, 0])) * pixel_size(*size, device)
    rows, columns = flows.shape[-2:]
    warped = sample(round_trip[1:], pixel_grid(*size, device) + upsample(flows, size))
    errors = torch.stack([warped, round_trip[1:]]).sub_(grey).abs_()
    flow_error, still_error = gaussian_pool(errors, (rows, columns), MATCH_WINDOW) + 0.01
    weight = (still_error / flow_error) ** 4 / flow_error**2

    times = flows.new_tensor([share, 1 - share])[:, None, None, None]
    x, y = ((pixel_grid(rows, columns, device) + flows * times + 1) / 2).unbind(1)
    cell = (y * rows).long().clamp(0, rows - 1) * columns
    cell += (x * columns).long().clamp(0, columns - 1)
    flows[1].neg_()
    weighted = torch.cat([flows * weight, weight], 1).transpose(0, 1).flatten(1)
    sums = weighted.new_zeros(3, rows * columns).index_add_(1, cell.flatten(), weighted)
    sums = sums.view(1, 3, rows, columns)
    sums = sums + 1e-3 * gaussian_blur(sums, sigma=2.0)  # fills the cells that nothing landed on
    return sums[:, :2] / (sums[:, 2:] + 1e-9)


@dataclass(frozen=True)
class FramePair:
    """Two grey frames at one pyramid level, both warped towards the moment `share`."""

    pictures: Tensor  # (2, 1, h, w)
    share: float

    @property
    def cells(self) -> tuple[int, int]:
        return cells_of(self.pictures.shape)

    def warped(self, flow: Tensor) -> Tensor:
        return sample(self.pictures, _source_grids(flow, self.pictures.shape[-2:], self.share))

    def mismatch(self, flow: Tensor) -> Tensor:
        before, after = self.warped(flow)
        return gaussian_pool((after - before).abs_(), self.cells, MATCH_WINDOW)

    def refine(self, flow: Tensor) -> Tensor:
        """Propagate neighbours' vectors, then take symmetric Lucas-Kanade steps."""
        neighbours = shifted_flows(flow, ADOPT_DISTANCE)
        flow = median3(adopt_best(flow, neighbours, self.mismatch, ADOPT_RATIO))
        for _ in range(REFINE_STEPS):
            before, after = self.warped(flow)
            slopes = torch.gradient(before.lerp(after, 1 - self.share), dim=(2, 1))
            gradient = torch.stack(slopes, 1)
            step = lucas_kanade_step(
                torch.zeros_like(flow),
                gradient,
                structure_tensor(gradient, self.cells, REFINE_WINDOW),
                before - after,
                window=REFINE_WINDOW,
                damping=REFINE_DAMPING,
                max_step=REFINE_MAX_STEP,
            )
            flow = median3(flow + step * pixel_size(*self.pictures.shape[-2:], flow.device))
        return flow

    def weight_of_second(self, flow: Tensor) -> Tensor:
        """The blend's weight. Where the frames disagree or one is out of view, one shows alone."""
        ghosting = (self.mismatch(flow)[None] / GHOST_DIFFERENCE).clamp(max=1) ** 2
        weight = self.share + gaussian_blur(ghosting, sigma=1.5) * (round(self.share) - self.share)
        weights = torch.cat([1 - weight, weight]).clamp(min=MIN_BLEND_WEIGHT)
        inside = in_view(_source_grids(flow, self.cells, self.share))[:, None]
        before, after = (inside + 1e-3) * weights
        return torch.div(after, before + after)[None]
