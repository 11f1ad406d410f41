"""From a folder of captioned videos to cached latents and prompts, for the adapter's trainer."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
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
from ..clips import CachedClip, prepare_clips, video_sources
from ..loop import Trainer
from .base import ClipShape, FrozenModel

PROMPT_KIND = "cached prompt"
PROMPT_VERSION = 1


@dataclass(frozen=True)
class CaptionedClip:
    clip: CachedClip
    caption: str
    prompt: Path  # the caption's cached embedding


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


def prepare_examples(
    trainer: Trainer, base: FrozenModel, shape: ClipShape, captions: dict[Path, str]
) -> tuple[list[CaptionedClip], Path]:
    """Score and cache everything. Returns the examples and the cached empty prompt."""
    texts = sorted({"", *captions.values()})
    cached = trainer.distributed_map(
        texts, partial(_cache_prompt, trainer, base), "Encoding captions"
    )
    prompts = dict(zip(texts, cached, strict=True))

    def encode(frames: Iterable[TimedFrame]) -> dict[str, Tensor]:
        return base.encode_clip(torch.stack([frame for _, frame in frames]))

    sources, examples = video_sources(captions, partial(_read_opening, shape=shape)), []
    for clip in prepare_clips(trainer, sources, encode, asdict(shape) | base.cache_key):
        if not has_valid_scores(clip.verdict):
            trainer.log(f"Skipped: {clip.name} has no true score (verdict: {clip.verdict}).")
        else:
            caption = captions[Path(clip.name)]
            examples.append(CaptionedClip(clip, caption, prompts[caption]))
    if not examples:
        raise ValueError("No clip could be used. Give single shots, without cuts.")
    return examples, prompts[""]


def load_prompt(path: Path) -> dict[str, Tensor]:
    return load_weights(path, kind=PROMPT_KIND, version=PROMPT_VERSION).tensors


def _cache_prompt(trainer: Trainer, base: FrozenModel, text: str) -> Path:
    path = trainer.run.cache / f"{digest([base.cache_key, text])}.prompt"
    with suppress(FileNotFoundError, WeightsError):
        load_prompt(path)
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
