"""The `fast` mode: the grounding term of `guide` changes slowly, so most steps extrapolate it."""

from torch import Tensor

MAX_STRIDE = 4  # steps
MAX_STRIDE_AT_CFG_1 = 3  # ALG's effect shrinks with cfg, and the extrapolation's error does not.
SLOPE_DAMPING = 0.5  # The term follows a curve, so extrapolating its full slope overshoots.


def stride(window_length: int, at_cfg_1: bool = False) -> int:
    """Steps between computed terms. A window gets about three, as its first is on pure noise."""
    return min(MAX_STRIDE_AT_CFG_1 if at_cfg_1 else MAX_STRIDE, window_length // 3 + 1)


class GroundingCache:
    """The last two computed terms, as velocities, which drift less than denoised values do."""

    def __init__(self, levels: dict[int, float]) -> None:
        # The term is roughly proportional to the filter's level, so it is stored divided by that.
        self.levels = levels
        self.computed: list[tuple[int, Tensor]] = []  # with their steps

    def is_stale(self, step: int, at_cfg_1: bool) -> bool:
        if not self.computed:
            return True
        return step - self.computed[-1][0] >= stride(len(self.levels), at_cfg_1)

    def store(self, step: int, velocity: Tensor) -> None:
        self.computed = [*self.computed[-1:], (step, velocity / self.levels[step])]

    def extrapolate(self, step: int) -> Tensor:
        (first_step, first), (last_step, last) = self.computed[0], self.computed[-1]
        ahead = (step - last_step) / max(last_step - first_step, 1)
        return (last + SLOPE_DAMPING * ahead * (last - first)) * self.levels[step]
