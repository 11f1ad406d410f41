"""Which takes are good enough, and which of them is best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .meter import Measurement
from .scale import HIGHEST, LOWEST

ANY_MOTION = 1.5
"""Up to this, `min_object` asks only that the meter sees the subject move."""


@dataclass(frozen=True)
class Fault:
    reason: str
    shortfall: float = 0.0  # points of the scale between the take and the limit


@dataclass(frozen=True)
class Limits:
    """What a take must meet, besides having no cut. A `min_object` of 1 accepts a still subject."""

    min_object: float = ANY_MOTION
    max_object: float = HIGHEST
    min_camera: float = LOWEST
    max_camera: float = HIGHEST

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value <= HIGHEST:
                raise ValueError(f"{name} is {value:g}. Set it to a score from 1 to 10.")
        for axis, low, high in (
            ("object", self.min_object, self.max_object),
            ("camera", self.min_camera, self.max_camera),
        ):
            if max(low, LOWEST) > high:
                raise ValueError(
                    f"No clip can pass: min_{axis} is {low:g} and max_{axis} is {high:g}. "
                    "Scores run from 1 to 10; lower the first or raise the second."
                )

    def misses(self, motion: Measurement) -> Iterator[Fault]:
        """The limits that a clip's scores break."""
        least = self.min_object if self.min_object > ANY_MOTION else LOWEST
        if self.min_object > LOWEST and not motion.subject_moves:
            # A moving camera leaves a little in the object score, which must not pass for motion.
            yield Fault("the subject does not move", self.min_object - LOWEST)
            least = LOWEST
        yield from _outside("object", motion.object_motion, least, self.max_object)
        yield from _outside("camera", motion.camera_motion, self.min_camera, self.max_camera)


def _outside(axis: str, score: float, low: float, high: float) -> Iterator[Fault]:
    score = round(score, 1)  # as it is shown, so that 5.0 is never "under 5"
    if score < low:
        yield Fault(f"{axis} motion {score:.1f} is under {low:g}", low - score)
    if score > high:
        yield Fault(f"{axis} motion {score:.1f} is over {high:g}", score - high)


@dataclass(frozen=True)
class Judgement:
    motion: Measurement | None  # None for a take that could not be measured
    faults: tuple[Fault, ...]

    @classmethod
    def unmeasured(cls, cause: str) -> "Judgement":
        return cls(None, (Fault(cause.rstrip(".")),))

    def failing(self, reason: str) -> "Judgement":
        """With one more fault, which its scores do not show."""
        return Judgement(self.motion, (*self.faults, Fault(reason)))

    @property
    def passed(self) -> bool:
        return not self.faults

    @property
    def reason(self) -> str:
        reasons = [fault.reason for fault in self.faults]
        if self.motion is None:
            return reasons[0]
        doubt = ["subject and camera cannot be told apart here"] * self.motion.ambiguous
        return "; ".join((reasons or [self.motion.headline()]) + doubt)

    def as_dict(self) -> dict[str, object]:
        scores = self.motion.as_dict() if self.motion else {}
        return {"passed": self.passed, "reason": self.reason} | scores


def judge(motion: Measurement, limits: Limits) -> Judgement:
    if motion.verdict == "unreliable":
        return Judgement(motion, (Fault(motion.headline()),))
    cut = [Fault(motion.headline())] if motion.cuts else []
    return Judgement(motion, (*cut, *limits.misses(motion)))


def best(takes: Sequence[Judgement]) -> int:
    """The index of the best take; of equals, the first."""
    return min(range(len(takes)), key=lambda index: _rank(takes[index]))


def _rank(take: Judgement) -> tuple[float, ...]:
    """Lower is better: trusted scores, nearest to passing, least frozen, then the most motion."""
    motion = take.motion
    if motion is None:
        return (2,)
    return (
        motion.verdict == "unreliable",
        len(take.faults),
        sum(fault.shortfall for fault in take.faults),
        sum(end - start for start, end in motion.frozen),
        -motion.object_motion,
    )
