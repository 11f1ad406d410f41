"""From a clip's pairs to its scores, verdict and events."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from .. import scale
from . import verdict
from .events.cuts import find_cuts
from .events.event import Event
from .measurement import Measurement
from .pairs import IDENTITY_STEP, SLOW_CHANGE_LAG, Pair

MAX_SKIPPED = 0.3  # the share of a clip's time that may be left unscored as untrackable
MIN_AMBIGUITY = 0.5  # the mean `Pair.ambiguity` over which a clip is called ambiguous
MAX_BORROWED_PAIRS = 20  # how far to look for a pair that no flash has spoiled


def summarise(pairs: Sequence[Pair], scanned: Sequence[Event] = ()) -> Measurement:
    """`scanned` are the events that an `EventScanner` found in the same clip."""
    pairs = _without_flashes(pairs, [event for event in scanned if event.kind == "flash"])
    pairs, events = _with_cuts(pairs, scanned)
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


def _without_flashes(pairs: Sequence[Pair], flashes: Sequence[Event]) -> list[Pair]:
    """What a flash spoils is read from the nearest pair that it leaves alone."""
    times = [pairs[0].start, *(pair.end for pair in pairs)]
    bad = {
        frame
        for _, start, end in flashes
        for frame in range(bisect_left(times, start), bisect_left(times, end))
    }

    def nearest_clean(index: int, *, lag: int) -> Pair:
        """Neither of its frames is bad, nor the one `lag` frames before its second."""
        for distance in range(MAX_BORROWED_PAIRS):
            for other in (index + distance, index - distance):
                frames = {other, other + 1, max(0, other + 1 - lag)}
                if 0 <= other < len(pairs) and bad.isdisjoint(frames):
                    return pairs[other]
        return pairs[index]

    if not bad:
        return list(pairs)
    return [
        replace(
            nearest_clean(index, lag=1),
            start=pair.start,
            end=pair.end,
            slow_change=nearest_clean(index, lag=SLOW_CHANGE_LAG).slow_change,
        )
        for index, pair in enumerate(pairs)
    ]


def _with_cuts(pairs: Sequence[Pair], scanned: Sequence[Event]) -> tuple[list[Pair], list[Event]]:
    """The pairs, marked where they span two shots, and the events in order, with the hard cuts."""
    starts, ends = [pair.start for pair in pairs], [pair.end for pair in pairs]
    across = {
        pair
        for kind, start, end in scanned
        if kind == "dissolve"
        for pair in pairs[bisect_left(ends, start) : bisect_left(starts, end)]
    }
    cuts = []
    for cut in find_cuts(pairs):
        if across.isdisjoint(cut):
            seconds = (cut[0].start + cut[-1].end) / 2
            cuts.append(Event("cut", seconds, seconds))
        across.update(cut)

    def is_part_of_cut(event: Event) -> bool:
        pair = pairs[min(bisect_left(ends, event.start), len(pairs) - 1)]
        return event.kind == "join" and pair in across

    events = [*cuts, *(event for event in scanned if not is_part_of_cut(event))]
    marked = [replace(p, across_cut=True, step=IDENTITY_STEP) if p in across else p for p in pairs]
    return marked, sorted(events, key=attrgetter("start"))


def _saturated(pair: Pair) -> Pair:
    """What was too fast to follow counts as the top of the scale, so it never ranks as frozen."""
    if verdict.lost_picture(pair):
        return replace(pair, camera_speed=max(pair.camera_speed, scale.camera_speed(scale.HIGHEST)))
    if verdict.lost_object(pair):
        return replace(pair, object_speed=max(pair.object_speed, scale.object_speed(scale.HIGHEST)))
    return pair
