"""Search for the playback speed that gives a clip an asked object intensity.

A `speed` here is a factor on playback. Object speeds are the meter's, in percent of the short side
per second.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

from .. import scale
from ..target import Scored, Target, bounds_around, is_within

SLOWEST, FASTEST = 0.5, 2.5
TOLERANCE = 0.3  # points from the target within which a retime has reached it
CLOSE = 0.15  # points from the target within which the search stops
MOST_TRIALS = 6
MIN_EXPONENT = 0.5  # object speed responds to playback if it scales by speed ** this, or more
METER_NOISE = 0.2  # relative scatter of object speed between nearly equal playback speeds


def has_reached(ask: float, clip: Scored) -> bool:
    """Whether a repaired clip has reached its object intensity. The repair keeps a clip's cuts."""
    return Target(*bounds_around(ask, TOLERANCE)).is_met(clip, allow_cuts=True)


def find_speed(
    ask: float, own: float, frames: int, trial: Callable[[float], float], fastest: float = FASTEST
) -> float:
    """The speed that scores nearest to the target, by a secant search of up to `MOST_TRIALS`.

    `own` is the clip's object speed, and `trial` measures it at another playback speed. It need
    not be monotonic: a swinging limb scores less than double at double the speed. So a clip that
    scores under the target is only ever tried faster, and one over it only slower.
    """
    wanted, measured = scale.object_speed(ask), {1.0: own}
    low, high = (1.0, fastest) if own < wanted else (SLOWEST, 1.0)

    def error(speed: float) -> float:
        return abs(scale.object_intensity(measured[speed]) - ask)

    def choose() -> float:
        best = min(measured, key=error)
        score = scale.object_intensity(measured[best])
        if is_within(score, *bounds_around(ask, TOLERANCE)) or responds(own, measured[best], best):
            return best if error(best) < error(1) - CLOSE / 2 else 1.0
        # The score has levelled off, so take the smallest change that does about as well.
        as_good = (speed for speed in measured if error(speed) <= error(best) + CLOSE)
        return min(as_good, key=_change)

    while error(best := min(measured, key=error)) > CLOSE and len(measured) <= MOST_TRIALS:
        guesses, chosen = list(_guesses(measured, wanted, best)), choose()
        if not responds(own, measured[chosen], chosen):
            milder = [speed for speed in measured if _change(speed) < _change(chosen)]
            guesses.append((chosen + min(milder, key=lambda speed: abs(speed - chosen))) / 2)
        speeds = (even_speed(min(high, max(low, guess)), frames, fastest) for guess in guesses)
        speed = next((speed for speed in speeds if speed not in measured), None)
        if speed is None:
            break
        measured[speed] = trial(speed)
    return choose()


def _change(speed: float) -> float:
    return abs(speed - 1)


def responds(own: float, retimed: float, speed: float) -> bool:
    """Whether a clip's `own` object speed changed with its playback, as it should."""
    expected = own * math.pow(speed, MIN_EXPONENT)
    return retimed >= expected if speed >= 1 else retimed <= expected


def _guesses(measured: dict[float, float], wanted: float, best: float) -> Iterator[float]:
    """Speeds to try next, best first: inside a bracket, extrapolated, then beside the best."""
    outwards = sorted(measured, key=_change)
    for a, b in pairwise(outwards):
        if (measured[a] < wanted) != (measured[b] < wanted):
            yield a + (b - a) * (wanted - measured[a]) / (measured[b] - measured[a])
            yield (a + b) / 2
    furthest = outwards[-1]
    if abs(measured[furthest] - measured[best]) <= METER_NOISE * measured[best]:
        yield furthest * wanted / max(measured[furthest], 1e-3)
    if furthest != best:  # The score fell again, as it does beyond what the meter can track.
        beside = [gap for gap in pairwise(outwards) if best in gap]
        yield from ((a + b) / 2 for a, b in sorted(beside, key=lambda gap: -abs(gap[1] - gap[0])))


def even_speed(speed: float, frames: int, fastest: float = FASTEST) -> float:
    """The nearest allowed speed that ends exactly on the last frame, so that clips still chain."""
    steps = frames - 1
    count = min(int(steps / SLOWEST), max(math.ceil(steps / fastest), round(steps / speed)))
    return steps / count
