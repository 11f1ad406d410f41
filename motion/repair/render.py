"""Render a plan's frames in one pass over the clip, holding three frames at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..frames import Bars, inside_bars
from ..vision.interpolate import InBetweens, Interpolator, bracketing_frames
from ..vision.tones import apply_curves
from ..vision.warp import fill_border, warp
from .plan import RepairPlan
from .time_map import TimeMap

IDENTITY = torch.eye(3, dtype=torch.float64)


def render(
    frames: Iterable[Tensor],
    plan: RepairPlan,
    time_map: TimeMap | None = None,
    *,
    only: Iterable[int] | None = None,
    model: Interpolator | None = None,
) -> Iterator[Tensor]:
    """The output frames of a time map, by default the plan's, or `only` those with these indices.

    `model` makes the frames that lie between two of the input's.
    """
    time_map = time_map or plan.time_map
    positions = time_map.positions if only is None else time_map.positions[list(only)]
    between, begins_at = None, None
    used = _source_frames(frames, plan, set(time_map.sources))
    for first, second, share in bracketing_frames(used, positions.tolist()):
        if share == 1 or first.shot is not second.shot:
            yield (first if share < 0.5 else second).rendered()
            continue
        if between is None or begins_at is not first:  # a slow speed asks for a pair again
            between, begins_at = _frames_between(first, second, model), first
        yield between(share)


@dataclass
class _ShotCanvas:
    """Under a locked camera all of a shot's pictures align, so each fills the next one's border."""

    bars: Bars
    previous: Tensor | None = None

    def compose(self, picture: Tensor, views: Tensor, source: Tensor, *, fills: bool) -> Tensor:
        """Fill the border that `views` left empty, and put the source's black bars back."""
        if fills and self.previous is not None:
            fill_border(picture, views, self.previous)
            self.previous = picture
        if picture.shape == source.shape:
            return picture
        frame = source.clone()
        inside_bars(frame, self.bars).copy_(picture)
        return frame


class _SourceFrame(NamedTuple):
    frame: Tensor
    view: Tensor | None  # see `RepairPlan.views`
    fills: bool  # whether it takes and gives border
    shot: _ShotCanvas

    def rendered(self) -> Tensor:
        if self.view is None:
            return self.frame
        picture = warp(inside_bars(self.frame, self.shot.bars), self.view)
        return self.shot.compose(picture, self.view[None], self.frame, fills=self.fills)


def _frames_between(
    first: _SourceFrame, second: _SourceFrame, model: Interpolator | None
) -> Callable[[float], Tensor]:
    """The frame at any share of the way. The built-in flow applies the views as it samples."""
    if model:
        return partial(model, first.rendered(), second.rendered())
    if first.view is None and second.view is None:
        return InBetweens(first.frame, second.frame).at
    views = torch.stack([IDENTITY if s.view is None else s.view for s in (first, second)])
    shot = second.shot
    before, after = (inside_bars(source.frame, shot.bars) for source in (first, second))
    pictures = InBetweens(before, after, views)
    fills = first.fills and second.fills
    return lambda share: shot.compose(pictures.at(share), views, second.frame, fills=fills)


def _source_frames(
    frames: Iterable[Tensor], plan: RepairPlan, sources: set[int]
) -> Iterator[_SourceFrame]:
    views, starts = plan.views(), {shot.start for shot in plan.shots}
    locks = (lock for lock in plan.locks if lock.views is not None)
    filling = {index for lock in locks for index in lock.shot if index not in lock.flashed}
    shot = _ShotCanvas(plan.bars)
    for index, original in enumerate(frames):
        curves = plan.flashes.curves.get(index)
        frame = original if curves is None else apply_curves(original, curves)
        if index in starts:
            shot = _ShotCanvas(plan.bars)
        if index in filling and shot.previous is None:
            # Only the frame that a lock holds on to has no empty border, and it may not be used.
            shot.previous = warp(inside_bars(frame, plan.bars), views[index])
        if index in sources:
            yield _SourceFrame(frame, views.get(index), index in filling, shot)
