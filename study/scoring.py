"""Scoring a study's clips, so that all scores come from one meter version and one encoder."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from torch import Tensor

from ..media.decoding import VideoError
from ..media.encoding import convert_video
from ..media.files import atomic_write
from ..media.pictures import open_picture
from ..media.video import read_frames, read_image
from ..motion.frames import ClipError, TimedFrame
from ..motion.meter import VERSION
from ..motion.metrics import Encoder, score_clip
from .cases import Case
from .folder import JobRecord, StudyFolder

_BLANK_LEVEL = 3 / 255  # pixel values are 0 to 1; a frame is black or flat within this
_MAX_BLANK_SHARE = 0.5  # of a clip's frames; not 1, since a restored first frame survives NaN
_SAMPLE_STRIDE = 4  # pixels, for the digest and the blank test
_BLANK_MESSAGE = (
    "The clip is blank, which is what a latent of NaN decodes to. ComfyUI's log may say why. "
    "Try other settings, or the model in a higher precision."
)


@dataclass(frozen=True)
class Scorer:
    folder: StudyFolder
    encoder_name: str
    encoder: Encoder | None

    def read(self, key: str) -> JobRecord:
        """A job's record. Scores from another meter or encoder are moved to `other_scores`."""
        record = self.folder.read(key)
        if not record.scores:
            return record
        by_method = record.other_scores | {
            _method_name(record.scores.get("meter"), record.encoder): record.scores
        }
        scores = by_method.pop(_method_name(VERSION, self.encoder_name), {})
        mp4 = self.folder.mp4(key)
        if not (mp4.is_file() and mp4.stat().st_size):
            scores = {}  # scoring again restores the MP4 copy
        return replace(record, scores=scores, encoder=self.encoder_name, other_scores=by_method)

    def score(self, key: str, case: Case) -> JobRecord:
        """Score a job's clip and store the record. An unreadable or blank clip fails the job."""
        # The copy is for the report, and for scoring again once the original is gone.
        start_copy = self.folder.start_image(case.digest)
        if case.image and not start_copy.exists():
            with atomic_write(start_copy) as partial:
                open_picture(case.image).save(partial, quality=95, subsampling=0)
        record = self.read(key)
        if not record.clip:
            return record

        clip, pixels, is_blank = self.folder.clip(record.clip), hashlib.sha256(), []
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
            scores = score_clip(frames(), start, subject_encoder=self.encoder)
            if sum(is_blank) > _MAX_BLANK_SHARE * len(is_blank):
                raise ClipError(_BLANK_MESSAGE)
            if clip != self.folder.mp4(key):
                convert_video(clip, self.folder.mp4(key))
        except (VideoError, ClipError) as error:
            cause = str(error).replace(str(clip), "The clip")
            record = JobRecord(server=record.server, error=cause, other_scores=record.other_scores)
        else:
            record = replace(
                record,
                scores=scores,
                encoder=self.encoder_name,
                pixels=pixels.hexdigest()[:20],
                size=clip.stat().st_size,
            )
        self.folder.write(key, record)
        return record


def _method_name(meter_version: object, encoder: str) -> str:
    return f"meter {meter_version or 'of no version'}, encoder {encoder}"


def _is_flat(frame: Tensor) -> bool:
    """Whether an (H, W, 3) frame is one colour."""
    return bool((frame.amax((0, 1)) - frame.amin((0, 1))).max() < _BLANK_LEVEL)
