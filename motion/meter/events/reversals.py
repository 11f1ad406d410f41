"""Find reversals: where a clip turns round and plays back through the same frames.

A swing comes back through the same places too. But the rest of its picture goes on, it slows to a
stop before it turns, and it soon turns again.
"""

import numpy as np
import numpy.typing as npt

from .thumbnails import LEVEL, Thumbnails

SPAN_SECONDS = 0.6  # compared on each side of the turn
MIN_TRAVEL = 1.5 * LEVEL  # the mean distance from the turn to the frames of that span
MAX_MISMATCH = 0.25  # the mean distance between mirrored frames, as a share of that travel
CODEC_NOISE = 0.3 * LEVEL  # of that distance, which is allowed besides
# Of the farthest distance, after a third of the span. A steady pace gives 1/3, and a swing 1/9.
MIN_EARLY_TRAVEL = 0.18
SWING_SECONDS = 1.5  # turns that follow each other sooner are a swing


def find_reversals(clip: Thumbnails) -> list[int]:
    """The frame at which each reversal turns: the first of the two, if it is shown twice."""
    lags = np.arange(1, clip.span(SPAN_SECONDS) + 1)
    turns = _mirror_points(clip, lags)
    found = []
    for turn in turns:
        travel = clip.distances[turn, turn - lags]
        is_abrupt = travel[len(lags) // 3 - 1] > MIN_EARLY_TRAVEL * travel.max()
        near = [other for other in turns if abs(other - turn) <= clip.span(SWING_SECONDS)]
        if is_abrupt and near == [turn]:
            found.append(turn)
    return found


def _mirror_points(clip: Thumbnails, lags: npt.NDArray[np.int_]) -> list[int]:
    """The frames about which the clip is symmetric in time, though it moves."""
    frames = np.arange(len(lags), len(clip) - len(lags) - 1)[:, None]
    travel = clip.distances[frames, frames - lags].mean(1)
    once, twice = (clip.distances[frames - lags, frames + lags + n].mean(1) for n in (0, 1))
    mismatch = np.minimum(once, twice)
    allowed = MAX_MISMATCH * travel + CODEC_NOISE
    symmetric = np.flatnonzero((travel > MIN_TRAVEL) & (mismatch < allowed))
    points: list[int] = []
    for frame in frames[symmetric[np.argsort(mismatch[symmetric])], 0].tolist():
        if all(abs(frame - point) > len(lags) // 2 for point in points):
            points.append(frame)
    return points
