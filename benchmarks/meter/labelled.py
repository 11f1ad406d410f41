"""Real generations with model-made motion labels, in a half to tune on and a blind half."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

from torch import Tensor

from .clips import Clip, load_clip

LABELS = Path(__file__).parents[1] / "motion_labels.json"
LEVELS = ("none", "slight", "strong")
HALVES = ("blind", "tuning")
SECONDS = 3  # the labels are of this much of each clip
SIDE, FPS = 256, 15


@dataclass(frozen=True)
class Source:
    name: str
    object_level: int | None  # an index into LEVELS; None where the frames do not tell
    camera_level: int | None
    tags: frozenset[str]  # the labels' file explains them
    shows: str

    def load(self) -> Clip:
        clip = load_clip(self.name, side=SIDE, fps=FPS)
        return Clip(clip.frames[: round(SECONDS * clip.fps) + 1], clip.fps)


@dataclass(frozen=True)
class LabelledClip:
    """A source of one shot, labelled on both axes, at its own size and rate."""

    name: str
    fps: float
    object_level: int
    camera_level: int
    shows: str

    def frames(self) -> Tensor:
        """(T, H, W, 3) in 0..1."""
        return load_clip(self.name).frames[: round(SECONDS * self.fps) + 1]


def sources(half: str) -> list[Source]:
    level = {name: index for index, name in enumerate(LEVELS)}.get
    return [
        Source(e["name"], level(e["object"]), level(e["camera"]), frozenset(e["tags"]), e["shows"])
        for e in json.loads(LABELS.read_text(encoding="utf-8"))["clips"]
        if e["half"] == half
    ]


def labelled_clips(half: str = "tuning") -> list[LabelledClip]:
    return [
        LabelledClip(
            e["name"], e["fps"], LEVELS.index(e["object"]), LEVELS.index(e["camera"]), e["shows"]
        )
        for e in json.loads(LABELS.read_text(encoding="utf-8"))["clips"]
        if e["half"] == half and e["object"] and e["camera"]
    ]


def pairs_ranked_right(levels: Sequence[float], scores: Sequence[float]) -> float:
    """Of the pairs whose labels differ, the share that the scores order alike. A tie is wrong."""
    right = [
        low_score < high_score
        for (low, low_score), (high, high_score) in permutations(
            zip(levels, scores, strict=True), 2
        )
        if low < high
    ]
    return sum(right) / len(right)
