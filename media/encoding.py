"""Writing pixels as a video file, which is read back before it takes its place."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from PIL import Image

from .decoding import Pixels, VideoError, check_length, check_video, decode
from .files import replacing

_ENCODERS = {
    ".mp4": ("libx264", {"crf": "16"}),
    ".mov": ("libx264", {"crf": "16"}),
    ".webm": ("libvpx-vp9", {"crf": "20", "b": "0"}),
}
_BT601 = 6  # FFmpeg's number for the matrix that it converts RGB with


def encode(path: Path, frames: Iterable[Pixels], fps: float) -> None:
    """Save frames as MP4, MOV, WebM, GIF or animated WebP, by the file's suffix."""
    suffix = path.suffix.lower()
    if suffix not in (*_ENCODERS, ".gif", ".webp"):
        raise VideoError(f"Cannot write {path}. Name it .mp4, .mov, .webm, .gif or .webp.")
    if not (math.isfinite(fps) and fps > 0):
        raise VideoError(f"Cannot write {path} at {fps} fps. Give a frame rate above 0.")
    rest = iter(frames)
    first = next(rest, None)
    if first is None:
        raise VideoError(f"Cannot write {path}: the clip has no frames.")
    with replacing(path, check=check_video) as partial:
        write = _encode_video if suffix in _ENCODERS else _encode_animation
        write(partial, first, rest, fps)


def convert_video(source: Path, target: Path) -> None:
    """Save a clip in another format, at a steady rate: a frame that was held is repeated."""
    times = np.array([seconds for seconds, _ in decode(source)])
    gaps = np.diff(times).clip(min=1 / 240) if len(times) > 1 else np.ones(1)
    fps = 1 / float(gaps[gaps < 1.5 * gaps.min()].mean())
    repeats = [*np.diff(np.round(times * fps)).astype(int).tolist(), 1]
    check_length(source, sum(repeats), times[-1])
    held = zip(decode(source), repeats, strict=True)
    encode(target, (pixels for (_, pixels), count in held for _ in range(count)), fps)


def _encode_video(path: Path, first: Pixels, rest: Iterator[Pixels], fps: float) -> None:
    codec, options = _ENCODERS[path.suffix.lower()]
    height, width = first.shape[:2]
    to_even = ((0, height % 2), (0, width % 2), (0, 0))  # 4:2:0 chroma needs even sides
    with av.open(str(path.resolve()), "w") as container:
        stream = container.add_stream(codec, Fraction(fps).limit_denominator(1001), options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.width, encoder.height = width + width % 2, height + height % 2
        encoder.pix_fmt, encoder.colorspace = "yuv420p", _BT601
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
