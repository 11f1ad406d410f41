"""A repair's report, in an artist's words and as JSON. It is true of the result, not of the plan.

Each time is given once, by the step that it concerns. It is in seconds of the input, unless its
sentence is about "the result".
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ...media.reports import versioned
from ..meter import Event, Measurement, verdict
from ..meter.measurement import listed
from . import flashes, retime, trim
from .camera import CameraFix
from .lock import ALREADY_FIXED
from .pace import NOTICEABLE_JUMP
from .plan import RepairPlan
from .smooth import ALREADY_SMOOTH

MAX_TEXT_LINES = 12  # about the steps; the JSON has them all
MIN_FILL_MENTIONED = 0.005  # share of a frame's area
LARGE_SPEED_CHANGE = 1.75  # a factor, either way
MAX_LIKELY_FACTOR = 2.5  # an `object_motion` up to this may have been meant as a `speed`
UNTIMED_VERDICTS = {"cut": "has a cut", "starts late": "starts late", "stalls": "stalls"}
FROZEN_ADVICE = (
    "The whole clip is frozen, so there is no motion to repair. "
    "Generate it again with More Motion (ALG) between the model and the sampler."
)
CAMERA_ONLY_ADVICE = "Only the camera moves. To move the subject, generate the clip again with ALG."
AMBIGUOUS_ADVICE = (
    "The picture does not show whether the subject or the camera moves, so a frozen part may have "
    "been missed. A subject_mask settles it."
)
CUT_SOUND_ADVICE = "To cut it all the same, turn on cut_sound."
SMOOTHING_ADVICE = "To take out the shake and keep the move, turn on smooth_camera."
STILL_CAMERA_ADVICE = (
    "Its score says that the camera is fixed already, though a move towards a far backdrop can "
    "score as low. If you see no move, it needs no lock."
)
REFUSED_LOCK_ADVICE = (
    "If the subject hides most of the backdrop, give a subject_mask. Otherwise generate the clip "
    "again: ask for a fixed camera in the prompt, or use Set the Motion with a camera motion of 1."
)


@dataclass(frozen=True)
class RepairReport:
    plan: RepairPlan
    after: Measurement  # of the frames that were delivered
    lost: tuple[str, ...] = ()  # what the source file has and the new file lacks

    @cached_property
    def _findings(self) -> "_Findings":
        return _Findings(self.plan, self.after)

    @property
    def complete(self) -> bool:
        """Whether every step that was turned on was either delivered or not needed."""
        return not self._findings.missed

    def text(self) -> str:
        plan, found = self.plan, self._findings
        lines = [*found.lines, *plan.before.notes]
        if (more := len(lines) - MAX_TEXT_LINES) > 0:
            lines[MAX_TEXT_LINES:] = [f"And {more} more, listed in the JSON report."]
        if found.needless:
            opening = "Nothing else to repair" if found.lines else "Nothing to repair"
            lines.append(f"{opening}: {', and '.join(found.needless)}.")
        timed = not plan.settings.trim_frozen  # which gives its own, more exact times
        before = _summary(plan.before, plan.input_count / plan.fps, timed=timed)
        if plan.changes:
            after = _summary(self.after, plan.output_count / plan.output_fps, timed=False)
            lines += [f"Before: {before}", f"After: {after}"]
        else:
            lines.append(f"Unchanged: {before}")
        if self.lost:
            lines.append(f"The new file is without {' or '.join(self.lost)}.")
        return "\n".join(lines)

    def as_dict(self) -> dict[str, object]:
        plan = self.plan

        def entry(frames: range, **fields: object) -> dict[str, object]:
            return {"start": frames.start / plan.fps, "end": frames.stop / plan.fps} | fields

        def camera_entry(fix: CameraFix, **fields: object) -> dict[str, object]:
            return entry(fix.shot, reason=fix.reason, crop=fix.crop, **fields)

        pace = {"before": plan.pace.before, "after": plan.pace.after}
        fields = {
            "lost": list(self.lost),
            "changed": plan.changes,
            "complete": self.complete,
            "text": self.text(),
            "fps": plan.fps,
            "output_fps": plan.output_fps,
            "before": plan.before.as_dict() | {"frames": plan.input_count},
            "after": self.after.as_dict() | {"frames": plan.output_count},
            "trimmed": [entry(frames) for frames in plan.cut],
            "stalls_left": [entry(frames) for frames, why in plan.holds if why == trim.WOULD_JUMP],
            "holds": [entry(frames, reason=why) for frames, why in plan.holds],
            "shots": [
                camera_entry(lock, locked=not lock.reason, drift=lock.drift, filled=lock.filled)
                for lock in plan.locks
            ],
            "smoothed_shots": [
                camera_entry(fix, smoothed=not fix.reason, shake=fix.drift)
                for fix in plan.smoothings
            ],
            "flashes": [
                event._asdict() | {"mended": not why, "reason": why}
                for event, why in plan.flashes.outcomes
            ],
            "pace": pace if plan.settings.even_pace else None,
            "speed": plan.speed,
            "at_speed_limit": plan.at_speed_limit,
        }
        return versioned(fields)


class _Findings:
    """What came of each step, as sentences."""

    def __init__(self, plan: RepairPlan, after: Measurement) -> None:
        self.plan, self.settings, self.after = plan, plan.settings, after
        self.done: list[str] = []
        self.missed: list[str] = []  # asked for and not delivered, so the repair is not complete
        self.notes: list[str] = []
        self.needless: list[str] = []  # clauses, of the steps that have nothing else to say
        steps = [self._trim, self._flashes, self._camera, self._pace, self._subject]
        if plan.before.verdict == "frozen":
            steps = [self._frozen_clip, self._flashes]
        for step in (*steps, self._speed_and_rate):
            lines, clauses = self.lines, len(self.needless)
            step()
            if self.lines != lines:
                del self.needless[clauses:]

    @property
    def lines(self) -> list[str]:
        return [*self.done, *self.missed, *self.notes]

    def _frozen_clip(self) -> None:
        settings = self.settings
        needs_motion = settings.trim_frozen or settings.lock_camera or settings.object_motion
        (self.missed if needs_motion else self.notes).append(FROZEN_ADVICE)

    def _trim(self) -> None:
        plan = self.plan
        if not self.settings.trim_frozen:
            return
        for frames in plan.cut:
            if frames.start == 0 or frames.stop == plan.input_count:
                where = "start" if frames.start == 0 else "end"
                self.done.append(f"Cut {len(frames) / plan.fps:.1f} s from the frozen {where}.")
            else:
                self.done.append(f"Closed the stall {self._from_to(frames)}.")
        for frames, reason in plan.holds:
            kept = f"Kept the frozen part {self._from_to(frames)}: {reason}."
            if reason == trim.HAS_SOUND and len(frames) >= trim.MIN_CUT_SECONDS * plan.fps:
                self.missed.append(f"{kept} {CUT_SOUND_ADVICE}")
            elif reason == trim.WOULD_JUMP:
                self.missed.append(kept)
            else:  # It is brief, or may be meant.
                self.notes.append(kept)
        if self.after.frozen and not plan.holds and plan.speed >= 1:  # slow motion can read so
            start, end = self.after.frozen[0]
            self.missed.append(f"The result still reads as frozen from {start:.1f} to {end:.1f} s.")
        if plan.before.ambiguous and not plan.before.frozen:
            self.notes.append(AMBIGUOUS_ADVICE)
        self.needless.append("no stretch is frozen")

    def _flashes(self) -> None:
        plan = self.plan
        for event, reason in plan.flashes.outcomes:
            frame = round(event.start * plan.fps)
            if reason:
                advice = f" {CUT_SOUND_ADVICE}" if reason == flashes.HAS_SOUND else ""
                self.missed.append(f"Left the {event.describe()}: {reason}.{advice}")
            elif event.kind == "join":
                self.done.append(f"Mended the {event.describe()}: {self._how_joined(frame)}.")
            else:
                verb = "Cut off" if frame in plan.removed else "Mended"
                self.done.append(f"{verb} the {event.describe()}.")
        found, remaining = _flashes_and_joins(plan.before), _flashes_and_joins(self.after)
        if not self.settings.fix_flashes:
            kept = [event for event in found if round(event.start * plan.fps) not in plan.removed]
            if kept and (remaining or plan.time_map.retimes):  # which can hide one from the meter
                self.notes.append(f"Turn on fix_flashes to mend the {_described(kept)}.")
        elif remaining and not any(reason for _, reason in plan.flashes.outcomes):
            self.missed.append(f"The result still shows a {_described(remaining)}.")
        else:
            self.needless.append("no flash or join shows")

    def _how_joined(self, frame: int) -> str:
        """`frame` is the first after a join."""
        near = {frame - 1, frame, frame + 1}
        mends: dict[str, Iterable[int]] = {
            "dropped a doubled frame": self.plan.flashes.dropped,
            "matched the later colours to the earlier": self.plan.flashes.curves,
            "eased a jump with a slight zoom": self.plan.flashes.views,
        }
        return ", ".join(name for name, frames in mends.items() if near.intersection(frames))

    def _camera(self) -> None:
        for lock in self.plan.locks:
            self._lock(lock)
        for fix in self.plan.smoothings:
            camera, shake = self._camera_of(fix), f"which shook by {fix.drift:.2f}%"
            if fix.reason is None:
                self.done.append(f"Smoothed {camera}, {shake}: {_crop(fix)}.")
            elif fix.reason != ALREADY_SMOOTH:
                self.missed.append(f"Could not smooth {camera}: {fix.reason}.")
        refused = (lock for lock in self.plan.locks if lock.reason not in (None, ALREADY_FIXED))
        if scores := [self.plan.camera_score(lock.shot) for lock in refused]:
            if max(scores) < verdict.STILL_INTENSITY:
                self.notes.append(STILL_CAMERA_ADVICE)
            else:
                if not self.settings.smooth_camera:
                    self.notes.append(SMOOTHING_ADVICE)
                self.notes.append(REFUSED_LOCK_ADVICE)
        if self.settings.lock_camera:
            self.needless.append("the camera is already fixed")
        elif self.settings.smooth_camera:
            self.needless.append("the camera does not shake")

    def _lock(self, lock: CameraFix) -> None:
        camera = self._camera_of(lock)
        if lock.reason is None:
            score = self.plan.camera_score(lock.shot, self.after)
            still_moves = score >= verdict.DRIFT_INTENSITY
            verb = "Partly locked" if still_moves else "Locked"
            self.done.append(f"{verb} {camera}, which drifted by {lock.drift:.1f}%: {_crop(lock)}.")
            if still_moves:
                self.missed.append(
                    f"It still scores {score:.1f}. If it travels, no lock can hold it: use "
                    "smooth_camera instead. If the subject fills the picture, give a subject_mask."
                )
        elif lock.reason != ALREADY_FIXED:
            self.missed.append(f"Could not lock {camera}: {lock.reason}.")

    def _pace(self) -> None:
        moments, before, after = self.plan.pace
        if moments is not None:
            self.done.append(f"Evened the pace, which changed by {before:.1f} times.")
        if after >= NOTICEABLE_JUMP:
            self.missed.append(f"The pace still changes by {after:.1f} times.")
        if self.settings.even_pace:
            self.needless.append("the pace is even")

    def _subject(self) -> None:
        wanted = self.settings.object_motion
        if self.plan.before.verdict == "camera only" and not self.after.subject_moves:
            is_missed = wanted or self.settings.lock_camera  # which leaves a still picture
            (self.missed if is_missed else self.notes).append(CAMERA_ONLY_ADVICE)
            if wanted:
                self.notes.append("To play it faster or slower, set speed instead.")
        elif self.plan.unretimed:
            self._object_motion(wanted, self.plan.unretimed)

    def _object_motion(self, wanted: float, unretimed: Measurement) -> None:
        speed = self.plan.speed
        if speed != 1:
            text = f"Retimed to {speed:.2f} times the speed."
            if unretimed is not self.plan.before:  # other steps changed the score in "Before"
                text += f" Without that, object motion would be {unretimed.object_motion:.1f}."
            self.done.append(text)
        if miss := self._missed_object_motion(wanted, unretimed):
            self.missed.append(miss)
        if speed < 1 < wanted <= MAX_LIKELY_FACTOR:
            self.notes.append(
                f"object_motion is a score from 1 to 10. To play {wanted:g} times as fast, "
                f"set speed to {wanted:g} instead."
            )
        elif max(speed, 1 / speed) >= LARGE_SPEED_CHANGE:
            self.notes.append("That is a large change. To choose the factor, set speed instead.")
        elif miss:
            self.notes.append("To choose the factor yourself, set speed instead.")
        self.needless.append(f"object motion is already about {wanted:g}")

    def _missed_object_motion(self, wanted: float, unretimed: Measurement) -> str | None:
        if unretimed.verdict == "unreliable":
            return "Left the speed as it is: the clip is too fast or too changeable to measure."
        if self.after.verdict == "unreliable":
            return f"The result is too fast to measure, so it may not have reached {wanted:g}."
        if retime.has_reached(wanted, self.after):
            return None
        miss = f"Object motion reached {self.after.object_motion:.1f}, not {wanted:g}"
        if self.plan.at_speed_limit:
            return f"{miss}, at the limit of speed."
        return f"{miss}: in this clip the score does not follow the speed that far."

    def _speed_and_rate(self) -> None:
        plan, settings = self.plan, self.settings
        if settings.speed != 1:
            self.done.append(f"Retimed to {settings.speed:g} times the speed.")
            old, new = plan.before.object_speed, self.after.object_speed
            has_other_cause = plan.removed or plan.alters_picture or plan.pace.moments is not None
            follows = retime.responds(old, new, settings.speed)
            if plan.before.subject_moves and not (follows or has_other_cause):
                self.notes.append("In this clip the object score does not follow the speed.")
        if plan.new_rate:
            rates = f"from {plan.fps:.5g} to {plan.output_fps:.5g}"
            self.done.append(f"Changed the frame rate {rates}.")
        if settings.frame_rate:
            self.needless.append(f"the frame rate is already {plan.fps:.5g}")
        if not settings.has_steps:
            self.needless.append("no repair is turned on")

    def _camera_of(self, fix: CameraFix) -> str:
        return f"the camera {self._from_to(fix.shot)}" if len(self.plan.shots) > 1 else "the camera"

    def _from_to(self, frames: range) -> str:
        return f"from {frames.start / self.plan.fps:.1f} to {frames.stop / self.plan.fps:.1f} s"


def _flashes_and_joins(motion: Measurement) -> list[Event]:
    return [event for event in motion.events if event.kind in ("flash", "join")]


def _described(events: Iterable[Event]) -> str:
    return listed([event.describe() for event in events])


def _crop(fix: CameraFix) -> str:
    crop = f"cropped {max(fix.crop, 0.01):.0%}" if fix.crop else "no crop"
    is_filled = fix.filled > MIN_FILL_MENTIONED
    return f"{crop}, with the border filled from earlier frames" if is_filled else crop


def _summary(motion: Measurement, seconds: float, *, timed: bool) -> str:
    has_time = motion.verdict in UNTIMED_VERDICTS
    headline = UNTIMED_VERDICTS[motion.verdict] if has_time and not timed else motion.headline()
    return (
        f"object {motion.object_motion:.1f}, camera {motion.camera_motion:.1f}, "
        f"{seconds:.1f} s long, {headline}"
    )
