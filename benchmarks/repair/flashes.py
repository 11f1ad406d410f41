"""`fix_flashes` on real clips with a flash or a join put in, against the clips without it."""

import random
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import numpy.typing as npt
from tqdm import tqdm

from ...motion.repair import RepairSettings
from ...training.synthetic.faults import to_bytes
from ..meter.event_cases import EventCase, EventDrawer
from ..printing import count_true, print_table
from .in_memory import filter_frames, repair_frames
from .inputs import Clips
from .judge import ByteFrames

SIDE, SECONDS, MIN_SECONDS = 192, 3.0, 2.5  # pixels, and seconds
MIN_GONE = 0.8  # of the squared error
FILTERS = {"flash": "deflicker", "join": "mpdecimate,deflicker"}
SETTINGS = RepairSettings(trim_frozen=False, fix_flashes=True)


def report_flashes(clips: Clips, folder: Path) -> None:
    """The faults are those of the meter's benchmark. One that the meter misses counts as a miss."""
    rng, shares = random.Random(0), defaultdict(list)
    is_final, is_untouched = [], []
    chosen = clips.load(SIDE, SECONDS, lambda clip: len(clip.pixels) >= MIN_SECONDS * clip.fps)
    for index, (_, clip) in enumerate(tqdm(chosen, unit="clip", leave=False)):
        original, fps = clip.pixels.numpy(), clip.fps
        # People and other clips take turns, so each variant is drawn for two in a row.
        turn = index // 2
        flash = EventDrawer(clip, clip, rng, turn).flash()
        joins = (EventDrawer(clip, clip, rng, later).join() for later in (turn, turn + 1))
        for case in filter(None, (flash, next(filter(None, joins), None))):
            kind, faulty = case.truth.kind, to_bytes(case.frames).numpy()
            ours = repair_frames(faulty, fps, SETTINGS)
            ffmpegs = filter_frames(faulty, fps, FILTERS[kind], folder)
            before, *after = (_error(case, each, original) for each in (faulty, ours, ffmpegs))
            for variant in ("", case.variant):
                shares[kind, variant].append([1 - error / before for error in after])
            is_final.append(repair_frames(ours, fps, SETTINGS) is ours)
        is_untouched.append(repair_frames(original, fps, SETTINGS) is original)

    rows = []
    for (name, variant), group in sorted(shares.items()):
        cells = [(count_true(each >= MIN_GONE), np.median(each)) for each in np.transpose(group)]
        rows.append((f"  {variant}" if variant else name, *cells[0], *cells[1]))
    header = "", "ours", "median share", "ffmpeg", "median share"
    print_table(f"Clips with {MIN_GONE:.0%} of the squared error gone", header, rows)
    print("Unchanged by a second repair:", count_true(is_final))
    print("Originals left untouched:", count_true(is_untouched))


def _error(case: EventCase, frames: ByteFrames, original: ByteFrames) -> float:
    """The squared error. Frames that were cut off an end count as if the nearest were held.

    A step in position is eased, not undone, so its error is that of the picture's shifts.
    """
    missing = max(0, len(original) - len(frames)) if case.truth.start == 0 else 0
    frames = frames[np.clip(np.arange(len(original)) - missing, 0, len(frames) - 1)]
    if case.variant == "position":
        return float(np.square(_shifts(frames) - _shifts(original)).sum())
    return sum(cv2.norm(*pair, cv2.NORM_L2SQR) for pair in zip(frames, original, strict=True))


def _shifts(frames: ByteFrames) -> npt.NDArray[np.float64]:
    """(T - 1, 2): the median DIS flow from each frame to the next, in pixels."""
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    return np.array([np.median(dis.calc(a, b, None), axis=(0, 1)) for a, b in pairwise(greys)])
