"""Putting a clip through the repair or through FFmpeg, as a file or as frames."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...media.decoding import VideoFile
from ...media.encoding import encode
from ...motion.repair import RepairReport, RepairSettings, repair, repair_file
from ...training.synthetic.faults import to_bytes
from ..opencv import Array, ByteFrames
from ..programs import ffmpeg

SAMPLE_RATE = 48_000
RAW_SOUND = "-f", "f32le", "-ar", SAMPLE_RATE
# Its defaults leave out half of the picture, and all that is faint. This finds a pan better.
THOROUGH_VIDSTAB = "shakiness=10:mincontrast=0.1"


def save(frames: Tensor, fps: float, path: Path, sound: Array | None = None) -> Path:
    """`sound` is mono and float32."""
    silent = path if sound is None else path.with_name("silent.mp4")
    encode(silent, to_bytes(frames).numpy(), fps)
    if sound is not None:
        words = "-i", silent.name, *RAW_SOUND, "-i", "-", "-c:v", "copy", path.name
        ffmpeg(path.parent, *words, stdin=sound.tobytes())
    return path


def read(path: Path) -> ByteFrames:
    return np.stack(list(VideoFile.open(path).pixels(exact=True)))


def read_sound(path: Path, *options: object) -> Array:
    words = "-i", path.absolute(), *options, "-ac", 1, *RAW_SOUND, "-"
    return np.frombuffer(ffmpeg(path.parent, *words), "<f4")


def run_repair(source: Path, settings: RepairSettings) -> tuple[Path, RepairReport]:
    """The repaired file, or the source if the repair wrote none."""
    path, report = repair_file(source, source.with_name(f"repaired {source.stem}"), settings)
    return path or source, report


def repair_frames(frames: ByteFrames, fps: float, settings: RepairSettings) -> ByteFrames:
    """With no codec's errors. It is `frames` itself if the repair changes nothing."""
    result, report = repair(torch.tensor(frames) / 255, fps, settings)
    return to_bytes(result).numpy() if report.plan.changes else frames


def filter_frames(frames: ByteFrames, fps: float, filters: str) -> ByteFrames:
    """Every frame that FFmpeg's filters give, whatever its time."""
    raw = "-f", "rawvideo", "-pix_fmt", "rgb24"
    source = *raw, "-s", f"{frames.shape[2]}x{frames.shape[1]}", "-r", fps, "-i", "-"
    output = "-vf", f"format=yuv444p,{filters}", "-fps_mode", "passthrough", *raw, "-"
    data = ffmpeg(Path(), "-filter_threads", 1, *source, *output, stdin=frames.tobytes())
    return np.frombuffer(data, np.uint8).reshape(-1, *frames.shape[1:])


def vidstab(source: Path, *output_options: object, tripod: bool, thorough: bool = True) -> Path:
    """Both passes of FFmpeg's vid.stab. It undoes shift and roll, and in neither mode a zoom."""
    result, mode = source.with_stem(f"vidstab {source.stem}"), f"tripod={int(tripod)}"
    detection = f"{mode}:{THOROUGH_VIDSTAB}" if thorough else mode
    start = "-i", source.name, "-vf"
    ffmpeg(source.parent, *start, f"vidstabdetect={detection}", "-f", "null", "-")
    ffmpeg(source.parent, *start, f"vidstabtransform={mode}", *output_options, result.name)
    return result
