"""The one way to read a video: what a player shows, or the reason why it cannot be shown.

A file is surveyed before its first frame is given out, so one that is cut short or over a limit is
refused before any work is spent on it. Nothing here needs torch, which is slow to import.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import numpy.typing as npt
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import Colorspace, VideoReformatter
from PIL import Image

from .animations import animation_pixels, is_animation, survey_animation
from .pictures import DAMAGE, flatten
from .video_limits import MOST_PIXELS, VideoError, check_length, check_size, too_large

Pixels = npt.NDArray[np.unsignedinteger[Any]]  # (H, W, 3), of 8 bits unless `deep` is asked for

_EXACT = 0x42002  # bilinear with full chroma, rounded accurately; the quick way is a level dark
# FFmpeg would also play text files, and follow playlists to other files.
_CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,nut,dv,ivf,yuv4mpegpipe,h264,hevc,m4v,mpegvideo"
)
# Before 19, PyAV refuses a file for a badly encoded tag, unless it is told otherwise.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


def decode(path: Path, *, deep: bool = False) -> Iterator[tuple[float, Pixels]]:
    """Yield (seconds since the first frame, pixels): upright, square, and over black.

    `deep` is for writing them again: it rounds exactly, and gives 16 bits for an opaque video of
    over 8.
    """
    with _naming(path):
        if is_animation(path):
            yield from animation_pixels(path)
        else:
            yield from _video_pixels(path, deep)


def check_video(path: Path) -> None:
    """Raise VideoError unless every frame can be read."""
    with _naming(path):
        if is_animation(path):
            survey_animation(path)
        else:
            for _ in video_frames(path):
                pass


def frame_rate(path: Path) -> Fraction:
    """The steady rate that shows every frame: of an uneven clip, that of its quickest frames."""
    with _naming(path):
        if is_animation(path):
            gaps = np.array(survey_animation(path))
        else:
            index = survey_video(path)
            with open_container(path) as container:
                track = next(track for track in container.streams.video if track.index == index)
                rate, average = float(track.guessed_rate or 0), float(track.average_rate or 0)
            if abs(rate - average) < 0.01 * average:
                return Fraction(rate).limit_denominator(1001)
            gaps = np.diff([seconds for seconds, _, _ in video_frames(path)])
    gaps = gaps.clip(min=1 / 240) if len(gaps) else np.ones(1)
    return Fraction(1 / float(gaps[gaps < 1.5 * gaps.min()].mean())).limit_denominator(1001)


@contextmanager
def open_container(path: Path, **options: str) -> Iterator[InputContainer]:
    """`av.open` for reading, the same on every PyAV."""
    options["format_whitelist"] = _CONTAINERS
    try:
        # An absolute path, so that FFmpeg never takes a name with a colon for a protocol.
        container = av.open(str(path.resolve()), "r", container_options=options, **_ANY_TAGS)
    except av.FFmpegError as error:
        raise VideoError(
            f"{path} is not a video, or is damaged or cut short. Copy or save it again."
        ) from error
    with container:
        yield container


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        if not path.is_file():
            fault = "is not a file" if path.exists() else "does not exist"
            raise VideoError(f"{path} {fault}. Check the path.")
        yield
    except VideoError:
        raise
    except PermissionError as error:
        raise VideoError(f"{path} may not be read. Check its permissions.") from error
    except Image.DecompressionBombError:
        raise too_large(path) from None
    except (av.FFmpegError, *DAMAGE) as error:
        raise VideoError(f"{path} is damaged or cut short. Copy or save it again.") from error


def survey_video(path: Path) -> int:
    """The index of the track that a player shows. It reads every packet, and decodes none."""
    with open_container(path, codec_whitelist="none") as container:
        tracks = [
            s for s in container.streams.video if not s.disposition & Disposition.attached_pic
        ]
        if not tracks:
            raise VideoError(f"{path} has no video track.")
        stated = (container.duration or 0) / av.time_base
        check_length(path, max(track.frames for track in tracks), stated)

        packets, ends, torn = Counter[int](), defaultdict[int, float](float), False
        for packet in container.demux():
            if packet.size:
                index, start = packet.stream_index, packet.pts or packet.dts or 0
                end = (start + (packet.duration or 0)) * float(packet.time_base or 0)
                packets[index] += 1
                ends[index], torn = max(ends[index], end), packet.is_corrupt
        # Cover art can be an ordinary track of one frame.
        track = max(
            tracks,
            key=lambda s: (
                packets[s.index] > 1,
                s.disposition & Disposition.default,
                packets[s.index],
            ),
        )
        check_length(path, packets[track.index], 0)
        if track.codec_context is None:
            raise VideoError(f"{path} is in a codec that cannot be read. Save it as H.264.")
        for decoder in filter(None, (stream.codec_context for stream in container.streams.video)):
            check_size(path, decoder.width, decoder.height)

        tick, kinds = float(track.time_base or 0), container.format.name.split(",")
        found, promised = ends[track.index] - (track.start_time or 0) * tick, 0.0
        if "mov" in kinds:
            promised = (track.duration or 0) * tick
        elif "avi" in kinds:  # FFmpeg scales its duration to what is there
            promised = track.frames * tick
        elif "matroska" in kinds or "flv" in kinds:  # they state the longest track's
            found, promised = max(ends.values(), default=0), stated
        slack = 3 * found / max(packets[track.index], 1)
        if torn or not packets[track.index] or found < promised - slack:
            of = f" of {promised:.1f} s" if promised - found > 0.1 else ""
            raise VideoError(f"{path} is cut short: it ends at {found:.1f} s{of}. Copy it again.")
        return track.index


def video_frames(path: Path) -> Iterator[tuple[float, av.VideoFrame, tuple[int, int]]]:
    """Yield (seconds, frame, the width and height at which its pixels are square)."""
    index = survey_video(path)
    with open_container(path) as container:
        track = next(track for track in container.streams.video if track.index == index)
        decoder = track.codec_context
        if {name.lower(): tag for name, tag in track.metadata.items()}.get("alpha_mode") == "1":
            decoder = _with_alpha(decoder)
        decoder.options = {"max_pixels": str(MOST_PIXELS)}  # should the header lie
        tick, step = float(track.time_base or 0), 1 / float(track.guessed_rate or 25)
        first, seconds, size = None, -step, None
        for frame in (f for packet in container.demux(track) for f in decoder.decode(packet)):
            if size is None:
                size = round(frame.width * float(track.sample_aspect_ratio or 1)), frame.height
                check_size(path, *size)
            stamp = frame.dts if container.format.name == "avi" else frame.pts  # AVI stores no pts
            first = stamp if first is None else first
            stated = seconds if stamp is None or first is None else (stamp - first) * tick
            seconds = stated if stated > seconds else seconds + step
            check_length(path, 0, seconds)
            yield seconds, frame, size
        if size is None:
            raise EOFError


def _with_alpha(decoder: av.VideoCodecContext) -> av.VideoCodecContext:
    """WebM keeps transparency beside the frames, where only libvpx looks."""
    name = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(decoder.name)
    other = name and av.CodecContext.create(name, "r")
    return other if isinstance(other, av.VideoCodecContext) else decoder


def _video_pixels(path: Path, deep: bool) -> Iterator[tuple[float, Pixels]]:
    matrix, reformatter = None, VideoReformatter()
    for seconds, frame, (width, height) in video_frames(path):
        if matrix is None:
            stored = frame.side_data.get("DISPLAYMATRIX")
            matrix = np.eye(3) if stored is None else np.frombuffer(bytes(stored), np.int32)
        has_alpha = frame.format.has_palette or any(c.is_alpha for c in frame.format.components)
        # Planar, because FFmpeg garbles 4:2:0 on its way to rgb48.
        opaque = "gbrp16le" if deep and frame.format.components[0].bits > 8 else "rgb24"
        converted = reformatter.reformat(
            frame,
            width,
            height,
            "rgba" if has_alpha else opaque,
            src_colorspace=frame.colorspace,  # PyAV 16 would not look
            dst_colorspace=Colorspace.ITU601,
            src_color_range=frame.color_range,
            interpolation=_EXACT if deep else None,
        )
        pixels: npt.NDArray[Any] = converted.to_ndarray()
        if has_alpha:
            pixels = np.asarray(flatten(Image.fromarray(pixels)))
        yield seconds, _upright(pixels, matrix.reshape(3, 3))


def _upright(pixels: Pixels, matrix: npt.NDArray[Any]) -> Pixels:
    """The display matrix shows the stored point (x, y) at (x, y) @ matrix. It may mirror too."""
    across, down = matrix[0, 0], matrix[1, 1]
    if abs(matrix[1, 0]) > abs(across):
        pixels, across, down = pixels.swapaxes(0, 1), matrix[1, 0], matrix[0, 1]
    return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
