"""Decide what to do to a clip, in one reading of it."""

from collections.abc import Iterable
from dataclasses import replace
from tempfile import SpooledTemporaryFile

import torch
from torch import Tensor

from ..frames import checked, thinned
from ..meter import Measurement, measure_stream
from . import retime, trim
from .lock import plan_lock
from .plan import Asks, Plan
from .proxy import IN_MEMORY, Proxy
from .render import render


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
        return _retimed(proxy, plan) if asks.object_motion and plan.can_retime else plan


def _retimed(proxy: Proxy, plan: Plan) -> Plan:
    plan = replace(plan, repeats=retime.find_repeats(proxy))
    own = _rehearse(proxy, plan) if plan.changes else plan.before
    speed = retime.find_speed(
        plan.asks.object_motion,
        own.object_speed,
        plan.length,
        lambda speed: _rehearse(proxy, replace(plan, speed=speed)).object_speed,
    )
    limits = [retime.even_speed(limit, plan.length) for limit in (retime.SLOWEST, retime.FASTEST)]
    return replace(plan, speed=speed, at_limit=speed in limits, own_motion=own.object_motion)


def _rehearse(proxy: Proxy, plan: Plan) -> Measurement:
    """Carry out a plan on the small copy, making only the frames that the meter reads."""
    timed = ((index / plan.fps, position) for index, position in enumerate(plan.positions()))
    times, positions = zip(*thinned(timed), strict=True)
    frames = (proxy.read([index])[0].movedim(0, -1) for index in range(proxy.count))
    return measure_stream(zip(times, render(frames, plan, positions), strict=True))
