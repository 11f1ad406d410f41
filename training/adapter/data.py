"""From a folder of captioned videos to cached latents and prompts, for the adapter's trainer."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

import comfy.utils
import torch
from torch import Tensor

from ...media.files import digest
from ...media.texts import read_caption
from ...media.video import VideoClip
from ...media.weights import WeightsError, load_weights, save_weights
from ...motion.frames import ClipError, TimedFrame
from ...motion.target import has_valid_scores
from ..clips import intensities, prepare_clips, video_sources
from ..loop import Trainer
from .base import ClipShape, FrozenModel

PROMPT_KIND = "cached prompt"
PROMPT_VERSION = 1


class AdapterExamples:
    """The usable clips and their captions, scored, encoded and cached on disk."""

    def __init__(
        self, trainer: Trainer, base: FrozenModel, shape: ClipShape, captions: dict[Path, str]
    ) -> None:
        texts, cache = sorted({"", *captions.values()}), partial(_cache_prompt, trainer, base)
        paths = trainer.distributed_map(texts, cache, "Encoding captions")
        self._prompts = dict(zip(texts, paths, strict=True))

        def encode(frames: Iterable[TimedFrame]) -> dict[str, Tensor]:
            return base.encode_clip(torch.stack([frame for _, frame in frames]))

        sources, self.clips = video_sources(captions, partial(_read_opening, shape=shape)), []
        for clip in prepare_clips(trainer, sources, encode, asdict(shape) | base.cache_key):
            if has_valid_scores(clip.verdict):
                self.clips.append(clip)
            else:
                trainer.log(f"Skipped: {clip.name} cannot be scored as one shot ({clip.verdict}).")
        if not self.clips:
            raise ValueError("No clip could be used. Give single shots, without cuts.")
        self.captions = [captions[Path(clip.name)] for clip in self.clips]

    def load(self, index: int, *, with_caption: bool) -> dict[str, Tensor]:
        clip, caption = self.clips[index], self.captions[index] if with_caption else ""
        tensors = clip.load() | _load_prompt(self._prompts[caption])
        return tensors | {"intensities": intensities([clip])}

    def histogram(self) -> str:
        """The clips' intensities as a text table. An adapter learns only those that it has seen."""
        lines = [f"{len(self.clips)} clips. How many have each intensity:"]
        lines.append(" " * 16 + "".join(f"{level:7}" for level in range(1, 11)))
        for axis in ("object_motion", "camera_motion"):
            levels = [round(getattr(clip, axis)) for clip in self.clips]
            lines.append(f"  {axis:14}" + "".join(f"{levels.count(n):7}" for n in range(1, 11)))
        return "\n".join(lines)


def read_captions(trainer: Trainer, folder: Path) -> dict[Path, str]:
    """The videos that have a caption file, each with its caption."""
    captions = {}
    for video in (Path(source.name) for source in video_sources([folder])):
        try:
            caption = read_caption(video)
        except (OSError, ValueError) as error:
            trainer.log(f"Skipped: {error}")
            continue
        if caption is None:
            trainer.log(f"Skipped: {video} has no caption. Write one in {video.stem}.txt.")
        else:
            captions[video] = " ".join(caption.split())
    if not captions:
        raise ValueError(
            f"No video in {folder} has a caption. Give each a UTF-8 .txt file of the same name."
        )
    return captions


def _load_prompt(path: Path) -> dict[str, Tensor]:
    return load_weights(path, kind=PROMPT_KIND, version=PROMPT_VERSION).tensors


def _cache_prompt(trainer: Trainer, base: FrozenModel, text: str) -> Path:
    path = trainer.run.cache / f"{digest([base.cache_key, text])}.prompt"
    with suppress(FileNotFoundError, WeightsError):
        _load_prompt(path)
        return path
    save_weights(path, base.encode_prompt(text), kind=PROMPT_KIND, version=PROMPT_VERSION)
    return path


def _read_opening(path: Path, shape: ClipShape) -> Iterator[TimedFrame]:
    """A video's first `shape.frames` frames at `shape.fps`, centre-cropped."""
    count = 0
    for count, (seconds, frame) in enumerate(VideoClip.open(path, fps=shape.fps), 1):
        resized = comfy.utils.common_upscale(
            frame.movedim(-1, 0)[None], shape.width, shape.height, "area", "center"
        )
        yield seconds, resized[0].movedim(0, -1)
        if count == shape.frames:
            return
    raise ClipError(
        f"it has {count} frames at {shape.fps:g} fps, and --frames asks for {shape.frames}. "
        "Lower --frames, or give longer videos."
    )
