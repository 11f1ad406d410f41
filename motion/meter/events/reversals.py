"""Find reversals: where a clip turns round and plays back through the same frames.

A swing comes back through the same places too. But the rest of its picture goes on, it slows to a
stop before it turns, and it soon turns again.
"""

import numpy as np
import numpy.typing as npt

from .thumbnails import LEVEL, Thumbnails

SPAN_SECONDS = 0.6  # compared on each side of the turn
MIN_TRAVEL = 1 * LEVEL  # the distance between the ends of each half of that span
MAX_MISMATCH = 0.4  # the largest distance between mirrored frames, over that travel
CODEC_NOISE = 0.5 * LEVEL  # of that distance, which is allowed besides
MIN_TURN_PACE = 0.55  # in the span's third at the turn, over that of all of it; a swing has 1/3
SWING_SECONDS = 1.5  # turns that follow each other sooner are a swing


def find_reversals(clip: Thumbnails) -> list[int]:
    """The frame at which each reversal turns: the first of the two, if it is shown twice."""
    lags = np.arange(1, clip.span(SPAN_SECONDS) + 1)
    turns = _mirror_points(clip, lags)
    found = []
    for turn in turns:
        steps = clip.distances.diagonal(1)[turn - lags]
        is_abrupt = steps[: len(lags) // 3].mean() > MIN_TURN_PACE * steps.mean()
        near = [other for other in turns if abs(other - turn) <= clip.span(SWING_SECONDS)]
        if is_abrupt and near == [turn]:
            found.append(turn)
    return found


def _mirror_points(clip: Thumbnails, lags: npt.NDArray[np.int_]) -> list[int]:
    """The frames about which the clip is symmetric in time, though it moves."""
    frames = np.arange(len(lags), len(clip) - len(lags) - 1)[:, None]
    middle, end = frames - len(lags) // 2, frames - len(lags)
    # Both halves must move, since a blink of light in a still picture is symmetric too.
    travel = np.minimum(clip.distances[frames, middle], clip.distances[middle, end])[:, 0]
    once, twice = (clip.distances[frames - lags, frames + lags + n].max(1) for n in (0, 1))
    mismatch = np.minimum(once, twice)
    allowed = MAX_MISMATCH * travel + CODEC_NOISE
    symmetric = np.flatnonzero((travel > MIN_TRAVEL) & (mismatch < allowed))
    points: list[int] = []
    for frame in frames[symmetric[np.argsort(mismatch[symmetric])], 0].tolist():
        if all(abs(frame - point) > len(lags) // 2 for point in points):
            points.append(frame)
    return points
