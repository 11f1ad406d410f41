"""The settings that every lever has."""

import math
from typing import Protocol

import torch
from torch import Tensor


class LeverSettings(Protocol):
    @property
    def strength(self) -> float: ...  # 0 is off
    @property
    def duration(self) -> float: ...  # of the window, as a fraction of all steps
    @property
    def sigmas(self) -> Tensor | None: ...  # the whole schedule, if the user wired it

    def window(self, total_steps: int) -> dict[int, float]:
        """The lever's level, from 0 to 1, at each step of its window. Steps count from 0."""
        ...


def window_length(duration: float, total_steps: int) -> int:
    """In steps, rounded up."""
    # Without the inner rounding 0.07 * 100 would make 8 steps.
    return max(1, math.ceil(round(duration * total_steps, 6)))


def check_sigmas(sigmas: Tensor | None) -> None:
    if sigmas is None:
        return
    is_list = sigmas.ndim == 1 and len(sigmas) >= 2
    if not (is_list and torch.isfinite(sigmas).all() and (sigmas.diff() <= 0).all()):
        raise ValueError(
            "sigmas must be two or more falling numbers. "
            "Wire the scheduler's whole output there, or nothing."
        )
