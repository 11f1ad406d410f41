"""The one rule for whether a measured clip has the motion that was asked for.

Scores are intensities, in points of the 1 to 10 scale. This module imports no torch.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .scale import HIGHEST, LOWEST

if TYPE_CHECKING:
    from .meter import Measurement

Scored: TypeAlias = "Measurement | StoredScores"

ANY_MOTION = 1.5  # points; a `min_object` up to this asks only that the subject visibly moves

ABOUT, AT_LEAST, AT_MOST, ANY = RULES = ("about", "at least", "at most", "any")
ABOUT_TOLERANCE = 1.0  # points either side of the value
AIM_MARGIN = 0.5  # points by which steering aims to clear the limit of "at least" or "at most"


class StoredScores(NamedTuple):
    """A measurement read back from a study's folder."""

    object_motion: float
    camera_motion: float
    verdict: str
    subject_moves: bool

    @classmethod
    def from_dict(cls, scores: Mapping[str, Any]) -> "StoredScores":
        # Studies don't store `subject_moves`. Their `passed` is the default target's answer, which
        # is the same for any clip with valid scores. Version 1 has only the verdict.
        moves = scores.get("passed", scores["verdict"] not in ("frozen", "camera only"))
        return cls(scores["object_motion"], scores["camera_motion"], scores["verdict"], moves)

    def headline(self) -> str:
        return self.verdict


class Miss(NamedTuple):
    """One way in which a clip fails a target."""

    reason: str
    shortfall: float = 0.0  # points between the score and the limit
    remedy: str = ""  # the limit that would accept the clip, as in "min_object to 2.4"


def has_valid_scores(verdict: str) -> bool:
    """Whether the scores describe one shot that the meter could follow."""
    return verdict not in ("cut", "unreliable")


def is_within(score: float, low: float, high: float) -> bool:
    """Compare a score as it is displayed, to one decimal, so that 5.0 is never "under 5"."""
    return low <= round(score, 1) <= high


def bounds_around(value: float, tolerance: float) -> tuple[float, float]:
    # Rounded, since 4.4 - 0.3 is a little over 4.1 in floating point.
    return round(max(LOWEST, value - tolerance), 6), round(min(HIGHEST, value + tolerance), 6)


@dataclass(frozen=True)
class Target:
    """The inclusive ranges that a clip's two scores must lie in.

    A clip also misses if it is unreliable, if it has a cut, or if `min_object` is over 1 and its
    subject does not move.
    """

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
                    f"Lower min_{axis} or raise max_{axis}, within the scale of 1 to 10."
                )

    def is_met(self, clip: Scored, *, allow_cuts: bool = False) -> bool:
        return not any(self.misses(clip, allow_cuts=allow_cuts))

    def misses(self, clip: Scored, *, allow_cuts: bool = False) -> Iterator[Miss]:
        """`allow_cuts` is for a caller that works on clips of several shots."""
        if clip.verdict == "unreliable":
            yield Miss(clip.headline())
            return
        if clip.verdict == "cut" and not allow_cuts:
            yield Miss(clip.headline())
        # A moving camera leaks a little into the object score, so a still subject can score over 1.
        if self.min_object > LOWEST and not clip.subject_moves:
            remedy = f"min_object to {LOWEST:g}"
            yield Miss("the subject does not move", self.min_object - LOWEST, remedy)
        checks_minimum = clip.subject_moves and self.min_object > ANY_MOTION
        min_object = self.min_object if checks_minimum else LOWEST
        yield from _range_miss("object", clip.object_motion, min_object, self.max_object)
        yield from _range_miss("camera", clip.camera_motion, self.min_camera, self.max_camera)


def _range_miss(axis: str, score: float, low: float, high: float) -> Iterator[Miss]:
    mover, shown = "subject" if axis == "object" else axis, round(score, 1)
    if shown < low:
        reason = f"the {mover} moves too little ({shown:.1f} is under {low:g})"
        yield Miss(reason, low - shown, f"min_{axis} to {shown:g}")
    elif shown > high:
        reason = f"the {mover} moves too much ({shown:.1f} is over {high:g})"
        yield Miss(reason, shown - high, f"max_{axis} to {shown:g}")


@dataclass(frozen=True)
class Dial:
    """An intensity and the rule for reading it, such as "at least 4"."""

    value: float
    rule: str = ABOUT

    def __str__(self) -> str:
        return ANY if self.rule == ANY else f"{self.rule} {self.value:g}"

    @property
    def aim(self) -> float:
        """The score that steering aims for."""
        margin = {AT_LEAST: AIM_MARGIN, AT_MOST: -AIM_MARGIN}.get(self.rule, 0)
        return min(HIGHEST, max(LOWEST, self.value + margin))

    @property
    def bounds(self) -> tuple[float, float]:
        """The scores that pass. "At most 1" and "at least 10" leave room for the meter's noise."""
        low, high = bounds_around(self.aim, ABOUT_TOLERANCE if self.rule == ABOUT else AIM_MARGIN)
        return low if self._has_minimum else LOWEST, high if self._has_maximum else HIGHEST

    def error(self, score: float) -> float:
        """Points from the aim, counting only a side that the rule limits."""
        too_low = self.aim - score if self._has_minimum else 0
        too_high = score - self.aim if self._has_maximum else 0
        return max(0, too_low, too_high)

    @property
    def _has_minimum(self) -> bool:
        return self.rule in (ABOUT, AT_LEAST)

    @property
    def _has_maximum(self) -> bool:
        return self.rule in (ABOUT, AT_MOST)


@dataclass(frozen=True)
class Dials:
    """What MotionStoneSampler is asked for."""

    object: Dial
    camera: Dial

    def __str__(self) -> str:
        return f"object {self.object}, camera {self.camera}"

    @property
    def accepts_any(self) -> bool:
        return self.object.rule == self.camera.rule == ANY

    @property
    def target(self) -> Target:
        return Target(*self.object.bounds, *self.camera.bounds)

    def error(self, clip: Scored) -> float:
        """The larger of the two dials' errors."""
        return max(self.object.error(clip.object_motion), self.camera.error(clip.camera_motion))
