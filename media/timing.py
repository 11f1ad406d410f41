"""The timing rule: every clip has a constant frame rate, and frame i is shown at i / fps.

A file with uneven timestamps is resampled to its base rate, so a frame that is held for a second
becomes a second of repeated frames, as a player shows it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from statistics import fmean
from typing import TypeVar

Frame = TypeVar("Frame")

DEFAULT_FPS = 8  # for a file with one frame and no stated rate
MIN_FPS, MAX_FPS = 0.001, 240  # of a rate that is estimated from timestamps
OUTLIER_SHARE = 0.05  # of the intervals: this many of the shortest count as timestamp errors
JITTER_RATIO = 1.5  # intervals within this factor of each other are the same frame period
RATE_TOLERANCE = 0.01  # relative difference within which the timestamps confirm a stated rate
_EPSILON_SECONDS = 1e-6  # so that rounding error never decides between two equally near frames


def as_frame_rate(fps: float | Fraction) -> Fraction:
    """The nearest rate that a container can store, such as 30000/1001 for 29.97003."""
    return Fraction(fps).limit_denominator(1001)


def base_frame_rate(intervals: Sequence[float], stated_fps: float = 0) -> Fraction:
    """The rate of the shortest common interval, in seconds, between consecutive frames.

    Dropped and held frames make longer intervals, and a late timestamp makes a rare short one.
    Neither changes the rate. The header's `stated_fps` is used where the intervals agree with it.
    """
    if not intervals:
        return as_frame_rate(stated_fps or DEFAULT_FPS)
    shortest = sorted(intervals)[round(OUTLIER_SHARE * len(intervals))]
    period = fmean(i for i in intervals if shortest / JITTER_RATIO < i < shortest * JITTER_RATIO)
    for seconds in (period, fmean(intervals)):
        if math.isclose(stated_fps * seconds, 1, rel_tol=RATE_TOLERANCE):
            return as_frame_rate(max(MIN_FPS, stated_fps))
    return as_frame_rate(min(MAX_FPS, max(MIN_FPS, 1 / period)))


def resample(
    timed_frames: Iterable[tuple[float, Frame]], source_fps: float, fps: float, end: float = 0
) -> Iterator[Frame]:
    """Convert (seconds from 0, frame) items to a constant `fps` by repeating and dropping frames.

    Each output time takes the nearest frame, but never one that is due more than half a source
    period later, so a held frame stays for its whole length. The last frame lasts one source
    period, or until `end` seconds if that is later.
    """
    half_period, count = 0.5 / source_fps, 0

    def repeat(frame: Frame, until: float) -> Iterator[Frame]:
        nonlocal count
        while count / fps < until - _EPSILON_SECONDS:
            count += 1
            yield frame

    frames = iter(timed_frames)
    if (first := next(frames, None)) is None:
        return
    start, frame = first
    for next_start, next_frame in frames:
        yield from repeat(frame, max((start + next_start) / 2, next_start - half_period))
        start, frame = next_start, next_frame
    yield from repeat(frame, max(start + half_period, end - half_period))
