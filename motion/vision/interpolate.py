"""Frame interpolation along a bilateral flow.

The flow is defined on the new frame's grid: each cell gets the vector along which the frames
before and after it agree. That leaves no holes, and their disagreement measures the ghosting.
A flow here is (1, 2, rows, columns), from the first frame to the second, in `warp`'s coordinates.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ..frames import WORKING_SIDE, block_average
from .flow import Pyramid, adopt_neighbours, central_gradient, lucas_kanade_step, structure_tensor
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
MIDWAY = 0.5  # the share at which the flow is estimated
FINE_SIDE = 2 * WORKING_SIDE
FINE_BLOCK = 16  # pixels at that size: the block search needs a whole number of these
MATCH_WINDOW = 2.0  # sigma, in pixels of each level
REFINE_WINDOW = 3.0  # the same, for Lucas-Kanade
REFINE_DAMPING = 2e-5  # squared brightness per pixel
REFINE_MAX_STEP = 1.5  # pixels of each level
ADOPT_DISTANCE = 2  # cells
ADOPT_RATIO = 0.8  # of a cell's own mismatch, which a neighbour's vector must beat
GHOST_DIFFERENCE = 0.15  # in any colour: warped frames that differ by this much blend to a ghost
GHOST_BLUR = 1.0  # sigma, in cells, of the edge between blending and one frame alone
MIN_BLEND_WEIGHT = 0.02  # so that a frame can take over where the other is out of view


class InBetweens:
    """The frames between two (H, W, C) frames, on their device, from one estimate of the flow.

    `views`, (2, 3, 3), are transforms to apply to the two frames in the same resampling.
    """

    @torch.inference_mode()
    def __init__(self, first: Tensor, second: Tensor, views: Tensor | None = None) -> None:
        self._first, self._second, self._views = first, second, views
        fine = _fine_pictures(first, second, views)
        coarse = F.avg_pool2d(fine, 2)
        flow = _splatted_flow(coarse)
        flow = adopt_neighbours(flow, ADOPT_DISTANCE, partial(_mismatch, coarse), ratio=ADOPT_RATIO)
        self._midway_flow = _refine(fine, median3(flow))

    @torch.inference_mode()
    def at(self, share: float) -> Tensor:
        """The frame at `share` of the way from the first to the second, from 0 to 1."""
        flow, size = self._midway_flow, self._first.shape[:2]
        # Carry each vector along itself, from midway to this moment.
        flow = sample(flow, pixel_grid(*flow.shape[-2:], flow.device) + (MIDWAY - share) * flow)
        grids = _source_grids(flow, size, share)
        if self._views is not None:
            grids = transform_grid(grids, self._views)
        before = sample(as_planes(self._first), grids[:1], sharp=True)
        after = sample(as_planes(self._second), grids[1:], sharp=True)
        weight = upsample(_weight_of_second(before, after, flow, share), size)
        return as_frame(before.lerp_(after, weight)).to(self._first.dtype)


def interpolate_frame(
    first: Tensor, second: Tensor, share: float = MIDWAY, views: Tensor | None = None
) -> Tensor:
    """One of `InBetweens`."""
    return InBetweens(first, second, views).at(share)


def bracketing_frames(
    frames: Iterable[T], positions: Iterable[float]
) -> Iterator[tuple[T, T, float]]:
    """For each position, the frames before and after it, and its share: 1 on a real frame.

    Positions past the end hold the last frame.
    """
    source = iter(frames)
    previous = current = next(source)
    reached = 0
    for position in positions:
        for frame in islice(source, max(0, math.ceil(position - SNAP_DISTANCE) - reached)):
            previous, current, reached = current, frame, reached + 1
        share = position - reached + 1
        yield previous, current, 1 if share >= 1 - SNAP_DISTANCE else share


def _fine_pictures(first: Tensor, second: Tensor, views: Tensor | None) -> Tensor:
    """(2, 1, h, w): both frames in grey, through `views`, at `FINE_SIDE`."""
    small = torch.stack([block_average(f, FINE_SIDE, colour=False) for f in (first, second)])
    blocks = FINE_SIDE / FINE_BLOCK / min(small.shape[-2:])
    size = [FINE_BLOCK * round(length * blocks) for length in small.shape[-2:]]
    if views is None:
        return F.interpolate(small, size, mode="bilinear")
    return sample(small, homography_grid(views, size, small.device))


def _source_grids(flow: Tensor, size: Sequence[int], share: float) -> Tensor:
    """(2, 2, H, W): where each new pixel lies in the first frame, and in the second."""
    times = flow.new_tensor([-share, 1 - share])[:, None, None, None]
    return torch.addcmul(pixel_grid(size[0], size[1], flow.device), upsample(flow, size), times)


def _splatted_flow(grey: Tensor) -> Tensor:
    """The forward and backward flows, each vector splatted to where it is midway.

    Where vectors collide, one that matches well, and better than no motion does, outweighs the
    others. So what moves passes in front.
    """
    round_trip, size, device = grey[[0, 1, 0]], grey.shape[-2:], grey.device
    flows = Pyramid(round_trip[:, 0]).flow() * pixel_size(*size, device)
    rows, columns = flows.shape[-2:]
    warped = sample(round_trip[1:], pixel_grid(*size, device) + upsample(flows, size))
    errors = torch.stack([warped, round_trip[1:]]).sub_(grey).abs_()
    flow_error, still_error = gaussian_pool(errors, (rows, columns), MATCH_WINDOW) + 0.01
    weight = (still_error / flow_error) ** 4 / flow_error**2

    x, y = ((pixel_grid(rows, columns, device) + flows * MIDWAY + 1) / 2).unbind(1)
    cell = (y * rows).long().clamp(0, rows - 1) * columns
    cell += (x * columns).long().clamp(0, columns - 1)
    flows[1].neg_()
    weighted = torch.cat([flows * weight, weight], 1).transpose(0, 1).flatten(1)
    sums = weighted.new_zeros(3, rows * columns).index_add_(1, cell.flatten(), weighted)
    sums = sums.view(1, 3, rows, columns)
    sums = sums + 1e-3 * gaussian_blur(sums, sigma=2.0)  # fills the cells that nothing landed on
    return sums[:, :2] / (sums[:, 2:] + 1e-9)


def _warped(pictures: Tensor, flow: Tensor) -> Tensor:
    """Both (2, 1, h, w) pictures, warped to midway."""
    return sample(pictures, _source_grids(flow, pictures.shape[-2:], MIDWAY))


def _mismatch(pictures: Tensor, flow: Tensor) -> Tensor:
    """(1, rows, columns): the warped pictures' mean absolute difference around each cell."""
    before, after = _warped(pictures, flow)
    return gaussian_pool((after - before).abs_(), cells_of(pictures.shape), MATCH_WINDOW)


def _refine(pictures: Tensor, flow: Tensor) -> Tensor:
    """The midway flow on these pictures' cells, after a symmetric Lucas-Kanade step."""
    cells = cells_of(pictures.shape)
    flow = upsample(flow, cells)
    before, after = _warped(pictures, flow)
    gradient = central_gradient(before.lerp(after, MIDWAY))
    step = lucas_kanade_step(
        torch.zeros_like(flow),
        gradient,
        structure_tensor(gradient, cells, REFINE_WINDOW),
        before - after,
        window=REFINE_WINDOW,
        damping=REFINE_DAMPING,
        max_step=REFINE_MAX_STEP,
    )
    return median3(flow + step * pixel_size(*pictures.shape[-2:], flow.device))


def _weight_of_second(first: Tensor, second: Tensor, flow: Tensor, share: float) -> Tensor:
    """The blend's weight. Where the warped frames disagree or one is out of view, one shows alone.

    They are compared in colour, since the flow misses what is only as bright as its backdrop.
    """
    size = flow.shape[-2:]
    stride = max(1, min(first.shape[-2:]) // WORKING_SIDE)
    difference = second[..., ::stride, ::stride] - first[..., ::stride, ::stride]
    mismatch = gaussian_pool(difference.abs_().amax(1, keepdim=True), size, MATCH_WINDOW)
    ghosting = (mismatch / GHOST_DIFFERENCE).clamp(max=1) ** 2
    ghosting = F.max_pool2d(ghosting, 3, stride=1, padding=1)  # or a ghost's outline stays
    weight = share + gaussian_blur(ghosting, sigma=GHOST_BLUR) * (round(share) - share)
    weights = torch.cat([1 - weight, weight]).clamp(min=MIN_BLEND_WEIGHT)
    inside = in_view(_source_grids(flow, size, share))[:, None]
    before, after = (inside + 1e-3) * weights
    return torch.div(after, before + after)[None]
