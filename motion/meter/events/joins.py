"""Find joins, where two clips of one shot were chained: a doubled frame, or a step in colour or in
position. A join comes alone. What recurs is a change of frame rate, flicker or shake.
"""

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import median_filter

from .thumbnails import LEVEL, Array, Thumbnails, patch_means

ALONE_SECONDS = 1.25  # to each side. From 24 to 25 fps, repeated frames are 1 s apart
END_SECONDS = 0.5  # no join is nearer to an end, where a model's frames often jump
MIN_LIKENESS = 0.6  # of the frames on its two sides, or else it is a cut

MIN_MOTION = 1 * LEVEL  # the distance between frames, under which a doubled one cannot be seen
MIN_HITCH = 6  # how many times smaller a doubled frame's step is than those beside it
MAX_REPEAT_HITCH = 3  # of any other step near it; with more, the clip repeats frames

MIN_COLOUR_STEP = 5 * LEVEL  # the length of the median patch's change in RGB
MAX_UNEVENNESS = 0.6  # see `Thumbnails.unevenness`; a step in light has more
LASTING_SECONDS = 0.5  # half of a step in colour is left after this long, unlike lightning
MIN_SHIFT = 0.007  # of the frame's side
STEP_RATIO = 2.5  # times any other step near it
TREND_STEPS = 5  # their median is the change that the shot's own motion makes
RIDGE = 0.05  # of a patch's texture: steadies its shift along an edge

Marks = npt.NDArray[np.bool_]  # one for each step


def find_joins(clip: Thumbnails) -> list[int]:
    """The first frame after each join."""
    marks = _doubled(clip) | _colour_steps(clip) | _lone_steps(clip, _shifts(clip), MIN_SHIFT)
    margin = clip.span(END_SECONDS)
    return [
        step + 1
        for step in range(margin, len(marks) - margin)
        if marks[step] and clip.likeness(step, step + 1) > MIN_LIKENESS
    ]


def _doubled(clip: Thumbnails) -> Marks:
    steps = clip.distances.diagonal(1)
    padded = np.pad(steps, 1)
    beside = np.minimum(padded[:-2], padded[2:])
    hitch = beside / (steps + LEVEL / 20)
    doubled = (hitch > MIN_HITCH) & (beside > MIN_MOTION)
    # One that comes too early for a join shows that the clip repeats frames by itself.
    repeats = clip.opens_clip and doubled[: clip.span(END_SECONDS)].any()
    marks: Marks = doubled & (_largest_other(clip, hitch) < MAX_REPEAT_HITCH) & (not repeats)
    return marks


def _colour_steps(clip: Thumbnails) -> Marks:
    changes = np.diff(clip.layout, axis=0).reshape(len(clip) - 1, 3, -1)
    marks = _lone_steps(clip, changes, MIN_COLOUR_STEP)
    for step in np.flatnonzero(marks).tolist():
        later = min(step + clip.span(LASTING_SECONDS), len(clip) - 1)
        lasts = clip.tone_distance(step, later) > clip.tone_steps[step] / 2
        marks[step] = lasts and clip.unevenness(step, step + 1) < MAX_UNEVENNESS
    return marks


def _lone_steps(clip: Thumbnails, changes: Array, least: float) -> Marks:
    """Where most patches leave their trend by `least`. `changes` are (steps, axes, patches)."""
    trend = median_filter(changes, (TREND_STEPS, 1, 1), mode="mirror")
    sizes = np.median(np.linalg.norm(changes - trend, axis=1), 1)
    marks: Marks = sizes > np.maximum(least, STEP_RATIO * _largest_other(clip, sizes))
    return marks


def _largest_other(clip: Thumbnails, values: Array) -> Array:
    """For each step, the largest value of the other steps within `ALONE_SECONDS`."""
    reach = clip.span(ALONE_SECONDS)
    windows = sliding_window_view(np.pad(values, reach), 2 * reach + 1)
    largest: Array = np.delete(windows, reach, 1).max(1)
    return largest


def _shifts(clip: Thumbnails) -> Array:
    """(steps, 2, patches): each patch's Lucas-Kanade shift along x and y, in frame sides."""
    frames = clip.coarse
    side = frames.shape[-1]
    change = np.diff(frames, axis=0)
    along_y, along_x = np.gradient((frames[1:] + frames[:-1]) / 2, axis=(1, 2))

    def covariance(first: Array, second: Array) -> Array:
        # Less each patch's mean, so that a change of light is no shift.
        centred = patch_means(first * second) - patch_means(first) * patch_means(second)
        return centred.reshape(len(change), -1)

    xx, yy = covariance(along_x, along_x), covariance(along_y, along_y)
    xy = covariance(along_x, along_y)
    xt, yt = covariance(along_x, change), covariance(along_y, change)
    ridge = RIDGE * (xx + yy) + (LEVEL / 4) ** 2
    xx, yy = xx + ridge, yy + ridge
    solved = np.stack([xy * yt - yy * xt, xy * xt - xx * yt], 1) / (xx * yy - xy * xy)[:, None]
    shifts: Array = solved / side
    return shifts
