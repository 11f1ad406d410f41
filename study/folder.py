"""A study's folder. Each job has one record, replaced whole, so none can count twice."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..media.files import replacing
from .plan import Job

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Record:
    """A job is made once it has a clip, and done once it has scores."""

    clip: str = ""  # in clips/
    server: str = ""
    seconds: float | None = None  # None while the server was warming up
    scores: dict[str, Any] = field(default_factory=dict)
    encoder: str = ""  # the one behind the scores
    pixels: str = ""  # a digest, to notice an arm that changes nothing
    error: str = ""


@dataclass(frozen=True)
class Folder:
    root: Path

    def clip(self, name: str) -> Path:
        return self.root / "clips" / name

    def playable(self, job: Job) -> Path:
        return self.clip(f"{job.key}.mp4")

    def start_image(self, job: Job) -> Path:
        return self.root / "images" / f"{job.case.digest}.jpg"

    def read(self, job: Job) -> Record:
        """A job whose record or clip is gone or damaged has not been run."""
        try:
            record = Record(**json.loads(self._record(job).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return Record()
        needed = [self.clip(record.clip), *([self.playable(job)] if record.scores else [])]
        return record if record.error or all(map(Path.is_file, needed)) else Record()

    def write(self, job: Job, record: Record) -> None:
        write_json(self._record(job), asdict(record))

    def _record(self, job: Job) -> Path:
        return self.root / "jobs" / f"{job.key}.json"


@contextmanager
def open_folder(root: Path) -> Iterator[Folder]:
    """Start a study in a new or empty folder, or take up the one that is there."""
    marker = root / "study.json"
    if marker.exists():
        _check_version(marker)
    elif root.exists() and any(not file.name.startswith(".") for file in root.iterdir()):
        raise FileExistsError(
            f"{root} holds files that are not a study's. Choose another --output."
        )
    else:
        write_json(marker, {"format": "unfreeze study", "version": FORMAT_VERSION})
    lock = FileLock(root / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise FileExistsError(
            f"Another study is running in {root}. Wait for it, or choose another --output."
        ) from None
    try:
        yield Folder(root)
    finally:
        lock.release()


def _check_version(marker: Path) -> None:
    try:
        header = json.loads(marker.read_bytes())
        ours, newer = header["format"] == "unfreeze study", header["version"] > FORMAT_VERSION
    except (ValueError, TypeError, KeyError):
        ours = newer = False
    if not ours:
        raise ValueError(f"{marker} is damaged or is not Unfreeze's. Choose another --output.")
    if newer:
        raise ValueError(f"{marker.parent} is from a newer Unfreeze. Update Unfreeze to resume it.")


def write_json(path: Path, value: object) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=1), encoding="utf-8")
