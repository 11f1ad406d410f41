"""From a clip's pairs to its scores, verdict and events."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from .. import scale
from . import verdict
from .events.cuts import find_cuts
from .events.event import Event, EventKind
from .measurement import Measurement
from .pairs import IDENTITY_STEP, SLOW_CHANGE_LAG, Pair

MAX_SKIPPED = 0.3  # the share of a clip's time that may be left unscored as untrackable
MIN_AMBIGUITY = 0.5  # the mean `Pair.ambiguity` over which a clip is called ambiguous
MAX_BRIDGE = 20  # pairs: how far to look for one that an event has not spoiled


def summarise(pairs: Sequence[Pair], scanned: Sequence[Event] = ()) -> Measurement:
    """`scanned` are the events that an `EventScanner` found in the same clip."""
    # In this order, since a flash can look like a cut, and a cut like a join.
    pairs, events = _with_cuts(_bridged(pairs, scanned, "flash"), scanned)
    pairs = _bridged(pairs, events, "join")
    cuts = tuple((start + end) / 2 for kind, start, end in events if kind in ("cut", "dissolve"))
    scored = verdict.without_cuts(pairs)
    unreliable = verdict.is_unreliable(scored)
    if unreliable:
        scored = [_saturated(pair) for pair in scored]
    elif verdict.time_average(scored, verdict.lost_picture) < MAX_SKIPPED:
        scored = [pair for pair in scored if not verdict.lost_picture(pair)]
    resting = verdict.at_rest(scored)
    moves = verdict.subject_moves(scored, resting)
    frozen = verdict.frozen_stretches(scored, resting, moves)
    object_speed = verdict.time_average(scored, lambda pair: pair.object_speed)
    camera_speed = verdict.time_average(scored, lambda pair: pair.camera_speed)

    label: verdict.Verdict = "camera only" if verdict.camera_moves(scored) else "frozen"
    if unreliable:
        label = "unreliable"
    elif cuts:
        label = "cut"
    elif frozen:
        label = "starts late" if frozen[0].start <= pairs[0].start else "stalls"
    elif moves:
        label = "moving"
    events += [Event("stall", *stretch) for stretch in frozen if stretch.start > pairs[0].start]
    return Measurement(
        object_motion=scale.object_intensity(object_speed),
        camera_motion=scale.camera_intensity(camera_speed),
        object_speed=object_speed,
        camera_speed=camera_speed,
        verdict=label,
        subject_moves=moves,
        camera_move=verdict.name_camera_move(scored),
        cuts=cuts,
        frozen=frozen,
        ambiguous=verdict.time_average(scored, lambda pair: pair.ambiguity) > MIN_AMBIGUITY,
        dynamic_degree=verdict.dynamic_degree(pairs),
        pairs=tuple(pairs),
        events=tuple(sorted(events, key=attrgetter("start"))),
    )


def _bridged(pairs: Sequence[Pair], events: Sequence[Event], kind: EventKind) -> list[Pair]:
    """What the events of this kind spoil is read from the nearest pair that they leave alone."""
    spoiled = {index for event in events if event.kind == kind for index in _touched(pairs, event)}
    slow_spoiled = {index + lag for index in spoiled for lag in range(SLOW_CHANGE_LAG)}

    def nearest(index: int, avoided: set[int]) -> Pair:
        near = range(max(0, index - MAX_BRIDGE), min(len(pairs), index + MAX_BRIDGE))
        clean = [other for other in near if other not in avoided and _is_tracked(pairs[other])]
        return pairs[min(clean, key=lambda other: abs(other - index), default=index)]

    bridged = list(pairs)
    for index, pair in enumerate(pairs):
        if index in spoiled:
            donor = nearest(index, spoiled)
            step = pair.step if _is_tracked(pair) else donor.step  # for the camera's true path
            bridged[index] = replace(donor, start=pair.start, end=pair.end, step=step)
        if index in slow_spoiled:
            slow_change = nearest(index, slow_spoiled).slow_change
            bridged[index] = replace(bridged[index], slow_change=slow_change)
    return bridged


def _is_tracked(pair: Pair) -> bool:
    return not (pair.across_cut or verdict.lost_picture(pair))


def _touched(pairs: Sequence[Pair], event: Event) -> range:
    """The pairs that an event changes. A flash between a pair's two frames changes none."""
    first = bisect_left(pairs, event.start, key=attrgetter("end"))
    stop = bisect_left(pairs, event.end, key=attrgetter("start"))
    is_unseen = event.kind == "flash" and all(
        pair.start < event.start and event.end <= pair.end for pair in pairs[first:stop]
    )
    return range(0) if is_unseen else range(first, stop)


def _with_cuts(pairs: Sequence[Pair], scanned: Sequence[Event]) -> tuple[list[Pair], list[Event]]:
    """The pairs, marked where they span two shots, and the events in order, with the hard cuts."""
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
    return marked, sorted(events, key=attrgetter("start"))


def _saturated(pair: Pair) -> Pair:
    """What was too fast to follow counts as the top of the scale, so it never ranks as frozen."""
    if verdict.lost_picture(pair):
        return replace(pair, camera_speed=max(pair.camera_speed, scale.camera_speed(scale.HIGHEST)))
    if verdict.lost_object(pair):
        return replace(pair, object_speed=max(pair.object_speed, scale.object_speed(scale.HIGHEST)))
    return pair
