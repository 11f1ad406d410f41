"""Write new frames in the likeness of a video file: with its sound, colour and tags."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy.typing as npt
from av.container import InputContainer, OutputContainer
from av.video.reformatter import VideoReformatter

from . import sound
from .animations import is_animation
from .decoding import Pixels, check_video, open_container, video_frames
from .encoding import BT601, ENCODERS
from .files import replacing
from .pictures import open_stored

# Tags that describe the old file's own encoding.
_STALE_TAGS = {"encoder", "duration", "major_brand", "minor_version", "compatible_brands"}
_LIMITED = 1  # FFmpeg's number for video's usual range of levels
_AVERAGE_EXACTLY = 0x40020  # its flags to average the chroma, and round without bias
_AAC_RATES = (16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 88_200, 96_000)
_OPUS_RATE, _SOUND_BITS = 48_000, 128_000  # the bits are for each channel


@dataclass(frozen=True)
class Track:
    index: int
    rate: int
    layout: str
    tags: dict[str, str]


@dataclass(frozen=True)
class Likeness:
    """What a new file takes over from `path`."""

    path: Path
    tags: dict[str, str]
    colour: dict[str, int] = field(
        default_factory=lambda: {"colorspace": BT601, "color_range": _LIMITED}
    )
    deep: bool = False  # over 8 bits
    full_chroma: bool = False
    start: float = 0.0  # the first frame's time, on the sound's clock
    tracks: tuple[Track, ...] = ()
    lost: tuple[str, ...] = ()  # what it cannot take over

    @classmethod
    def of(cls, path: Path) -> "Likeness":
        if is_animation(path):
            return cls._of_animation(path)
        _, frame, _ = next(video_frames(path))
        with open_container(path) as container:
            heard = [track for track in container.streams.audio if track.codec_context]
            parts = frame.format.components
            lost = {
                "transparency": any(part.is_alpha for part in parts)
                or any("alpha_mode" in map(str.lower, s.metadata) for s in container.streams),
                "subtitles": bool(container.streams.subtitles),
                "a sound track that cannot be read": len(heard) < len(container.streams.audio),
            }
            names = ("color_primaries", "color_trc")
            video = max(container.streams.video, key=lambda s: s.codec_context.width == frame.width)
            colour = {name: getattr(video.codec_context, name) for name in names}
            in_rgb = frame.format.is_rgb or frame.format.has_palette
            colour["colorspace"] = BT601 if in_rgb else frame.colorspace
            colour["color_range"] = _LIMITED if in_rgb else frame.color_range
            return cls(
                path,
                _lasting(container.metadata),
                colour,
                deep=parts[0].bits > 8,
                full_chroma=not in_rgb and frame.format.chroma_width() == frame.width,
                start=frame.time or 0.0,
                tracks=tuple(
                    Track(
                        t.index,
                        t.codec_context.rate,
                        sound.layout_of(t.codec_context.channels),
                        _lasting(t.metadata),
                    )
                    for t in heard
                ),
                lost=tuple(name for name, is_lost in lost.items() if is_lost),
            )

    @classmethod
    def _of_animation(cls, path: Path) -> "Likeness":
        """ComfyUI keeps "name:JSON" in a WebP's EXIF, and in chunks of its own in a PNG."""
        with open_stored(path) as animation:
            lost = (
                ("transparency",)
                if animation.convert("RGBA").getchannel("A").getextrema() != (255, 255)
                else ()
            )
            animation.seek(getattr(animation, "n_frames", 1) - 1)
            animation.load()
            texts = [text for text in animation.getexif().values() if isinstance(text, str)]
            for kind, data, *_ in getattr(animation, "private_chunks", ()):
                if kind == b"comf":
                    texts.append(data.decode("latin-1").replace("\0", ":", 1))
        tags = {name: value for name, _, value in (text.partition(":") for text in texts)}
        return cls(
            path, {name: tag for name, tag in tags.items() if tag.startswith("{")}, lost=lost
        )


@contextmanager
def rewriting(
    like: Likeness, target: Path, fps: Fraction, edit: sound.Edit | None
) -> Iterator[Callable[[Pixels], None]]:
    """Yield a function that takes each upright frame. `target` appears only when it is whole.

    With no `edit`, the sound is copied as it is stored, which needs the same kind of file.
    """
    with replacing(target, check=check_video) as partial, ExitStack() as stack:
        # Without the flag, an MP4 drops the tags that hold a workflow.
        is_mp4 = target.suffix.lower() in (".mp4", ".mov")
        options = {"movflags": "use_metadata_tags+faststart"} if is_mp4 else {}
        container = stack.enter_context(av.open(str(partial.resolve()), "w", options=options))
        container.metadata.update(like.tags)
        picture = _Picture(container, like, target.suffix.lower(), fps)
        sounds = [
            _Sound(container, like, track, edit, opus=not is_mp4)
            if edit
            else _CopiedSound(
                container, stack.enter_context(open_container(like.path)), like, track
            )
            for track in like.tracks
        ]

        def write(pixels: Pixels) -> None:
            picture.add(pixels)
            for track in sounds:
                track.run_to(float(picture.count / fps))

        yield write
        container.mux(picture.stream.encode(None))
        for track in sounds:
            track.run_to(math.inf)


class _Picture:
    def __init__(
        self, container: OutputContainer, like: Likeness, suffix: str, fps: Fraction
    ) -> None:
        codec, options = ENCODERS[suffix]
        stream = container.add_stream(codec, fps, options)
        assert isinstance(stream, av.VideoStream)
        self.container, self.stream, self.like, self.count = container, stream, like, 0
        self.converter = VideoReformatter()

    def add(self, pixels: Pixels) -> None:
        encoder, like = self.stream.codec_context, self.like
        if not self.count:
            encoder.height, encoder.width = pixels.shape[:2]
            odd = encoder.height % 2 or encoder.width % 2  # which 4:2:0 cannot hold
            chroma = "444" if odd or like.full_chroma else "420"
            encoder.pix_fmt = f"yuv{chroma}p{'10le' if like.deep else ''}"
            encoder.thread_type = "FRAME"  # PyAV's default, slices, takes a quarter longer
            for name, value in like.colour.items():
                setattr(encoder, name, value)
        array: npt.NDArray[Any] = pixels
        frame = av.VideoFrame.from_ndarray(array, "rgb48le" if pixels.itemsize > 1 else "rgb24")
        frame = self.converter.reformat(
            frame,
            format=encoder.pix_fmt,
            interpolation=_AVERAGE_EXACTLY,
            dst_colorspace=like.colour["colorspace"],
            dst_color_range=like.colour["color_range"],
        )
        frame.pts, self.count = self.count, self.count + 1
        self.container.mux(self.stream.encode(frame))


class _Sound:
    def __init__(
        self,
        container: OutputContainer,
        like: Likeness,
        track: Track,
        edit: sound.Edit,
        *,
        opus: bool,
    ) -> None:
        self.rate = track.rate if not opus and track.rate in _AAC_RATES else _OPUS_RATE
        stream = container.add_stream("libopus" if opus else "aac", self.rate, layout=track.layout)
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.bit_rate = _SOUND_BITS * stream.codec_context.channels
        stream.metadata.update(track.tags)
        chunks = sound.read_sound(like.path, track.index, like.start, self.rate, track.layout)
        self.chunks = sound.edited(chunks, self.rate, track.layout, edit)
        self.container, self.stream, self.layout, self.samples = container, stream, track.layout, 0

    def run_to(self, seconds: float) -> None:
        while self.samples < seconds * self.rate and (chunk := next(self.chunks, None)) is not None:
            frame = sound.as_frame(chunk, self.rate, self.layout, self.samples)
            self.container.mux(self.stream.encode(frame))
            self.samples += frame.samples
        if seconds == math.inf:
            self.container.mux(self.stream.encode(None))


class _CopiedSound:
    def __init__(
        self, container: OutputContainer, source: InputContainer, like: Likeness, track: Track
    ) -> None:
        stored = source.streams[track.index]
        self.stream = container.add_stream_from_template(stored)
        self.stream.metadata.update(track.tags)
        self.container, self.packets, self.start = container, source.demux(stored), like.start

    def run_to(self, seconds: float) -> None:
        for packet in self.packets:
            if packet.pts is not None and packet.time_base:
                packet.pts = packet.dts = packet.pts - round(self.start / packet.time_base)
                reached, packet.stream = packet.pts * packet.time_base, self.stream
                self.container.mux(packet)
                if reached >= seconds:
                    return


def _lasting(tags: dict[str, str]) -> dict[str, str]:
    return {name: tag for name, tag in tags.items() if name.lower() not in _STALE_TAGS}
