"""The files of a study's jobs: a JSON record, a clip and a start image for each job key."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..media.files import write_json


@dataclass(frozen=True)
class JobRecord:
    """A job has run once it has a clip, and is done once it has scores."""

    clip: str = ""  # the file's name in clips/
    server: str = ""
    seconds: float | None = None  # None for an arm's first job on a server, which loads models
    scores: dict[str, Any] = field(default_factory=dict)
    encoder: str = ""  # the image encoder that `scores` were made with
    pixels: str = ""  # a digest of the frames, to detect an arm that changes nothing
    error: str = ""
    size: int | None = None  # of the clip when it was downloaded, in bytes
    report: dict[str, Any] | None = None  # UnfreezeReport's JSON
    other_scores: dict[str, dict[str, Any]] = field(default_factory=dict)  # by meter and encoder

    @property
    def status(self) -> str:
        return "done" if self.scores else "failed" if self.error else "to do"

    def steps(self, lever: str) -> list[int] | None:
        """The steps in which "alg" or "dymos" acted, or None if no sampler had it."""
        samplers = (self.report or {}).get(lever)
        key = "filtered_steps" if lever == "alg" else "biased_steps"
        return [step for sampler in samplers for step in sampler[key]] if samplers else None

    @property
    def alg_modes(self) -> list[str]:
        """The mode that ALG could really use, in each sampler."""
        return [sampler.get("mode") for sampler in (self.report or {}).get("alg", ())]


@dataclass(frozen=True)
class StudyFolder:
    root: Path

    def clip(self, name: str) -> Path:
        return self.root / "clips" / name

    def mp4(self, key: str) -> Path:
        """The job's clip itself, or its MP4 copy if the workflow saved another format."""
        return self.clip(f"{key}.mp4")

    def start_image(self, digest: str) -> Path:
        return self.root / "images" / f"{digest}.jpg"

    def read(self, key: str) -> JobRecord:
        """Empty if the record or its clip is missing or damaged, so that the job runs again."""
        try:
            record = JobRecord(**json.loads(self._record_file(key).read_bytes()))
            size = self.clip(record.clip).stat().st_size if record.clip else 0
        except (FileNotFoundError, ValueError, TypeError):
            return JobRecord()
        return record if record.error or (size and record.size in (None, size)) else JobRecord()

    def write(self, key: str, record: JobRecord) -> None:
        write_json(self._record_file(key), asdict(record))

    def _record_file(self, key: str) -> Path:
        return self.root / "jobs" / f"{key}.json"
