"""Measuring video files. One that cannot be measured is named, and the rest go on."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from ..media.folders import Say
from ..media.video import find_videos, read_frames
from ..media.video_limits import VideoError
from .frames import ClipError, checked
from .meter import Measurement, measure_stream
from .metrics import Encoder, Fidelity, FidelityTally

Fail = Callable[[Path, str], object]  # given a file or folder, and a message that names it


@dataclass(frozen=True)
class Measured:
    file: Path
    motion: Measurement
    fidelity: Fidelity | None


def measure_files(
    paths: Iterable[Path], say: Say, fail: Fail, *, with_fidelity: bool, encoder: Encoder | None
) -> Iterator[Measured]:
    """The videos at these files and folders, each once. `say` is told what is left out."""
    files: dict[str, Path] = {}
    for path in paths:
        try:
            files |= {os.path.realpath(file): file for file in find_videos([path], say)}
        except VideoError as error:
            fail(path, str(error))
    for file in tqdm(files.values(), unit="clip", leave=False, disable=None):
        try:
            yield _measure(file, FidelityTally(subject_encoder=encoder) if with_fidelity else None)
        except VideoError as error:
            fail(file, str(error))
        except ClipError as error:
            fail(file, f"{file}: {error}")


def _measure(file: Path, tally: FidelityTally | None) -> Measured:
    frames = read_frames(file)
    motion = measure_stream(tally.watch(checked(frames)) if tally else frames)
    return Measured(file, motion, tally.result() if tally else None)
