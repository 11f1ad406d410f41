"""What a measuring node is given: a VIDEO, or frames and their rate, which may be a batch."""

from collections.abc import Iterator
from dataclasses import dataclass

from comfy_api.latest import Input, InputImpl
from torch import Tensor

from ..media.video import read_frames
from ..motion.batches import count_clips
from ..motion.frames import ClipError, TimedFrame, with_times
from ..sampler.job import Job

SCORED_AS_ONE = "several clips, scored as one"  # in a picture, in place of the verdict


@dataclass(frozen=True)
class Footage:
    """It can be iterated more than once. A file is read a frame at a time, never held whole."""

    source: Tensor | str
    fps: float
    length: int  # frames; of a file, from its duration

    @classmethod
    def of(cls, images: Tensor | None, fps: float, video: Input.Video | None) -> "Footage":
        if images is not None and video is not None:
            raise ClipError("Both images and video are wired. Unplug one of them.")
        if images is not None:
            return cls(images, fps, len(images))
        if video is None:
            raise ClipError("There is no clip to measure. Wire images or video.")
        if path := whole_file(video):
            rate = float(video.get_frame_rate())
            return cls(path, rate, round(video.get_duration() * rate))
        parts = video.get_components()
        return cls(parts.images, float(parts.frame_rate), len(parts.images))

    def __iter__(self) -> Iterator[TimedFrame]:
        if isinstance(self.source, str):
            return read_frames(self.source)
        return with_times(self.source, self.fps)

    def warning(self) -> str | None:
        return None if isinstance(self.source, str) else batch_warning(self.source)


def clips_in(frames: Tensor) -> int:
    """By the node upstream that makes this many frames, if any: a frozen take ends in no jump."""
    job = Job.now()
    for inputs in map(job.inputs, job.upstream()) if job else ():
        match inputs:
            case {"batch_size": int(clips), "length": int(length)}:
                if len(frames) in (length, clips * length):
                    return len(frames) // length
    return count_clips(frames)


def batch_warning(frames: Tensor, scored_as: int = 1) -> str | None:
    """The first thing to tell someone whose frames were not split where their clips end."""
    clips = clips_in(frames)
    if scored_as % clips == 0:
        return None
    return (
        f"These {len(frames)} frames look like a batch of {clips} clips, but were scored as "
        f"{'one' if scored_as == 1 else scored_as}. "
        f"Set clips to {clips} on Keep the Take That Moves (Gate) to score each alone."
    )


def whole_file(video: Input.Video) -> str | None:
    """The path of a video that is a file as it stands, with no trim or other edit."""
    if type(video) is not InputImpl.VideoFromFile:
        return None
    path = video.get_stream_source()
    as_opened = isinstance(path, str) and vars(video) == vars(InputImpl.VideoFromFile(path))
    return path if as_opened else None
