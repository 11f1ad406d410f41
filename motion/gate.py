"""Sorting clips by a target: the gate's judgement and ranking, and the command's filter."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from .meter import Measurement
from .scale import HIGHEST, LOWEST
from .target import ANY_MOTION, Miss, Target, is_within

BARELY_MOVES = (
    f"the subject barely moves, but a min_object up to {ANY_MOTION:g} passes any motion: "
    "set it to 2 to fail such a take"
)


@dataclass(frozen=True)
class Judgement:
    """A measurement, and each way in which it misses a target."""

    motion: Measurement | None  # None for a clip that could not be measured
    misses: tuple[Miss, ...]
    caveat: str = ""  # why a clip passes whose score seems too low to

    @classmethod
    def unmeasured(cls, cause: str) -> "Judgement":
        return cls(None, (Miss(cause.rstrip(".")),))

    def failing(self, reason: str) -> "Judgement":
        """A copy with one more miss, for a problem that the scores do not show."""
        return Judgement(self.motion, (*self.misses, Miss(reason)))

    @property
    def passed(self) -> bool:
        return not self.misses

    @property
    def reason(self) -> str:
        reasons = [miss.reason for miss in self.misses]
        if self.motion is None:
            return reasons[0]
        headline = self.motion.headline()
        if (self.passed or self.motion.frozen) and headline not in reasons:
            reasons.append(headline)
        if self.passed and self.caveat:
            reasons.append(self.caveat)
        if events := self.motion.other_events():
            reasons.append(events)
        if self.motion.ambiguous:
            reasons.append("subject and camera cannot be told apart here")
        return "; ".join(reasons)

    def as_dict(self) -> dict[str, object]:
        scores = self.motion.as_dict() if self.motion else {}
        return {"passed": self.passed, "reason": self.reason} | scores


def judge(motion: Measurement, target: Target) -> Judgement:
    is_under_minimum = not is_within(motion.object_motion, target.min_object, HIGHEST)
    caveat = BARELY_MOVES if is_under_minimum else ""
    return Judgement(motion, tuple(target.misses(motion)), caveat)


def best(clips: Sequence[Judgement]) -> int:
    """The index of the best clip. A tie goes to the first."""
    return min(range(len(clips)), key=lambda index: _rank(clips[index]))


def _rank(clip: Judgement) -> tuple[float, ...]:
    """Lower is better: reliable scores, nearest to passing, least frozen, then the most motion."""
    motion = clip.motion
    if motion is None:
        return (2,)  # after the unreliable ones
    return (
        motion.verdict == "unreliable",
        len(clip.misses),
        sum(miss.shortfall for miss in clip.misses),
        sum(end - start for start, end in motion.frozen),
        -motion.object_motion,
    )


@dataclass(frozen=True)
class Selection:
    """The filter of `unfreeze measure`. A clip must match every field that is set."""

    verdicts: Collection[str] = ()
    limits: Target | None = None
    passed: bool | None = None  # the gate's answer to keep, with `limits` as its target

    @classmethod
    def of(
        cls, verdicts: Collection[str], limits: Mapping[str, float], passed: bool | None
    ) -> "Selection":
        if passed is not None:
            return cls(verdicts, Target(**limits), passed)
        # Without --passed or --failed, the subject need not move unless --min-object says so.
        return cls(verdicts, Target(**{"min_object": LOWEST, **limits}) if limits else None)

    @property
    def gate(self) -> Target:
        """The target behind the output's `passed` and `reason`."""
        return self.limits if self.limits and self.passed is not None else Target()

    def matches(self, motion: Measurement) -> bool:
        if self.verdicts and motion.verdict not in self.verdicts:
            return False
        if self.passed is not None:
            return self.gate.is_met(motion) == self.passed
        return self.limits is None or self.limits.is_met(motion, allow_cuts=True)
