"""Scoring the clips as they arrive, with progress and time left."""

import hashlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace

from PIL import Image
from tqdm import tqdm

from ..client.queue import Client
from ..media.files import replacing
from ..media.video import VideoError, convert_video, read_frames, read_image
from ..motion.frames import ClipError, TimedFrame
from ..motion.metrics import Encoder, score_clip
from .dispatch import Dispatcher
from .folder import Folder, Record
from .plan import Block, Job

Connect = Callable[[], AbstractContextManager[Mapping[str, Client]]]


@dataclass(frozen=True)
class Scorer:
    folder: Folder
    encoder_name: str
    encoder: Encoder | None

    def is_done(self, record: Record) -> bool:
        return bool(record.scores) and record.encoder == self.encoder_name

    def score(self, job: Job, record: Record) -> Record:
        """Score a job that is made, and keep what the report shows of it."""
        clip, pixels = self.folder.clip(record.clip), hashlib.sha256()

        def frames() -> Iterator[TimedFrame]:
            for seconds, frame in read_frames(clip):
                pixels.update(frame[::4, ::4].numpy().tobytes())
                yield seconds, frame

        start = read_image(job.case.image) if job.case.image else None
        try:
            scores = score_clip(frames(), start, subject_encoder=self.encoder)
            if clip != self.folder.playable(job):
                convert_video(clip, self.folder.playable(job))
        except (VideoError, ClipError) as error:
            record = Record(server=record.server, error=str(error))
        else:
            digest = pixels.hexdigest()[:20]
            record = replace(record, scores=scores, encoder=self.encoder_name, pixels=digest)
        if start is not None and not self.folder.start_image(job).exists():
            picture = Image.fromarray((start * 255).round().byte().numpy())
            with replacing(self.folder.start_image(job)) as partial:
                picture.save(partial, quality=95, subsampling=0)
        self.folder.write(job, record)
        return record


def run_jobs(blocks: Sequence[Block], scorer: Scorer, connect: Connect, *, patience: float) -> None:
    """Make and score whatever the folder lacks. It connects only if something must be made."""
    records = {job.key: scorer.folder.read(job) for block in blocks for job in block}
    done = {key for key, record in records.items() if scorer.is_done(record)}
    to_make = [
        [job for job in _rotated(block, number) if not records[job.key].clip]
        for number, block in enumerate(blocks)
    ]
    # What failed before goes last, so that it cannot hold up the rest.
    to_make = sorted(filter(None, to_make), key=lambda jobs: bool(records[jobs[0].key].error))

    with tqdm(total=len(records), initial=len(done), unit="job", smoothing=0) as bar:

        def say(message: str) -> None:
            bar.write(message, file=sys.stderr)

        def finish(job: Job, record: Record) -> None:
            if record.clip:
                record = scorer.score(job, record)
            if record.error:
                image = job.case.image.name if job.case.image else "the workflow's image"
                say(f"{job.arm.name} failed on {image}, seed {job.seed}: {record.error}")
            if job.key not in done:
                done.add(job.key)
                bar.update()

        for job in (job for block in blocks for job in block):
            if records[job.key].clip and job.key not in done:
                finish(job, records[job.key])
        if to_make:
            with connect() as servers:
                dispatcher = Dispatcher(to_make, servers, scorer.folder, say=say, patience=patience)
                with closing(dispatcher.run()) as ended:
                    for job, record in ended:
                        finish(job, record)


def _rotated(block: Block, by: int) -> Block:
    """Each arm takes each place in the order equally often, so none gains by going first."""
    by %= len(block)
    return block[by:] + block[:by]
