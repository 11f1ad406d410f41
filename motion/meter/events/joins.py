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

MIN_MOTION = 0.5 * LEVEL  # in two steps to each side; with less, a doubled frame cannot be seen
MOTION_NOISE = 0.03 * LEVEL
MIN_HITCH = 4.5  # how many times less a doubled frame moves than the steps beside it
HITCH_RATIO = 2.5  # times any other hitch near it

MIN_COLOUR_STEP = 4.5 * LEVEL  # the length of the change in red, green, blue and contrast
COLOUR_RATIO = 2  # times any other step near it
MAX_UNEVENNESS = 0.7  # see `Thumbnails.unevenness`; a light that comes on has more
LASTING_SECONDS = 0.5  # half of a step in colour is left after this long, unlike lightning

MIN_SHIFT = 0.01  # of the frame's side
SHIFT_RATIO = 3  # higher, since a camera's pace is less even than the light

TREND_STEPS = 5  # their median is the change that the shot's own motion makes
COLOUR_SIDE, FLOW_SIDE = 12, 4  # patches
RIDGE = 0.05  # of a patch's texture: steadies its shift along an edge

Marks = npt.NDArray[np.bool_]  # one for each step


def find_joins(clip: Thumbnails) -> list[int]:
    """The first frame after each join."""
    flow, motion = _patch_flow(clip)
    marks = _doubled(clip, motion) | _colour_steps(clip) | _position_steps(clip, flow)
    margin = clip.span(END_SECONDS)
    return [
        step + 1
        for step in range(margin, len(marks) - margin)
        if marks[step] and clip.likeness(step, step + 1) > MIN_LIKENESS
    ]


def _doubled(clip: Thumbnails, motion: Array) -> Marks:
    near = sliding_window_view(np.pad(motion, 2), 5)
    hitch = near[:, [1, 3]].min(1) / (motion + MOTION_NOISE)
    doubled = (hitch > MIN_HITCH) & (near[:, [0, 1, 3, 4]].min(1) > MIN_MOTION)
    # One that comes too early for a join shows that the clip repeats frames by itself.
    repeats = clip.opens_clip and doubled[: clip.span(END_SECONDS)].any()
    marks: Marks = doubled & (hitch > HITCH_RATIO * _largest_other(clip, hitch)) & (not repeats)
    return marks


def _colour_steps(clip: Thumbnails) -> Marks:
    """By the median patch. Motion brightens as many patches as it darkens."""
    patches = patch_means(clip.pixels, min(COLOUR_SIDE, *clip.grey.shape[1:]))
    patches = patches.reshape(len(clip), 3, -1)
    change, level = np.diff(patches, axis=0), (patches[1:] + patches[:-1]).mean(1)
    contrast = change.mean(1) * np.sign(level - np.median(level, 1, keepdims=True))
    changes = np.column_stack([np.median(change, 2), np.median(contrast, 1)])
    marks = _lone_steps(clip, changes, MIN_COLOUR_STEP, COLOUR_RATIO)
    for step in np.flatnonzero(marks).tolist():
        later = min(step + clip.span(LASTING_SECONDS), len(clip) - 1)
        lasts = clip.tone_distance(step, later) > clip.tone_steps[step] / 2
        marks[step] = lasts and clip.unevenness(step, step + 1) < MAX_UNEVENNESS
    return marks


def _position_steps(clip: Thumbnails, flow: Array) -> Marks:
    """By the median patch's shift, and its move away from the centre, as in a crop."""
    centres = np.indices((FLOW_SIDE, FLOW_SIDE)).reshape(2, -1)[::-1] - (FLOW_SIDE - 1) / 2
    shift = np.median(flow, 2, keepdims=True)
    outwards = ((flow - shift) * centres / np.hypot(*centres)).sum(1)
    changes = np.column_stack([shift[..., 0], np.median(outwards, 1)])
    return _lone_steps(clip, changes, MIN_SHIFT, SHIFT_RATIO)


def _lone_steps(clip: Thumbnails, changes: Array, least: float, ratio: float) -> Marks:
    """Where (steps, axes) `changes` leave their trend by `least`, and `ratio` times any near."""
    trend = median_filter(changes, (TREND_STEPS, 1), mode="mirror")
    sizes = np.linalg.norm(changes - trend, axis=1)
    marks: Marks = sizes > np.maximum(least, ratio * _largest_other(clip, sizes))
    return marks


def _largest_other(clip: Thumbnails, values: Array) -> Array:
    """For each step, the largest value of the other steps within `ALONE_SECONDS`."""
    reach = clip.span(ALONE_SECONDS)
    windows = sliding_window_view(np.pad(values, reach), 2 * reach + 1)
    largest: Array = np.delete(windows, reach, 1).max(1)
    return largest


def _patch_flow(clip: Thumbnails) -> tuple[Array, Array]:
    """Each patch's Lucas-Kanade shift along x and y, as (steps, 2, patches) in frame sides.

    Also each step's motion: the RMS change that those shifts explain, which leaves noise out.
    """
    frames = clip.coarse
    change = np.diff(frames, axis=0)
    along_y, along_x = np.gradient((frames[1:] + frames[:-1]) / 2, axis=(1, 2))

    def covariance(first: Array, second: Array) -> Array:
        # Less each patch's mean, so that a change of light is no shift.
        product, one, other = (patch_means(x, FLOW_SIDE) for x in (first * second, first, second))
        return (product - one * other).reshape(len(change), -1)

    xx, yy = covariance(along_x, along_x), covariance(along_y, along_y)
    xy = covariance(along_x, along_y)
    xt, yt = covariance(along_x, change), covariance(along_y, change)
    ridge = RIDGE * (xx + yy) + (LEVEL / 4) ** 2
    xx += ridge
    yy += ridge
    x, y = np.stack([xy * yt - yy * xt, xy * xt - xx * yt]) / (xx * yy - xy * xy)
    return np.stack([x, y], 1) / frames.shape[-1], np.sqrt(np.abs(x * xt + y * yt).mean(1))
