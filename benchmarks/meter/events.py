"""The meter's events: those put into real clips, and false ones in the untouched clips."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from itertools import chain, cycle, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from torch import Tensor
from tqdm import tqdm

from ...motion.meter import Event, Measurement, measure
from ...motion.meter.events.event import EventKind
from ...training.synthetic import faults
from ..clips import RealClip, load_video, videos_in_turn
from ..printing import count_true, print_table
from .event_cases import KINDS, MOTION_SECONDS, EventDrawer, changed_share

SIDE = 256  # pixels
CASE_SECONDS, WHOLE_SECONDS = 4, 10  # of a clip that is given an event, and of an untouched one
MIN_SECONDS = 2  # a shorter clip has no room for an event
CRF = 18, 26
TOLERANCE = 0.2 + 1e-6  # seconds
STILL_SHARE = 0.005  # of the pixels: if fewer change visibly in `MOTION_SECONDS`, nothing moves
DETECTORS = "Content", "Adaptive", "Histogram", "Hash", "Threshold"  # PySceneDetect's


class Outcome(NamedTuple):
    truth: Event
    variant: str
    source: RealClip
    motion: Measurement
    cuts: dict[str, Sequence[float]]  # by detector; only for a cut or a dissolve

    def checks(self) -> tuple[bool, bool, bool]:
        errors = [
            max(abs(start - self.truth.start), abs(end - self.truth.end))
            for kind, start, end in self.motion.events
            if kind == self.truth.kind
        ]
        error = min(errors, default=math.inf)
        return error <= TOLERANCE, error < 0.5 / self.source.fps, self.motion.verdict == "cut"

    def is_found_by(self, detector: str) -> bool:
        start, end = self.truth.start - TOLERANCE, self.truth.end + TOLERANCE
        return any(start <= seconds <= end for seconds in self.cuts[detector])


def report_events(folder: Path, each: int, seed: int) -> None:
    paths = videos_in_turn(folder)
    clips = [load_video(path, side=SIDE, seconds=CASE_SECONDS) for path in paths[: 2 * each]]
    clips = [clip for clip in clips if len(clip.pixels) >= MIN_SECONDS * clip.fps]
    if len(clips) < 2:
        raise ValueError(f"Events need two clips or more, each of {MIN_SECONDS} s or longer.")
    outcomes = {
        kind: list(tqdm(islice(_outcomes(kind, clips, seed), each), kind, each, leave=False))
        for kind in KINDS
    }
    _print_found(outcomes)
    _print_detectors(outcomes["cut"], outcomes["dissolve"])
    _print_effect_of_flashes(outcomes["flash"])
    _report_untouched_clips(paths)


def _outcomes(kind: EventKind, clips: Sequence[RealClip], seed: int) -> Iterator[Outcome]:
    """The clips take turns, and each is tried twice at most."""
    rng, index = random.Random(f"{kind} {seed}"), 0
    for clip, other in islice(pairwise(cycle(clips)), 2 * len(clips)):
        if case := KINDS[kind](EventDrawer(clip, other, rng, index)):
            frames = faults.compress(case.frames, clip.fps, rng.randint(*CRF))
            motion = measure(frames, clip.fps)
            cuts = _all_cuts(motion, frames, clip.fps) if kind in ("cut", "dissolve") else {}
            yield Outcome(case.truth, case.variant, clip, motion, cuts)
            index += 1


def _print_found(outcomes: Mapping[EventKind, Sequence[Outcome]]) -> None:
    def row(name: str, group: Sequence[Outcome]) -> tuple[str, ...]:
        return name, *(count_true(each.checks()[column] for each in group) for column in range(3))

    rows = []
    for kind, group in outcomes.items():
        rows.append(row(kind, group))
        for variant in sorted({each.variant for each in group} - {""}):
            rows.append(row(f"  {variant}", [each for each in group if each.variant == variant]))
    header = "", "both ends within 0.2 s", "to the frame", "called a cut"
    print_table("Events put into real clips, through H.264", header, rows)


def _print_detectors(*groups: Sequence[Outcome]) -> None:
    rows = [
        (name, *(count_true(each.is_found_by(name) for each in group) for group in groups))
        for name in groups[0][0].cuts
    ]
    print_table("A cut reported in it, or within 0.2 s", ("", "cut", "dissolve"), rows)


def _print_effect_of_flashes(outcomes: Sequence[Outcome]) -> None:
    both = [(each.motion, measure(each.source.frames, each.source.fps)) for each in outcomes]
    checks = {
        "verdict": (a.verdict == b.verdict for a, b in both),
        "object within 0.5": (abs(a.object_motion - b.object_motion) <= 0.5 for a, b in both),
        "camera within 0.5": (abs(a.camera_motion - b.camera_motion) <= 0.5 for a, b in both),
    }
    rows = [(name, count_true(passed)) for name, passed in checks.items()]
    print_table("With a flash, as without it", ("", "clips"), rows)


def _report_untouched_clips(paths: Sequence[Path]) -> None:
    kinds, with_cuts = [], defaultdict(list)
    for path in tqdm(paths, "untouched", leave=False):
        clip = load_video(path, side=SIDE, seconds=WHOLE_SECONDS)
        frames = clip.frames
        motion = measure(frames, clip.fps)
        kinds.append({"real" if _is_real_stall(clip, e) else e.kind for e in motion.events})
        for name, cuts in _all_cuts(motion, frames, clip.fps).items():
            with_cuts[name].append(bool(cuts))
        if motion.events:
            tqdm.write(f"{path.name}: {', '.join(event.describe() for event in motion.events)}")
    rows: list[tuple[str, str]] = [
        (kind, count_true(kind in found for found in kinds)) for kind in KINDS
    ]
    rows += [
        ("any of these", count_true(bool(found - {"real"}) for found in kinds)),
        ("besides, a stall that pixels confirm", count_true("real" in found for found in kinds)),
    ]
    print_table("Events in untouched single shots", ("", "clips"), rows)
    rows = [(name, count_true(found)) for name, found in with_cuts.items()]
    print_table("Cuts in untouched single shots", ("", "clips"), rows)


def _is_real_stall(clip: RealClip, event: Event) -> bool:
    """Generations do stall. This checks one without the meter: hardly a pixel changes in it."""
    if event.kind != "stall":
        return False
    first, last = round(event.start * clip.fps), round(event.end * clip.fps)
    frames = range(first, last + 1, max(1, round(MOTION_SECONDS * clip.fps)))
    return all(changed_share(clip, *pair) < STILL_SHARE for pair in pairwise(frames))


def _all_cuts(motion: Measurement, frames: Tensor, fps: float) -> dict[str, Sequence[float]]:
    """In seconds: the meter's, and those of PySceneDetect at its defaults, if it is installed."""
    found: dict[str, Sequence[float]] = {"the meter": motion.cuts}
    if not find_spec("scenedetect"):
        return found
    from scenedetect import FrameTimecode, detectors

    pictures = faults.to_bytes(frames.flip(-1)).numpy()  # BGR
    times = [FrameTimecode(index, float(fps)) for index in range(len(pictures))]
    for name in DETECTORS:
        detector = getattr(detectors, f"{name}Detector")()
        cuts = list(chain.from_iterable(map(detector.process_frame, times, pictures)))
        cuts += detector.post_process(times[-1])
        found[f"PySceneDetect, {name}"] = [cut.seconds for cut in cuts]
    return found
