"""Put a clip's pairs into words: the verdict, the cuts, the onset and the camera's move."""

from collections.abc import Callable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Literal, NamedTuple

from .. import scale
from .pairs import Pair

Verdict = Literal["frozen", "camera only", "starts late", "stalls", "cut", "moving", "unreliable"]

STILL = 1.5  # an intensity under this counts as no motion
DRIFT = 2.5  # a camera under this is too slow to see
LATE = 0.75  # seconds
LEAST_MATCH = 0.66  # the search matches two unrelated pictures to about 0.5
DOUBTFUL = 0.75  # a match under this may be a cut
DIP = 0.2  # and is one, if it lies this far under its neighbours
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
    """Sudden dips in the match, one pair long, or two where a frame blends both shots."""
    cuts = []
    for doubtful, run in groupby(range(len(pairs)), lambda index: pairs[index].match < DOUBTFUL):
        indices = list(run)
        first, stop = indices[0], indices[-1] + 1
        around = [
            pair.match for pair in (*pairs[max(0, first - 2) : first], *pairs[stop : stop + 2])
        ]
        dip = pairs[first:stop]
        if doubtful and len(dip) <= 2 and min(p.match for p in dip) < min(around, default=0) - DIP:
            cuts.append(dip)
    return cuts


def lost_picture(pair: Pair) -> bool:
    return pair.match < LEAST_MATCH


def lost_object(pair: Pair) -> bool:
    return pair.stray > MOST_STRAY


def is_unreliable(pairs: Sequence[Pair]) -> bool:
    return over_time(pairs, lost_picture) > 0.3 or over_time(pairs, lost_object) > 0.5


def find_frozen(pairs: Sequence[Pair]) -> tuple[Stretch, ...]:
    """The stretches in which nothing happens, in a clip in which something does."""
    stretches = []
    for still, run in groupby(pairs, lambda pair: _activity(pair) <= 1):
        inside = list(run)
        if still and inside[-1].end - inside[0].start >= LATE:
            rest = over_time([pair for pair in pairs if _activity(pair) > 1], _activity)
            if rest > max(1.5, 4 * over_time(inside, _activity)):
                stretches.append(Stretch(inside[0].start, inside[-1].end))
    return tuple(stretches)


def _activity(pair: Pair) -> float:
    """Above 1 when either axis moves."""
    return max(
        pair.object_speed / scale.object_speed(STILL), pair.camera_speed / scale.camera_speed(DRIFT)
    )


def kind_of_motion(pairs: Sequence[Pair]) -> Verdict:
    if over_time(pairs, _surely_object) > scale.object_speed(STILL):
        return "moving"
    return "camera only" if _camera_moves(pairs) else "frozen"


def _surely_object(pair: Pair) -> float:
    """A moving camera leaves a little in the object's speed: occlusion, and depth misjudged."""
    return max(0.0, pair.object_speed - min(0.3 * pair.camera_speed, 8.0))


def _camera_moves(pairs: Sequence[Pair]) -> bool:
    return over_time(pairs, attrgetter("camera_speed")) > scale.camera_speed(STILL)


def name_camera_move(pairs: Sequence[Pair]) -> str:
    """Such as "zoom in and pan left", largest part first."""
    if not _camera_moves(pairs):
        return "still"
    speed = over_time(pairs, attrgetter("camera_speed"))
    if speed < scale.camera_speed(DRIFT):
        return "drift"
    net = {part: over_time(pairs, attrgetter(part)) for part in MOVES}
    least = max(0.25 * speed, 0.5 * max(map(abs, net.values())))
    parts = sorted((p for p in net if abs(net[p]) >= least), key=lambda p: -abs(net[p]))
    return " and ".join(MOVES[part][net[part] > 0] for part in parts[:2]) or "unsteady"
