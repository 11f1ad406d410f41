"""The video writer. A new file can keep the audio, colour and tags of the one it was made from."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import numpy.typing as npt
from av.container import InputContainer, OutputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from .animations import has_transparency, workflow_tags
from .audio import AudioEdit, AudioTrack, apply_edit, default_layout, read_audio, to_audio_frame
from .decoding import Pixels, VideoError, VideoFile, check_video, has_side_alpha, open_container
from .files import atomic_write
from .timing import as_frame_rate

WriteFrame = Callable[[Pixels], None]

ENCODERS = {
    ".mp4": ("libx264", {"crf": "16"}),
    ".mov": ("libx264", {"crf": "16"}),
    ".webm": ("libvpx-vp9", {"crf": "20", "b": "0"}),
}
_DELAY_UNIT_MS = {".gif": 10, ".webp": 1}  # the animation formats, and their delays' resolution
_BT601_LIMITED = {"colorspace": 6, "color_range": 1}  # AVCOL_SPC_SMPTE170M, AVCOL_RANGE_MPEG
_SWS_EXACT = 0x40020  # SWS_AREA | SWS_ACCURATE_RND: average the chroma, and round without bias
_AAC_RATES_HZ = (16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 88_200, 96_000)
_DEFAULT_RATE_HZ = 48_000  # for Opus, and for a rate that AAC lacks
_BITS_PER_CHANNEL_SECOND = 128_000
# Tags that describe the source's own encoding, and would be false of the new file.
_ENCODING_TAGS = {"encoder", "duration", "major_brand", "minor_version", "compatible_brands"}


@dataclass(frozen=True)
class SourceFormat:
    """What a new file keeps of its source. The default is silent 8-bit 4:2:0 BT.601."""

    tags: dict[str, str] = field(default_factory=dict)
    colour: dict[str, int] = field(default_factory=_BT601_LIMITED.copy)  # by FFmpeg's field names
    high_bit_depth: bool = False  # written with 10 bits
    full_chroma: bool = False  # 4:4:4; without it, an odd side is padded by one pixel
    audio: tuple[AudioTrack, ...] = ()
    lost: tuple[str, ...] = ()  # what the source has that cannot be kept, in words

    @classmethod
    def of(cls, video: VideoFile) -> "SourceFormat":
        height, width = next(video.pixels()).shape[:2]
        has_odd_side = bool(height % 2 or width % 2)
        if video.stream_index is None:
            lost = ("transparency",) if has_transparency(video.path) else ()
            return cls(workflow_tags(video.path), full_chroma=has_odd_side, lost=lost)

        _, frame, _ = next(video.stream_frames())
        is_yuv = not (frame.format.is_rgb or frame.format.has_palette)
        with open_container(video.path) as container:
            stream = next(s for s in container.streams.video if s.index == video.stream_index)
            colour = _BT601_LIMITED | {
                "color_primaries": stream.codec_context.color_primaries,
                "color_trc": stream.codec_context.color_trc,
            }
            if is_yuv:
                colour |= {"colorspace": frame.colorspace, "color_range": frame.color_range}
            audio = tuple(
                AudioTrack(
                    path=video.path,
                    stream_index=track.index,
                    video_start=frame.time or 0.0,
                    sample_rate=track.codec_context.rate,
                    layout=default_layout(track.codec_context.channels),
                    tags=_content_tags(track.metadata),
                )
                for track in container.streams.audio
                if track.codec_context  # None if FFmpeg has no decoder for it
            )
            has_alpha = has_side_alpha(stream) or any(c.is_alpha for c in frame.format.components)
            losses = {
                "transparency": has_alpha,
                "subtitles": bool(container.streams.subtitles),
                "a sound track that cannot be read": len(audio) < len(container.streams.audio),
            }
            return cls(
                tags=_content_tags(container.metadata),
                colour=colour,
                high_bit_depth=frame.format.components[0].bits > 8,
                full_chroma=has_odd_side or (is_yuv and frame.format.chroma_width() == frame.width),
                audio=audio,
                lost=tuple(name for name, is_lost in losses.items() if is_lost),
            )


@contextmanager
def video_writer(
    path: Path,
    fps: float | Fraction,
    source: SourceFormat | None = None,
    audio_edit: AudioEdit | None = None,
) -> Iterator[WriteFrame]:
    """Yield a function that appends a frame. `path` appears once the file is whole and read back.

    The suffix chooses MP4, MOV, WebM, GIF or WebP. With no `audio_edit`, the source's audio packets
    are copied, which needs the same container as the source's.
    """
    suffix = path.suffix.lower()
    if suffix not in (*ENCODERS, *_DELAY_UNIT_MS):
        raise VideoError(f"Cannot write {path}. Name it .mp4, .mov, .webm, .gif or .webp.")
    if not (math.isfinite(fps) and fps > 0):
        raise VideoError(f"Cannot write {path} at {fps} fps. Give a frame rate above 0.")
    with atomic_write(path, check=check_video) as partial:
        if suffix in ENCODERS:
            writer = _container_writer(partial, fps, source or SourceFormat(), audio_edit)
        else:
            writer = _animation_writer(partial, float(fps))
        with writer as write:
            yield write


def encode(path: Path, frames: Iterable[Pixels], fps: float) -> None:
    """Save frames as a silent video or animation."""
    with video_writer(path, fps) as write:
        count = 0
        for pixels in frames:
            write(pixels)
            count += 1
        if not count:
            raise VideoError(f"Cannot write {path}: the clip has no frames.")


def convert_video(source: Path, target: Path) -> None:
    """Transcode to 8-bit 4:2:0, which every browser plays, keeping the audio and the workflow."""
    video = VideoFile.open(source)
    playable = replace(SourceFormat.of(video), high_bit_depth=False, full_chroma=False)
    whole = AudioEdit(spans=[(0, video.seconds)], speed=1, seconds=video.seconds)
    with video_writer(target, video.fps, playable, whole) as write:
        for pixels in video.pixels(exact=True):
            write(pixels)


@contextmanager
def _animation_writer(path: Path, fps: float) -> Iterator[WriteFrame]:
    images: list[Image.Image] = []
    yield lambda pixels: images.append(Image.fromarray(pixels))
    # Round the timestamps, not the delays, so that the error does not add up.
    unit = _DELAY_UNIT_MS[path.suffix.lower()]
    starts = np.round(np.arange(len(images) + 1) * 1000 / fps / unit).astype(int) * unit
    delays = np.diff(starts).tolist()
    images[0].save(
        path, save_all=True, append_images=images[1:], duration=delays, loop=0, quality=90
    )


@contextmanager
def _container_writer(
    path: Path, fps: float | Fraction, source: SourceFormat, audio_edit: AudioEdit | None
) -> Iterator[WriteFrame]:
    is_webm = path.suffix.lower() == ".webm"
    # Without use_metadata_tags, an MP4 drops the tags that hold a workflow.
    options = {} if is_webm else {"movflags": "use_metadata_tags+faststart"}
    with av.open(str(path.resolve()), "w", options=options) as output, ExitStack() as inputs:
        output.metadata.update(source.tags)
        video = _VideoEncoder(output, path.suffix.lower(), as_frame_rate(fps), source)
        tracks = [
            _AudioEncoder(output, track, audio_edit, "libopus" if is_webm else "aac")
            if audio_edit
            else _AudioCopier(output, track, inputs.enter_context(open_container(track.path)))
            for track in source.audio
        ]

        def write(pixels: Pixels) -> None:
            video.write(pixels)
            for track in tracks:  # interleaved, or the muxer would buffer the whole video
                track.write_until(video.frame_count / float(fps))

        yield write
        output.mux(video.stream.encode(None))
        for track in tracks:
            track.write_until(math.inf)


class _VideoEncoder:
    def __init__(
        self, output: OutputContainer, suffix: str, fps: Fraction, source: SourceFormat
    ) -> None:
        codec, options = ENCODERS[suffix]
        stream = output.add_stream(codec, fps, options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        chroma = "444" if source.full_chroma else "420"
        encoder.pix_fmt = f"yuv{chroma}p10le" if source.high_bit_depth else f"yuv{chroma}p"
        encoder.thread_type = "FRAME"  # PyAV's default, slice threading, takes a quarter longer
        for name, value in source.colour.items():
            setattr(encoder, name, value)
        self.output, self.stream, self.source = output, stream, source
        self.reformatter = VideoReformatter()
        self.frame_count = 0

    def write(self, pixels: npt.NDArray[Any]) -> None:
        encoder, (height, width) = self.stream.codec_context, pixels.shape[:2]
        if (height % 2 or width % 2) and not self.source.full_chroma:
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        if not self.frame_count:
            encoder.height, encoder.width = pixels.shape[:2]
        rgb = av.VideoFrame.from_ndarray(pixels, "rgb48le" if pixels.itemsize > 1 else "rgb24")
        # PyAV 17 ignores a `dst_colorspace` of BT.2020, and takes the source frame's instead.
        rgb.colorspace = self.source.colour["colorspace"]
        frame = self.reformatter.reformat(
            rgb,
            format=encoder.pix_fmt,
            interpolation=_SWS_EXACT,
            dst_colorspace=self.source.colour["colorspace"],
            dst_color_range=self.source.colour["color_range"],
        )
        frame.pts = self.frame_count
        self.frame_count += 1
        self.output.mux(self.stream.encode(frame))


class _AudioEncoder:
    """Decodes a track, edits it and encodes it again."""

    def __init__(
        self, output: OutputContainer, track: AudioTrack, edit: AudioEdit, codec: str
    ) -> None:
        keeps_rate = codec == "aac" and track.sample_rate in _AAC_RATES_HZ
        self.rate = track.sample_rate if keeps_rate else _DEFAULT_RATE_HZ
        stream = output.add_stream(codec, self.rate, layout=track.layout)
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.bit_rate = _BITS_PER_CHANNEL_SECOND * stream.codec_context.channels
        stream.metadata.update(track.tags)
        self.output, self.stream, self.layout = output, stream, track.layout
        self.chunks = apply_edit(read_audio(track, self.rate), self.rate, track.layout, edit)
        self.sample_count = 0

    def write_until(self, seconds: float) -> None:
        """Infinity also flushes the encoder."""
        while self.sample_count < seconds * self.rate:
            if (chunk := next(self.chunks, None)) is None:
                break
            frame = to_audio_frame(chunk, self.rate, self.layout, self.sample_count)
            self.output.mux(self.stream.encode(frame))
            self.sample_count += frame.samples
        if seconds == math.inf:
            self.output.mux(self.stream.encode(None))


class _AudioCopier:
    """Copies a track's packets, shifted so that the first video frame is at time 0."""

    def __init__(self, output: OutputContainer, track: AudioTrack, source: InputContainer) -> None:
        original = source.streams[track.stream_index]
        self.stream = output.add_stream_from_template(original)
        self.stream.metadata.update(track.tags)
        self.output, self.packets, self.shift = output, source.demux(original), track.video_start

    def write_until(self, seconds: float) -> None:
        for packet in self.packets:
            if packet.pts is not None and packet.time_base:
                packet.pts = packet.dts = packet.pts - round(self.shift / packet.time_base)
                packet_seconds = packet.pts * packet.time_base  # muxing rescales the packet
                packet.stream = self.stream
                self.output.mux(packet)
                if packet_seconds >= seconds:
                    return


def _content_tags(tags: dict[str, str]) -> dict[str, str]:
    return {name: tag for name, tag in tags.items() if name.lower() not in _ENCODING_TAGS}
