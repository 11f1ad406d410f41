"""Find the speed at which a clip has an asked object intensity."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import numpy.typing as npt
import torch
from scipy.ndimage import gaussian_filter1d

from .. import scale
from .proxy import Proxy, batches

SLOWEST, FASTEST = 0.5, 2.5
CLOSE = 0.15  # of an intensity: a clip this near the ask is left at its speed
LEAST_GAIN = 0.6  # the power of the speed by which a score that follows it grows, at least
REPEAT = 0.25  # a frame that changes this much less than those around it is a repeat


def find_speed(ask: float, object_speed_at: Callable[[float], float]) -> float:
    """The ratio of the two speeds, corrected once by a trial.

    A limb that swings to and fro scores less than double at double the speed. But a score that
    hardly follows the speed is mostly noise, and chasing it would give a wrong speed.
    """
    wanted = max(scale.object_speed(ask), 1e-3)

    def trial(speed: float) -> tuple[float, float]:
        got = max(object_speed_at(speed), 1e-3)
        return got, abs(scale.object_intensity(got) - ask)

    got, miss = trial(1)
    if miss <= CLOSE:
        return 1
    speed = _limited(wanted / got)
    reached, miss = trial(speed)
    gain = math.log(reached / got) / math.log(speed)
    if miss <= CLOSE or gain < LEAST_GAIN:
        return speed
    corrected = _limited(speed * (wanted / reached) ** (1 / gain))
    return corrected if corrected != speed and trial(corrected)[1] < miss else speed


def _limited(speed: float) -> float:
    return min(FASTEST, max(SLOWEST, speed))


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
