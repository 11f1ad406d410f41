"""A study's jobs on disk, by key: each one's clip, start image and scores."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from ..media.decoding import VideoError
from ..media.encoding import convert_video
from ..media.files import atomic_write, write_json
from ..media.pictures import open_picture
from ..media.video import read_frames, read_image
from ..motion.frames import ClipError, TimedFrame
from ..motion.meter import VERSION
from ..motion.metrics import Encoder, score_clip
from .cases import Case

_BLANK_LEVEL = 3 / 255  # pixel values are 0 to 1; a frame is black or flat within this
_MAX_BLANK_SHARE = 0.5  # of a clip's frames; not 1, since a restored first frame survives NaN
_SAMPLE_STRIDE = 4  # pixels, for the digest and the blank test
_BLANK_MESSAGE = (
    "The clip is blank, which is what a latent of NaN decodes to. ComfyUI's log may say why. "
    "Try other settings, or the model in a higher precision."
)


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

    def runs(self, lever: str) -> list[dict[str, Any]]:
        """What "alg" or "dymos" reported in each sampler that had it."""
        return list((self.report or {}).get(lever, ()))

    def steps(self, lever: str) -> list[int] | None:
        """The steps in which that lever acted, or None if no sampler had it."""
        runs, key = self.runs(lever), "filtered_steps" if lever == "alg" else "biased_steps"
        return [step for run in runs for step in run[key]] if runs else None


@dataclass(frozen=True)
class StudyFolder:
    """All the scores that it gives are from today's meter and from one encoder."""

    root: Path
    encoder_name: str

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
            record = JobRecord(**json.loads((self.root / f"jobs/{key}.json").read_bytes()))
            size = self.clip(record.clip).stat().st_size if record.clip else 0
        except (FileNotFoundError, ValueError, TypeError):
            return JobRecord()
        if not (record.error or (size and record.size in (None, size))):
            return JobRecord()
        others, scores = dict(record.other_scores), {}
        if record.scores:
            others[_method_name(record.scores.get("meter"), record.encoder)] = record.scores
            scores = others.pop(_method_name(VERSION, self.encoder_name), {})
        if not (self.mp4(key).is_file() and self.mp4(key).stat().st_size):
            scores = {}  # scoring again restores the MP4 copy
        return replace(record, scores=scores, encoder=self.encoder_name, other_scores=others)

    def write(self, key: str, record: JobRecord) -> None:
        write_json(self.root / f"jobs/{key}.json", asdict(record))

    def score(self, key: str, case: Case, encoder: Encoder | None) -> JobRecord:
        """Score a job's clip and store the record. An unreadable or blank clip fails the job."""
        # The copy is for the report, and for scoring again once the original is gone.
        start_copy = self.start_image(case.digest)
        if case.image and not start_copy.exists():
            with atomic_write(start_copy) as partial:
                open_picture(case.image).save(partial, quality=95, subsampling=0)
        record = self.read(key)
        if not record.clip:
            return record

        clip, pixels, is_blank = self.clip(record.clip), hashlib.sha256(), []
        picture = case.image or start_copy
        start = read_image(picture) if picture.exists() else None
        start_has_detail = start is not None and not _is_flat(start)

        def frames() -> Iterator[TimedFrame]:
            for seconds, frame in read_frames(clip):
                sample = frame[::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE]
                pixels.update(sample.numpy().tobytes())
                is_black = sample.max() < _BLANK_LEVEL
                is_blank.append(is_black or (start_has_detail and _is_flat(sample)))
                yield seconds, frame

        try:
            scores = score_clip(frames(), start, subject_encoder=encoder)
            if sum(is_blank) > _MAX_BLANK_SHARE * len(is_blank):
                raise ClipError(_BLANK_MESSAGE)
            if clip != self.mp4(key):
                convert_video(clip, self.mp4(key))
        except (VideoError, ClipError) as error:
            cause = str(error).replace(str(clip), "The clip")
            record = JobRecord(server=record.server, error=cause, other_scores=record.other_scores)
        else:
            digest, size = pixels.hexdigest()[:20], clip.stat().st_size
            record = replace(record, scores=scores, pixels=digest, size=size)
        self.write(key, record)
        return record


def _method_name(meter_version: object, encoder: str) -> str:
    return f"meter {meter_version or 'of no version'}, encoder {encoder}"


def _is_flat(frame: Tensor) -> bool:
    """Whether an (H, W, 3) frame is one colour."""
    return bool((frame.amax((0, 1)) - frame.amin((0, 1))).max() < _BLANK_LEVEL)
