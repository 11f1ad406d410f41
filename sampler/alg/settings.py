"""ALG's settings, and the window of filtered steps that follows from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from ...filters.lowpass import DownUp, LowPass
from ...filters.ranges import widget
from ..lever.settings import LeverSettings

MODES = ("full", "fast", "filtered_only")
MAX_STRENGTH = 2.0

# The filter's level, given the fraction of the window that has passed.
SHAPES: dict[str, Callable[[float], float]] = {
    "step": lambda passed: 1.0,
    "linear": lambda passed: 1 - passed,
    "exponential": lambda passed: math.exp(-3 * passed),
}


@dataclass(frozen=True, eq=False)
class ALGSettings(LeverSettings):
    duration: float = widget(0.1, (0.0, 1.0), step=0.01, advanced=True)
    delay: float = widget(0.0, (0.0, 1.0), step=0.01, advanced=True)  # a fraction of all steps
    mode: str = widget("full", choices=MODES, advanced=True)
    shape: str = widget("step", choices=SHAPES, advanced=True)
    restore_first_frame: bool = widget(True, advanced=True)
    filter: LowPass = field(default_factory=DownUp)
    sigmas: Tensor | None = None
    strength: float = widget(1.0, (0.0, MAX_STRENGTH), step=0.1, round=0.01)

    def window(self, total_steps: int) -> dict[int, float]:
        """The filter's level at each step of the window: the paper's kappa(t)."""
        start = round(round(self.delay * total_steps, 6))  # twice, so that halves are exact
        length = self.window_length(total_steps)
        if start >= total_steps:
            raise ValueError(
                f"A delay of {self.delay:g} leaves none of the {total_steps} steps to filter. "
                "Lower it; the paper uses 0 or 0.04."
            )
        steps = range(start, min(start + length, total_steps))
        return {step: SHAPES[self.shape]((step - start) / length) for step in steps}
