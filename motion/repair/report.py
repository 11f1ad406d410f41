"""What a repair did and what it left, in words and as data."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..meter import Measurement
from .lock import ALREADY_FIXED, Lock
from .plan import Plan
from .retime import HIT

VERSION = 1
MOST_LINES = 12
FROZEN = (
    "The whole clip is frozen, so there is no motion to repair. "
    "Generate it again with More Motion (ALG) between the model and the sampler."
)
REFUSED = (
    "For a fixed camera, generate the clip again: ask for one in the prompt, "
    "or use Set the Motion with a camera motion of 1."
)


@dataclass(frozen=True)
class Report:
    plan: Plan
    after: Measurement

    @property
    def frozen(self) -> bool:
        return self.plan.before.verdict == "frozen"

    @property
    def complete(self) -> bool:
        """All that was asked for was done, or was not needed."""
        return not (self.frozen or any(self._left()))

    def text(self) -> str:
        plan = self.plan
        lines = [FROZEN] if self.frozen else [*self._done(), *self._left()]
        if len(lines) > MOST_LINES:
            lines[MOST_LINES:] = [f"And {len(lines) - MOST_LINES} more, listed in the JSON report."]
        if not plan.changes:
            lines = lines or [f"Nothing to repair: {', and '.join(self._not_needed())}."]
            return "\n".join([*lines, f"Unchanged: {self._scores(plan.before, plan.count)}"])
        before, after = self._scores(plan.before, plan.count), self._scores(self.after, plan.length)
        return "\n".join([*lines, f"Before: {before}", f"After: {after}"])

    def as_dict(self) -> dict[str, object]:
        """Times are seconds in the clip that came in."""
        plan = self.plan
        return {
            "version": VERSION,
            "changed": plan.changes,
            "complete": self.complete,
            "text": self.text(),
            "fps": plan.fps,
            "before": plan.before.as_dict() | {"frames": plan.count},
            "after": self.after.as_dict() | {"frames": plan.length},
            "trimmed": [self._times(part) for part in plan.cut],
            "stalls_left": [self._times(part) for part in plan.open_stalls],
            "shots": [
                self._times(lock.shot)
                | {"locked": not lock.reason, "reason": lock.reason, "drift": lock.drift}
                | {"crop": lock.crop, "filled": lock.filled}
                for lock in plan.locks
            ],
            "speed": plan.speed,
            "at_speed_limit": plan.at_limit,
        }

    def _done(self) -> Iterator[str]:
        plan = self.plan
        for part in plan.cut:
            if part.start == 0 or part.stop == plan.count:
                where = "start" if part.start == 0 else "end"
                yield f"Cut {len(part) / plan.fps:.1f} s from the frozen {where}."
            else:
                yield f"Closed the stall {self._span(part)}."
        for lock in plan.locks:
            if not lock.reason:
                crop = f"cropped {lock.crop:.0%}" if lock.crop else "no crop"
                fill = ", with the border filled from earlier frames" if lock.filled > 0.005 else ""
                drift = f"which drifted by {lock.drift:.1f}%"
                yield f"Locked the camera{self._shot(lock)}, {drift}: {crop}{fill}."
        if plan.speed != 1:
            # A cut or a lock changes the score, so the one from before would not explain this.
            other = plan.cut or plan.views()
            own = f" Without that, object motion would be {plan.own_motion:.1f}." if other else ""
            yield f"Retimed to {plan.speed:.2f} times the speed.{own}"

    def _left(self) -> Iterator[str]:
        plan, ask = self.plan, self.plan.asks.object_motion
        for part in plan.open_stalls:
            yield f"Left the stall {self._span(part)}: the picture would jump at the join."
        refused = [lock for lock in plan.locks if lock.reason not in (None, ALREADY_FIXED)]
        for lock in refused:
            yield f"Left the camera{self._shot(lock)} as it is: {lock.reason}."
        if refused:
            yield REFUSED
        if plan.before.verdict == "camera only":
            yield "Only the camera moves. To move the subject, generate the clip again with ALG."
        elif ask and not plan.can_retime:
            yield "Left the speed as it is: the clip is too fast or too changeable to measure."
        elif ask and abs(self.after.object_motion - ask) > HIT:
            yield f"Object motion reached {self.after.object_motion:.1f}, not {ask:g}{self._why()}."

    def _why(self) -> str:
        if self.plan.at_limit:
            return ", at the limit of speed"
        why = ": in this clip the meter's score does not follow the speed that far"
        if self.plan.speed == 1:
            return f"{why}, so the speed was left as it is"
        return f"{why}, though it does play at {self.plan.speed:.2f} times the speed"

    def _not_needed(self) -> Iterator[str]:
        asks = self.plan.asks
        if asks.trim_frozen:
            yield "no stretch is frozen"
        if asks.lock_camera:
            yield "the camera is already fixed"
        if asks.object_motion:
            yield f"object motion is already about {asks.object_motion:g}"

    def _scores(self, motion: Measurement, frames: int) -> str:
        return (
            f"object {motion.object_motion:.1f}, camera {motion.camera_motion:.1f}, "
            f"{frames / self.plan.fps:.1f} s long, {motion.headline()}"
        )

    def _shot(self, lock: Lock) -> str:
        return f" {self._span(lock.shot)}" if len(self.plan.locks) > 1 else ""

    def _span(self, frames: range) -> str:
        return "from {start:.1f} to {end:.1f} s".format_map(self._times(frames))

    def _times(self, frames: range) -> dict[str, float]:
        return {"start": frames.start / self.plan.fps, "end": frames.stop / self.plan.fps}
