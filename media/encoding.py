"""The video writer. A new file can keep the audio, colour and tags of the one it was made from."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from .audio import AudioEdit, AudioTrack, Chunk, apply_edit, read_audio
from .decoding import Pixels, VideoError, VideoFile, open_container
from .files import atomic_write
from .source_format import SourceFormat
from .timing import as_frame_rate

WriteFrame = Callable[[Pixels], None]
Packets = Iterator[Any]  # of av.Packet, which takes a type argument only in newer PyAVs

# Without cpu-independent, x264's AVX-512 code gives the same frames other bytes from run to run.
_H264 = "libx264", {"crf": "16", "x264-params": "cpu-independent=1"}
ENCODERS = {
    ".mp4": _H264,
    ".mov": _H264,
    ".webm": ("libvpx-vp9", {"crf": "20", "b": "0"}),
}
_DELAY_UNIT_MS = {".gif": 10, ".webp": 1}  # the animation formats, and their delays' resolution
_SWS_EXACT = 0x40020  # SWS_AREA | SWS_ACCURATE_RND: average the chroma, and round without bias
_AUDIO_ENCODERS = {"aac": "aac", "opus": "libopus"}
_AAC_RATES_HZ = (16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 88_200, 96_000)
_DEFAULT_RATE_HZ = 48_000  # for Opus, and for a rate that AAC lacks
_BITS_PER_CHANNEL_SECOND = 128_000
_UNEDITED = AudioEdit()


@contextmanager
def video_writer(
    path: Path,
    fps: float | Fraction,
    source: SourceFormat | None = None,
    audio_edit: AudioEdit = _UNEDITED,
) -> Iterator[WriteFrame]:
    """Yield a function that appends a frame. `path` appears once the file is whole and read back.

    The suffix chooses MP4, MOV, WebM, GIF or WebP. Sound that `audio_edit` leaves as it is
    is copied without encoding it again, where the new container allows.
    """
    suffix = path.suffix.lower()
    if suffix not in (*ENCODERS, *_DELAY_UNIT_MS):
        raise VideoError(f"Cannot write {path}. Name it .mp4, .mov, .webm, .gif or .webp.")
    if not (math.isfinite(fps) and fps > 0):
        raise VideoError(f"Cannot write {path} at {fps} fps. Give a frame rate above 0.")
    # Opening reads every packet, which finds a file that was cut short without decoding it.
    with atomic_write(path, check=VideoFile.open) as partial:
        if suffix in ENCODERS:
            writer = _container_writer(partial, fps, source or SourceFormat(), audio_edit)
        else:
            writer = _animation_writer(partial, float(fps))
        with writer as write:
            yield write


def encode(path: Path, frames: Iterable[Pixels], fps: float) -> None:
    """Save frames as a silent video or animation."""
    with video_writer(path, fps) as write:
        pixels = None
        for pixels in frames:
            write(pixels)
        if pixels is None:
            raise VideoError(f"Cannot write {path}: the clip has no frames.")


def convert_video(source: Path, target: Path) -> None:
    """Transcode to 8-bit 4:2:0, which every browser plays, keeping the audio and the workflow."""
    video = VideoFile.open(source)
    playable = replace(SourceFormat.of(video), high_bit_depth=False, full_chroma=False)
    with video_writer(target, video.fps, playable) as write:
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
    path: Path, fps: float | Fraction, source: SourceFormat, audio_edit: AudioEdit
) -> Iterator[WriteFrame]:
    suffix = path.suffix.lower()
    # Without use_metadata_tags, an MP4 drops the tags that hold a workflow.
    options = {} if suffix == ".webm" else {"movflags": "use_metadata_tags+faststart"}
    with av.open(str(path.resolve()), "w", options=options) as output, ExitStack() as inputs:
        output.metadata.update(source.tags)
        video = _add_video(output, suffix, as_frame_rate(fps), source)
        tracks = [_add_track(output, suffix, track, audio_edit, inputs) for track in source.audio]
        reformatter, numbers = VideoReformatter(), count()

        def write(pixels: Pixels) -> None:
            frame = _to_yuv(pixels, video, source, reformatter)
            frame.pts = number = next(numbers)
            if number == 0:
                video.codec_context.width, video.codec_context.height = frame.width, frame.height
            output.mux(video.encode(frame))
            for packets in tracks:  # interleaved, or the muxer would buffer the whole video
                _mux_until(output, packets, (number + 1) / fps)

        yield write
        output.mux(video.encode(None))
        for packets in tracks:
            _mux_until(output, packets, math.inf)


def _add_video(
    output: OutputContainer, suffix: str, fps: Fraction, source: SourceFormat
) -> av.VideoStream:
    codec, options = ENCODERS[suffix]
    if source.mastering and codec == "libx264":  # players look for HDR10 only in HEVC
        parameters = ":".join(["log-level=error", *source.mastering])
        codec, options = "libx265", {"crf": options["crf"], "x265-params": parameters}
    stream = output.add_stream(codec, fps, options)
    assert isinstance(stream, av.VideoStream)
    stream.metadata.update(source.video_tags)
    encoder = stream.codec_context
    if codec == "libx265":
        encoder.codec_tag = "hvc1"  # QuickTime refuses the default, hev1
    chroma = "444" if source.full_chroma else "420"
    has_10_bits = source.high_bit_depth and suffix != ".webm"  # PyAV's VP9 encoder has only 8
    encoder.pix_fmt = f"yuv{chroma}p10le" if has_10_bits else f"yuv{chroma}p"
    encoder.thread_type = "FRAME"  # PyAV's default, slice threading, takes a quarter longer
    for name, value in source.colour.items():
        setattr(encoder, name, value)
    return stream


def _to_yuv(
    pixels: Pixels, stream: av.VideoStream, source: SourceFormat, reformatter: VideoReformatter
) -> av.VideoFrame:
    height, width = pixels.shape[:2]
    if (height % 2 or width % 2) and not source.full_chroma:
        pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
    packed: Any = np.ascontiguousarray(pixels)
    rgb = av.VideoFrame.from_numpy_buffer(packed, "rgb48le" if pixels.itemsize > 1 else "rgb24")
    # PyAV 17 ignores a `dst_colorspace` of BT.2020, and takes the source frame's instead.
    rgb.colorspace = source.colour["colorspace"]
    return reformatter.reformat(
        rgb,
        format=stream.codec_context.pix_fmt,
        interpolation=_SWS_EXACT,
        dst_colorspace=source.colour["colorspace"],
        dst_color_range=source.colour["color_range"],
    )


def _add_track(
    output: OutputContainer, suffix: str, track: AudioTrack, edit: AudioEdit, inputs: ExitStack
) -> Packets:
    """Add an audio stream, and return its packets, which are made as they are asked for."""
    codec = "opus" if suffix == ".webm" else "aac"
    is_same_format = track.path.suffix.lower() == suffix and track.codec in output.supported_codecs
    stream: Any  # PyAV 16 takes an int for the disposition, against its own types
    if not edit.changes and (track.codec == codec or is_same_format):
        source = inputs.enter_context(open_container(track.path))
        stream = output.add_stream_from_template(source.streams[track.stream_index])
        packets = _copied(source.demux(track.stream_index), stream, track.video_start)
    else:
        keeps_rate = codec == "aac" and track.sample_rate in _AAC_RATES_HZ
        rate = track.sample_rate if keeps_rate else _DEFAULT_RATE_HZ
        stream = output.add_stream(_AUDIO_ENCODERS[codec], rate, layout=track.layout)
        stream.codec_context.bit_rate = _BITS_PER_CHANNEL_SECOND * stream.codec_context.channels
        packets = _encoded(apply_edit(read_audio(track, rate), rate, edit), stream)
    stream.metadata.update(track.tags)
    stream.disposition = track.disposition
    return packets


def _copied(packets: Packets, stream: av.AudioStream, video_start: float) -> Packets:
    """Shifted so that the first video frame is at time 0."""
    for packet in packets:
        if packet.pts is not None and packet.time_base:
            packet.pts = packet.dts = packet.pts - round(video_start / packet.time_base)
            packet.stream = stream
            yield packet


def _encoded(chunks: Iterable[Chunk], stream: av.AudioStream) -> Packets:
    rate, layout, position = stream.codec_context.rate, stream.codec_context.layout.name, 0
    for chunk in (chunk for chunk in chunks if chunk.size):
        interleaved = np.ascontiguousarray(chunk.T).reshape(1, -1)  # as in `read_audio`
        frame = av.AudioFrame.from_ndarray(interleaved, "flt", layout)
        frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), position
        position += frame.samples
        yield from stream.encode(frame)
    yield from stream.encode(None)


def _mux_until(output: OutputContainer, packets: Packets, seconds: float | Fraction) -> None:
    for packet in packets:
        is_last = (packet.pts or 0) * (packet.time_base or 0) >= seconds  # muxing rescales it
        output.mux(packet)
        if is_last:
            return
