"""Video files for the benchmark: written, repaired, and put through FFmpeg for comparison."""

import subprocess
from pathlib import Path

import numpy as np
from torch import Tensor

from ...media.decoding import VideoFile
from ...media.encoding import encode
from ...motion.repair import RepairReport, RepairSettings, repair_file
from ...training.synthetic.faults import to_bytes
from .judge import ByteFrames


def save(frames: Tensor, fps: float, path: Path) -> Path:
    encode(path, to_bytes(frames).numpy(), fps)
    return path


def read(path: Path) -> ByteFrames:
    return np.stack(list(VideoFile.open(path).pixels(exact=True)))


def run_repair(source: Path, settings: RepairSettings) -> tuple[Path, RepairReport]:
    """The repaired file, or the source if the repair wrote none."""
    path, report = repair_file(source, source.with_name(f"repaired {source.stem}"), settings)
    return path or source, report


def ffmpeg(folder: Path, *arguments: object, stdin: bytes | None = None) -> bytes:
    """Runs in `folder`, since a filter's options cannot hold every path."""
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, cwd=folder, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stderr", b"").decode(errors="replace").strip() or error
        raise ValueError(f"This needs the ffmpeg command, built with vid.stab: {cause}") from error
    return done.stdout
