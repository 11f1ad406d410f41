"""A repair's report, as text and as JSON: what was done, what was not, and the scores."""

from dataclasses import dataclass
from functools import cached_property

from ...media.reports import versioned
from ..meter import Measurement
from .findings import Finding, Outcome, list_findings
from .plan import RepairPlan
from .trim import WOULD_JUMP

MAX_TEXT_LINES = 12  # about the steps; the JSON has them all


@dataclass(frozen=True)
class RepairReport:
    plan: RepairPlan
    after: Measurement  # of the frames that were delivered
    lost: tuple[str, ...] = ()  # what the source file has and the new file lacks

    @property
    def frozen(self) -> bool:
        return self.plan.before.verdict == "frozen"

    @cached_property
    def findings(self) -> list[Finding]:
        return list_findings(self.plan, self.after)

    @property
    def complete(self) -> bool:
        """Whether every step that was turned on was either delivered or not needed."""
        return not self._texts(Outcome.MISSED)

    def text(self) -> str:
        plan = self.plan
        lines = self._texts(Outcome.DONE, Outcome.MISSED, Outcome.NOTE)
        if len(lines) > MAX_TEXT_LINES:
            lines[MAX_TEXT_LINES:] = [
                f"And {len(lines) - MAX_TEXT_LINES} more, listed in the JSON report."
            ]
        before = _summary(plan.before, plan.input_count / plan.fps)
        if plan.changes:
            after = _summary(self.after, plan.output_count / plan.output_fps)
            lines += [f"Before: {before}", f"After: {after}"]
        else:
            needless = ", and ".join(self._texts(Outcome.NOT_NEEDED))
            lines = [*(lines or [f"Nothing to repair: {needless}."]), f"Unchanged: {before}"]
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
            "output_fps": plan.output_fps,
            "before": plan.before.as_dict() | {"frames": plan.input_count},
            "after": self.after.as_dict() | {"frames": plan.output_count},
            "trimmed": [self._times(span) for span in plan.cut],
            "stalls_left": [self._times(span) for span, why in plan.holds if why == WOULD_JUMP],
            "holds": [self._times(span) | {"reason": why} for span, why in plan.holds],
            "shots": [
                self._times(lock.shot)
                | {"locked": not lock.reason, "reason": lock.reason, "drift": lock.drift}
                | {"crop": lock.crop, "filled": lock.filled}
                for lock in plan.locks
            ],
            "smoothed_shots": [
                self._times(fix.shot)
                | {"smoothed": not fix.reason, "reason": fix.reason}
                | {"shake": fix.drift, "crop": fix.crop}
                for fix in plan.smoothings
            ],
            "flashes": self._flashes(),
            "pace": {"before": plan.pace.before, "after": plan.pace.after}
            if plan.settings.even_pace
            else None,
            "speed": plan.speed,
            "at_speed_limit": plan.at_speed_limit,
        }
        return versioned(fields)

    def _flashes(self) -> list[dict[str, object]]:
        flashes = self.plan.flashes
        outcomes = [*((mend.event, None) for mend in flashes.mended), *flashes.left]
        return [
            event._asdict() | {"mended": not reason, "reason": reason}
            for event, reason in sorted(outcomes, key=lambda outcome: outcome[0].start)
        ]

    def _texts(self, *outcomes: Outcome) -> list[str]:
        return [text for outcome, text in self.findings if outcome in outcomes]

    def _times(self, frames: range) -> dict[str, float]:
        return {"start": frames.start / self.plan.fps, "end": frames.stop / self.plan.fps}


def _summary(motion: Measurement, seconds: float) -> str:
    return (
        f"object {motion.object_motion:.1f}, camera {motion.camera_motion:.1f}, "
        f"{seconds:.1f} s long, {motion.headline()}"
    )
