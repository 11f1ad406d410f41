"""The `fast` mode: the grounding term changes slowly, so most steps reuse an earlier one."""

from torch import Tensor

REFRESH_EVERY = 5
# Following half of the term's trend measured better than following all of it, or none.
TREND = 0.5


class Carry:
    """The grounding term as a velocity, which drifts far less than it does as a denoised value."""

    def __init__(self, strengths: dict[int, float]) -> None:
        # The term is roughly proportional to the filter's strength, so it is kept per unit of it.
        self.strengths = strengths
        self.known: list[tuple[int, Tensor]] = []

    def is_due(self, step: int) -> bool:
        return not self.known or step - self.known[-1][0] >= REFRESH_EVERY

    def record(self, step: int, velocity: Tensor) -> None:
        self.known = [*self.known[-1:], (step, velocity / self.strengths[step])]

    def at(self, step: int) -> Tensor:
        (first_step, first), (last_step, last) = self.known[0], self.known[-1]
        ahead = (step - last_step) / max(last_step - first_step, 1)
        return (last + TREND * ahead * (last - first)) * self.strengths[step]
