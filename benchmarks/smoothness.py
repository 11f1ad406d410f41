"""Whether Motion Smoothness ranks real clips above the same clips made jerky."""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from ..motion.frames import with_times
from ..motion.metrics import Smoothness
from ..training.synthetic import faults
from .clips import LabelledClip, labelled_clips
from .tables import Row, print_tables

FEWEST_FRAMES = 3  # the score interpolates a frame from its two neighbours
FAULTS: dict[str, Callable[[Tensor], Tensor]] = {
    "shaken by up to 1%": faults.shake,
    "each frame held twice": partial(faults.stutter, hold=2),
    "each frame held three times": partial(faults.stutter, hold=3),
}


def run(frames: int) -> None:
    moving = [clip for clip in labelled_clips("blind") if clip.object_level or clip.camera_level]
    rows = (
        Row(name, {"scores lower": drop > 0, "median drop": drop})
        for clip in map(LabelledClip.load, moving)
        for name, drop in zip(
            FAULTS, score_drops(clip.frames[: max(FEWEST_FRAMES, frames)], clip.fps), strict=True
        )
    )
    print_tables("Motion Smoothness of real generations in which something moves", rows)


def score_drops(frames: Tensor, fps: float) -> list[float]:
    """How much lower the clip scores with each of FAULTS."""
    original = smoothness(frames, fps)
    return [original - smoothness(fault(frames), fps) for fault in FAULTS.values()]


def smoothness(frames: Tensor, fps: float) -> float:
    metric = Smoothness()
    for seconds, frame in with_times(frames, fps):
        metric.add(seconds, frame)
    score = metric.result()
    assert score is not None
    return score
