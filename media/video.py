"""Videos as tensors, read and written a frame at a time. A frame is (H, W, C) floats in 0..1."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .decoding import MOVIE_SUFFIXES, Pixels, VideoError, VideoFile
from .encoding import encode
from .folders import Log, list_folder, warn
from .pictures import DECODE_ERRORS, open_lazily, open_picture

StrPath = str | os.PathLike[str]

VIDEO_SUFFIXES = (*MOVIE_SUFFIXES, ".gif", ".webp", ".apng")
_SOMETIMES_ANIMATED = (".png", ".avif")


@dataclass(frozen=True)
class VideoClip:
    """Frames at a constant rate: a (T, H, W, C) tensor, or a file that is never held whole.

    Iterating gives (seconds, frame), and can be repeated. `timing` has the rule for uneven files.
    """

    source: Tensor | VideoFile
    fps: float

    @classmethod
    def open(cls, path: StrPath, fps: float | None = None) -> "VideoClip":
        """A file at its own rate, or resampled to `fps`. Raises VideoError if it is unreadable."""
        file = VideoFile.open(Path(path))
        return cls(file, fps or float(file.fps))

    @property
    def frame_count(self) -> int:
        """For a file this is an estimate from its timestamps, made without decoding it."""
        if isinstance(self.source, Tensor):
            return len(self.source)
        return round(self.source.seconds * self.fps)

    def frames(self, *, exact: bool = False) -> Iterator[Tensor]:
        """`exact` is for frames that will be encoded again: see `VideoFile.pixels`."""
        if isinstance(self.source, Tensor):
            return iter(self.source.unbind())
        return map(to_tensor, self.source.pixels(self.fps, exact=exact))

    def __iter__(self) -> Iterator[tuple[float, Tensor]]:
        return self._timed(self.frames())

    def unconverted(self) -> Iterator[tuple[float, Tensor]]:
        """As iterating, but a file's frames stay bytes. For analysis, which only shrinks them."""
        if isinstance(self.source, Tensor):
            return iter(self)
        arrays = (np.require(p, requirements=["C", "W"]) for p in self.source.pixels(self.fps))
        return self._timed(map(torch.from_numpy, arrays))

    def _timed(self, frames: Iterable[Tensor]) -> Iterator[tuple[float, Tensor]]:
        return ((index / self.fps, frame) for index, frame in enumerate(frames))


def read_frames(path: StrPath) -> Iterator[tuple[float, Tensor]]:
    """Iterate once over a file's `VideoClip`. The file is not opened until the first frame."""
    yield from VideoClip.open(path)


def read_image(path: StrPath) -> Tensor:
    """A still picture as one frame."""
    return to_tensor(np.asarray(open_picture(Path(path))))


def write_video(path: StrPath, frames: Iterable[Tensor], fps: float) -> None:
    """Save frames as MP4, MOV, WebM, GIF or animated WebP, by the file's suffix."""
    encode(Path(path), map(to_pixels, frames), fps)


def to_tensor(pixels: Pixels) -> Tensor:
    return torch.from_numpy(pixels.astype(np.float32, order="C")).div_(np.iinfo(pixels.dtype).max)


def to_pixels(frame: Tensor, *, high_bit_depth: bool = False) -> Pixels:
    """Round to 8-bit or 16-bit RGB. Grey is expanded, and alpha is dropped."""
    dtype, white = (np.uint16, 65535) if high_bit_depth else (np.uint8, 255)
    rgb = frame.detach()[..., :3].expand(-1, -1, 3).float().cpu()
    # A warped frame is planar in memory, so it is quicker to cast first and interleave after.
    levels = torch.add(0.5, rgb, alpha=white).clamp_(0, white).movedim(-1, 0)
    planes: Pixels = levels.numpy().astype(dtype)
    return np.stack(list(planes), -1)


def find_videos(paths: Iterable[StrPath], log: Log = warn) -> list[Path]:
    """The given files and the videos at any depth of the given folders, without duplicates.

    Files that a folder's search skips are reported to `log`.
    """
    found: dict[str, Path] = {}
    for path in map(Path, paths):
        files = [path]
        if path.is_dir():
            files = list_folder(path, _looks_like_video, "a video", recursive=True, log=log)
        if not files:
            raise VideoError(f"{path} holds no videos. Looked for {', '.join(VIDEO_SUFFIXES)}.")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _looks_like_video(file: Path) -> bool:
    if file.suffix.lower() in _SOMETIMES_ANIMATED and file.is_file():
        with suppress(Image.DecompressionBombError, *DECODE_ERRORS), open_lazily(file) as image:
            return getattr(image, "is_animated", False)
    return file.suffix.lower() in VIDEO_SUFFIXES
