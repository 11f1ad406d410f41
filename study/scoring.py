"""Scoring a clip, by one meter and one encoder for the whole study."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from torch import Tensor

from ..media.conversion import convert_video
from ..media.files import replacing
from ..media.pictures import open_picture
from ..media.video import read_frames, read_image
from ..media.video_limits import VideoError
from ..motion.frames import ClipError, TimedFrame
from ..motion.meter import VERSION
from ..motion.metrics import Encoder, score_clip
from .cases import Case
from .folder import Folder, Record

_FLAT = 3 / 255
_BLANK = (
    "The clip is blank, which is what a latent of NaN decodes to. ComfyUI's log may say why. "
    "Try other settings, or the model in a higher precision."
)


@dataclass(frozen=True)
class Scorer:
    folder: Folder
    encoder_name: str
    encoder: Encoder | None

    def read(self, key: str) -> Record:
        """A job's record, without scores that this meter and encoder didn't give."""
        record = self.folder.read(key)
        if not record.scores:
            return record
        known = record.other_scores | {
            _method(record.scores.get("meter"), record.encoder): record.scores
        }
        playable = self.folder.playable(key)
        can_play = playable.is_file() and playable.stat().st_size > 0
        scores = known.pop(_method(VERSION, self.encoder_name), {})
        return replace(
            record, scores=scores if can_play else {}, encoder=self.encoder_name, other_scores=known
        )

    def keep_start_image(self, case: Case) -> None:
        """For the report, and for scoring again once the original is gone."""
        if case.image and not self.folder.start_image(case.digest).exists():
            with replacing(self.folder.start_image(case.digest)) as partial:
                open_picture(case.image).save(partial, quality=95, subsampling=0)

    def score(self, key: str, record: Record, case: Case) -> Record:
        """Score a job that is made. It has failed if its clip is unreadable or blank."""
        clip, pixels, blanks = self.folder.clip(record.clip), hashlib.sha256(), []
        picture = case.image or self.folder.start_image(case.digest)
        start = read_image(picture) if picture.exists() else None
        detailed_start = start is not None and not _is_flat(start)

        def frames() -> Iterator[TimedFrame]:
            for seconds, frame in read_frames(clip):
                sample = frame[::4, ::4]
                pixels.update(sample.numpy().tobytes())
                blanks.append(sample.max() < _FLAT or (detailed_start and _is_flat(sample)))
                yield seconds, frame

        try:
            scores = score_clip(frames(), start, subject_encoder=self.encoder)
            if 2 * sum(blanks) > len(blanks):  # a restored first frame survives NaN
                raise ClipError(_BLANK)
            if clip != self.folder.playable(key):
                convert_video(clip, self.folder.playable(key))
        except (VideoError, ClipError) as error:
            cause = str(error).replace(str(clip), "The clip")
            record = Record(server=record.server, error=cause, other_scores=record.other_scores)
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


def _method(meter: object, encoder: str) -> str:
    return f"meter {meter or 'of no version'}, encoder {encoder}"


def _is_flat(frame: Tensor) -> bool:
    return bool((frame.amax((0, 1)) - frame.amin((0, 1))).max() < _FLAT)
