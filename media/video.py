"""Video files in and out, a frame at a time. Frames are (H, W, 3) float32 in 0..1."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .decoding import Pixels, decode
from .encoding import encode
from .folders import Say, list_folder, warn
from .pictures import DAMAGE, open_picture, open_stored
from .video_limits import VideoError

StrPath = str | os.PathLike[str]

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".gif", ".webp", ".apng"),
    *(".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".wmv", ".flv", ".ogv", ".3gp", ".mxf"),
)
_SOMETIMES_ANIMATED = (".png", ".avif")


def find_videos(paths: Iterable[StrPath], say: Say = warn) -> list[Path]:
    """Named files as they are, and the videos at any depth of named folders, each once.

    `say` is told what is left out.
    """
    found: dict[str, Path] = {}
    for path in map(Path, paths):
        files = [path]
        if path.is_dir():
            files = list_folder(path, _looks_like_video, "a video", deep=True, say=say)
        if not files:
            raise VideoError(f"{path} holds no videos. Looked for {', '.join(VIDEO_SUFFIXES)}.")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _looks_like_video(file: Path) -> bool:
    if file.suffix.lower() in _SOMETIMES_ANIMATED and file.is_file():
        with suppress(Image.DecompressionBombError, *DAMAGE), open_stored(file) as stored:
            return getattr(stored, "is_animated", False)
    return file.suffix.lower() in VIDEO_SUFFIXES


def read_frames(path: StrPath, *, deep: bool = False) -> Iterator[tuple[float, Tensor]]:
    """Yield (seconds since the first frame, frame), as a player shows it.

    `deep` keeps the precision of a video of over 8 bits.
    """
    for seconds, pixels in decode(Path(path), deep=deep):
        yield seconds, _to_tensor(pixels)


def read_image(path: StrPath) -> Tensor:
    """A still picture as one frame."""
    return _to_tensor(np.asarray(open_picture(Path(path))))


def write_video(path: StrPath, frames: Iterable[Tensor], fps: float) -> None:
    """Save frames as MP4, MOV, WebM, GIF or animated WebP, by the file's suffix."""
    encode(Path(path), map(_to_pixels, frames), fps)


def _to_tensor(pixels: Pixels) -> Tensor:
    return torch.from_numpy(pixels.astype(np.float32, order="C")).div_(np.iinfo(pixels.dtype).max)


def _to_pixels(frame: Tensor) -> Pixels:
    rgb = frame.detach()[..., :3].expand(-1, -1, 3).float()
    return rgb.clamp(0, 1).mul(255).round().byte().cpu().numpy()
