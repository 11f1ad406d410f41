"""Frames between frames, along the flow.

The flow is found at the new frame's own moment: each place gets the vector along which the frame
before and the frame after agree. That leaves no holes, and their disagreement is the ghosting.
A flow here is (1, 2, h, w), from the first frame to the second, in places of `filters.warp`.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ..frames import WORKING_SIDE, block_average, crop_and_resize
from .flow import Pyramid, estimate_flow
from .maps import CELL, median3
from .resample import gaussian_pool, upsample
from .warp import as_frame, as_planes, homography_grid, in_view, pixel_grid, sample, transform_grid

T = TypeVar("T")
# Two (H, W, C) frames, and how far from the first to the second, from 0 to 1.
Interpolator = Callable[[Tensor, Tensor, float], Tensor]

NEAR = 0.02  # of a frame's interval: a real frame this close stands for the moment
FINE_SIDE = 2 * WORKING_SIDE
WINDOW = 2.0  # sigma, in pixels of each level, over which a vector must match
DAMPING = 2e-5  # where the squared gradient is smaller, the coarser estimate stands
GHOST = 0.1  # frames that differ by this much after the warp would show as two


@torch.inference_mode()
def interpolate_frame(
    first: Tensor, second: Tensor, share: float = 0.5, views: Tensor | None = None
) -> Tensor:
    """The frame at `share` of the way from one (H, W, C) frame to the next.

    Past 1, the second frame's motion carries on. `views`, (2, 3, 3), are transforms to see the two
    frames through, at no cost in sharpness.
    """
    small = torch.stack(
        [block_average(frame, FINE_SIDE, colour=False) for frame in (first, second)]
    )
    if views is not None:
        small = sample(small, homography_grid(views, small.shape[-2:], small.device))
    grey = crop_and_resize(small, (0, 0), WORKING_SIDE)
    flow = _carried_flow(grey, share)
    for pictures in (grey, crop_and_resize(small, (0, 0), FINE_SIDE)):
        meeting = _Meeting(pictures, share)
        flow = meeting.refine(meeting.adopt_neighbours(upsample(flow, meeting.cells)))

    grids = _grids(flow, first.shape[:2], share)
    grids = grids if views is None else transform_grid(grids, views)
    made = sample(as_planes(second), grids[1:], sharp=True)
    if share < 1:
        weight = upsample(meeting.weight_of_second(flow), first.shape[:2])
        made = sample(as_planes(first), grids[:1], sharp=True).lerp_(made, weight)
    return as_frame(made).to(first.dtype)


def frames_at(frames: Tensor, positions: Sequence[float] | Tensor) -> Tensor:
    """A (T, H, W, C) clip at rising, fractional frame numbers. Past its end, motion goes on."""
    result = frames.new_empty(len(positions), *frames.shape[1:])
    for index, (first, second, share) in enumerate(
        bracketing_frames(frames, map(float, positions))
    ):
        result[index] = second if share == 1 else interpolate_frame(first, second, share)
    return result


def bracketing_frames(
    frames: Iterable[T], positions: Iterable[float]
) -> Iterator[tuple[T, T, float]]:
    """For each position, the frames before and after it, and its share: 1 on a real frame."""
    source = iter(frames)
    previous = current = next(source)
    reached = 0
    for position in positions:
        for frame in islice(source, max(0, math.ceil(position - NEAR) - reached)):
            previous, current, reached = current, frame, reached + 1
        share = position - reached + 1
        yield previous, current, 1 if abs(share - 1) <= NEAR else share


def _grids(flow: Tensor, size: Sequence[int], share: float) -> Tensor:
    """(2, 2, H, W): where each pixel lies in the first frame, and in the second."""
    reach = flow.new_tensor([-share, 1 - share])[:, None, None, None]
    return torch.addcmul(pixel_grid(size[0], size[1], flow.device), upsample(flow, size), reach)


def _carried_flow(grey: Tensor, share: float) -> Tensor:
    """The meter's flow in both directions, each vector carried to where it is at that moment.

    Where vectors land together, the one that matches best, and better than standing still, wins:
    what moves passes in front.
    """
    there_and_back = grey[[0, 1, 0]]
    cells = estimate_flow(Pyramid.of(there_and_back[:, 0])) / CELL
    rows, columns = cells.shape[-2:]
    flows = cells * cells.new_tensor([2 / columns, 2 / rows])[:, None, None]
    size = grey.shape[-2:]
    followed = sample(there_and_back[1:], pixel_grid(*size, grey.device) + upsample(flows, size))
    errors = torch.stack([followed, there_and_back[1:]]).sub_(grey).abs_()
    own, still = gaussian_pool(errors, (rows, columns), WINDOW) + 0.01
    weight = (still / own) ** 4 / own**2

    reach = flows.new_tensor([share, 1 - share])[:, None, None, None]
    x, y = ((pixel_grid(rows, columns, grey.device) + flows * reach + 1) / 2).unbind(1)
    cell = (y * rows).long().clamp(0, rows - 1) * columns
    cell += (x * columns).long().clamp(0, columns - 1)
    flows[1].neg_()
    votes = torch.cat([flows * weight, weight], 1).transpose(0, 1).flatten(1)
    landed = votes.new_zeros(3, rows * columns).index_add_(1, cell.flatten(), votes)
    landed = landed.view(1, 3, rows, columns)
    landed = landed + 1e-3 * gaussian_pool(landed, (rows, columns), 2.0)
    return landed[:, :2] / (landed[:, 2:] + 1e-9)


@dataclass(frozen=True)
class _Meeting:
    """Two grey frames at one size, to be brought together at the moment `share`."""

    pictures: Tensor  # (2, 1, h, w)
    share: float

    @property
    def cells(self) -> tuple[int, int]:
        return self.pictures.shape[-2] // CELL, self.pictures.shape[-1] // CELL

    def warped(self, flow: Tensor) -> Tensor:
        return sample(self.pictures, _grids(flow, self.pictures.shape[-2:], self.share))

    def mismatch(self, flow: Tensor) -> Tensor:
        before, after = self.warped(flow)
        return gaussian_pool((after - before).abs_(), self.cells, WINDOW)[None]

    def adopt_neighbours(self, flow: Tensor, distance: int = 2) -> Tensor:
        """Sharpen the flow's edges: a cell takes a nearby vector that matches clearly better."""
        rows, columns = self.cells
        padded = F.pad(flow, (distance,) * 4, mode="replicate")
        least = 0.8 * self.mismatch(flow)
        for y, x in ((0, 1), (2, 1), (1, 0), (1, 2)):
            nearby = padded.narrow(2, y * distance, rows).narrow(3, x * distance, columns)
            mismatch = self.mismatch(nearby)
            flow = torch.where(mismatch < least, nearby, flow)
            least = torch.minimum(least, mismatch)
        return median3(flow)

    def refine(self, flow: Tensor, steps: int = 2) -> Tensor:
        """Lucas-Kanade steps, taken from both frames at once."""
        height, width = self.pictures.shape[-2:]
        pixel = flow.new_tensor([2 / width, 2 / height])[:, None, None]
        for _ in range(steps):
            before, after = self.warped(flow)[:, 0]
            dy, dx = torch.gradient(before.lerp(after, 1 - self.share))
            error = before - after
            products = torch.stack([dx * dx, dx * dy, dy * dy, dx * error, dy * error])
            xx, xy, yy, x, y = gaussian_pool(products, self.cells, 1.5 * WINDOW)
            xx, yy = xx + DAMPING, yy + DAMPING
            step = torch.stack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy * xy)
            flow = median3(flow + step.clamp_(-1.5, 1.5) * pixel)
        return flow

    def weight_of_second(self, flow: Tensor) -> Tensor:
        """Where the two disagree, or one has no picture, show one frame rather than a ghost."""
        doubt = gaussian_pool((self.mismatch(flow) / GHOST).clamp(max=1) ** 2, self.cells, 1.5)
        weight = self.share + doubt * (round(self.share) - self.share)
        inside = in_view(_grids(flow, self.cells, self.share))[:, None]
        before, after = (inside + 1e-3) * torch.cat([1 - weight, weight]).clamp(min=0.02)
        return torch.div(after, before + after)[None]
