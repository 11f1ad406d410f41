"""DyMoS's settings."""

from dataclasses import dataclass

from torch import Tensor

from ...filters.ranges import widget
from ..lever.settings import LeverSettings

MAX_STRENGTH = 2.0


@dataclass(frozen=True, eq=False)
class DyMoSSettings(LeverSettings):
    # The paper's gamma, in logits.
    strength: float = widget(0.6, (-MAX_STRENGTH, MAX_STRENGTH), step=0.1, round=0.01)
    duration: float = widget(0.2, (0.0, 1.0), step=0.01, advanced=True)
    sigmas: Tensor | None = None

    def window(self, total_steps: int) -> dict[int, float]:
        return dict.fromkeys(range(self.window_length(total_steps)), 1.0)
