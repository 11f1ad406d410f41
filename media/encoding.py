"""Writing pixels as a video file, which is read back before it takes its place."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import av
import numpy as np
import numpy.typing as npt
from PIL import Image

from .decoding import Pixels, check_video
from .files import replacing
from .video_limits import VideoError

T = TypeVar("T")

ENCODERS = {
    ".mp4": ("libx264", {"crf": "16"}),
    ".mov": ("libx264", {"crf": "16"}),
    ".webm": ("libvpx-vp9", {"crf": "20", "b": "0"}),
}
BT601 = 6  # FFmpeg's number for the matrix that it converts RGB with


def encode(path: Path, frames: Iterable[Pixels], fps: float) -> None:
    """Save frames as MP4, MOV, WebM, GIF or animated WebP, by the file's suffix."""
    suffix = path.suffix.lower()
    if suffix not in (*ENCODERS, ".gif", ".webp"):
        raise VideoError(f"Cannot write {path}. Name it .mp4, .mov, .webm, .gif or .webp.")
    if not (math.isfinite(fps) and fps > 0):
        raise VideoError(f"Cannot write {path} at {fps} fps. Give a frame rate above 0.")
    rest = iter(frames)
    first = next(rest, None)
    if first is None:
        raise VideoError(f"Cannot write {path}: the clip has no frames.")
    with replacing(path, check=check_video) as partial:
        write = _encode_video if suffix in ENCODERS else _encode_animation
        write(partial, first, rest, fps)


def with_even_sides(pixels: Pixels) -> npt.NDArray[Any]:
    """As 4:2:0 chroma needs."""
    height, width = pixels.shape[:2]
    return np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")


def at_steady_rate(timed: Iterable[tuple[float, T]], fps: float) -> Iterator[T]:
    """One item for each tick of `fps`: a held one is repeated, and of two in a tick, one stays."""
    tick, held = 0, list[T]()
    for seconds, item in timed:
        due = round(seconds * fps)
        yield from held * (due - tick)
        tick, held = due, [item]
    yield from held


def _encode_video(path: Path, first: Pixels, rest: Iterator[Pixels], fps: float) -> None:
    codec, options = ENCODERS[path.suffix.lower()]
    with av.open(str(path.resolve()), "w") as container:
        stream = container.add_stream(codec, Fraction(fps).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.height, encoder.width = with_even_sides(first).shape[:2]
        encoder.pix_fmt, encoder.colorspace = "yuv420p", BT601
        for pixels in chain([first], rest):
            frame = av.VideoFrame.from_ndarray(with_even_sides(pixels), format="rgb24")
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
