"""The gate: whether a clip passes a target and why, and which of several clips is the best."""

from collections.abc import Sequence
from dataclasses import dataclass

from .meter import Measurement
from .scale import HIGHEST
from .target import Miss, Target, is_within

BARELY_MOVES = "the subject barely moves (to fail such takes, set min_object to 2)"
AMBIGUOUS = "it is unclear whether the subject or the camera moves, so the scores may be swapped"


@dataclass(frozen=True)
class Judgement:
    """A measurement, and each way in which it misses a target."""

    motion: Measurement | None  # None for a clip that could not be measured
    misses: tuple[Miss, ...]
    caveat: str = ""  # why a clip passes whose score seems too low to

    def failing(self, reason: str) -> "Judgement":
        """A copy with one more miss, for a problem that the scores do not show."""
        return Judgement(self.motion, (*self.misses, Miss(reason)))

    @property
    def passed(self) -> bool:
        return not self.misses

    @property
    def reason(self) -> str:
        """Each miss, then all else that the meter saw."""
        parts = [miss.reason for miss in self.misses]
        if motion := self.motion:
            if motion.frozen or (self.passed and not self.caveat):
                parts.append(motion.headline())
            parts += [self.caveat, motion.other_events()]
            if motion.ambiguous:
                parts.append(AMBIGUOUS)
        return "; ".join(dict.fromkeys(filter(None, parts)))

    def as_dict(self) -> dict[str, object]:
        scores = self.motion.as_dict() if self.motion else {}
        return {"passed": self.passed, "reason": self.reason} | scores


def judge(motion: Measurement, target: Target) -> Judgement:
    misses = tuple(target.misses(motion))
    barely_moves = not misses and not is_within(motion.object_motion, target.min_object, HIGHEST)
    return Judgement(motion, misses, BARELY_MOVES if barely_moves else "")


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
