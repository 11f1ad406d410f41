"""A node's input clip: opening it, progress through it, and the warning for an unsplit batch."""

from collections.abc import Iterable, Iterator

from comfy.utils import ProgressBar
from comfy_api.latest import Input
from torch import Tensor

from ..media.video import VideoClip
from ..motion.batches import count_clips
from ..motion.frames import ClipError, TimedFrame
from ..sampler.host.graph import upstream_inputs
from ..sampler.host.video import unedited_file
from .inputs import validate_fps

BATCH_CAPTION = "several clips, scored as one"  # replaces the verdict in a plot or a caption


def clip_from_inputs(images: Tensor | None, fps: float, video: Input.Video | None) -> VideoClip:
    """An unedited file is decoded as the commands do, since ComfyUI's decoder drops timestamps."""
    if images is not None and video is not None:
        raise ClipError("Both images and video are wired. Unplug one of them.")
    if images is not None:
        if isinstance(problem := validate_fps(fps), str):  # a wired fps is unchecked until now
            raise ClipError(problem)
        return VideoClip(images, fps)
    if video is None:
        raise ClipError("There is no clip to measure. Wire images or video.")
    if path := unedited_file(video):
        return VideoClip.open(path)
    components = video.get_components()
    return VideoClip(components.images, float(components.frame_rate))


def with_progress(timed_frames: Iterable[TimedFrame], bar: ProgressBar) -> Iterator[TimedFrame]:
    """Advance `bar` as each frame is read. That is also where ComfyUI raises its interrupt."""
    for timed_frame in timed_frames:
        yield timed_frame
        bar.update(1)


def batch_size_of(frames: Tensor) -> int:
    """How many clips the frames hold.

    An upstream node's `batch_size` and `length` decide if they fit, since guessing from jumps in
    the picture can miss the end of a frozen clip.
    """
    for inputs in upstream_inputs():
        match inputs:
            case {"batch_size": int(clips), "length": int(length)}:
                if len(frames) in (length, clips * length):
                    return len(frames) // length
    return count_clips(frames)


def batch_warning(frames: Tensor, scored_as: int = 1) -> str | None:
    """A warning if splitting the frames into `scored_as` clips leaves several clips joined."""
    clips = batch_size_of(frames)
    if scored_as % clips == 0:
        return None
    return (
        f"These {len(frames)} frames look like a batch of {clips} clips, but were scored as "
        f"{'one' if scored_as == 1 else scored_as}. "
        f"Set clips to {clips} on Keep the Take That Moves (Gate) to score each alone."
    )
