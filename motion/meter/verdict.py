"""Put a clip's pairs into words: verdict, cuts, frozen stretches and the camera's move."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from statistics import median, median_high
from typing import Literal, NamedTuple

from .. import scale
from .pairs import LAG, Pair

Verdict = Literal["frozen", "camera only", "starts late", "stalls", "cut", "moving", "unreliable"]

STILL_INTENSITY = 1.5  # an intensity under this counts as no motion
DRIFT = 2.5  # a camera under this is too slow to see
SLOW_CAMERA = 4.5  # and under this, too slow to carry a frozen subject
SURE = 1.5  # a slow change over this is action
LEAST_ACTION = 0.25  # the share of a clip that must show it: more than a blink
LATE = 0.75  # seconds: the shortest frozen stretch
CONTRAST = 9  # how many times livelier than a frozen stretch the rest of its clip is
LEAST_MATCH = 0.66  # the search matches two unrelated pictures to about 0.5
DOUBTFUL = 0.75  # a match under this may be a cut
DIP = 0.2  # and is one, if it lies this far under its neighbours
NEW_LAYOUT = 0.55  # a jump over this is another picture
UPSET = 0.14  # and over this, too much of the picture has moved to guess at
UNRELATED = 0.54  # a match no better than chance
MOST_STRAY = 0.65
MOVES = {
    "pan": ("pan left", "pan right"),
    "tilt": ("tilt up", "tilt down"),
    "zoom": ("zoom out", "zoom in"),
    "roll": ("roll anticlockwise", "roll clockwise"),
}


class Stretch(NamedTuple):
    start: float  # seconds
    end: float


def over_time(pairs: Sequence[Pair], value: Callable[[Pair], float]) -> float:
    total = sum(pair.seconds for pair in pairs)
    return sum(value(pair) * pair.seconds for pair in pairs) / total if pairs else 0.0


def find_cuts(pairs: Sequence[Pair]) -> list[Sequence[Pair]]:
    """Sudden changes of picture, one pair long, or two where a frame blends both shots."""
    cuts, first = [], 0
    while first < len(pairs):
        count = next((count for count in (2, 1) if _is_cut(pairs, first, first + count)), 0)
        if count:
            cuts.append(pairs[first : first + count])
        first += count or 1
    return cuts


def _is_cut(pairs: Sequence[Pair], first: int, stop: int) -> bool:
    """A quick gesture breaks the match too, but builds up and leaves the picture's layout."""
    inside = pairs[first:stop]
    around = [*pairs[max(0, first - 2) : first], *pairs[stop : stop + 2]]
    if stop > len(pairs) or not around or any(pair.match >= DOUBTFUL for pair in inside):
        return False
    jump, most = min(pair.jump for pair in inside), max(pair.jump for pair in around)
    match, least = min(pair.match for pair in inside), min(pair.match for pair in around)
    if jump > NEW_LAYOUT and jump > 3 * median_high(pair.jump for pair in around):
        return lost_picture(inside[0]) and match < median_high(p.match for p in around) - DIP / 2
    return match < least - DIP and (jump > 4 * most or (match < 0.6 and least > 0.88))


def lost_picture(pair: Pair) -> bool:
    return pair.match < LEAST_MATCH


def lost_object(pair: Pair) -> bool:
    return pair.stray > MOST_STRAY


def is_unreliable(pairs: Sequence[Pair]) -> bool:
    """Blurred grass or spray cannot be matched either, but leaves the layout as it was."""
    upset = [pair for pair in pairs if pair.jump > UPSET or pair.match < UNRELATED]
    seconds = sum(pair.seconds for pair in pairs)
    picture, subject = (
        sum(pair.seconds for pair in upset if lost(pair)) for lost in (lost_picture, lost_object)
    )
    return picture > 0.4 * seconds or subject > 0.5 * seconds


def without_cuts(pairs: Sequence[Pair], cuts: Sequence[Sequence[Pair]]) -> list[Pair]:
    """The other pairs. Just after a cut, a slow change would reach back into the shot before."""
    starts = {pair.start for cut in cuts for pair in cut}
    kept, since = [], LAG
    for pair in pairs:
        since = 0 if pair.start in starts else since + 1
        if since:
            kept.append(pair if since >= LAG else replace(pair, slow_change=pair.change))
    return kept


def at_rest(pairs: Sequence[Pair]) -> list[bool]:
    """Per pair, whether it lies in a run over which nothing but the camera changes the picture."""
    calm = [
        pair.change < 1 and pair.object_speed < scale.object_speed(STILL_INTENSITY)
        for pair in pairs
    ]
    resting = [False] * len(pairs)
    for stop in range(min(LAG, len(pairs)) or 1, len(pairs) + 1):
        first = max(0, stop - LAG)
        if pairs[stop - 1].slow_change < 1 and all(calm[first:stop]):
            resting[first:stop] = [True] * (stop - first)
    return resting


def subject_moves(pairs: Sequence[Pair], resting: Sequence[bool]) -> bool:
    active = [pair for pair, rests in zip(pairs, resting, strict=True) if not (rests or pair.rigid)]
    seconds = sum(pair.seconds for pair in pairs)
    travel = sum(pair.object_speed * pair.seconds for pair in active)
    changing = sum(pair.seconds for pair in active if pair.slow_change > SURE)
    return (
        travel > scale.object_speed(STILL_INTENSITY) * seconds or changing > LEAST_ACTION * seconds
    )


def find_frozen(pairs: Sequence[Pair], resting: Sequence[bool], moves: bool) -> tuple[Stretch, ...]:
    """The stretches in which nothing happens, in a clip in which something does.

    If the subject `moves` elsewhere, a slow camera does not save a stretch. If not, any camera does
    that can be seen.
    """
    limit = scale.camera_speed(SLOW_CAMERA if moves else DRIFT)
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
    usual = over_time(others, activity)
    # The slow change of a run's first pairs reaches back into the motion before it.
    return tuple(
        Stretch(run[0].start, run[-1].end)
        for run in runs
        if run[-1].end - run[0].start >= LATE
        and usual > max(1.5, CONTRAST * median(map(activity, run[LAG - 1 :] or run[-1:])))
    )


def camera_moves(pairs: Sequence[Pair]) -> bool:
    return over_time(pairs, attrgetter("camera_speed")) > scale.camera_speed(STILL_INTENSITY)


def name_camera_move(pairs: Sequence[Pair]) -> str:
    """Such as "zoom in and pan left", largest part first."""
    if not camera_moves(pairs):
        return "still"
    speed = over_time(pairs, attrgetter("camera_speed"))
    if speed < scale.camera_speed(DRIFT):
        return "drift"
    net = {part: over_time(pairs, attrgetter(part)) for part in MOVES}
    least = max(0.25 * speed, 0.5 * max(map(abs, net.values())))
    parts = sorted((p for p in net if abs(net[p]) >= least), key=lambda p: -abs(net[p]))
    return " and ".join(MOVES[part][net[part] > 0] for part in parts[:2]) or "unsteady"


# Old names, until their last callers have followed.
STILL = STILL_INTENSITY
