"""The meter's events: those put into real clips, and false ones in the untouched clips."""

import random
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import chain, cycle, islice, pairwise
from pathlib import Path

from torch import Tensor

from ...motion.meter import Measurement, measure
from ...training.synthetic import faults
from ..clips import RealClip, load_video, videos_in_turn
from ..tables import Row, Rows
from .event_cases import KINDS, MOTION_SECONDS, EventCase, EventDrawer, changed_share
from .known import TIME_TOLERANCE, is_among

SIDE = 256  # pixels
CASE_SECONDS, WHOLE_SECONDS = 4, 10  # of a clip that is given an event, and of an untouched one
MIN_SECONDS = 2  # a shorter clip has no room for an event
CRF = 18, 26
STILL_SHARE = 0.005  # of the pixels: if fewer change visibly in `MOTION_SECONDS`, nothing moves
DETECTORS = "Content", "Adaptive", "Histogram", "Hash", "Threshold"  # PySceneDetect's


def events(folder: Path, each: int, seed: int) -> Rows:
    paths = videos_in_turn(folder)
    clips = [load_video(path, side=SIDE, seconds=CASE_SECONDS) for path in paths[: 2 * each]]
    clips = [clip for clip in clips if clip.lasts(MIN_SECONDS)]
    if len(clips) < 2:
        raise ValueError(f"Events need two clips or more, each of {MIN_SECONDS} s or longer.")
    for kind in KINDS:
        for clip, case in islice(_draw(kind, clips, seed), each):
            yield from _put_in(kind, clip, case)
    for path in paths:
        yield from _untouched(load_video(path, side=SIDE, seconds=WHOLE_SECONDS))


def _draw(kind: str, clips: Sequence[RealClip], seed: int) -> Iterator[tuple[RealClip, EventCase]]:
    """Cases that have been through H.264. The clips take turns, and each is tried twice at most."""
    rng, index = random.Random(f"{kind} {seed}"), 0
    for clip, other in islice(pairwise(cycle(clips)), 2 * len(clips)):
        if case := getattr(EventDrawer(clip, other, rng, index), kind)():
            frames = faults.compress(case.frames, clip.fps, rng.randint(*CRF))
            yield clip, case._replace(frames=frames)
            index += 1


def _put_in(kind: str, clip: RealClip, case: EventCase) -> Rows:
    motion, start, end = measure(case.frames, clip.fps), case.start / clip.fps, case.stop / clip.fps
    spans = ((event.start, event.end) for event in motion.events if event.kind == kind)
    is_flash = kind == "flash"
    figures = {
        "both ends within 0.2 s": is_among((start, end), spans),
        "called a cut": motion.verdict == "cut",
        "verdict as without it": (
            motion.verdict == measure(clip.frames, clip.fps).verdict if is_flash else None
        ),
    }
    yield Row(kind, figures)
    if case.variant:
        yield Row(f"{kind}, {case.variant}", figures)
    if kind in ("cut", "dissolve"):
        for name, cuts in _all_cuts(motion, case.frames, clip.fps):
            is_found = any(start - TIME_TOLERANCE <= cut <= end + TIME_TOLERANCE for cut in cuts)
            yield Row(name, {f"a cut reported in a {kind}": is_found})


def _untouched(clip: RealClip) -> Rows:
    motion = measure(clip.frames, clip.fps)
    real = [e for e in motion.events if e.kind == "stall" and _is_still(clip, e.start, e.end)]
    false = {event.kind for event in motion.events if event not in real}
    for name, is_found in {
        **{f"a false {kind}": kind in false for kind in KINDS},
        "any false event": bool(false),
        "a stall that pixels confirm": bool(real),
    }.items():
        yield Row(name, {"untouched clips": is_found})
    for name, cuts in _all_cuts(motion, clip.frames, clip.fps):
        yield Row(name, {"a cut reported in an untouched clip": bool(cuts)})


def _is_still(clip: RealClip, start: float, end: float) -> bool:
    """Generations do stall. This checks one without the meter: hardly a pixel changes in it."""
    first, last = round(start * clip.fps), round(end * clip.fps)
    frames = range(first, last + 1, max(1, round(MOTION_SECONDS * clip.fps)))
    return all(changed_share(clip, *pair) < STILL_SHARE for pair in pairwise(frames))


def _all_cuts(
    motion: Measurement, frames: Tensor, fps: float
) -> Iterator[tuple[str, Sequence[float]]]:
    """In seconds: the meter's, and those of PySceneDetect at its defaults, if it is installed."""
    yield "the meter", motion.cuts
    if not find_spec("scenedetect"):
        return
    from scenedetect import FrameTimecode, detectors

    pictures = faults.to_bytes(frames.flip(-1)).numpy()  # BGR
    times = [FrameTimecode(index, float(fps)) for index in range(len(pictures))]
    for name in DETECTORS:
        detector = getattr(detectors, f"{name}Detector")()
        cuts = list(chain.from_iterable(map(detector.process_frame, times, pictures)))
        cuts += detector.post_process(times[-1])
        yield f"PySceneDetect, {name}", [cut.seconds for cut in cuts]
