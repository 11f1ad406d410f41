"""DyMoS's settings."""

from dataclasses import dataclass

from torch import Tensor

from ...filters.ranges import check_widgets, widget
from ..lever.settings import check_sigmas, window_length

MAX_STRENGTH = 2.0


@dataclass(frozen=True, eq=False)
class DyMoSSettings:
    # The paper's gamma, in logits, and a fraction of all steps.
    strength: float = widget(0.6, (-MAX_STRENGTH, MAX_STRENGTH), step=0.1, round=0.01)
    duration: float = widget(0.2, (0.0, 1.0), step=0.01, advanced=True)
    sigmas: Tensor | None = None  # the whole schedule, if it is split over several samplers

    def __post_init__(self) -> None:
        check_widgets(self)
        check_sigmas(self.sigmas)

    def window(self, total_steps: int) -> dict[int, float]:
        return dict.fromkeys(range(window_length(self.duration, total_steps)), 1.0)
