"""A repair's report, as text and as JSON: what was done, what was not, and the scores."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...media.reports import versioned
from ..meter import Measurement
from .lock import ALREADY_FIXED, Lock
from .plan import RepairPlan
from .retime import has_reached

MAX_TEXT_LINES = 12  # about the steps; the JSON has them all
MIN_FILL_MENTIONED = 0.005  # share of a frame's area
FROZEN_ADVICE = (
    "The whole clip is frozen, so there is no motion to repair. "
    "Generate it again with More Motion (ALG) between the model and the sampler."
)
REFUSED_LOCK_ADVICE = (
    "For a fixed camera, generate the clip again: ask for one in the prompt, "
    "or use Set the Motion with a camera motion of 1."
)


@dataclass(frozen=True)
class RepairReport:
    plan: RepairPlan
    after: Measurement
    lost: tuple[str, ...] = ()  # what the source file has and the new file lacks

    @property
    def frozen(self) -> bool:
        return self.plan.before.verdict == "frozen"

    @property
    def complete(self) -> bool:
        """Whether every step that was turned on was either done or not needed."""
        return not (self.frozen or any(self._steps_not_done()))

    def text(self) -> str:
        plan = self.plan
        lines = [FROZEN_ADVICE] if self.frozen else [*self._steps_done(), *self._steps_not_done()]
        if len(lines) > MAX_TEXT_LINES:
            lines[MAX_TEXT_LINES:] = [
                f"And {len(lines) - MAX_TEXT_LINES} more, listed in the JSON report."
            ]
        if not plan.changes:
            lines = lines or [f"Nothing to repair: {', and '.join(self._steps_not_needed())}."]
            return "\n".join([*lines, f"Unchanged: {self._summary(plan.before, plan.input_count)}"])
        before = self._summary(plan.before, plan.input_count)
        after = self._summary(self.after, plan.output_count)
        lines += [f"Before: {before}", f"After: {after}"]
        if self.lost:
            lines.append(f"The new file is without {' or '.join(self.lost)}.")
        return "\n".join(lines)

    def as_dict(self) -> dict[str, object]:
        """Times are in seconds of the input."""
        plan = self.plan
        fields = {
            "lost": list(self.lost),
            "changed": plan.changes,
            "complete": self.complete,
            "text": self.text(),
            "fps": plan.fps,
            "before": plan.before.as_dict() | {"frames": plan.input_count},
            "after": self.after.as_dict() | {"frames": plan.output_count},
            "trimmed": [self._times(span) for span in plan.cut],
            "stalls_left": [self._times(span) for span in plan.stalls_left],
            "shots": [
                self._times(lock.shot)
                | {"locked": not lock.reason, "reason": lock.reason, "drift": lock.drift}
                | {"crop": lock.crop, "filled": lock.filled}
                for lock in plan.locks
            ],
            "speed": plan.speed,
            "at_speed_limit": plan.at_speed_limit,
        }
        return versioned(fields)

    def _steps_done(self) -> Iterator[str]:
        plan = self.plan
        for span in plan.cut:
            if span.start == 0 or span.stop == plan.input_count:
                where = "start" if span.start == 0 else "end"
                yield f"Cut {len(span) / plan.fps:.1f} s from the frozen {where}."
            else:
                yield f"Closed the stall {self._from_to(span)}."
        for lock in plan.locks:
            if not lock.reason:
                crop = f"cropped {lock.crop:.0%}" if lock.crop else "no crop"
                if lock.filled > MIN_FILL_MENTIONED:
                    crop += ", with the border filled from earlier frames"
                drift = f"which drifted by {lock.drift:.1f}%"
                yield f"Locked the camera{self._which_shot(lock)}, {drift}: {crop}."
        if plan.speed != 1:
            line = f"Retimed to {plan.speed:.2f} times the speed."
            if plan.cut or plan.views():  # these change the score, so "Before" won't explain it
                line += f" Without that, object motion would be {plan.unretimed_motion:.1f}."
            yield line

    def _steps_not_done(self) -> Iterator[str]:
        plan, wanted = self.plan, self.plan.settings.object_motion
        for span in plan.stalls_left:
            yield f"Left the stall {self._from_to(span)}: the picture would jump at the join."
        refused = [lock for lock in plan.locks if lock.reason not in (None, ALREADY_FIXED)]
        for lock in refused:
            yield f"Left the camera{self._which_shot(lock)} as it is: {lock.reason}."
        if refused:
            yield REFUSED_LOCK_ADVICE
        if plan.before.verdict == "camera only":
            yield "Only the camera moves. To move the subject, generate the clip again with ALG."
        elif wanted and not plan.can_retime:
            yield "Left the speed as it is: the clip is too fast or too changeable to measure."
        elif wanted and self.after.verdict == "unreliable":
            yield f"The result is too fast to measure, so it may not have reached {wanted:g}."
        elif wanted and not has_reached(wanted, self.after):
            reached = self.after.object_motion
            yield f"Object motion reached {reached:.1f}, not {wanted:g}{self._cause_of_miss()}."

    def _cause_of_miss(self) -> str:
        if self.plan.at_speed_limit:
            return ", at the limit of speed"
        why = ": in this clip the meter's score does not follow the speed that far"
        if self.plan.speed == 1:
            return f"{why}, so the speed was left as it is"
        return f"{why}, though it does play at {self.plan.speed:.2f} times the speed"

    def _steps_not_needed(self) -> Iterator[str]:
        settings = self.plan.settings
        if settings.trim_frozen:
            yield "no stretch is frozen"
        if settings.lock_camera:
            yield "the camera is already fixed"
        if settings.object_motion:
            yield f"object motion is already about {settings.object_motion:g}"

    def _summary(self, motion: Measurement, frames: int) -> str:
        return (
            f"object {motion.object_motion:.1f}, camera {motion.camera_motion:.1f}, "
            f"{frames / self.plan.fps:.1f} s long, {motion.headline()}"
        )

    def _which_shot(self, lock: Lock) -> str:
        return f" {self._from_to(lock.shot)}" if len(self.plan.locks) > 1 else ""

    def _from_to(self, frames: range) -> str:
        return "from {start:.1f} to {end:.1f} s".format_map(self._times(frames))

    def _times(self, frames: range) -> dict[str, float]:
        return {"start": frames.start / self.plan.fps, "end": frames.stop / self.plan.fps}
