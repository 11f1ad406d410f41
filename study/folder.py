"""A study's folder. Each job has one record, replaced whole, so none can count twice."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..media.files import locked, write_json
from . import version1
from .contents import Contents

FORMAT = "unfreeze study"
FORMAT_VERSION = 2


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
    size: int | None = None  # of the clip as it arrived, in bytes
    report: dict[str, Any] | None = None  # UnfreezeReport's: what acted on the take
    other_scores: dict[str, dict[str, Any]] = field(default_factory=dict)  # by meter and encoder

    @property
    def status(self) -> str:
        return "done" if self.scores else "failed" if self.error else "to do"

    @property
    def filtered_steps(self) -> list[int] | None:
        """None unless a sampler had ALG."""
        samplers = (self.report or {}).get("alg")
        return [step for alg in samplers for step in alg["filtered_steps"]] if samplers else None


@dataclass(frozen=True)
class Folder:
    root: Path

    def clip(self, name: str) -> Path:
        return self.root / "clips" / name

    def playable(self, key: str) -> Path:
        return self.clip(f"{key}.mp4")

    def start_image(self, digest: str) -> Path:
        return self.root / "images" / f"{digest}.jpg"

    def keys(self) -> set[str]:
        return {file.stem for file in self.root.glob("jobs/[!.]*.json")}

    def read(self, key: str) -> Record:
        """A job whose record or clip is gone or damaged has not been run."""
        try:
            record = Record(**json.loads(self._record(key).read_bytes()))
            size = self.clip(record.clip).stat().st_size if record.clip else 0
        except (FileNotFoundError, ValueError, TypeError):
            return Record()
        return record if record.error or (size and record.size in (None, size)) else Record()

    def write(self, key: str, record: Record) -> None:
        write_json(self._record(key), asdict(record))

    def _record(self, key: str) -> Path:
        return self.root / "jobs" / f"{key}.json"

    def read_contents(self) -> Contents:
        """Those of the study that is here, or empty ones for a new or empty folder."""
        file, remedy = self.root / "study.json", "Choose another --output."
        if not file.exists():
            if self.root.is_file() or any(self.root.glob("[!.]*")):
                raise FileExistsError(f"{self.root} holds files that are not a study's. {remedy}")
            return Contents()
        try:
            stored = json.loads(file.read_bytes())
            version = {FORMAT: stored.pop("version")}[stored.pop("format")]
            if version <= FORMAT_VERSION:
                return version1.migrate(self.root) if version == 1 else Contents.from_dict(stored)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise ValueError(f"{file} is damaged or is not Unfreeze's. {remedy}") from None
        raise ValueError(f"{self.root} is from a newer Unfreeze. Update Unfreeze to resume it.")

    def write_contents(self, contents: Contents) -> None:
        header = {"format": FORMAT, "version": FORMAT_VERSION}
        write_json(self.root / "study.json", header | asdict(contents))


@contextmanager
def open_folder(root: Path) -> Iterator[Folder]:
    """Own a new or empty folder, or the study that is there."""
    Folder(root).read_contents()  # refuses anything else before it is touched
    root.mkdir(parents=True, exist_ok=True)
    with locked(root):
        yield Folder(root)
