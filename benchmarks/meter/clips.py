"""Real generations, read from the preview clips that install with ComfyUI's templates."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageSequence
from torch import Tensor

PACKAGES = ("api", "assets_01", "image", "other", "video")


@dataclass(frozen=True)
class Clip:
    frames: Tensor  # (T, H, W, 3) in 0..1
    fps: float


def clip_path(name: str) -> Path:
    """The file of a template's preview, named as "api_veo3-1"."""
    for folder in _folders():
        if (path := folder / f"{name}.webp").is_file():
            return path
    raise ValueError(
        f"The real clip {name} is not installed. "
        "Run: pip install comfyui-workflow-templates==0.11.27"
    )


def load_clip(name: str, *, side: int | None = None, fps: float | None = None) -> Clip:
    """A preview, resized to a short `side`, with every nth frame kept to come near `fps`."""
    with Image.open(clip_path(name)) as image:
        factor = (side or min(image.size)) / min(image.size)
        size = round(image.width * factor), round(image.height * factor)
        pictures, seconds = [], 0.0
        for page in ImageSequence.Iterator(image):
            pictures.append(np.asarray(page.convert("RGB").resize(size, Image.Resampling.BILINEAR)))
            seconds += page.info["duration"] / 1000
    rate = len(pictures) / seconds
    step = max(1, round(rate / (fps or rate)))
    return Clip(torch.from_numpy(np.stack(pictures[::step])) / 255, rate / step)


@cache
def _folders() -> list[Path]:
    specs = (find_spec(f"comfyui_workflow_templates_media_{package}") for package in PACKAGES)
    return [Path(spec.origin).parent / "templates" for spec in specs if spec and spec.origin]
