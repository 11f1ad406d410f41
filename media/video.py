"""Video files in and out, a frame at a time. Frames are (H, W, 3) float32 in 0..1."""

import math
import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
import numpy.typing as npt
import torch
from PIL import Image, ImageOps, ImageSequence
from torch import Tensor

from .files import replacing

StrPath = str | os.PathLike[str]
Pixels = npt.NDArray[np.uint8]

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".gif", ".webp")
# FFmpeg cannot decode animated WebP, and Pillow gives each frame's own delay.
_ANIMATION_SUFFIXES = (".gif", ".webp", ".png", ".apng")
_ENCODERS = {
    ".mp4": ("libx264", {"crf": "16"}),
    ".mov": ("libx264", {"crf": "16"}),
    ".webm": ("libvpx-vp9", {"crf": "20", "b": "0"}),
}
_BT601 = 6  # FFmpeg's number for the matrix that it converts RGB with


class VideoError(ValueError):
    """A file that cannot be read or written as a video. The message names it."""


def find_videos(paths: Iterable[StrPath]) -> list[Path]:
    """Named files as they are, and the videos at any depth of named folders, each once."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        files = _videos_under(path) if path.is_dir() else [path]
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _videos_under(folder: Path) -> list[Path]:
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in VIDEO_SUFFIXES
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )
    if not files:
        raise VideoError(f"{folder} holds no videos. Looked for {', '.join(VIDEO_SUFFIXES)}.")
    return files


def read_frames(path: StrPath) -> Iterator[tuple[float, Tensor]]:
    """Yield (seconds since the first frame, frame), upright and with square pixels."""
    path = Path(path)
    if not path.is_file():
        raise VideoError(f"{path} is not a file. Check the path.")
    decode = _decode_animation if path.suffix.lower() in _ANIMATION_SUFFIXES else _decode_video
    try:
        for seconds, pixels in decode(path):
            yield seconds, _to_tensor(pixels)
    except (av.FFmpegError, OSError, EOFError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or error
        raise VideoError(f"{path} cannot be read as a video ({cause}). Save it again.") from error


def read_image(path: StrPath) -> Tensor:
    """A still picture, upright as its EXIF data says."""
    try:
        with Image.open(path) as image:
            return _to_tensor(np.asarray(ImageOps.exif_transpose(image).convert("RGB")))
    except (OSError, Image.DecompressionBombError) as error:
        raise VideoError(f"{path} cannot be read as a picture ({error}). Save it again.") from error


def _to_tensor(pixels: Pixels) -> Tensor:
    return torch.from_numpy(pixels.astype(np.float32, order="C")).div_(255)


def _decode_animation(path: Path) -> Iterator[tuple[float, Pixels]]:
    """Encoders merge equal frames into one long one, which is unfolded here."""
    elapsed, longest_step = 0.0, 125
    with Image.open(path) as animation:
        for frame in ImageSequence.Iterator(animation):
            pixels = np.asarray(frame.convert("RGB"))  # WebP knows its delay only once decoded
            delay = frame.info.get("duration", 0)
            delay = delay if delay > 10 else 100  # as browsers play it
            repeats = max(1, int(delay // longest_step))
            for repeat in range(repeats):
                yield (elapsed + delay * repeat / repeats) / 1000, pixels
            elapsed += delay


def _decode_video(path: Path) -> Iterator[tuple[float, Pixels]]:
    # An absolute path, so that FFmpeg never takes a name with a colon for a protocol.
    with av.open(str(path.resolve())) as container:
        if not container.streams.video:
            raise VideoError(f"{path} has no video track.")
        stream = container.streams.video[0]
        step = 1 / float(stream.guessed_rate or 25)
        width = round(stream.width * (stream.sample_aspect_ratio or 1)) or None
        first, seconds, end = None, -step, 0.0
        for frame in container.decode(stream):
            if frame.pts is None:
                seconds += step
            else:
                first = frame.time if first is None else first
                seconds = frame.time - first
            end = seconds + (float(frame.duration * (frame.time_base or 0)) or step)
            pixels = frame.to_ndarray(format="rgb24", width=width, height=stream.height or None)
            yield seconds, np.rot90(pixels, round(frame.rotation / 90)).astype(np.uint8, copy=False)

        if stream.duration and stream.time_base:
            promised = float(stream.duration * stream.time_base)
        elif container.duration and len(container.streams) == 1:
            promised = container.duration / av.time_base - (first or 0)
        else:
            promised = 0
        if end == 0 or end < 0.9 * promised - 2 * step:
            raise VideoError(
                f"{path} is cut short: it ends at {end:.1f} s of {promised:.1f} s. Copy it again."
            )


def write_video(path: StrPath, frames: Iterable[Tensor], fps: float) -> None:
    """Save frames as MP4, MOV, WebM, GIF or animated WebP, by the file's suffix."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (*_ENCODERS, ".gif", ".webp"):
        raise VideoError(f"Cannot write {path}. Name it .mp4, .mov, .webm, .gif or .webp.")
    if not (math.isfinite(fps) and fps > 0):
        raise VideoError(f"Cannot write {path} at {fps} fps. Give a frame rate above 0.")
    pictures = map(_to_pixels, frames)
    first = next(pictures, None)
    if first is None:
        raise VideoError(f"Cannot write {path}: the clip has no frames.")
    with replacing(path) as partial:
        encode = _encode_video if suffix in _ENCODERS else _encode_animation
        encode(partial, first, pictures, fps)


def convert_video(source: StrPath, target: StrPath) -> None:
    """Save a clip in another format, at a steady rate: a frame that was held is repeated."""
    times = np.array([seconds for seconds, _ in read_frames(source)])
    gaps = np.diff(times).clip(min=1 / 240) if len(times) > 1 else np.ones(1)
    fps = 1 / float(gaps[gaps < 1.5 * gaps.min()].mean())
    repeats = [*np.diff(np.round(times * fps)).astype(int).tolist(), 1]
    held = zip(read_frames(source), repeats, strict=True)
    write_video(target, (frame for (_, frame), count in held for _ in range(count)), fps)


def _to_pixels(frame: Tensor) -> Pixels:
    rgb = frame.detach()[..., :3].expand(-1, -1, 3).float()
    return rgb.clamp(0, 1).mul(255).round().byte().cpu().numpy()


def _encode_video(path: Path, first: Pixels, rest: Iterator[Pixels], fps: float) -> None:
    codec, options = _ENCODERS[path.suffix.lower()]
    height, width = first.shape[:2]
    to_even = ((0, height % 2), (0, width % 2), (0, 0))  # 4:2:0 chroma needs even sides
    with av.open(str(path.resolve()), "w") as container:
        stream = container.add_stream(codec, Fraction(fps).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = width + width % 2, height + height % 2
        stream.pix_fmt = "yuv420p"
        stream.codec_context.colorspace = _BT601
        for pixels in chain([first], rest):
            frame = av.VideoFrame.from_ndarray(np.pad(pixels, to_even, "edge"), format="rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def _encode_animation(path: Path, first: Pixels, rest: Iterator[Pixels], fps: float) -> None:
    others = [Image.fromarray(pixels) for pixels in rest]
    # Round the timestamps, not the delays, so that the error does not add up.
    tick = 10 if path.suffix.lower() == ".gif" else 1
    starts = np.round(np.arange(len(others) + 2) * 1000 / fps / tick).astype(int) * tick
    delays = np.diff(starts).tolist()
    Image.fromarray(first).save(
        path, save_all=True, append_images=others, duration=delays, loop=0, quality=90
    )
