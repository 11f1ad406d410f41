"""Whether Motion Smoothness ranks real clips above the same clips made jerky."""

from collections.abc import Callable
from functools import partial
from statistics import median

from torch import Tensor
from tqdm import tqdm

from ..motion.frames import with_times
from ..motion.smoothness import Smoothness
from ..training.synthetic import faults
from .clips import labelled_clips
from .printing import count_true, print_table

FEWEST_FRAMES = 3  # the score interpolates a frame from its two neighbours
FAULTS: dict[str, Callable[[Tensor], Tensor]] = {
    "shaken by up to 1%": faults.shake,
    "each frame held twice": partial(faults.stutter, hold=2),
    "each frame held three times": partial(faults.stutter, hold=3),
}


def run(frames: int) -> None:
    moving = [clip for clip in labelled_clips("blind") if clip.object_level or clip.camera_level]
    clips = (clip.load() for clip in tqdm(moving, unit="clip", leave=False))
    by_clip = [score_drops(clip.frames[: max(FEWEST_FRAMES, frames)], clip.fps) for clip in clips]
    rows = [
        (name, count_true(drop > 0 for drop in drops), f"{median(drops):.4f}")
        for name, *drops in zip(FAULTS, *by_clip, strict=True)
    ]
    title = f"Motion Smoothness of {len(moving)} real generations in which something moves"
    print_table(title, ("", "scores lower", "median drop"), rows)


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
