"""What a new file keeps of the one it is made from, and what it cannot keep."""

import struct
from dataclasses import dataclass, field
from fractions import Fraction

import av
from av.container import InputContainer

from .animations import has_transparency, workflow_tags
from .audio import AudioTrack
from .decoding import VideoFile, has_side_alpha, open_container
from .rgb import side_data

_BT601_LIMITED = {"colorspace": 6, "color_range": 1}  # AVCOL_SPC_SMPTE170M, AVCOL_RANGE_MPEG
_MP4_CODECS = {"h264", "hevc", "av1", "vp9", "mpeg4", "aac", "mp3", "opus", "ac3", "eac3", "flac"}
# Tags that describe the source's own encoding or timing, and would be false of the new file.
_STALE_TAGS = {
    *("encoder", "major_brand", "minor_version", "compatible_brands", "vendor_id"),
    *("duration", "timecode", "alpha_mode", "bps", "number_of_frames", "number_of_bytes"),
}
_LOST_SIDE_DATA = {
    "DOVI_RPU_BUFFER": "Dolby Vision data",
    "DYNAMIC_HDR_PLUS": "HDR10+ data",
    "A53_CC": "closed captions",
    "SPHERICAL": "360-degree projection data",
    "STEREO3D": "stereo 3D data",
}
# SMPTE ST 2086 counts in these parts of a chromaticity coordinate, and of a candela per m².
_CHROMATICITY_UNITS, _LUMINANCE_UNITS = 50_000, 10_000


@dataclass(frozen=True)
class SourceFormat:
    """The default is silent 8-bit 4:2:0 BT.601.

    A rotation is not here: frames are decoded upright, and so need no tag to play the same way up.
    """

    tags: dict[str, str] = field(default_factory=dict)
    video_tags: dict[str, str] = field(default_factory=dict)
    colour: dict[str, int] = field(default_factory=_BT601_LIMITED.copy)  # by FFmpeg's field names
    mastering: tuple[str, ...] = ()  # HDR10's display and light levels, as x265's parameters
    high_bit_depth: bool = False  # written with 10 bits
    full_chroma: bool = False  # 4:4:4; without it, an odd side is padded by one pixel
    audio: tuple[AudioTrack, ...] = ()
    lost: tuple[str, ...] = ()  # in any new file; see `losses`
    fits_mp4: bool = False  # whether the source's streams can be copied into an MP4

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
                    codec=track.codec_context.codec.canonical_name,
                    sample_rate=track.codec_context.rate,
                    layout=_common_layout(track.codec_context.layout),
                    tags=_content_tags(track.metadata),
                    disposition=track.disposition.value,
                )
                for track in container.streams.audio
                if track.codec_context  # None if FFmpeg has no decoder for it
            )
            codecs = {stream.codec_context.codec.canonical_name, *(track.codec for track in audio)}
            return cls(
                tags=_content_tags(container.metadata),
                video_tags=_content_tags(stream.metadata),
                colour=colour,
                mastering=_mastering(frame),
                high_bit_depth=frame.format.components[0].bits > 8,
                full_chroma=has_odd_side or (is_yuv and frame.format.chroma_width() == frame.width),
                audio=audio,
                lost=_find_lost(container, stream, frame),
                fits_mp4=codecs <= _MP4_CODECS,
            )

    def losses(self, suffix: str) -> tuple[str, ...]:
        """What the source has, and a new file with this suffix lacks, in words."""
        if suffix.lower() != ".webm":
            return self.lost
        not_in_webm = {"10-bit colour": self.high_bit_depth, "HDR mastering data": self.mastering}
        return *self.lost, *(words for words, has_it in not_in_webm.items() if has_it)


def _find_lost(
    container: InputContainer, stream: av.VideoStream, frame: av.VideoFrame
) -> tuple[str, ...]:
    streams = container.streams
    has_alpha = has_side_alpha(stream) or any(c.is_alpha for c in frame.format.components)
    has_wide_pixels = round(frame.width * (stream.sample_aspect_ratio or 1)) != frame.width
    losses = {
        "transparency": has_alpha,
        "non-square pixels (it is resized, and keeps its shape)": has_wide_pixels,
        "subtitles": bool(streams.subtitles),
        "chapters": bool(container.chapters()),
        "timecode": "timecode" in {name.lower() for name in container.metadata | stream.metadata},
        "its other pictures or video tracks": len(streams.video) > 1,
        "a sound track that cannot be read": not all(s.codec_context for s in streams.audio),
    }
    losses |= {words: bool(side_data(frame, name)) for name, words in _LOST_SIDE_DATA.items()}
    return tuple(words for words, is_lost in losses.items() if is_lost)


def _mastering(frame: av.VideoFrame) -> tuple[str, ...]:
    """From FFmpeg's AVMasteringDisplayMetadata and AVContentLightMetadata structures."""
    parameters = []
    if display := side_data(frame, "MASTERING_DISPLAY_METADATA"):
        *terms, has_primaries, has_luminance = struct.unpack_from("22i", display)
        if has_primaries and has_luminance:
            *coordinates, darkest, brightest = map(Fraction, terms[::2], terms[1::2])
            xy = [round(value * _CHROMATICITY_UNITS) for value in coordinates]
            red, green, blue, white = (f"({xy[i]},{xy[i + 1]})" for i in range(0, len(xy), 2))
            levels = f"({round(brightest * _LUMINANCE_UNITS)},{round(darkest * _LUMINANCE_UNITS)})"
            parameters.append(f"master-display=G{green}B{blue}R{red}WP{white}L{levels}")
    if light := side_data(frame, "CONTENT_LIGHT_LEVEL"):
        parameters.append("max-cll={},{}".format(*struct.unpack_from("2I", light)))
    return tuple(parameters)


def _common_layout(layout: av.AudioLayout) -> str:
    """The same channels by a name that encoders know: "5.1" for "5.1(side)" or "6 channels"."""
    if "channels" in layout.name:
        return av.AudioLayout(f"{layout.nb_channels}c").name
    return layout.name.removesuffix("(side)")


def _content_tags(tags: dict[str, str]) -> dict[str, str]:
    return {name: tag for name, tag in tags.items() if name.lower() not in _STALE_TAGS}
