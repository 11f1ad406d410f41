"""Decide what to do to a clip, in one reading of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from tempfile import SpooledTemporaryFile

import numpy as np
import torch
from torch import Tensor

from ...filters.warp import warp
from ...media.sound import Edit
from .. import scale
from ..frames import Box, checked, thinned
from ..meter import Measurement, measure_stream
from . import retime, trim
from .lock import Lock, plan_lock
from .proxy import IN_MEMORY, Proxy, inside_bars


@dataclass(frozen=True)
class Asks:
    trim_frozen: bool = True
    lock_camera: bool = False
    object_motion: float = 0  # 0 keeps the speed

    def __post_init__(self) -> None:
        if self.object_motion and not scale.LOWEST <= self.object_motion <= scale.HIGHEST:
            raise ValueError(
                f"Object motion is {self.object_motion:g}. "
                "Ask for 1 to 10, or for 0 to keep the speed."
            )
        if not (self.trim_frozen or self.lock_camera or self.object_motion):
            raise ValueError(
                "No repair is turned on. Trim what is frozen, lock the camera, or ask for an "
                "object motion."
            )


@dataclass(frozen=True)
class Plan:
    """Frames are numbered as in the clip that came in."""

    asks: Asks
    fps: float
    count: int
    before: Measurement
    bars: Box = (0, 0)
    cut: tuple[range, ...] = ()
    open_stalls: tuple[range, ...] = ()  # left in, since the join would show
    shots: tuple[range, ...] = ()
    locks: tuple[Lock, ...] = ()  # one for each shot, if asked for
    repeats: frozenset[int] = frozenset()
    speed: float = 1.0
    at_limit: bool = False

    @property
    def kept(self) -> list[range]:
        edges = [0, *chain.from_iterable((cut.start, cut.stop) for cut in self.cut), self.count]
        return [range(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]

    @property
    def length(self) -> int:
        """The number of frames that come out."""
        return round((sum(map(len, self.kept)) - 1) / self.speed) + 1

    @property
    def sound_edit(self) -> Edit:
        spans = [(part.start / self.fps, part.stop / self.fps) for part in self.kept]
        return Edit(spans, self.speed, self.length / self.fps)

    @property
    def changes(self) -> bool:
        return bool(self.cut) or self.speed != 1 or any(not lock.reason for lock in self.locks)

    @property
    def can_retime(self) -> bool:
        """The subject moves, and the meter can follow it."""
        return self.before.verdict not in ("frozen", "camera only", "unreliable")

    def sources(self) -> tuple[list[int], list[float]]:
        """The frames that the result is made from, and their moments, in frames of the cut clip."""
        kept = list(chain.from_iterable(self.kept))
        dropped = self.repeats - {kept[0], kept[-1]} if self.speed != 1 else frozenset()
        places = [place for place, index in enumerate(kept) if index not in dropped]
        return [kept[place] for place in places], retime.even_moments(places).tolist()

    def positions(self) -> list[float]:
        """For each new frame, where it falls among `sources`."""
        _, moments = self.sources()
        found = np.interp(np.arange(self.length) * self.speed, moments, range(len(moments)))
        return [float(position) for position in found]

    def views(self) -> dict[int, Tensor]:
        """For each locked frame, the transform to see it through."""
        return {
            index: view
            for lock in self.locks
            if lock.views is not None
            for index, view in zip(lock.shot, lock.views, strict=True)
        }


@torch.inference_mode()
def plan_repair(frames: Iterable[Tensor], fps: float, asks: Asks) -> Plan:
    """Read (H, W, C) frames once. Raises `ClipError` for a clip that cannot be measured."""
    with SpooledTemporaryFile(IN_MEMORY) as file:
        proxy = Proxy(file, fps)
        timed = checked((index / fps, frame) for index, frame in enumerate(frames))
        before = measure_stream(proxy.record(timed))
        plan = Plan(asks, fps, proxy.count, before, proxy.bars)
        if before.verdict == "frozen":
            return plan

        frozen = trim.find_frozen(proxy, before) if asks.trim_frozen else []
        ends = [part for part in frozen if part.start == 0 or part.stop == proxy.count]
        kept = replace(plan, cut=tuple(ends)).kept
        shots = trim.find_shots(proxy, before, range(kept[0].start, kept[-1].stop))
        locks = [plan_lock(proxy, before, shot) for shot in shots if asks.lock_camera]
        jumps = [s for s in frozen if s not in ends and trim.join_shows(proxy, s, locks)]
        plan = replace(
            plan,
            cut=tuple(part for part in frozen if part not in jumps),
            open_stalls=tuple(jumps),
            shots=tuple(shots),
            locks=tuple(locks),
        )
        if not (asks.object_motion and plan.can_retime):
            return plan
        plan = replace(plan, repeats=retime.find_repeats(proxy))
        speed = retime.find_speed(asks.object_motion, partial(_object_speed, proxy, plan))
        return replace(
            plan,
            speed=retime.even_speed(speed, plan.length),
            at_limit=speed in (retime.SLOWEST, retime.FASTEST),
        )


def _object_speed(proxy: Proxy, plan: Plan, speed: float) -> float:
    """What the meter would read at a speed. The nearest real frames stand in for new ones."""
    if speed == 1 and not plan.changes:
        return plan.before.object_speed
    plan = replace(plan, speed=retime.even_speed(speed, plan.length))
    views, (sources, moments) = plan.views(), plan.sources()

    def seen(index: int) -> Tensor:
        frame = inside_bars(proxy.read([index])[0].movedim(0, -1), plan.bars)
        return warp(frame, views[index]) if index in views else frame

    read = thinned((n / plan.fps, position) for n, position in enumerate(plan.positions()))
    nearest = sorted({round(position) for _, position in read})
    timed = ((moments[n] / plan.speed / plan.fps, seen(sources[n])) for n in nearest)
    return measure_stream(timed).object_speed
