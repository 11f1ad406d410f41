"""`fix_flashes` on real clips with a flash or a join put in, against the clips without it."""

import random
from itertools import pairwise

import cv2
import numpy as np

from ...motion.repair import RepairSettings
from ...training.synthetic.faults import to_bytes
from ..meter.event_cases import EventCase, EventDrawer
from ..opencv import Array, ByteFrames, flow
from ..tables import Row, Rows
from .inputs import Inputs
from .methods import filter_frames, repair_frames

SIDE, SECONDS, MIN_SECONDS = 192, 3.0, 2.5  # pixels, and seconds
MIN_GONE = 0.8  # of the squared error
FILTERS = {"flash": "deflicker", "join": "mpdecimate,deflicker"}
SETTINGS = RepairSettings(trim_frozen=False, fix_flashes=True)


def flashes(inputs: Inputs) -> Rows:
    """The faults are those of the meter's benchmark. One that the meter misses counts as a miss."""
    rng = random.Random(0)
    for index, clip in enumerate(inputs.clips(SIDE, SECONDS, lambda c: c.lasts(MIN_SECONDS))):
        original, fps = clip.pixels.numpy(), clip.fps
        # People and other clips take turns, so each variant is drawn for two in a row.
        turn = index // 2
        flash = EventDrawer(clip, clip, rng, turn).flash()
        join = EventDrawer(clip, clip, rng, turn).join()
        join = join or EventDrawer(clip, clip, rng, turn + 1).join()
        assert join  # Only the variant "doubled" can be impossible.
        for kind, case in {"flash": flash, "join": join}.items():
            faulty = to_bytes(case.frames).numpy()
            ours = repair_frames(faulty, fps, SETTINGS)
            results = {"ours": ours, FILTERS[kind]: filter_frames(faulty, fps, FILTERS[kind])}
            for name, result in results.items():
                gone = 1 - _error(case, result, original) / _error(case, faulty, original)
                figures = {f"{MIN_GONE:.0%} of the error gone": gone >= MIN_GONE, "median": gone}
                yield Row(f"{kind}, {name}", figures)
            yield Row("our result", {"left alone": repair_frames(ours, fps, SETTINGS) is ours})
        yield Row("original", {"left alone": repair_frames(original, fps, SETTINGS) is original})


def _error(case: EventCase, frames: ByteFrames, original: ByteFrames) -> float:
    """The squared error. Frames that were cut off an end count as if the nearest were held.

    A step in position is eased, not undone, so its error is that of the picture's shifts.
    """
    missing = max(0, len(original) - len(frames)) if case.start == 0 else 0
    frames = frames[np.clip(np.arange(len(original)) - missing, 0, len(frames) - 1)]
    if case.variant == "position":
        return float(np.square(_shifts(frames) - _shifts(original)).sum())
    return sum(cv2.norm(*pair, cv2.NORM_L2SQR) for pair in zip(frames, original, strict=True))


def _shifts(frames: ByteFrames) -> Array:
    """(T - 1, 2): the median flow from each frame to the next, in pixels."""
    return np.array([np.median(flow(*pair, coarse=True), (0, 1)) for pair in pairwise(frames)])
