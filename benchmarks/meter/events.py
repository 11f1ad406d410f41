"""The meter's events: those put into real clips, and false ones in the untouched clips."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import chain, cycle, islice, pairwise
from pathlib import Path

from torch import Tensor
from tqdm import tqdm

from ...motion.meter import Event, Measurement, measure
from ...motion.meter.events.event import EventKind
from ...training.synthetic import faults
from ..clips import RealClip, load_video, videos_in_turn
from ..printing import count_true, print_table
from .event_cases import KINDS, MOTION_SECONDS, EventCase, EventDrawer, changed_share

SIDE = 192  # pixels
CASE_SECONDS, WHOLE_SECONDS = 4, 10  # of a clip that is given an event, and of an untouched one
MIN_SECONDS = 2  # a shorter clip has no room for an event
CRF = 18, 26
TOLERANCE = 0.2 + 1e-6  # seconds
STILL_SHARE = 0.005  # of the pixels: if fewer change visibly in `MOTION_SECONDS`, nothing moves
DETECTORS = "Content", "Adaptive", "Histogram", "Hash", "Threshold"  # PySceneDetect's


def report_events(folder: Path, each: int, seed: int) -> None:
    paths = videos_in_turn(folder)
    _report_added_events(paths, each, seed)
    _report_untouched_clips(paths)


def _report_added_events(paths: Sequence[Path], each: int, seed: int) -> None:
    clips = [load_video(path, side=SIDE, seconds=CASE_SECONDS) for path in paths[: 2 * each]]
    clips = [clip for clip in clips if len(clip.pixels) >= MIN_SECONDS * clip.fps]
    if len(clips) < 2:
        raise ValueError(f"Events need two clips or more, each of {MIN_SECONDS} s or longer.")
    rows, found_by = [], defaultdict[str, dict[str, list[bool]]](lambda: defaultdict(list))
    for kind in KINDS:
        checks = defaultdict(list)
        for case, fps in tqdm(_cases(kind, clips, each, seed), kind, each, leave=False):
            motion = measure(case.frames, fps)
            for name in (kind, f"  {case.variant}"):
                checks[name].append(_checks(case.truth, motion, fps))
            if kind in ("cut", "dissolve"):
                for name, cuts in _all_cuts(motion, case.frames, fps).items():
                    found_by[name][kind].append(any(_is_within(case.truth, cut) for cut in cuts))
        for name in sorted(checks, key=lambda name: (name != kind, name)):
            rows.append((name, *map(count_true, zip(*checks[name], strict=True))))
    header = "", "both ends within 0.2 s", "to the frame", "called a cut"
    print_table(f"Events put into {len(clips)} clips, through H.264", header, rows)
    rows = [(name, *map(count_true, kinds.values())) for name, kinds in found_by.items()]
    print_table("A cut reported within 0.2 s of it", ("", "cut", "dissolve"), rows)


def _cases(
    kind: EventKind, clips: Sequence[RealClip], count: int, seed: int
) -> Iterator[tuple[EventCase, float]]:
    """`count` cases and their rates. The clips take turns, and each is used at most twice."""
    rng, index = random.Random(f"{kind} {seed}"), 0
    for clip, other in islice(pairwise(cycle(clips)), 2 * len(clips)):
        if case := KINDS[kind](EventDrawer(clip, other, rng, index)):
            frames = faults.compress(case.frames, clip.fps, rng.randint(*CRF))
            yield case._replace(frames=frames), clip.fps
            index += 1
        if index == count:
            return


def _checks(truth: Event, motion: Measurement, fps: float) -> tuple[bool, bool, bool]:
    errors = [
        max(abs(start - truth.start), abs(end - truth.end))
        for kind, start, end in motion.events
        if kind == truth.kind
    ]
    error = min(errors, default=float("inf"))
    return error <= TOLERANCE, error < 0.5 / fps, motion.verdict == "cut"


def _is_within(event: Event, seconds: float) -> bool:
    return event.start - TOLERANCE <= seconds <= event.end + TOLERANCE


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
    rows = [(kind, count_true(kind in found for found in kinds)) for kind in KINDS]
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
