"""Even out a clip's pace: the jumps of speed where clips were chained, and a slow start.

A gesture also speeds up and slows down, but gradually, or only for a moment. So a jump counts only
if it is both sudden and lasting, and a start only if the clip is never as slow again. Each part
between two jumps plays at one new speed, which keeps the shape of the gestures in it.

They are found by how much the picture changes, which is steady from frame to frame. A jump is then
sized by the flow, which is in proportion to the speed. An `activity` is the natural logarithm of
that change, for each step from one frame to the next.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from scipy.ndimage import uniform_filter1d
from torch import Tensor

from ..frames import WORKING_FPS
from ..vision.flow import Pyramid, estimate_flow
from ..vision.interpolate import bracketing_frames, interpolate_frame
from ..vision.maps import magnitude
from ..vision.resample import gaussian_pool
from .proxy import Proxy, batches

Array = npt.NDArray[np.float64]

THUMBNAIL_SIZE = 32, 32
THUMBNAIL_BLUR = 4.8  # sigma, in working pixels: the change then grows with the distance moved
MIN_CHANGE = 0.5 / 255  # RMS brightness in 1/8 s. Less is shimmer
MIN_FLOW = 0.03  # working pixels in 1/8 s, on average. Less is noise

# Seconds to each side of a jump, and the least factor that it shows over them.
SUDDEN_SECONDS, MIN_SUDDEN_JUMP = 0.25, 1.5  # in the change, beyond its trend
JUMP_SECONDS, MIN_JUMP = 1.0, 1.4  # in the change, which grows less than the speed does
MIN_FLOW_JUMP = 1.8  # over the same time
LASTING_SECONDS, MIN_LASTING_JUMP = 3.0, 1.3  # in the median change, which a dash leaves alone
MAX_REMAINDER = 1.25  # times: a mended jump that shows more flow is mended again

START_SECONDS = 2.0  # by when a slow start is over
MIN_SLOW_START = 2.0  # times less change than in the slowest second after it
MAX_FACTOR = 8.0  # a larger step is a subject that stops or sets off
MOST_ROUNDS = 3


class Pace(NamedTuple):
    """`before` and `after` are the largest jump or slow start, as a factor: 1 if there is none."""

    moments: Array | None  # when to show each frame, in frames. None leaves the timing as it is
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
        pace = _even_shot(_RetimedShot.of(proxy, indices[inside].tolist()))
        before, after = max(before, pace.before), max(after, pace.after)
        if pace.moments is not None:
            moments[inside] = inside[0] + pace.moments
    return Pace(None if np.array_equal(moments, numbers) else moments, before, after)


@dataclass(frozen=True)
class _RetimedShot:
    """A shot of the proxy, measured as it would play with its `frames` shown at `moments`."""

    proxy: Proxy
    frames: list[int]
    thumbnails: Tensor  # (N, h, w), each less its mean, so that flicker is no motion
    moments: Array

    @classmethod
    def of(cls, proxy: Proxy, frames: list[int]) -> "_RetimedShot":
        parts = (proxy.pictures(frames[n] for n in batch) for batch in batches(range(len(frames))))
        small = torch.cat([gaussian_pool(p[:, 0], THUMBNAIL_SIZE, THUMBNAIL_BLUR) for p in parts])
        moments = np.arange(len(frames), dtype=float)
        return cls(proxy, frames, small - small.mean((1, 2), keepdim=True), moments)

    @property
    def gap(self) -> int:
        """About 1/8 s, and at least 2 frames: models often alternate long and short steps."""
        return max(2, round(self.proxy.fps / WORKING_FPS))

    @property
    def positions(self) -> Array:
        """For each new frame, a fractional index into `frames`."""
        numbers = np.arange(len(self.frames), dtype=float)
        return np.asarray(np.interp(numbers, self.moments, numbers))

    def activity(self) -> Array:
        positions, gap = torch.from_numpy(self.positions).float(), self.gap
        first = positions.long().clamp(max=len(positions) - 2)
        # Thumbnails are so blurred that a blend will do for an in-between frame.
        shares = (positions - first)[:, None, None]
        played = self.thumbnails[first].lerp(self.thumbnails[first + 1], shares)
        changes = (played[gap:] - played[:-gap]).square().mean((1, 2)).sqrt()
        logarithms = np.log(changes.double().clamp(min=MIN_CHANGE).numpy())
        return np.pad(logarithms, ((gap - 1) // 2, gap // 2), "edge")

    def flow_jump(self, step: int) -> float:
        """The logarithm of the speed after a step, over that before it."""
        reach = max(self.gap, _steps(JUMP_SECONDS, self.proxy.fps))
        before = self.positions[max(0, step - reach) : step + 1][:: -self.gap][::-1]
        after = self.positions[step : step + reach + 1 : self.gap]
        return math.log(self._mean_flow(after) / self._mean_flow(before))

    def _mean_flow(self, positions: Array) -> float:
        first = int(positions[0])
        sources = self.proxy.pictures(self.frames[first : math.ceil(positions[-1]) + 1])
        pictures = [
            after if share == 1 else interpolate_frame(before, after, share)
            for before, after, share in bracketing_frames(sources.movedim(1, -1), positions - first)
        ]
        pyramid = Pyramid.of(torch.stack(pictures)[..., 0])
        texture = pyramid.fine.energy[:-1] + 1e-6
        mean = (magnitude(estimate_flow(pyramid)) * texture).sum() / texture.sum()
        return max(MIN_FLOW, float(mean))


def _even_shot(shot: _RetimedShot) -> Pace:
    """Retime and measure again until nothing is found, so that a second repair changes nothing."""
    numbers, fps = shot.moments, shot.proxy.fps
    tried: list[tuple[float, Array]] = []  # each round's unevenness and moments
    mended: list[int] = []  # where the jumps of earlier rounds are now
    for _ in range(MOST_ROUNDS + 1):
        activity = shot.activity()
        remainders = {step: shot.flow_jump(step) for step in mended}
        found = {step: shot.flow_jump(step) for step in _find_jumps(activity, mended, fps)}
        jumps = {step: rise for step, rise in found.items() if _is_mendable(rise, MIN_FLOW_JUMP)}
        jumps |= {n: rise for n, rise in remainders.items() if _is_mendable(rise, MAX_REMAINDER)}
        lags = np.concatenate([_start_lag(part, fps) for part in np.split(activity, sorted(jumps))])
        sizes = [lags.max(), *map(abs, [*jumps.values(), *remainders.values()])]
        tried.append((math.exp(max(sizes)), shot.moments))
        if not (jumps or lags.any()):
            break
        times = _evened_times(jumps, lags, fps)
        moved = (round(times[step]) for step in {*mended, *jumps})
        mended = [step for step in moved if shot.gap <= step <= len(activity) - shot.gap]
        shot = replace(shot, moments=np.interp(shot.moments, numbers, times))
    after, moments = min(tried, key=itemgetter(0))
    return Pace(None if moments is numbers else moments, tried[0][0], after)


def _evened_times(jumps: dict[int, float], lags: Array, fps: float) -> Array:
    """When to show each frame, in frames, so that the jumps and lags go and the length stays."""
    lengths = -lags  # of each step, as logarithms
    for step, rise in jumps.items():
        lengths[step:] += rise + _rise(lags, step, _steps(JUMP_SECONDS, fps))
    times = np.append(0, np.exp(lengths).cumsum())
    return np.asarray(times / times[-1] * len(lags))


def _find_jumps(activity: Array, known: Sequence[int], fps: float) -> list[int]:
    """The first step after each sudden and lasting change, but for those at the `known` steps."""
    reach, sizes = max(2, _steps(JUMP_SECONDS, fps)), {}
    for step in range(reach, len(activity) - reach + 1):
        rise = _rise(activity, step, reach)
        sides = activity[step - reach : step], activity[step : step + reach]
        if abs(rise) < math.log(MIN_JUMP) or any(map(_rests, sides)):
            continue
        sudden = np.sign(rise) * _sudden_rise(activity, step, _steps(SUDDEN_SECONDS, fps))
        lasting = np.sign(rise) * _lasting_rise(activity, step, _steps(LASTING_SECONDS, fps))
        if sudden > math.log(MIN_SUDDEN_JUMP) and lasting > math.log(MIN_LASTING_JUMP):
            sizes[step] = sudden + abs(rise)

    jumps: list[int] = []
    for step in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if all(abs(step - jump) >= reach for jump in (*known, *jumps)):
            jumps.append(step)
    return jumps


def _sudden_rise(activity: Array, step: int, reach: int) -> float:
    before, here, after = (_rise(activity, step + offset, reach) for offset in (-reach, 0, reach))
    return here - (before + after) / 2


def _lasting_rise(activity: Array, step: int, reach: int) -> float:
    before, after = activity[max(0, step - reach) : step], activity[step : step + reach]
    return float(np.median(after) - np.median(before))


def _start_lag(activity: Array, fps: float) -> Array:
    """How far each step is under the slowest second after the start. 0 if the start isn't slow."""
    second = _steps(JUMP_SECONDS, fps)
    over = min(_steps(START_SECONDS, fps), len(activity) // 2)
    smooth = uniform_filter1d(activity, second, mode="nearest")
    slowest_from = np.minimum.accumulate(smooth[::-1])[::-1]
    lags: Array = np.maximum(0, slowest_from[over] - slowest_from)
    is_slow = over >= second and _is_mendable(lags[:second].mean(), MIN_SLOW_START)
    return lags if is_slow and not _rests(activity[:second]) else np.zeros_like(lags)


def _rests(activity: Array) -> bool:
    """No speed would make a picture at rest move."""
    return bool(np.median(activity) <= np.log(MIN_CHANGE))


def _is_mendable(rise: float, least_factor: float) -> bool:
    return least_factor < math.exp(abs(rise)) < MAX_FACTOR


def _rise(values: Array, step: int, reach: int) -> float:
    """The mean of the `reach` values from `step` on, less that of those before it."""
    return float(values[step : step + reach].mean() - values[max(0, step - reach) : step].mean())


def _steps(seconds: float, fps: float) -> int:
    return max(1, round(seconds * fps))
