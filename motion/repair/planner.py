"""Plan a repair on the proxy, and undo the steps that its result shows to have done harm.

The picture is planned first and the timing after it, since what is frozen, and how fast the
subject moves, show only once the camera is locked.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor

from ...media.audio import Span
from .. import scale
from ..frames import at_working_rate
from ..meter import Measurement, measure_stream
from ..meter.verdict import DRIFT_INTENSITY
from . import retime, trim
from .camera import CameraFix
from .flashes import plan_flashes
from .lock import ALREADY_FIXED, plan_lock
from .pace import even_pace
from .plan import EVEN, RepairPlan
from .proxy import Proxy, open_proxy
from .render import render
from .settings import RepairSettings
from .smooth import plan_smoothing
from .time_map import TimeMap, find_repeats, runs

Foreground = Callable[[], Iterable[Span]]  # finds when speech or music plays

MAX_CAMERA_RISE = 0.5  # points of camera motion: less is within the meter's own scatter
MAX_SHARE_LEFT = 0.5  # of a camera's speed, for a partial lock to be worth a crop


@dataclass(frozen=True)
class Planner:
    proxy: Proxy
    subject_mask: Tensor | None  # as the meter takes it
    foreground: Foreground

    @torch.inference_mode()
    def plan(self, settings: RepairSettings, before: Measurement, length: int | None) -> RepairPlan:
        proxy = self.proxy
        plan = RepairPlan(settings, proxy.fps, proxy.count, before, proxy.bars, length)
        plan = replace(plan, speed=settings.speed, repeats=find_repeats(proxy))
        if settings.fix_flashes:
            plan = replace(plan, flashes=plan_flashes(proxy, before, self._heard(plan)))
        if before.verdict == "frozen":
            return replace(plan, shots=(range(plan.input_count),))
        return self._with_timing(self._with_camera(self._with_first_trim(plan)))

    @torch.inference_mode()
    def revised(self, plan: RepairPlan, after: Measurement) -> RepairPlan:
        """The plan in the light of its result, without any step that made its own measure worse."""
        # What was frozen only under an undone step is no longer cut.
        locks = tuple(self._checked(lock, plan, after) for lock in plan.locks)
        if locks != plan.locks:
            return self._with_timing(self._with_locks(self._with_first_trim(plan), locks))
        smoothings = tuple(self._checked(smoothing, plan, after) for smoothing in plan.smoothings)
        if smoothings != plan.smoothings:
            return self._with_timing(replace(self._with_first_trim(plan), smoothings=smoothings))
        if plan.unretimed and plan.speed != 1:
            wanted = plan.settings.object_motion
            if abs(after.object_motion - wanted) > abs(plan.unretimed.object_motion - wanted):
                return replace(plan, speed=1.0, at_speed_limit=False)
        if after.frozen and not plan.settings.retimes:
            retrimmed = self._with_timing(plan, look_again=True)
            if len(retrimmed.time_map.kept) <= len(plan.time_map.kept):
                return retrimmed
        return plan

    def mask_for(self, frames: Sequence[int]) -> Tensor | None:
        """The subject mask of a clip that is made from these input frames."""
        mask = self.subject_mask
        return mask if mask is None or mask.shape[:-2].numel() == 1 else mask[list(frames)]

    def _heard(self, plan: RepairPlan) -> Foreground:
        """The sound that no step may cut."""
        return tuple if plan.settings.cut_sound else self.foreground

    def _with_first_trim(self, plan: RepairPlan) -> RepairPlan:
        """Cut what is frozen in the clip as it came."""
        if not plan.settings.trim_frozen:
            return plan
        # A subject that walks out of a mask would pass for frozen, so a mask only tells a start.
        motion = plan.before if self.subject_mask is None else _measure(self.proxy)
        if motion.ambiguous and (onset := plan.before.onset):
            later = (stretch for stretch in motion.frozen if stretch.start >= onset)
            motion = replace(motion, frozen=(plan.before.frozen[0], *later))
        cut, holds = trim.plan_trim(self.proxy, motion, self._heard(plan)())
        return replace(plan, cut=cut, holds=holds)

    def _with_second_trim(self, plan: RepairPlan) -> RepairPlan:
        """Add what is frozen once the picture is repaired, such as a start under a drift."""
        with self._corrected(plan) as corrected:
            cut, holds = trim.plan_trim(corrected, _measure(corrected), self._heard(plan)())
        removed = plan.removed  # These are held in `corrected`, and so are found again.

        def is_new(frames: range) -> bool:
            return len(set(frames) - removed) >= trim.MIN_CUT_SECONDS * plan.fps

        return replace(
            plan,
            cut=runs(chain(*plan.cut, *filter(is_new, cut))),
            holds=tuple(hold for hold in holds if not removed.issuperset(hold.frames)),
        )

    def _with_camera(self, plan: RepairPlan) -> RepairPlan:
        kept = plan.time_map.kept
        shots = trim.find_shots(self.proxy, plan.before, range(kept[0], kept[-1] + 1))
        plan = replace(plan, shots=tuple(shots))
        locked = shots if plan.settings.lock_camera else []
        locks = (plan_lock(self.proxy, plan.before, shot, self.subject_mask) for shot in locked)
        return self._with_locks(plan, tuple(locks))

    def _with_locks(self, plan: RepairPlan, locks: tuple[CameraFix, ...]) -> RepairPlan:
        """Smoothing is for the shots whose camera is not fixed by these."""
        fixed = [lock.shot for lock in locks if lock.reason in (None, ALREADY_FIXED)]
        loose = [shot for shot in plan.shots if plan.settings.smooth_camera and shot not in fixed]
        smoothings = (plan_smoothing(self.proxy, shot, self.subject_mask) for shot in loose)
        return replace(plan, locks=locks, smoothings=tuple(smoothings))

    def _with_timing(self, plan: RepairPlan, *, look_again: bool = False) -> RepairPlan:
        """A second look for frozen frames costs a measurement, so it waits until a result has some.

        That is unless the clip is retimed, which could hide them and would be planned on them.
        """
        settings = plan.settings
        plan = replace(plan, pace=EVEN, speed=settings.speed)
        if settings.trim_frozen and plan.alters_picture and (look_again or settings.retimes):
            plan = self._with_second_trim(plan)
        trimmed = trim.Trim(plan.cut, plan.holds)
        cut, holds = trim.keep_jumping_stalls(trimmed, self.proxy, plan.views())
        plan = replace(plan, cut=cut, holds=holds)
        if settings.even_pace:
            with self._corrected(plan) as corrected:
                plan = replace(plan, pace=even_pace(corrected, plan.time_map.kept, plan.shots))
        return self._with_object_motion(plan) if settings.object_motion else plan

    @contextmanager
    def _corrected(self, plan: RepairPlan) -> Iterator[Proxy]:
        """The proxy with the picture's repairs, at its old timing. Trimmed ends hold one frame."""
        everything = range(plan.input_count)
        outside_shots = frozenset(everything).difference(*plan.shots)
        unusable = outside_shots | plan.flashes.replaced | plan.flashes.dropped
        in_place = TimeMap(everything, replaced=unusable)
        with open_proxy(plan.fps) as corrected:
            for frame in render(self.proxy.frames(), plan, in_place):
                corrected.add(frame)
            yield corrected

    def _with_object_motion(self, plan: RepairPlan) -> RepairPlan:
        """Search for the speed at which the other steps' result has the wanted object motion."""
        wanted = plan.settings.object_motion
        unretimed = self._predict(plan) if plan.changes or plan.length else plan.before
        plan = replace(plan, unretimed=unretimed, at_speed_limit=False)
        # The sampler, which gives a `length`, has bounds of its own that may be narrower.
        is_near_enough = retime.has_reached(wanted, unretimed) and not plan.length
        if is_near_enough or unretimed.verdict in ("frozen", "camera only", "unreliable"):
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
        timed = ((index / plan.output_fps, index) for index in range(plan.output_count))
        times, indices = zip(*at_working_rate(timed), strict=True)
        frames = render(self.proxy.frames(), plan, only=indices)
        mask = self.mask_for([plan.time_map.nearest_inputs[index] for index in indices])
        return measure_stream(zip(times, frames, strict=True), subject_mask=mask)

    def _checked(self, fix: CameraFix, plan: RepairPlan, after: Measurement) -> CameraFix:
        """A lock or a smoothing, or its refusal if the result shows it to be a loss."""
        if fix.reason:
            return fix
        old, new = plan.camera_score(fix.shot), plan.camera_score(fix.shot, after)
        is_partial_lock = fix in plan.locks and new >= DRIFT_INTENSITY
        gains_little = scale.camera_speed(new) > MAX_SHARE_LEFT * scale.camera_speed(old)
        if new > old + MAX_CAMERA_RISE:
            reason = f"its score rose from {old:.1f} to {new:.1f}"
        elif is_partial_lock and fix.crop and gains_little:
            reason = f"it needed a crop, and only took the score from {old:.1f} to {new:.1f}"
        elif is_partial_lock and plan.settings.smooth_camera and self._can_smooth(fix.shot):
            reason = f"it still scored {new:.1f}"  # and a second repair would smooth it
        else:
            return fix
        return CameraFix(fix.shot, fix.drift, f"{reason}, so the change was undone")

    def _can_smooth(self, shot: range) -> bool:
        return plan_smoothing(self.proxy, shot, self.subject_mask).reason is None


def _measure(proxy: Proxy) -> Measurement:
    return measure_stream((index / proxy.fps, frame) for index, frame in enumerate(proxy.frames()))
