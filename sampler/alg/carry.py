"""The `fast` mode: the grounding term changes slowly, so most steps reuse an earlier one."""

from torch import Tensor

LONGEST_STRIDE = 4
# ALG's effect shrinks with cfg, and the error of carrying the term does not.
LONGEST_STRIDE_AT_CFG_1 = 3
TREND = 0.5  # The term's path bends, so following all of its trend overshoots.


def stride(window_length: int, at_cfg_1: bool = False) -> int:
    """Steps from one computed term to the next: about three a window, as one is on pure noise."""
    return min(LONGEST_STRIDE_AT_CFG_1 if at_cfg_1 else LONGEST_STRIDE, window_length // 3 + 1)


class Carry:
    """The grounding term as a velocity, which drifts less than it does as a denoised value."""

    def __init__(self, levels: dict[int, float]) -> None:
        # The term is roughly proportional to the filter's level, so it is kept per unit of it.
        self.levels = levels
        self.known: list[tuple[int, Tensor]] = []

    def is_due(self, step: int, at_cfg_1: bool) -> bool:
        return not self.known or step - self.known[-1][0] >= stride(len(self.levels), at_cfg_1)

    def record(self, step: int, velocity: Tensor) -> None:
        self.known = [*self.known[-1:], (step, velocity / self.levels[step])]

    def at(self, step: int) -> Tensor:
        (first_step, first), (last_step, last) = self.known[0], self.known[-1]
        ahead = (step - last_step) / max(last_step - first_step, 1)
        return (last + TREND * ahead * (last - first)) * self.levels[step]
