"""Choosing among measured clips by verdict, by limits, or as the gate would."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from .gate import Limits, judge
from .meter import Measurement
from .scale import LOWEST


@dataclass(frozen=True)
class Selection:
    """A clip must meet every part that is given."""

    verdicts: Collection[str] = ()
    limits: Limits | None = None
    passed: bool | None = None  # what the gate must say, with those limits

    @classmethod
    def of(
        cls, verdicts: Collection[str], limits: Mapping[str, float], passed: bool | None
    ) -> "Selection":
        if passed is not None:
            return cls(verdicts, Limits(**limits), passed)
        # Outside the gate, a limit asks for no more than it says.
        return cls(verdicts, Limits(**{"min_object": LOWEST, **limits}) if limits else None)

    @property
    def gate(self) -> Limits:
        """The limits by which a clip is said to pass or fail."""
        return self.limits if self.limits and self.passed is not None else Limits()

    def takes(self, motion: Measurement) -> bool:
        if self.verdicts and motion.verdict not in self.verdicts:
            return False
        if self.passed is not None:
            return judge(motion, self.gate).passed == self.passed
        return self.limits is None or not (
            motion.verdict == "unreliable" or any(self.limits.misses(motion))
        )
