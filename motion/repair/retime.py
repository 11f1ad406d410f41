"""Find the speed at which a clip has an asked object intensity."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import numpy.typing as npt
import torch
from scipy.ndimage import gaussian_filter1d

from .. import scale
from .proxy import Proxy, batches

SLOWEST, FASTEST = 0.5, 2.5
CLOSE = 0.15  # of an intensity: a clip this near the ask is left at its speed
HIT = 0.3  # and one this near has reached it
MOST_TRIALS = 6
LEAST_GAIN = 0.5  # the power of the speed by which a score that follows it grows, at least
NOISE = 0.2  # the share by which object speeds differ between speeds that are nearly the same
REPEAT = 0.25  # a frame that changes this much less than those around it is a repeat


def find_speed(ask: float, own: float, frames: int, trial: Callable[[float], float]) -> float:
    """The speed that scores nearest to the ask, of a few that are tried.

    `own` is the clip's object speed, and `trial` gives it at another speed. A score need not rise
    evenly: a limb that swings to and fro scores less than double at double the speed. So a clip
    that scores under the ask is only ever tried faster, and one over it only slower.
    """
    wanted, scores = scale.object_speed(ask), {1.0: own}
    low, high = (1.0, FASTEST) if own < wanted else (SLOWEST, 1.0)

    def miss(speed: float) -> float:
        return abs(scale.object_intensity(scores[speed]) - ask)

    def choice() -> float:
        """Where the score has stopped following the speed, the mildest that does about as well."""
        best = min(scores, key=miss)
        if miss(best) <= HIT or _follows(scores, best):
            return best if miss(best) < miss(1) - CLOSE / 2 else 1.0
        alike = (speed for speed in scores if miss(speed) <= miss(best) + CLOSE)
        return min(alike, key=lambda speed: abs(speed - 1))

    while miss(best := min(scores, key=miss)) > CLOSE and len(scores) <= MOST_TRIALS:
        guesses = list(_guesses(scores, wanted, best))
        if not _follows(scores, chosen := choice()):
            milder = [speed for speed in scores if abs(speed - 1) < abs(chosen - 1)]
            guesses.append((chosen + min(milder, key=lambda speed: abs(speed - chosen))) / 2)
        speeds = (even_speed(min(high, max(low, guess)), frames) for guess in guesses)
        speed = next((speed for speed in speeds if speed not in scores), None)
        if speed is None:
            break
        scores[speed] = trial(speed)
    return choice()


def _follows(scores: dict[float, float], speed: float) -> bool:
    due = scores[1] * math.pow(speed, LEAST_GAIN)
    return scores[speed] >= due if speed >= 1 else scores[speed] <= due


def _guesses(scores: dict[float, float], wanted: float, best: float) -> Iterator[float]:
    """Speeds that are worth a trial, the likeliest first."""
    outwards = sorted(scores, key=lambda speed: abs(speed - 1))
    for a, b in pairwise(outwards):
        if (scores[a] < wanted) != (scores[b] < wanted):
            yield a + (b - a) * (wanted - scores[a]) / (scores[b] - scores[a])
            yield (a + b) / 2
    furthest = outwards[-1]
    if abs(scores[furthest] - scores[best]) <= NOISE * scores[best]:
        yield furthest * wanted / max(scores[furthest], 1e-3)
    if furthest != best:  # the score turned back, as it does past what the meter can follow
        beside = [gap for gap in pairwise(outwards) if best in gap]
        yield from ((a + b) / 2 for a, b in sorted(beside, key=lambda gap: -abs(gap[1] - gap[0])))


def even_speed(speed: float, frames: int) -> float:
    """The nearest speed within the limits that lands on the last frame, for a chain to use."""
    steps = frames - 1
    count = min(int(steps / SLOWEST), max(math.ceil(steps / FASTEST), round(steps / speed)))
    return steps / count


def find_repeats(proxy: Proxy) -> frozenset[int]:
    """Frames that were shown twice to raise the frame rate. A retime would judder on them."""
    pairs = (range(batch.start - 1, batch.stop) for batch in batches(range(1, proxy.count)))
    changes = torch.cat([proxy.read(part).diff(dim=0).square().mean((1, 2, 3)) for part in pairs])
    around = np.pad(changes.numpy(), 1, "reflect")
    repeats = around[1:-1] < REPEAT**2 * np.minimum(around[:-2], around[2:])
    return frozenset((np.flatnonzero(repeats) + 1).tolist())


def even_moments(places: Sequence[int]) -> npt.NDArray[np.float64]:
    """When frames were really taken, given the places that they have among their repeats."""
    line = np.linspace(places[0], places[-1], len(places))
    smooth = gaussian_filter1d(places - line, 3)
    return np.asarray(line + smooth - np.linspace(smooth[0], smooth[-1], len(places)))
