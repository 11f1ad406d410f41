"""Real generations with model-made motion labels. The clips install with ComfyUI's templates."""

import importlib.util
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageSequence
from torch import Tensor

LABELS = Path(__file__).with_name("motion_labels.json")
LEVELS = ("none", "slight", "strong")


@dataclass(frozen=True)
class LabelledClip:
    path: Path
    fps: float
    object_level: int  # an index into LEVELS
    camera_level: int
    shows: str

    def frames(self) -> Tensor:
        """(T, H, W, 3) in 0..1."""
        with Image.open(self.path) as image:
            pictures = [np.asarray(page.convert("RGB")) for page in ImageSequence.Iterator(image)]
        return torch.from_numpy(np.stack(pictures)) / 255


def labelled_clips() -> list[LabelledClip]:
    return [
        LabelledClip(
            _installed(entry["path"]),
            entry["fps"],
            LEVELS.index(entry["object"]),
            LEVELS.index(entry["camera"]),
            entry["shows"],
        )
        for entry in json.loads(LABELS.read_text(encoding="utf-8"))["clips"]
    ]


def _installed(relative: str) -> Path:
    package, inside = relative.split("/", 1)
    spec = importlib.util.find_spec(package)
    if spec and spec.origin and (path := Path(spec.origin).parent / inside).is_file():
        return path
    raise ValueError(
        f"The labelled clip {relative} is not installed. "
        "Run: pip install comfyui-workflow-templates==0.11.27"
    )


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
