"""The settings that every lever has."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ...filters.ranges import check_widgets


class LeverSettings(ABC):
    """The base of a dataclass that has these fields."""

    strength: float  # 0 is off
    duration: float  # of the window, as a fraction of all steps
    sigmas: Tensor | None  # the whole schedule, if the user wired it

    def __post_init__(self) -> None:
        check_widgets(self)
        if self.sigmas is not None and not _is_schedule(self.sigmas):
            raise ValueError(
                "sigmas must be two or more falling numbers. "
                "Wire the scheduler's whole output there, or nothing."
            )

    def window_length(self, total_steps: int) -> int:
        """In steps, rounded up."""
        # Without the inner rounding 0.07 * 100 would make 8 steps.
        return max(1, math.ceil(round(self.duration * total_steps, 6)))

    @abstractmethod
    def window(self, total_steps: int) -> dict[int, float]:
        """The lever's level, from 0 to 1, at each step of its window. Steps count from 0."""


def _is_schedule(sigmas: Tensor) -> bool:
    is_list = sigmas.ndim == 1 and len(sigmas) >= 2
    return bool(is_list and torch.isfinite(sigmas).all() and (sigmas.diff() <= 0).all())
