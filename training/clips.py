"""Preprocessing of training clips: each is scored by the meter, encoded once and cached on disk."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ..media.decoding import VideoError
from ..media.files import digest
from ..media.video import find_videos, read_frames
from ..media.weights import WeightsError, checksum, load_weights, save_weights
from ..motion import meter
from ..motion.frames import ClipError, TimedFrame
from .checkpoint import FIRST_METER_VERSION
from .loop import Trainer

KIND = "cached clip"
VERSION = 1


@dataclass(frozen=True)
class ClipSource:
    """A clip that has not been read yet."""

    name: str
    cache_key: str  # changes when the clip does
    frames: Callable[[], Iterable[TimedFrame]]


@dataclass(frozen=True)
class CachedClip:
    """A clip's scores, and the file of its tensors. The fields after `path` are stored in it."""

    name: str  # for a video, its path
    path: Path
    object_motion: float
    camera_motion: float
    verdict: str
    checksum: str
    meter: int = FIRST_METER_VERSION  # the version that scored it

    def load(self) -> dict[str, Tensor]:
        return load_weights(self.path, kind=KIND, version=VERSION).tensors


def video_sources(
    paths: Iterable[Path], read: Callable[[Path], Iterable[TimedFrame]] = read_frames
) -> list[ClipSource]:
    """The videos at these files and folders. `read` may trim or crop before scoring."""
    paths = list(paths)
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder {path}. Check the path.")
    return [
        ClipSource(str(file), _cache_key(file), partial(read, file)) for file in find_videos(paths)
    ]


def prepare_clips(
    trainer: Trainer,
    sources: Sequence[ClipSource],
    extract: Callable[[Iterable[TimedFrame]], Mapping[str, Tensor]],
    settings: Mapping[str, Any],
) -> list[CachedClip]:
    """Score each source and cache `extract(frames)`, dividing the work among the processes.

    `settings` is part of the cache key: JSON values for all that the frames or `extract` depend on.
    A clip that raises `VideoError` or `ClipError` is logged and skipped.
    """
    # Scores from another meter version are stale, unless the run being resumed began with them.
    valid_versions = {meter.VERSION}
    if trainer.checkpoint:
        valid_versions.add(trainer.checkpoint.meter_version)

    def prepare(source: ClipSource) -> CachedClip | None:
        path = trainer.run.cache / f"{digest([VERSION, settings, source.cache_key])}.clip"
        with suppress(FileNotFoundError, WeightsError):
            metadata = load_weights(path, kind=KIND, version=VERSION).settings
            if (clip := CachedClip(source.name, path, **metadata)).meter in valid_versions:
                return clip
        try:
            measured = meter.measure_stream(source.frames())
            tensors = extract(source.frames())
        except VideoError as error:  # It names the file.
            tqdm.write(f"Skipped: {error}")
            return None
        except ClipError as error:
            tqdm.write(f"Skipped: {source.name}: {error}")
            return None
        metadata = {
            "object_motion": measured.object_motion,
            "camera_motion": measured.camera_motion,
            "verdict": measured.verdict,
            "checksum": checksum(tensors),
            "meter": meter.VERSION,
        }
        save_weights(path, tensors, kind=KIND, version=VERSION, settings=metadata)
        return CachedClip(source.name, path, **metadata)

    clips = [clip for clip in trainer.distributed_map(sources, prepare, "Scoring clips") if clip]
    if not clips:
        raise ValueError("No clip could be used. Fix those named above, or give other videos.")
    return clips


def fingerprint(clips: Sequence[CachedClip]) -> str:
    """A hash of the clips' tensors and scores, but not their paths, for `Trainer.fit`."""
    return digest([[clip.checksum, clip.object_motion, clip.camera_motion] for clip in clips])


def intensities(clips: Sequence[CachedClip]) -> Tensor:
    """(clips, 2): object and camera motion."""
    return torch.tensor([[clip.object_motion, clip.camera_motion] for clip in clips])


def _cache_key(file: Path) -> str:
    with suppress(OSError):  # A dangling link is reported when the clip is read.
        status = file.stat()
        return f"{file.resolve()} {status.st_size} {status.st_mtime_ns}"
    return str(file)
