"""Plan a repair on the proxy, and undo the steps that its result shows to have done harm.

The picture is planned first and the timing after it, since what is frozen, and how fast the
subject moves, show only once the camera is locked.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..frames import at_working_rate
from ..meter import Measurement, measure_stream
from . import checks, retime, trim
from .lock import plan_lock
from .plan import RepairPlan
from .proxy import Proxy
from .render import render


@dataclass(frozen=True)
class Planner:
    proxy: Proxy
    subject_mask: Tensor | None  # (1 or input frames, h, w)

    @torch.inference_mode()
    def plan(self, blank: RepairPlan) -> RepairPlan:
        """Fill in a plan that has only the settings and the facts of the input."""
        plan = replace(blank, speed=blank.settings.speed, repeats=retime.find_repeats(self.proxy))
        if plan.before.verdict == "frozen":
            return replace(plan, shots=(range(plan.input_count),))
        return self._with_timing(self._with_picture(plan))

    @torch.inference_mode()
    def revised(self, plan: RepairPlan, after: Measurement) -> RepairPlan | None:
        """The plan without the steps that made their own measure worse. None if none did."""
        locks = tuple(checks.checked_lock(plan, lock, after) for lock in plan.locks)
        if any(new is not old for new, old in zip(locks, plan.locks, strict=True)):
            return self._with_timing(replace(plan, locks=locks, speed=plan.settings.speed))
        if checks.retime_did_harm(plan, after):
            return replace(plan, speed=1.0, at_speed_limit=False)
        return None

    def mask_for(self, frames: Sequence[int]) -> Tensor | None:
        """The subject mask of a clip that is made from these input frames."""
        mask = self.subject_mask
        return mask if mask is None or len(mask) == 1 else mask[list(frames)]

    def _with_picture(self, plan: RepairPlan) -> RepairPlan:
        proxy, settings, before = self.proxy, plan.settings, plan.before
        trimmed = trim.plan_trim(proxy, before) if settings.trim_frozen else trim.Trim()
        kept = replace(plan, cut=trimmed.cut).time_map.kept
        shots = trim.find_shots(proxy, before, range(kept[0], kept[-1] + 1))
        locks = [plan_lock(proxy, before, shot) for shot in shots] if settings.lock_camera else []
        views = replace(plan, locks=tuple(locks)).views()
        trimmed = trim.keep_jumping_stalls(trimmed, proxy, views)
        return replace(
            plan,
            cut=trimmed.cut,
            stalls_left=tuple(h.frames for h in trimmed.holds if h.reason == trim.WOULD_JUMP),
            shots=tuple(shots),
            locks=tuple(locks),
        )

    def _with_timing(self, plan: RepairPlan) -> RepairPlan:
        return self._with_object_motion(plan) if plan.settings.object_motion else plan

    def _with_object_motion(self, plan: RepairPlan) -> RepairPlan:
        """Search for the speed at which the other steps' result has the wanted object motion."""
        wanted = plan.settings.object_motion
        unretimed = self._predict(plan) if plan.changes or plan.length else plan.before
        plan = replace(plan, unretimed=unretimed, at_speed_limit=False)
        # The sampler, which gives a `length`, has bounds of its own that may be narrower.
        is_near_enough = retime.has_reached(wanted, unretimed) and not plan.length
        if is_near_enough or not checks.follows_subject(unretimed):
            return plan

        count, fastest = plan.length or len(plan.time_map.kept), retime.FASTEST
        if plan.length:  # the kept frames must last for it
            fastest = min(fastest, (len(plan.time_map.kept) - 1) / (plan.length - 1))
        speed = retime.find_speed(
            wanted,
            unretimed.object_speed,
            count,
            lambda speed: self._predict(replace(plan, speed=speed)).object_speed,
            fastest,
        )
        limits = [retime.even_speed(limit, count, fastest) for limit in (retime.SLOWEST, fastest)]
        return replace(plan, speed=speed, at_speed_limit=speed in limits)

    def _predict(self, plan: RepairPlan) -> Measurement:
        """Measure a plan's result by rendering, from the proxy, only the frames the meter reads."""
        positions, inputs = plan.time_map.positions(), plan.time_map.nearest_inputs()
        timed = ((index / plan.output_fps, index) for index in range(plan.output_count))
        times, indices = zip(*at_working_rate(timed), strict=True)
        frames = render(self.proxy.frames(), plan, [positions[index] for index in indices])
        mask = self.mask_for([inputs[index] for index in indices])
        return measure_stream(zip(times, frames, strict=True), subject_mask=mask)
