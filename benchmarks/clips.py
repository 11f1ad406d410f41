"""Real generated videos: those in a folder, and the labelled previews of ComfyUI's templates."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import chain, groupby, islice, permutations, zip_longest
from pathlib import Path
from typing import TypeVar

import av
import numpy as np
import torch
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageSequence
from torch import Tensor

from ..media.video import find_videos
from .tables import by_axis

T = TypeVar("T")

MEDIA_PACKAGES = ("api", "assets_01", "image", "other", "video")
LABELS = Path(__file__).with_name("motion_labels.json")
LEVELS = {"none": 0, "slight": 1, "strong": 2}
HALVES = ("blind", "tuning")
LABELLED_SECONDS = 3  # the labels describe this much of each clip


@dataclass(frozen=True)
class RealClip:
    pixels: Tensor  # (T, H, W, 3) uint8
    fps: float
    name: str = ""

    @property
    def frames(self) -> Tensor:
        """In 0..1."""
        return self.pixels / 255

    def lasts(self, seconds: float) -> bool:
        return len(self.pixels) >= seconds * self.fps


def videos_by_subfolder(folder: Path) -> list[list[Path]]:
    """The videos at any depth, shuffled by a hash of the name."""
    paths = sorted(find_videos([folder]), key=lambda p: (p.parent, zlib.crc32(p.name.encode())))
    return [list(group) for _, group in groupby(paths, key=lambda path: path.parent)]


def in_turn(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """One from each group, and round again."""
    return filter(None, chain.from_iterable(zip_longest(*groups)))


def videos_in_turn(folder: Path) -> list[Path]:
    return list(in_turn(videos_by_subfolder(folder)))


def load_video(path: Path, *, side: int, seconds: float, fps: float | None = None) -> RealClip:
    """A file's opening, at even sizes with a short `side`, and subsampled to about `fps`."""
    with av.open(str(path), "r") as container:
        stream, scaler = container.streams.video[0], VideoReformatter()
        rate = float(stream.guessed_rate or 0)
        step = max(1, round(rate / (fps or rate)))
        size = stream.codec_context.width, stream.codec_context.height
        width, height = (2 * round(length * side / min(size) / 2) for length in size)
        pictures = [
            scaler.reformat(frame, width, height, "rgb24", interpolation="AREA").to_ndarray()
            for frame in islice(container.decode(stream), 0, round(seconds * rate) + 1, step)
        ]
    return RealClip(torch.from_numpy(np.stack(pictures)), rate / step, path.stem)


def load_clip(name: str, *, side: int | None = None, fps: float | None = None) -> RealClip:
    """A preview such as "api_veo3-1", resized to a short `side` and subsampled to about `fps`."""
    pictures, seconds = [], 0.0
    with Image.open(_find(name)) as image:
        for page in ImageSequence.Iterator(image):
            pictures.append(page.convert("RGB"))
            seconds += page.info["duration"] / 1000
        factor = (side or min(image.size)) / min(image.size)
        size = round(image.width * factor), round(image.height * factor)
    rate = len(pictures) / seconds
    step = max(1, round(rate / (fps or rate)))
    resized = [each.resize(size, Image.Resampling.BILINEAR) for each in pictures[::step]]
    return RealClip(torch.from_numpy(np.array(resized)), rate / step, name)


def _find(name: str) -> Path:
    for package in MEDIA_PACKAGES:
        spec = find_spec(f"comfyui_workflow_templates_media_{package}")
        if spec and spec.origin:
            path = Path(spec.origin).with_name("templates") / f"{name}.webp"
            if path.is_file():
                return path
    raise ValueError(
        f"The real clip {name} is not installed. "
        "Run: pip install comfyui-workflow-templates==0.11.27"
    )


@dataclass(frozen=True)
class LabelledClip:
    """An entry of the labels' file, which explains the levels and the tags."""

    name: str
    fps: float
    object_level: int | None  # of LEVELS; None where the frames do not tell
    camera_level: int | None
    tags: frozenset[str]
    shows: str

    @property
    def has_both_levels(self) -> bool:
        return self.object_level is not None and self.camera_level is not None

    def load(self) -> RealClip:
        """The labelled seconds, at 256 pixels on the short side and about 15 fps."""
        clip = load_clip(self.name, side=256, fps=15)
        return _labelled_part(clip.pixels, clip.fps)

    def load_full_size(self) -> RealClip:
        return _labelled_part(load_clip(self.name).pixels, self.fps)


def _labelled_part(pixels: Tensor, fps: float) -> RealClip:
    return RealClip(pixels[: round(LABELLED_SECONDS * fps) + 1].clone(), fps)


def labelled_clips(half: str) -> list[LabelledClip]:
    """The model-labelled clips of one of HALVES."""
    return [
        LabelledClip(
            name=entry["name"],
            fps=entry["fps"],
            object_level=LEVELS.get(entry["object"]),
            camera_level=LEVELS.get(entry["camera"]),
            tags=frozenset(entry["tags"]),
            shows=entry["shows"],
        )
        for entry in json.loads(LABELS.read_text(encoding="utf-8"))["clips"]
        if entry["half"] == half
    ]


def ranking_accuracy(
    clips: Sequence[LabelledClip], scores: Sequence[Sequence[float]]
) -> dict[str, object]:
    """`pairs_ranked_right` for object and for camera motion, given both scores of each clip."""
    levels = [clip.object_level for clip in clips], [clip.camera_level for clip in clips]
    shares = map(pairs_ranked_right, levels, zip(*scores, strict=True))
    return by_axis("pairs ranked right:", (f"{share:.1%}" for share in shares))


def pairs_ranked_right(levels: Sequence[int | None], scores: Sequence[float]) -> float:
    """Of the pairs whose labels differ, the share that the scores order alike. A tie is wrong."""
    known = [(level, s) for level, s in zip(levels, scores, strict=True) if level is not None]
    right = [
        low_score < high_score
        for (low, low_score), (high, high_score) in permutations(known, 2)
        if low < high
    ]
    return sum(right) / len(right)
