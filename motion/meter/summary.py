"""From a clip's pairs to its scores, verdict and events."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from .. import scale
from . import verdict
from .events.cuts import find_cuts
from .events.event import Event
from .measurement import Measurement
from .pairs import IDENTITY_STEP, Pair

MAX_SKIPPED = 0.3  # the share of a clip's time that may be left unscored as untrackable
MIN_AMBIGUITY = 0.5  # the mean `Pair.ambiguity` over which a clip is called ambiguous


def summarise(pairs: Sequence[Pair], scanned: Sequence[Event] = ()) -> Measurement:
    """`scanned` are the events that an `EventScanner` found in the same clip."""
    cuts = find_cuts(pairs)
    across_cuts = {pair for cut in cuts for pair in cut}
    pairs = [
        replace(pair, across_cut=True, step=IDENTITY_STEP) if pair in across_cuts else pair
        for pair in pairs
    ]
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
    cut_times = tuple((cut[0].start + cut[-1].end) / 2 for cut in cuts)
    events = [
        *scanned,
        *(Event("cut", seconds, seconds) for seconds in cut_times),
        *(Event("stall", *stretch) for stretch in frozen if stretch.start > pairs[0].start),
    ]
    return Measurement(
        object_motion=scale.object_intensity(object_speed),
        camera_motion=scale.camera_intensity(camera_speed),
        object_speed=object_speed,
        camera_speed=camera_speed,
        verdict=label,
        subject_moves=moves,
        camera_move=verdict.name_camera_move(scored),
        cuts=cut_times,
        frozen=frozen,
        ambiguous=verdict.time_average(scored, lambda pair: pair.ambiguity) > MIN_AMBIGUITY,
        dynamic_degree=verdict.dynamic_degree(pairs),
        pairs=tuple(pairs),
        events=tuple(sorted(events, key=attrgetter("start"))),
    )


def _saturated(pair: Pair) -> Pair:
    """What was too fast to follow counts as the top of the scale, so it never ranks as frozen."""
    if verdict.lost_picture(pair):
        return replace(pair, camera_speed=max(pair.camera_speed, scale.camera_speed(scale.HIGHEST)))
    if verdict.lost_object(pair):
        return replace(pair, object_speed=max(pair.object_speed, scale.object_speed(scale.HIGHEST)))
    return pair
