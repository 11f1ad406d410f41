"""Classify a clip's pairs over time: frozen stretches, and the camera's move."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from statistics import median
from typing import Literal, NamedTuple

from .. import scale
from .pairs import SLOW_CHANGE_LAG, Pair

Verdict = Literal["frozen", "camera only", "starts late", "stalls", "cut", "moving", "unreliable"]

# Intensities, on the scale of 1 to 10.
STILL_INTENSITY = 1.5  # less counts as no motion
DRIFT_INTENSITY = 2.5  # a slower camera is too slow to see
SLOW_CAMERA_INTENSITY = 4.5  # a slower camera doesn't make up for a frozen subject

ACTION_CHANGE = 1.5  # a `Pair.slow_change` over this is action
MIN_ACTION_SHARE = 0.25  # of a clip's time, which is more than a blink
MIN_FROZEN_SECONDS = 0.75
MIN_ACTIVITY = 1.5  # slow change or camera speed, outside a frozen stretch
MIN_ACTIVITY_RATIO = 9  # the same, over that inside it

LOST_CORRELATION = 0.66  # the block search matches unrelated pictures to about 0.5
DISPLACED_LAYOUT = 0.14  # of `Pair.layout_change`: too much has moved to guess its speed
MAX_UNMATCHED = 0.65  # of `Pair.unmatched`
MAX_LOST_PICTURE, MAX_LOST_OBJECT = 0.4, 0.5  # shares of a reliable clip's time
VBENCH_STEP = 100 * 6 / 256  # percent of the short side, from one working frame to the next

# A part of the camera's move is named from these shares of its speed, and of its largest part.
MIN_PART_OF_SPEED, MIN_PART_OF_LARGEST = 0.25, 0.5
MOVE_NAMES = {
    "pan": ("pan left", "pan right"),
    "tilt": ("tilt up", "tilt down"),
    "zoom": ("zoom out", "zoom in"),
    "roll": ("roll anticlockwise", "roll clockwise"),
}


class Stretch(NamedTuple):
    start: float  # seconds
    end: float


def time_average(pairs: Sequence[Pair], value: Callable[[Pair], float]) -> float:
    total = sum(pair.seconds for pair in pairs)
    return sum(value(pair) * pair.seconds for pair in pairs) / total if pairs else 0.0


def lost_picture(pair: Pair) -> bool:
    """The flow could not follow the picture as a whole."""
    return pair.correlation < LOST_CORRELATION


def lost_object(pair: Pair) -> bool:
    """The flow could not follow what moves in the picture."""
    return pair.unmatched > MAX_UNMATCHED


def is_unreliable(pairs: Sequence[Pair]) -> bool:
    """Much of the clip cannot be followed. Blur or spray that keeps the layout is exempt."""
    changed = [pair for pair in pairs if pair.layout_change > DISPLACED_LAYOUT]
    seconds = sum(pair.seconds for pair in pairs)
    picture, subject = (
        sum(pair.seconds for pair in changed if lost(pair)) for lost in (lost_picture, lost_object)
    )
    return picture > MAX_LOST_PICTURE * seconds or subject > MAX_LOST_OBJECT * seconds


def without_cuts(pairs: Sequence[Pair]) -> list[Pair]:
    """Just after a cut, `slow_change` spans two shots, so `change` replaces it."""
    kept, since_cut = [], SLOW_CHANGE_LAG
    for pair in pairs:
        since_cut = 0 if pair.across_cut else since_cut + 1
        if since_cut >= SLOW_CHANGE_LAG:
            kept.append(pair)
        elif since_cut:
            kept.append(replace(pair, slow_change=pair.change))
    return kept


def at_rest(pairs: Sequence[Pair]) -> list[bool]:
    """Per pair, whether it lies in a run over which nothing but the camera changes the picture."""
    still_speed = scale.object_speed(STILL_INTENSITY)
    calm = [pair.object_speed < still_speed for pair in pairs]
    resting = [False] * len(pairs)
    for stop in range(min(SLOW_CHANGE_LAG, len(pairs)) or 1, len(pairs) + 1):
        first = max(0, stop - SLOW_CHANGE_LAG)
        if pairs[stop - 1].slow_change < 1 and all(calm[first:stop]):
            resting[first:stop] = [True] * (stop - first)
    return resting


def subject_moves(pairs: Sequence[Pair], resting: Sequence[bool]) -> bool:
    """Whether something moves fast enough to score, or keeps changing too slowly to."""
    active = [pair for pair, rests in zip(pairs, resting, strict=True) if not (rests or pair.rigid)]
    seconds = sum(pair.seconds for pair in pairs)
    travel = sum(pair.object_speed * pair.seconds for pair in active)
    changing = sum(pair.seconds for pair in active if pair.slow_change > ACTION_CHANGE)
    fast_enough = travel > scale.object_speed(STILL_INTENSITY) * seconds
    return fast_enough or changing > MIN_ACTION_SHARE * seconds


def frozen_stretches(
    pairs: Sequence[Pair], resting: Sequence[bool], moves: bool
) -> tuple[Stretch, ...]:
    """The stretches in which nothing happens, in a clip in which something does.

    If the subject `moves` elsewhere, a stretch is frozen even under a slow camera. If not, any
    visible camera move counts as something happening.
    """
    limit = scale.camera_speed(SLOW_CAMERA_INTENSITY if moves else DRIFT_INTENSITY)
    runs: list[list[Pair]] = []
    others = []
    for pair, rests in zip(pairs, resting, strict=True):
        if not rests or pair.camera_speed >= limit:
            others.append(pair)
        elif runs and runs[-1][-1].end == pair.start:
            runs[-1].append(pair)
        else:
            runs.append([pair])
    activity = attrgetter("slow_change" if moves else "camera_speed")
    outside = time_average(others, activity)

    def stands_out(run: Sequence[Pair]) -> bool:
        # The slow change of a run's first pairs reaches back into the motion before it.
        inside: float = median(map(activity, run[SLOW_CHANGE_LAG - 1 :] or run[-1:]))
        return outside > max(MIN_ACTIVITY, MIN_ACTIVITY_RATIO * inside)

    long_runs = (run for run in runs if run[-1].end - run[0].start >= MIN_FROZEN_SECONDS)
    return tuple(Stretch(run[0].start, run[-1].end) for run in long_runs if stands_out(run))


def camera_moves(pairs: Sequence[Pair]) -> bool:
    return time_average(pairs, attrgetter("camera_speed")) > scale.camera_speed(STILL_INTENSITY)


def name_camera_move(pairs: Sequence[Pair]) -> str:
    """Such as "zoom in and pan left", largest part first."""
    if not camera_moves(pairs):
        return "still"
    speed = time_average(pairs, attrgetter("camera_speed"))
    if speed < scale.camera_speed(DRIFT_INTENSITY):
        return "drift"
    net = {part: time_average(pairs, attrgetter(part)) for part in MOVE_NAMES}
    threshold = max(MIN_PART_OF_SPEED * speed, MIN_PART_OF_LARGEST * max(map(abs, net.values())))
    parts = sorted((p for p in net if abs(net[p]) >= threshold), key=lambda p: -abs(net[p]))
    return " and ".join(MOVE_NAMES[part][net[part] > 0] for part in parts[:2]) or "unsteady"


def dynamic_degree(pairs: Sequence[Pair]) -> float:
    """VBench's Dynamic Degree on our flow, which cannot tell the camera from the subject.

    This is the step that the fastest quarter of the pairs reach, over VBench's threshold. So a clip
    is dynamic if it is over 1.
    """
    steps = sorted((pair.fastest_speed * pair.seconds for pair in pairs), reverse=True)
    quarter = max(1, round((len(pairs) + 1) / 4))
    return steps[quarter - 1] / VBENCH_STEP
