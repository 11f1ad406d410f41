"""Training clips: scored by the meter, turned into tensors once, and cached on disk."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from ..media.files import digest
from ..media.video import find_videos, read_frames
from ..media.video_limits import VideoError
from ..media.weights import WeightsError, checksum, load_weights, save_weights
from ..motion import meter
from ..motion.frames import ClipError, TimedFrame
from .checkpoint import FIRST_METER
from .loop import Trainer

KIND = "cached clip"
VERSION = 1


@dataclass(frozen=True)
class Source:
    """A clip that has not been read yet. `stamp` is any text that changes when it does."""

    name: str
    stamp: str
    frames: Callable[[], Iterable[TimedFrame]]


@dataclass(frozen=True)
class Clip:
    name: str  # for a video, its path
    cached: Path
    object_motion: float
    camera_motion: float
    verdict: str
    checksum: str
    meter: int = FIRST_METER  # the version that scored it

    def load(self) -> dict[str, Tensor]:
        return load_weights(self.cached, kind=KIND, version=VERSION).tensors


def video_sources(
    paths: Iterable[Path], read: Callable[[Path], Iterable[TimedFrame]] = read_frames
) -> list[Source]:
    """The videos at these files and folders. `read` may trim or crop: what it gives is scored."""
    paths = list(paths)
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder {path}. Check the path.")
    return [Source(str(file), _stamp(file), partial(read, file)) for file in find_videos(paths)]


def prepare_clips(
    trainer: Trainer,
    sources: Sequence[Source],
    extract: Callable[[Iterable[TimedFrame]], Mapping[str, Tensor]],
    recipe: Mapping[str, Any],
) -> list[Clip]:
    """Score each source and cache `extract(frames)`, dividing the work among the processes.

    `recipe` holds, as JSON values, every setting that the frames or `extract` depend on. A clip
    for which either raises `VideoError` or `ClipError` is named and skipped.
    """
    # Another meter's scores are stale, except to an unfinished run that began with them.
    meters = {meter.VERSION, trainer.unfinished.meter if trainer.unfinished else meter.VERSION}

    def prepare(source: Source) -> Clip | str:
        cached = trainer.run.cache / f"{digest([VERSION, recipe, source.stamp])}.clip"
        with suppress(FileNotFoundError, WeightsError):
            facts = load_weights(cached, kind=KIND, version=VERSION).settings
            if (clip := Clip(source.name, cached, **facts)).meter in meters:
                return clip
        try:
            measured = meter.measure_stream(source.frames())
            tensors = extract(source.frames())
        except (VideoError, ClipError) as error:
            named = isinstance(error, VideoError)
            return f"Skipped: {error}" if named else f"Skipped: {source.name}: {error}"
        facts = {
            "object_motion": measured.object_motion,
            "camera_motion": measured.camera_motion,
            "verdict": measured.verdict,
            "checksum": checksum(tensors),
            "meter": meter.VERSION,
        }
        save_weights(cached, tensors, kind=KIND, version=VERSION, settings=facts)
        return Clip(source.name, cached, **facts)

    results = trainer.share(sources, prepare, "Scoring clips")
    clips = [result for result in results if isinstance(result, Clip)]
    for result in results:
        if isinstance(result, str):
            trainer.say(result)
    if not clips:
        raise ValueError("No clip could be used. Mend those named above, or give other videos.")
    return clips


def fingerprint(clips: Sequence[Clip]) -> str:
    """For `Trainer.fit`'s settings. It depends on the clips' contents, not on where they lie."""
    return digest([[clip.checksum, clip.object_motion, clip.camera_motion] for clip in clips])


def oldest_meter(clips: Sequence[Clip]) -> int:
    """For `Trainer.fit`'s settings, as `meter`."""
    return min(clip.meter for clip in clips)


def _stamp(file: Path) -> str:
    with suppress(OSError):  # a dangling link, which reading will name
        status = file.stat()
        return f"{file.resolve()} {status.st_size} {status.st_mtime_ns}"
    return str(file)
