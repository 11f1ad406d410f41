"""The two dials, each with its rule."""

from dataclasses import dataclass
from typing import Protocol

from ...filters.ranges import check_range
from ...motion.gate import Limits
from ...motion.scale import HIGHEST, LOWEST

ABOUT, AT_LEAST, AT_MOST, ANY = RULES = ("about", "at least", "at most", "any")
TOLERANCE = 1.0  # of "about", in points of the scale
MARGIN = 0.5  # by which to clear the limit of "at least" or "at most"


class Scored(Protocol):
    @property
    def object_motion(self) -> float: ...
    @property
    def camera_motion(self) -> float: ...


@dataclass(frozen=True)
class Dial:
    value: float
    rule: str = ABOUT

    def __str__(self) -> str:
        return ANY if self.rule == ANY else f"{self.rule} {self.value:g}"

    @property
    def aim(self) -> float:
        """The score that a correction goes for."""
        margin = {AT_LEAST: MARGIN, AT_MOST: -MARGIN}.get(self.rule, 0)
        return min(HIGHEST, max(LOWEST, self.value + margin))

    @property
    def bounds(self) -> tuple[float, float]:
        """The scores that pass. At the scale's ends they leave room for the meter's noise."""
        low, high = {
            ABOUT: (self.value - TOLERANCE, self.value + TOLERANCE),
            AT_LEAST: (self.aim - MARGIN, HIGHEST),
            AT_MOST: (LOWEST, self.aim + MARGIN),
            ANY: (LOWEST, HIGHEST),
        }[self.rule]
        return round(max(LOWEST, low), 6), round(min(HIGHEST, high), 6)

    def error(self, score: float) -> float:
        """How far a score is from the aim, on a side that the rule minds."""
        too_low = self.aim - score if self.rule in (ABOUT, AT_LEAST) else 0
        too_high = score - self.aim if self.rule in (ABOUT, AT_MOST) else 0
        return max(0, too_low, too_high)


@dataclass(frozen=True)
class Ask:
    object: Dial
    camera: Dial

    def __post_init__(self) -> None:
        for axis, dial in vars(self).items():
            check_range(f"{axis}_motion", dial.value, LOWEST, HIGHEST)
            if dial.rule not in RULES:
                raise ValueError(f"{axis}_rule is {dial.rule!r}. Use one of: {', '.join(RULES)}.")

    def __str__(self) -> str:
        return f"object {self.object}, camera {self.camera}"

    @property
    def is_free(self) -> bool:
        return self.object.rule == self.camera.rule == ANY

    @property
    def limits(self) -> Limits:
        return Limits(*self.object.bounds, *self.camera.bounds)

    def error(self, scored: Scored) -> float:
        return max(self.object.error(scored.object_motion), self.camera.error(scored.camera_motion))
