"""Repair a finished clip: cut what is frozen, lock the camera, change the speed.

The clip is read twice and never held: once by `plan_repair`, and once by `carry_out`.
"""

from collections.abc import Callable, Iterable, Iterator

from torch import Tensor

from ..frames import TimedFrame
from ..meter import measure_stream
from .between import Between
from .plan import Asks, Plan
from .planning import plan_repair
from .render import render
from .report import Report

__all__ = ["Asks", "Between", "Plan", "Report", "carry_out", "plan_repair", "repair"]


def carry_out(
    plan: Plan,
    frames: Iterable[Tensor],
    write: Callable[[int, Tensor], object],
    model: Between | None = None,
) -> Report:
    """Give `write` each new frame and its number, and measure them on the way."""

    def written() -> Iterator[TimedFrame]:
        for index, frame in enumerate(render(frames, plan, plan.positions(), model)):
            write(index, frame)
            yield index / plan.fps, frame

    return Report(plan, measure_stream(written()))


def repair(
    frames: Tensor,
    fps: float,
    asks: Asks,
    model: Between | None = None,
    watch: Callable[[Iterable[Tensor]], Iterable[Tensor]] = iter,
    plan_from: Iterable[Tensor] | None = None,
) -> tuple[Tensor, Report]:
    """Repair a (T, H, W, C) clip in memory. Each reading of it goes through `watch`.

    `plan_from` is another decoding of the same frames, to be measured in their place.
    """
    plan = plan_repair(watch(frames if plan_from is None else plan_from), fps, asks)
    if not plan.changes:
        return frames, Report(plan, plan.before)
    result = frames.new_empty(plan.length, *frames.shape[1:])
    return result, carry_out(plan, watch(frames), result.__setitem__, model)
