"""Even out a clip's pace: the jumps of speed where clips were chained, and a slow start.

A gesture also speeds up and slows down, but gradually, or only for a moment. So a jump counts only
if it is both sudden and lasting, and a start only if the clip is never as slow again. Each part
between two jumps plays at one new speed, which keeps the shape of the gestures in it.

A speed is the mean length of the optical flow over about 1/8 s. A rise is the natural logarithm
of a later speed over an earlier one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import uniform_filter1d
from torch import Tensor

from ..frames import WORKING_FPS
from ..vision.flow import Pyramid
from ..vision.interpolate import bracketing_frames, interpolate_frame
from ..vision.maps import magnitude
from .proxy import BATCH, Proxy
from .time_map import Floats

MIN_FLOW = 0.03  # working pixels in 1/8 s, on average. Less is noise

# Seconds to each side of a jump, and the least factor that it shows over them.
INSTANT_SECONDS, SUDDEN_SECONDS, MIN_SUDDEN_JUMP = 0.125, 0.25, 1.75  # beyond the speed's trend
JUMP_SECONDS, MIN_JUMP = 1.0, 1.7
LASTING_SECONDS, MIN_LASTING_JUMP = 3.0, 1.6  # in the median speed, which a dash leaves alone
MAX_REMAINDER = 1.25  # times: a mended jump that is still larger is mended again
NOTICEABLE_JUMP = 1.4  # times

START_SECONDS = 2.0  # by when a slow start is over
MIN_SLOW_START = 2.5  # times slower than the slowest second after it
MAX_FACTOR = 8.0  # a larger step is a subject that stops or sets off

MOST_ROUNDS = 3
MARGIN = 1.07  # times by which a result must clear each limit: its full size measures a little off


class Pace(NamedTuple):
    """`before` and `after` are the largest jump or slow start, as a factor: 1 if there is none."""

    moments: Floats | None  # when to show each frame, in frames. None leaves the timing as it is
    before: float
    after: float


def even_pace(proxy: Proxy, frames: Sequence[int], shots: Sequence[range]) -> Pace:
    """New times for the kept `frames`. Each shot keeps its length, and its first and last frame."""
    indices, numbers = np.array(frames), np.arange(len(frames), dtype=float)
    moments, before, after = numbers.copy(), 1.0, 1.0
    for shot in shots:
        inside = np.flatnonzero((shot.start <= indices) & (indices < shot.stop))
        if len(inside) <= 2 * max(2, _steps(JUMP_SECONDS, proxy.fps)):
            continue
        pace = _even_shot(proxy, indices[inside].tolist())
        before, after = max(before, pace.before), max(after, pace.after)
        if pace.moments is not None:
            moments[inside] = inside[0] + pace.moments
    return Pace(None if np.array_equal(moments, numbers) else moments, before, after)


@dataclass(frozen=True)
class _Speeds:
    """A shot's speed from each frame to the one `gap` frames later."""

    values: Floats
    gap: int
    fps: float

    @classmethod
    def of(cls, pictures: Iterator[Tensor], fps: float) -> "_Speeds":
        gap = max(2, round(fps / WORKING_FPS))  # models often alternate long and short steps
        window, values = list(islice(pictures, gap)), []
        while batch := list(islice(pictures, BATCH * gap)):
            window, speeds = window[-gap:] + batch, np.empty(len(batch))
            for offset in range(min(gap, len(batch))):
                speeds[offset::gap] = _mean_flows(torch.stack(window[offset::gap]))
            values.append(speeds)
        return cls(np.concatenate(values).clip(MIN_FLOW), gap, fps)

    def per_step(self) -> Floats:
        """One speed for each step from a frame to the next."""
        return np.pad(self.values, ((self.gap - 1) // 2, self.gap // 2), "edge")

    def reach(self, seconds: float) -> int:
        """In frames, and enough for one speed."""
        return max(self.gap, _steps(seconds, self.fps))

    def sides(self, frame: int, seconds: float) -> tuple[Floats, Floats]:
        """The speeds before and after a frame, without those that reach across it."""
        reach = self.reach(seconds)
        before = self.values[max(0, frame - reach) : frame - self.gap + 1]
        return before, self.values[frame : frame + reach - self.gap + 1]

    def rise(self, frame: int, seconds: float = JUMP_SECONDS) -> float:
        before, after = self.sides(frame, seconds)
        return math.log(after.mean() / before.mean())

    def rise_beyond_trend(self, frame: int, seconds: float) -> float:
        """Less the rise just before and after, which is as large where a gesture gathers speed."""
        beside = frame - self.reach(seconds), frame + self.reach(seconds)
        return self.rise(frame, seconds) - sum(self.rise(each, seconds) for each in beside) / 2


def _mean_flows(pictures: Tensor) -> Floats:
    """For each pair of (N, h, w) pictures, weighted by texture: a blank wall shows no motion."""
    pyramid = Pyramid(pictures)
    texture = pyramid.fine.energy[:-1] + 1e-6
    means = (magnitude(pyramid.flow()) * texture).sum((1, 2)) / texture.sum((1, 2))
    return means.double().numpy()


def _played(proxy: Proxy, frames: Sequence[int], moments: Floats) -> Iterator[Tensor]:
    """The (h, w) pictures that the shot would have with its `frames` shown at `moments`."""
    numbers = np.arange(len(frames))
    sources = (proxy.pictures([frame])[0].movedim(0, -1) for frame in frames)
    for before, after, share in bracketing_frames(sources, np.interp(numbers, moments, numbers)):
        yield (after if share == 1 else interpolate_frame(before, after, share))[..., 0]


def _even_shot(proxy: Proxy, frames: Sequence[int]) -> Pace:
    """Retime and measure again until nothing is found, so that a second repair changes nothing.

    A shot that doesn't get there is left as it is.
    """
    moments = numbers = np.arange(len(frames), dtype=float)
    mended: list[int] = []  # where the jumps of earlier rounds are now
    sizes: list[float] = []  # the largest factor of each round
    for attempt in range(MOST_ROUNDS + 1):
        speeds = _Speeds.of(_played(proxy, frames, moments), proxy.fps)
        margin = MARGIN if attempt else 1.0
        found = _find_jumps(speeds, margin)
        jumps = {frame: speeds.rise(frame) for frame in _apart([*found, *mended], proxy.fps)}
        parts = np.split(speeds.per_step(), sorted(jumps))
        lags = np.concatenate([_start_lag(part, proxy.fps, margin) for part in parts])
        sizes.append(math.exp(max([lags.max(), *map(abs, jumps.values())])))
        is_near_enough = sizes[-1] <= MAX_REMAINDER or attempt == MOST_ROUNDS
        if is_near_enough and not (found or lags.any()):
            return Pace(moments if attempt else None, sizes[0], sizes[-1])
        times = _evened_times(jumps, lags, proxy.fps)
        moved = (round(times[frame]) for frame in jumps)
        mended = [frame for frame in moved if speeds.gap <= frame < len(speeds.values)]
        moments = np.interp(moments, numbers, times)
    return Pace(None, sizes[0], sizes[0])


def _evened_times(jumps: dict[int, float], lags: Floats, fps: float) -> Floats:
    """When to show each frame, in frames, so that the jumps and lags go and the length stays."""
    lengths, reach = -lags, _steps(JUMP_SECONDS, fps)  # of each step, as logarithms
    for frame, rise in jumps.items():
        before, after = lags[max(0, frame - reach) : frame], lags[frame : frame + reach]
        lengths[frame:] += rise + after.mean() - before.mean()
    times = np.append(0, np.exp(lengths).cumsum())
    return np.asarray(times / times[-1] * len(lags))


def _find_jumps(speeds: _Speeds, margin: float) -> list[int]:
    """Every frame at which the speed changes suddenly and lastingly, the sharpest first."""
    edge, sharp = max(speeds.reach(JUMP_SECONDS), 2 * speeds.reach(SUDDEN_SECONDS)), {}
    for frame in range(edge, len(speeds.values) + speeds.gap - edge):
        rise, sides = speeds.rise(frame), speeds.sides(frame, JUMP_SECONDS)
        if not _is_mendable(rise, MIN_JUMP, margin) or any(map(_rests, sides)):
            continue
        sign = np.sign(rise)
        both = speeds.rise(frame, INSTANT_SECONDS), speeds.rise_beyond_trend(frame, SUDDEN_SECONDS)
        sharpness = sign * np.mean(both)
        sudden = math.exp(min(sharpness, sign * speeds.rise_beyond_trend(frame, INSTANT_SECONDS)))
        before, after = map(np.median, speeds.sides(frame, LASTING_SECONDS))
        lasting = (after / before) ** sign
        if sudden * margin > MIN_SUDDEN_JUMP and lasting * margin > MIN_LASTING_JUMP:
            sharp[frame] = sharpness
    return sorted(sharp, key=sharp.__getitem__, reverse=True)


def _apart(frames: Sequence[int], fps: float) -> list[int]:
    """Without the frames that are near one earlier in the list, and so show the same jump."""
    kept: list[int] = []
    for frame in frames:
        if all(abs(frame - other) >= _steps(JUMP_SECONDS, fps) for other in kept):
            kept.append(frame)
    return kept


def _start_lag(speeds: Floats, fps: float, margin: float) -> Floats:
    """The rise from each step to the slowest second after the start. 0 if the start isn't slow."""
    second = _steps(JUMP_SECONDS, fps)
    over = min(_steps(START_SECONDS, fps), len(speeds) // 2)
    smooth = uniform_filter1d(np.log(speeds), second, mode="nearest")
    slowest_from = np.minimum.accumulate(smooth[::-1])[::-1]
    lags: Floats = np.maximum(0, slowest_from[over] - slowest_from)
    is_slow = over >= second and _is_mendable(lags[:second].mean(), MIN_SLOW_START, margin)
    return lags if is_slow and not _rests(speeds[:second]) else np.zeros_like(lags)


def _rests(speeds: Floats) -> bool:
    """No speed would make a picture at rest move."""
    return bool(np.median(speeds) <= MIN_FLOW)


def _is_mendable(rise: float, least_factor: float, margin: float) -> bool:
    return least_factor / margin < math.exp(abs(rise)) < MAX_FACTOR * margin


def _steps(seconds: float, fps: float) -> int:
    return max(1, round(seconds * fps))
