"""Search for the playback speed that gives a clip an asked object intensity.

A `speed` here is a factor on playback. Object speeds are the meter's, in percent of the short side
per second.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import numpy.typing as npt
import torch
from scipy.ndimage import gaussian_filter1d

from .. import scale
from ..target import Scored, Target, bounds_around, is_within
from .proxy import Proxy, batches

SLOWEST, FASTEST = 0.5, 2.5
TOLERANCE = 0.3  # points from the ask within which a retime has reached it
CLOSE = 0.15  # points from the ask within which the search stops
MOST_TRIALS = 6
MIN_EXPONENT = 0.5  # object speed responds to playback if it scales by speed ** this, or more
METER_NOISE = 0.2  # relative scatter of object speed between nearly equal playback speeds
REPEAT_RATIO = 0.25  # a frame repeats if its RMS change is under this share of both neighbours'
CADENCE_SIGMA = 3  # frames over which the timing of unrepeated frames is smoothed


def has_reached(ask: float, clip: Scored) -> bool:
    """Whether a repaired clip has the asked object intensity. The repair keeps a clip's cuts."""
    return Target(*bounds_around(ask, TOLERANCE)).is_met(clip, allow_cuts=True)


def find_speed(
    ask: float, own: float, frames: int, trial: Callable[[float], float], fastest: float = FASTEST
) -> float:
    """The speed that scores nearest to the ask, by a secant search of at most `MOST_TRIALS` trials.

    `own` is the clip's object speed, and `trial` measures it at another playback speed. It need
    not be monotonic: a swinging limb scores less than double at double the speed. So a clip that
    scores under the ask is only ever tried faster, and one over it only slower.
    """
    wanted, measured = scale.object_speed(ask), {1.0: own}
    low, high = (1.0, fastest) if own < wanted else (SLOWEST, 1.0)

    def error(speed: float) -> float:
        return abs(scale.object_intensity(measured[speed]) - ask)

    def choose() -> float:
        best = min(measured, key=error)
        score = scale.object_intensity(measured[best])
        if is_within(score, *bounds_around(ask, TOLERANCE)) or _responds(measured, best):
            return best if error(best) < error(1) - CLOSE / 2 else 1.0
        # The score has levelled off, so take the smallest change that does about as well.
        as_good = (speed for speed in measured if error(speed) <= error(best) + CLOSE)
        return min(as_good, key=_change)

    while error(best := min(measured, key=error)) > CLOSE and len(measured) <= MOST_TRIALS:
        guesses = list(_guesses(measured, wanted, best))
        if not _responds(measured, chosen := choose()):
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


def _responds(measured: dict[float, float], speed: float) -> bool:
    expected = measured[1] * math.pow(speed, MIN_EXPONENT)
    return measured[speed] >= expected if speed >= 1 else measured[speed] <= expected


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


def find_repeats(proxy: Proxy) -> frozenset[int]:
    """Frames that were duplicated to raise the frame rate. A retime would judder on them."""
    pairs = (range(batch.start - 1, batch.stop) for batch in batches(range(1, proxy.count)))
    changes = torch.cat([proxy.read(part).diff(dim=0).square().mean((1, 2, 3)) for part in pairs])
    padded = np.pad(changes.numpy(), 1, "reflect")
    repeats = padded[1:-1] < REPEAT_RATIO**2 * np.minimum(padded[:-2], padded[2:])
    return frozenset((np.flatnonzero(repeats) + 1).tolist())


def even_moments(indices: Sequence[int]) -> npt.NDArray[np.float64]:
    """Estimated capture times, in frames, of the unrepeated frames at `indices`. The ends stay."""
    line = np.linspace(indices[0], indices[-1], len(indices))
    smooth = gaussian_filter1d(indices - line, CADENCE_SIGMA)
    return np.asarray(line + smooth - np.linspace(smooth[0], smooth[-1], len(indices)))
