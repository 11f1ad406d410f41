"""Decode a video or animation as a player shows it, or raise VideoError with the cause.

`VideoFile.open` scans the whole file, so one that is truncated or over a limit is refused before
any work is spent on it. This module imports no torch, so that `unfreeze run` starts quickly.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import av
import numpy as np
import numpy.typing as npt
from av.container import InputContainer
from av.stream import Disposition
from PIL import Image, UnidentifiedImageError

from .animations import animation_pixels, frame_delays, is_animation
from .pictures import DECODE_ERRORS, open_lazily
from .rgb import upright_rgb
from .timing import base_frame_rate, resample

Pixels = npt.NDArray[np.unsignedinteger[Any]]  # (H, W, 3) RGB, of 8 or 16 bits

MOVIE_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".mts", ".m2ts", ".ts"),
    *(".mpg", ".mpeg", ".wmv", ".flv", ".ogv", ".3gp", ".mxf"),
)
MAX_FRAME_PIXELS = 40_000_000  # 8K has 35 million
MAX_FRAMES = 216_000
MAX_SECONDS = 3600
# An animation has to be decoded to find its length, so its limits are lower.
MAX_ANIMATION_SECONDS = 600
MAX_ANIMATION_PIXELS = 10_000_000_000  # over all frames
MAX_MISSING_FRAMES = 3  # a file that ends more frames than this before its stated end is truncated

# Without a whitelist, FFmpeg also plays text files, and follows playlists to other files.
_CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,nut,dv,ivf,yuv4mpegpipe,h264,hevc,m4v,mpegvideo"
)
# By default, PyAV before 19 refuses a file whose tags are not valid UTF-8.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


class VideoError(ValueError):
    """A file that cannot be read or written as a video. The message names it."""


@dataclass(frozen=True)
class VideoFile:
    """A video or animation on disk that has passed the checks. Make one with `open`."""

    path: Path
    fps: Fraction  # see `base_frame_rate`
    seconds: float
    stream_index: int | None = None  # of the video stream; None for an animation
    delays: Sequence[float] = ()  # for an animation, each frame's duration in seconds

    @classmethod
    def open(cls, path: Path) -> "VideoFile":
        """The format is detected from the content, not the suffix."""
        with _as_video_error(path):
            if not path.is_file():
                problem = "is not a file" if path.exists() else "does not exist"
                raise VideoError(f"{path} {problem}. Check the path.")
            try:
                video = _probe_animation(path)
            except UnidentifiedImageError:
                video = _probe_container(path)
        _check_length(path, video.seconds, round(video.seconds * video.fps))
        return video

    def pixels(self, fps: float | None = None, *, exact: bool = False) -> Iterator[Pixels]:
        """Frames at a constant `fps`, by default the file's: upright, square pixels, over black.

        `exact` is for frames that will be encoded again. It is slower, rounds without bias, and
        gives 16 bits for an opaque source of over 8.
        """
        own_fps = float(self.fps)
        timed: Iterator[tuple[float, Pixels]]
        with _as_video_error(self.path):
            if self.stream_index is None:
                starts = accumulate(self.delays[:-1], initial=0.0)
                timed = zip(starts, animation_pixels(self.path), strict=True)
            else:
                timed = upright_rgb(self.stream_frames(), exact)
            yield from resample(timed, own_fps, fps or own_fps, end=sum(self.delays))

    def stream_frames(self) -> Iterator[tuple[float, av.VideoFrame, tuple[int, int]]]:
        """Yield (seconds since the first frame, FFmpeg's frame, its size with square pixels)."""
        with _as_video_error(self.path), open_container(self.path) as container:
            stream = next(s for s in container.streams.video if s.index == self.stream_index)
            decoder = _decoder_for(stream)
            decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}  # the header may be wrong
            time_base, period = float(stream.time_base or 0), 1 / float(self.fps)
            first_stamp, seconds, size = None, -period, None
            for frame in (f for packet in container.demux(stream) for f in decoder.decode(packet)):
                if size is None:
                    size = round(frame.width * float(stream.sample_aspect_ratio or 1)), frame.height
                    _check_size(self.path, *size)
                stamp = frame.dts if container.format.name == "avi" else frame.pts  # AVI has no pts
                if first_stamp is None:
                    first_stamp = stamp
                stated = seconds
                if stamp is not None and first_stamp is not None:
                    stated = (stamp - first_stamp) * time_base
                # A timestamp that is missing or runs backwards is replaced.
                seconds = stated if stated > seconds else seconds + period
                _check_length(self.path, seconds)
                yield seconds, frame, size
            if size is None:
                raise EOFError


def check_video(path: Path) -> None:
    """Raise VideoError unless every frame can be decoded."""
    video = VideoFile.open(path)
    if video.stream_index is not None:  # opening an animation has decoded it already
        for _ in video.stream_frames():
            pass


@contextmanager
def open_container(path: Path, **options: str) -> Iterator[InputContainer]:
    """`av.open` for reading, limited to video containers."""
    options["format_whitelist"] = _CONTAINERS
    try:
        # An absolute path, so that FFmpeg never takes a name with a colon for a protocol.
        container = av.open(str(path.resolve()), "r", container_options=options, **_LENIENT_TAGS)
    except av.FFmpegError as error:
        raise VideoError(
            f"{path} is not a video, or is damaged or cut short. Copy or save it again."
        ) from error
    with container:
        yield container


def has_side_alpha(stream: av.VideoStream) -> bool:
    """Whether a WebM stream keeps transparency in side data, outside its pixel format."""
    return {name.lower(): tag for name, tag in stream.metadata.items()}.get("alpha_mode") == "1"


@contextmanager
def _as_video_error(path: Path) -> Iterator[None]:
    """Turn FFmpeg's and Pillow's errors into one that names the file and a remedy."""
    try:
        yield
    except VideoError:
        raise
    except PermissionError as error:
        raise VideoError(f"{path} may not be read. Check its permissions.") from error
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except (av.FFmpegError, *DECODE_ERRORS) as error:
        raise VideoError(f"{path} is damaged or cut short. Copy or save it again.") from error


def _probe_animation(path: Path) -> VideoFile:
    with open_lazily(path) as image:
        if not is_animation(image):
            raise VideoError(f"{path} is a still picture, not a video.")
        count, (width, height) = getattr(image, "n_frames", 1), image.size
    _check_size(path, width, height)
    _check_length(path, frames=count)
    if count * width * height > MAX_ANIMATION_PIXELS:
        raise VideoError(
            f"{path} has {count:,} frames of {width}x{height}, over an animation's limit of "
            f"{MAX_ANIMATION_PIXELS // 10**9} billion pixels. Save it as MP4."
        )
    delays, seconds = [], 0.0
    for delay in frame_delays(path, partial(_check_size, path)):
        delays.append(delay)
        seconds += delay
        _check_length(path, seconds, max_seconds=MAX_ANIMATION_SECONDS)
    # A lone frame's delay is the length of a frozen clip, and says nothing of its rate.
    fps = base_frame_rate(delays if len(delays) > 1 else [])
    return VideoFile(path, fps, seconds, delays=delays)


@dataclass
class _PacketStats:
    """What the packets of one stream show, without decoding them. Times are in seconds."""

    count: int = 0
    end: float = 0.0
    timestamps: set[float] = field(default_factory=set)


def _probe_container(path: Path) -> VideoFile:
    """Choose the stream that a player shows, and check it. Reads every packet and decodes none."""
    with open_container(path, codec_whitelist="none") as container:
        streams = [
            s for s in container.streams.video if not s.disposition & Disposition.attached_pic
        ]
        if not streams:
            raise VideoError(f"{path} has no video track.")
        _check_length(path, _stated_seconds(container), max(s.frames for s in streams))

        stats, last_is_corrupt = defaultdict[int, _PacketStats](_PacketStats), False
        video_indices = {stream.index for stream in streams}
        for packet in container.demux():
            if packet.size:
                seen, time_base = stats[packet.stream_index], float(packet.time_base or 0)
                stamp = packet.dts if packet.pts is None else packet.pts
                seen.count += 1
                seen.end = max(seen.end, ((stamp or 0) + (packet.duration or 0)) * time_base)
                is_shown = packet.stream_index in video_indices and not packet.is_discard
                if is_shown and stamp is not None:
                    seen.timestamps.add(stamp * time_base)
                last_is_corrupt = packet.is_corrupt

        def preference(stream: av.VideoStream) -> tuple[bool, bool, int]:
            count = stats[stream.index].count  # cover art can be an ordinary stream of one frame
            return count > 1, bool(stream.disposition & Disposition.default), count

        stream = max(streams, key=preference)
        count, times = stats[stream.index].count, sorted(stats[stream.index].timestamps)
        _check_length(path, frames=count)
        if stream.codec_context is None:
            raise VideoError(f"{path} is in a codec that cannot be read. Save it as H.264.")
        for decoder in filter(None, (s.codec_context for s in container.streams.video)):
            _check_size(path, decoder.width, decoder.height)

        found, stated = _found_and_stated_seconds(container, stream, stats)
        if last_is_corrupt or not count or found < stated - MAX_MISSING_FRAMES * found / count:
            of = f" of {stated:.1f} s" if stated - found > 0.1 else ""
            raise VideoError(f"{path} is cut short: it ends at {found:.1f} s{of}. Copy it again.")

        fps = base_frame_rate(np.diff(times).tolist(), float(stream.guessed_rate or 0))
        seconds = times[-1] - times[0] + 1 / fps if times else float(count / fps)
        return VideoFile(path, fps, seconds, stream.index)


def _stated_seconds(container: InputContainer) -> float:
    return (container.duration or 0) / av.time_base


def _found_and_stated_seconds(
    container: InputContainer, stream: av.VideoStream, stats: dict[int, _PacketStats]
) -> tuple[float, float]:
    """The length that the packets reach, and the header's, which is 0 where it states none."""
    time_base, formats = float(stream.time_base or 0), container.format.name.split(",")
    found = stats[stream.index].end - (stream.start_time or 0) * time_base
    if "mov" in formats:
        return found, (stream.duration or 0) * time_base
    if "avi" in formats:  # FFmpeg shortens a truncated AVI's duration, but not its frame count
        return found, stream.frames * time_base
    if "matroska" in formats or "flv" in formats:  # these state the longest stream's length
        return max(seen.end for seen in stats.values()), _stated_seconds(container)
    return found, 0.0


def _check_length(
    path: Path, seconds: float = 0, frames: int = 0, max_seconds: int = MAX_SECONDS
) -> None:
    if seconds > max_seconds:
        raise VideoError(
            f"{path} lasts {seconds / 60:,.1f} minutes, over the limit of {max_seconds // 60}. "
            "Cut it into shorter clips."
        )
    if frames > MAX_FRAMES:
        raise VideoError(
            f"{path} has over {MAX_FRAMES:,} frames, which is the limit. Cut it into shorter clips."
        )


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise _too_large(path)


def _too_large(path: Path) -> VideoError:
    return VideoError(
        f"{path} has frames over the limit of {MAX_FRAME_PIXELS // 10**6} megapixels. "
        "Save it at 8K or less."
    )


def _decoder_for(stream: av.VideoStream) -> av.VideoCodecContext:
    """FFmpeg's own VP8 and VP9 decoders ignore WebM's transparency, so libvpx decodes that."""
    libvpx = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(stream.codec_context.name)
    decoder = av.CodecContext.create(libvpx, "r") if libvpx and has_side_alpha(stream) else None
    return decoder if isinstance(decoder, av.VideoCodecContext) else stream.codec_context
