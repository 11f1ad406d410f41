"""Find flashes: a few burnt, bright or blank frames, or a flare that burns out a clip's end.

A flash is a fault of the frames, not a light in the scene. So it regrades the whole picture, and it
is soon over. Lightning and fire light some parts more than others, and go on flickering.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from .thumbnails import LEVEL, Thumbnails, correlation

MAX_SECONDS = 0.75
MAX_END_SECONDS = 0.5  # of one at the clip's start or end; a step further in is a join
MIN_JUMP = 2.5 * LEVEL  # of the tones, from one frame to the next
JUMP_RATIO = 3  # times their usual step
USUAL_SECONDS = 1.5  # to each side of a step, over which its usual size is taken
EDGE_SHARES = 0.15, 0.5  # of a burst's largest jump: smaller ones may be the shot's own
MIN_STRENGTH = 8 * LEVEL  # of the tones, from a good frame to the worst
MAX_REMAINDER = 0.5  # of that strength: the change that may outlast a flash
MAX_UNEVENNESS = 0.3  # see `Thumbnails.unevenness`; lightning has 0.4 or more
MIN_LIKENESS = 0.4  # of two frames of one shot
BLANK_CONTRAST = 0.3  # of a good frame's: a frame with less is blank
MAX_FADE_STEP = 0.5  # of the strength: a blank that is reached in smaller steps is a fade

MAX_FLARE_SECONDS = 1.5
MIN_FLARE = 15 * LEVEL  # the rise in mean brightness
FLARE_RATIO = 2  # times the range of the brightness before it
WHITE = 240 * LEVEL
MIN_BURNT_SHARE = 0.03  # of the picture, newly white
MIN_KEPT_DETAIL = 0.3  # the correlation of the detail across its start; less is a cut


def find_flashes(clip: Thumbnails) -> list[range]:
    """The bad frames of each flash."""
    found: list[range] = []
    for burst in _bursts(clip):
        found += islice((bad for bad in _readings(clip, burst) if _is_flash(clip, bad)), 1)
    flare = _last_brightening(clip)
    return [*found, flare] if _is_flare(clip, flare.start) else found


def _bursts(clip: Thumbnails) -> list[list[int]]:
    """The steps at which the tones jump, in bursts that lie over `MAX_SECONDS` apart."""
    steps = clip.tone_steps
    reach = min(clip.span(USUAL_SECONDS), (len(steps) - 1) // 2)
    medians = median_filter(maximum_filter1d(steps, 2), 2 * reach + 1)  # over repeated frames
    # Near an end the window stays inside the clip, where a short event cannot fill it.
    usual = medians[np.arange(len(steps)).clip(reach, len(steps) - 1 - reach)]
    jumps = np.flatnonzero(steps > np.maximum(MIN_JUMP, JUMP_RATIO * usual))
    gaps = np.flatnonzero(np.diff(jumps) > clip.span(MAX_SECONDS)) + 1
    return [burst.tolist() for burst in np.split(jumps, gaps) if len(burst)]


def _readings(clip: Thumbnails, burst: list[int]) -> Iterator[range]:
    """The frames that may be bad: between the jumps, from the clip's start, or to its end."""
    largest = clip.tone_steps[burst].max()
    for share in EDGE_SHARES:
        edges = [step + 1 for step in burst if clip.tone_steps[step] > share * largest]
        yield from (range(edges[0], edges[-1]), range(edges[-1]), range(edges[0], len(clip)))


def _is_flash(clip: Thumbnails, bad: range) -> bool:
    # Each good frame beside the flash, with the bad one next to it.
    edges = (bad.start - 1, bad.start), (bad.stop, bad.stop - 1)
    sides = [(good, beside) for good, beside in edges if 0 <= good < len(clip)]
    if not (sides and 0 < len(bad) <= clip.span(MAX_SECONDS)):
        return False
    good = sides[0][0]
    worst = max(bad, key=lambda frame: clip.tone_distance(good, frame))
    strength = clip.tone_distance(good, worst)
    if strength < MIN_STRENGTH or not any(_is_regraded(clip, *side) for side in sides):
        return False
    if len(sides) == 2:
        returns = clip.tone_distance(good, bad.stop) < MAX_REMAINDER * strength
        return returns and clip.likeness(good, bad.stop) > MIN_LIKENESS
    largest_step = clip.tone_steps[max(bad.start - 1, 0) : bad.stop].max()
    is_fade = _is_blank(clip, good, worst) and largest_step < MAX_FADE_STEP * strength
    return len(bad) <= clip.span(MAX_END_SECONDS) and not is_fade


def _is_regraded(clip: Thumbnails, good: int, frame: int) -> bool:
    same_shot = _is_blank(clip, good, frame) or clip.likeness(good, frame) > MIN_LIKENESS
    return same_shot and clip.unevenness(good, frame) < MAX_UNEVENNESS


def _is_blank(clip: Thumbnails, good: int, frame: int) -> bool:
    return bool(clip.grey[frame].std() < BLANK_CONTRAST * clip.grey[good].std())


def _last_brightening(clip: Thumbnails) -> range:
    """The clip's last frames, from where their brightness first rises at half its fastest rate."""
    earliest = max(len(clip) - clip.span(MAX_FLARE_SECONDS), len(clip) // 2)
    rises = np.diff(clip.brightness[earliest - 1 :])
    return range(earliest + int(np.argmax(rises > rises.max() / 2)), len(clip))


def _is_flare(clip: Thumbnails, start: int) -> bool:
    """A glow that comes up in steady light, burns part of the picture out, and stays."""
    good, last = start - 1, len(clip) - 1
    before = clip.brightness[max(0, start - clip.span(MAX_FLARE_SECONDS)) : start]
    rise = clip.brightness[last] - clip.brightness[good]
    burnt = (clip.grey[last] > WHITE).mean() - (clip.grey[good] > WHITE).mean()
    return bool(
        rise > max(MIN_FLARE, FLARE_RATIO * np.ptp(before))
        and burnt > MIN_BURNT_SHARE
        and not _is_blank(clip, good, last)
        and correlation(clip.slopes[good], clip.slopes[start]) > MIN_KEPT_DETAIL
    )
