"""From a clip's pairs to its scores, verdict and events."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from statistics import median

from .. import scale
from .events.cuts import find_cuts
from .measurement import Event, EventKind, Measurement, Stretch, Verdict
from .pairs import IDENTITY_STEP, SLOW_CHANGE_LAG, Pair

# Intensities, on the scale of 1 to 10.
STILL_INTENSITY = 1.5  # less counts as no motion
DRIFT_INTENSITY = 2.5  # a slower camera is too slow to see
SLOW_CAMERA_INTENSITY = 4.5  # a slower camera doesn't make up for a frozen subject

ACTION_CHANGE = 1.5  # a `Pair.slow_change` over this is action
MIN_ACTION_SHARE = 0.25  # of a clip's time, which is more than a blink
MIN_FROZEN_SECONDS = 0.75
MIN_ACTIVITY = 1.5  # slow change or camera speed, outside a frozen stretch
MIN_ACTIVITY_RATIO = 9  # the same, over that inside it

DISPLACED_LAYOUT = 0.14  # of `Pair.layout_change`: too much has moved to guess its speed
MAX_LOST_PICTURE, MAX_LOST_OBJECT = 0.4, 0.5  # shares of a reliable clip's time
MAX_SKIPPED = 0.3  # the share of a clip's time that may be left unscored as untrackable
MIN_AMBIGUITY = 0.5  # the mean `Pair.ambiguity` over which a clip is called ambiguous
MAX_BRIDGE = 20  # pairs: how far to look for one that an event has not spoiled
VBENCH_STEP = 100 * 6 / 256  # percent of the short side, from one working frame to the next

# A part of the camera's move is named from these shares of its speed, and of its largest part.
MIN_PART_OF_SPEED, MIN_PART_OF_LARGEST = 0.25, 0.5
MOVE_NAMES = {
    "pan": ("pan left", "pan right"),
    "tilt": ("tilt up", "tilt down"),
    "zoom": ("zoom out", "zoom in"),
    "roll": ("roll anticlockwise", "roll clockwise"),
}


def summarise(pairs: Sequence[Pair], scanned: Sequence[Event]) -> Measurement:
    """`scanned` are the events that an `EventScanner` found in the same clip."""
    # In this order, since a flash can look like a cut, and a cut like a join.
    pairs, events = _with_cuts(_bridged(pairs, scanned, "flash"), scanned)
    pairs = _bridged(pairs, events, "join")
    cuts = sorted((start + end) / 2 for kind, start, end in events if kind in ("cut", "dissolve"))
    scored = _without_cuts(pairs)
    if unreliable := _is_unreliable(scored):
        scored = [_saturated(pair) for pair in scored]
    elif _time_average(scored, "lost_picture") < MAX_SKIPPED:
        scored = [pair for pair in scored if not pair.lost_picture]
    resting = _at_rest(scored)
    moves = _subject_moves(scored, resting)
    frozen = _frozen_stretches(scored, resting, moves)
    object_speed = _time_average(scored, "object_speed")
    camera_speed = _time_average(scored, "camera_speed")
    camera_move = _name_camera_move(scored, camera_speed)

    verdict: Verdict = "frozen" if camera_move == "still" else "camera only"
    if unreliable:
        verdict = "unreliable"
    elif cuts:
        verdict = "cut"
    elif frozen:
        verdict = "starts late" if frozen[0].start <= pairs[0].start else "stalls"
    elif moves:
        verdict = "moving"
    events += [Event("stall", *stretch) for stretch in frozen if stretch.start > pairs[0].start]
    return Measurement(
        object_motion=scale.object_intensity(object_speed),
        camera_motion=scale.camera_intensity(camera_speed),
        object_speed=object_speed,
        camera_speed=camera_speed,
        verdict=verdict,
        subject_moves=moves,
        camera_move=camera_move,
        cuts=tuple(cuts),
        frozen=frozen,
        ambiguous=_time_average(scored, "ambiguity") > MIN_AMBIGUITY,
        dynamic_degree=_dynamic_degree(pairs),
        pairs=tuple(pairs),
        events=tuple(sorted(events, key=attrgetter("start"))),
    )


def _time_average(pairs: Sequence[Pair], field: str) -> float:
    total = sum(pair.seconds for pair in pairs)
    return sum(getattr(pair, field) * pair.seconds for pair in pairs) / total if pairs else 0.0


def _bridged(pairs: Sequence[Pair], events: Sequence[Event], kind: EventKind) -> list[Pair]:
    """What the events of this kind spoil is read from the nearest pair that they leave alone."""
    spoiled = {index for event in events if event.kind == kind for index in _touched(pairs, event)}
    slow_spoiled = {index + lag for index in spoiled for lag in range(SLOW_CHANGE_LAG)}

    def nearest(index: int, avoided: set[int]) -> Pair:
        near = range(max(0, index - MAX_BRIDGE), min(len(pairs), index + MAX_BRIDGE))
        clean = [other for other in near if other not in avoided and pairs[other].is_tracked]
        return pairs[min(clean, key=lambda other: abs(other - index), default=index)]

    bridged = list(pairs)
    for index, pair in enumerate(pairs):
        if index in spoiled:
            donor = nearest(index, spoiled)
            step = pair.step if pair.is_tracked else donor.step  # for the camera's true path
            bridged[index] = replace(donor, start=pair.start, end=pair.end, step=step)
        if index in slow_spoiled:
            slow_change = nearest(index, slow_spoiled).slow_change
            bridged[index] = replace(bridged[index], slow_change=slow_change)
    return bridged


def _touched(pairs: Sequence[Pair], event: Event) -> range:
    """The pairs that an event changes. A flash between a pair's two frames changes none."""
    first = bisect_left(pairs, event.start, key=attrgetter("end"))
    stop = bisect_left(pairs, event.end, key=attrgetter("start"))
    is_unseen = event.kind == "flash" and all(
        pair.start < event.start and event.end <= pair.end for pair in pairs[first:stop]
    )
    return range(0) if is_unseen else range(first, stop)


def _with_cuts(pairs: Sequence[Pair], scanned: Sequence[Event]) -> tuple[list[Pair], list[Event]]:
    """The pairs, marked where they span two shots, and the events, with the hard cuts."""
    dissolves = (event for event in scanned if event.kind == "dissolve")
    across = {index for event in dissolves for index in _touched(pairs, event)}
    events = []
    for cut in find_cuts(pairs):
        if across.isdisjoint(cut):
            seconds = (pairs[cut[0]].start + pairs[cut[-1]].end) / 2
            events.append(Event("cut", seconds, seconds))
        across.update(cut)
    events += [e for e in scanned if e.kind != "join" or across.isdisjoint(_touched(pairs, e))]
    marked = [
        replace(pair, across_cut=True, step=IDENTITY_STEP) if index in across else pair
        for index, pair in enumerate(pairs)
    ]
    return marked, events


def _saturated(pair: Pair) -> Pair:
    """What was too fast to follow counts as the top of the scale, so it never ranks as frozen."""
    if pair.lost_picture:
        return replace(pair, camera_speed=max(pair.camera_speed, scale.camera_speed(scale.HIGHEST)))
    if pair.lost_object:
        return replace(pair, object_speed=max(pair.object_speed, scale.object_speed(scale.HIGHEST)))
    return pair


def _is_unreliable(pairs: Sequence[Pair]) -> bool:
    """Much of the clip cannot be followed. Blur or spray that keeps the layout is exempt."""
    changed = [pair for pair in pairs if pair.layout_change > DISPLACED_LAYOUT]
    seconds = sum(pair.seconds for pair in pairs)
    picture = sum(pair.seconds for pair in changed if pair.lost_picture)
    subject = sum(pair.seconds for pair in changed if pair.lost_object)
    return picture > MAX_LOST_PICTURE * seconds or subject > MAX_LOST_OBJECT * seconds


def _without_cuts(pairs: Sequence[Pair]) -> list[Pair]:
    """Just after a cut, `slow_change` spans two shots, so `change` replaces it."""
    kept, since_cut = [], SLOW_CHANGE_LAG
    for pair in pairs:
        since_cut = 0 if pair.across_cut else since_cut + 1
        if since_cut >= SLOW_CHANGE_LAG:
            kept.append(pair)
        elif since_cut:
            kept.append(replace(pair, slow_change=pair.change))
    return kept


def _at_rest(pairs: Sequence[Pair]) -> list[bool]:
    """Per pair, whether it lies in a run over which nothing but the camera changes the picture."""
    still_speed = scale.object_speed(STILL_INTENSITY)
    calm = [pair.object_speed < still_speed for pair in pairs]
    resting = [False] * len(pairs)
    for stop in range(min(SLOW_CHANGE_LAG, len(pairs)) or 1, len(pairs) + 1):
        first = max(0, stop - SLOW_CHANGE_LAG)
        if pairs[stop - 1].slow_change < 1 and all(calm[first:stop]):
            resting[first:stop] = [True] * (stop - first)
    return resting


def _subject_moves(pairs: Sequence[Pair], resting: Sequence[bool]) -> bool:
    """Whether something moves fast enough to score, or keeps changing too slowly to."""
    active = [pair for pair, rests in zip(pairs, resting, strict=True) if not (rests or pair.rigid)]
    seconds = sum(pair.seconds for pair in pairs)
    travel = sum(pair.object_speed * pair.seconds for pair in active)
    changing = sum(pair.seconds for pair in active if pair.slow_change > ACTION_CHANGE)
    fast_enough = travel > scale.object_speed(STILL_INTENSITY) * seconds
    return fast_enough or changing > MIN_ACTION_SHARE * seconds


def _frozen_stretches(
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
    activity = "slow_change" if moves else "camera_speed"
    outside = _time_average(others, activity)

    def stands_out(run: Sequence[Pair]) -> bool:
        # The slow change of a run's first pairs reaches back into the motion before it.
        inside: float = median(map(attrgetter(activity), run[SLOW_CHANGE_LAG - 1 :] or run[-1:]))
        return outside > max(MIN_ACTIVITY, MIN_ACTIVITY_RATIO * inside)

    long_runs = (run for run in runs if run[-1].end - run[0].start >= MIN_FROZEN_SECONDS)
    return tuple(Stretch(run[0].start, run[-1].end) for run in long_runs if stands_out(run))


def _name_camera_move(pairs: Sequence[Pair], speed: float) -> str:
    """Such as "zoom in and pan left", largest part first."""
    if speed <= scale.camera_speed(STILL_INTENSITY):
        return "still"
    if speed < scale.camera_speed(DRIFT_INTENSITY):
        return "drift"
    net = {part: _time_average(pairs, part) for part in MOVE_NAMES}
    threshold = max(MIN_PART_OF_SPEED * speed, MIN_PART_OF_LARGEST * max(map(abs, net.values())))
    parts = sorted((p for p in net if abs(net[p]) >= threshold), key=lambda p: -abs(net[p]))
    return " and ".join(MOVE_NAMES[part][net[part] > 0] for part in parts[:2]) or "unsteady"


def _dynamic_degree(pairs: Sequence[Pair]) -> float:
    """VBench's Dynamic Degree on our flow, which cannot tell the camera from the subject.

    This is the step that the fastest quarter of the pairs reach, over VBench's threshold. So a clip
    is dynamic if it is over 1.
    """
    steps = sorted((pair.fastest_speed * pair.seconds for pair in pairs), reverse=True)
    quarter = max(1, round((len(pairs) + 1) / 4))
    return steps[quarter - 1] / VBENCH_STEP
