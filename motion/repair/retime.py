"""Find the speed at which a clip has an asked object intensity."""

import math
from collections.abc import Callable

from .. import scale

SLOWEST, FASTEST = 0.5, 2.5
CLOSE = 0.1  # of an intensity: a clip this near the ask is left at its speed
TRIALS = 4


def find_speed(ask: float, object_speed_at: Callable[[float], float]) -> float:
    """Doubling the speed less than doubles the score of what swings to and fro, hence trials."""
    wanted = max(scale.object_speed(ask), 1e-3)
    speed, gain = 1.0, 1.0
    got = max(object_speed_at(speed), 1e-3)
    misses = {speed: abs(scale.object_intensity(got) - ask)}
    while misses[speed] > CLOSE and len(misses) <= TRIALS:
        proposed = min(FASTEST, max(SLOWEST, speed * (wanted / got) ** (1 / gain)))
        if proposed in misses:
            return proposed
        reached = max(object_speed_at(proposed), 1e-3)
        gain = min(1.3, max(0.4, math.log(reached / got) / math.log(proposed / speed)))
        speed, got = proposed, reached
        misses[speed] = abs(scale.object_intensity(got) - ask)
    return min(misses, key=misses.__getitem__)


def even_speed(speed: float, frames: int) -> float:
    """The nearest speed within the limits that lands on the last frame, for a chain to use."""
    steps = frames - 1
    count = min(int(steps / SLOWEST), max(math.ceil(steps / FASTEST), round(steps / speed)))
    return steps / count
