"""Frames in and frames out, through the repair or an FFmpeg filter, with no codec's errors."""

from pathlib import Path

import numpy as np
import torch

from ...motion.repair import RepairSettings, repair
from ...training.synthetic.faults import to_bytes
from .files import ffmpeg
from .judge import ByteFrames


def repair_frames(frames: ByteFrames, fps: float, settings: RepairSettings) -> ByteFrames:
    """`frames` itself if the repair changes nothing."""
    result, report = repair(torch.tensor(frames) / 255, fps, settings)
    return to_bytes(result).numpy() if report.plan.changes else frames


def filter_frames(frames: ByteFrames, fps: float, filters: str, folder: Path) -> ByteFrames:
    """Every frame that the filters give, whatever its time."""
    raw = "-f", "rawvideo", "-pix_fmt", "rgb24"
    source = *raw, "-s", f"{frames.shape[2]}x{frames.shape[1]}", "-r", fps, "-i", "-"
    output = "-vf", f"format=yuv444p,{filters}", "-fps_mode", "passthrough", *raw, "-"
    data = ffmpeg(folder, "-filter_threads", 1, *source, *output, stdin=frames.tobytes())
    return np.frombuffer(data, np.uint8).reshape(-1, *frames.shape[1:])
