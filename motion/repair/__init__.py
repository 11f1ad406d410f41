"""Repair a finished clip: its frozen stretches, camera, flashes, pace, speed and frame rate.

A first pass measures the clip and keeps a small `proxy`, on which the `planner` decides each step.
A second one `render`s the new frames along the plan's `time_map`, with one resampling however many
steps are on, and measures them as they are written. If that shows a step to have done harm, what
was written is thrown away, and the second pass runs again without that step.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path

import av
import torch
from torch import Tensor

from ...media.audio import Span
from ...media.decoding import MAX_FRAMES, MAX_SECONDS, VideoError, VideoFile
from ...media.encoding import ENCODERS, video_writer
from ...media.files import reserve_name
from ...media.foreground import foreground_of_tracks
from ...media.source_format import SourceFormat
from ...media.video import VideoClip, to_pixels
from ..frames import TimedFrame, validate_frames
from ..meter import measure_stream
from ..vision.interpolate import Interpolator
from .plan import RepairPlan
from .planner import Foreground, Planner
from .proxy import open_proxy
from .render import render
from .report import RepairReport
from .settings import RepairSettings

__all__ = ["RepairReport", "RepairSettings", "repair", "repair_file"]

MAX_DECODED_BYTES = 100_000_000  # 160 frames of 832x480, or 70 of 1280x720
_ROUNDING = 0.01  # frames: a time that is typed this near a frame's own means that frame

WriteFrame = Callable[[Tensor], object]
# Opens somewhere for a plan's frames to go. If the block raises, it keeps nothing.
Destination = Callable[[RepairPlan], AbstractContextManager[WriteFrame]]
Progress = Callable[[int, int], object]  # given the frames read, and their total
StreamFrame = tuple[float, av.VideoFrame, tuple[int, int]]


def repair(
    frames: Tensor,
    fps: float,
    settings: RepairSettings,
    *,
    foreground: Foreground = tuple,
    length: int | None = None,
    subject_mask: Tensor | None = None,
    interpolator: Interpolator | None = None,
    progress: Progress | None = None,
    device: torch.device | None = None,
) -> tuple[Tensor, RepairReport]:
    """Repair a (T, H, W, C) clip in memory. If nothing changes, `frames` itself is returned.

    `length` is `RepairPlan`'s, and `subject_mask` the meter's. `interpolator` takes the built-in
    flow's place. Raises `ClipError` for a clip that cannot be measured.
    """
    result = frames

    @contextmanager
    def into_tensor(plan: RepairPlan) -> Iterator[WriteFrame]:
        nonlocal result
        made, indices = frames.new_empty(plan.output_count, *frames.shape[1:]), count()
        yield lambda frame: made[next(indices)].copy_(frame.to(made.device))
        result = made

    clip = VideoClip(frames, fps)
    passes = _Passes(clip, settings, foreground, subject_mask, interpolator, progress, device)
    report = replace(passes, length=length).run(into_tensor)
    return result, report


def repair_file(
    source: Path,
    stem: Path,
    settings: RepairSettings,
    *,
    as_mp4: bool = False,
    window: tuple[float, float] = (0, 0),
    subject_mask: Tensor | None = None,
    interpolator: Interpolator | None = None,
    progress: Progress | None = None,
    device: torch.device | None = None,
) -> tuple[Path | None, RepairReport]:
    """`repair` from file to file, in constant memory, keeping the sound, colour and tags.

    The result is named `stem` plus a suffix, with a number between them if that name is taken, and
    is None if nothing changes. MP4, MOV and WebM keep their suffix, and other formats become MP4.
    `as_mp4` makes an MP4 of all, and even of a file that needs no repair, unless its streams could
    be copied into one. `window` is the start and the length, in seconds, of the part to take. A
    length of 0 runs to the end.
    """
    file = _DecodedOnce(**vars(VideoFile.open(source)))
    source_format, fps = SourceFormat.of(file), float(file.fps)
    suffix = source.suffix if source.suffix.lower() in ENCODERS and not as_mp4 else ".mp4"
    first, stop = (math.ceil(time * fps - _ROUNDING) for time in (window[0], sum(window)))
    start, end = first / fps, stop / fps if window[1] else math.inf
    written: Path | None = None

    def foreground() -> Iterator[Span]:
        return ((a - start, b - start) for a, b in foreground_of_tracks(source_format.audio))

    @contextmanager
    def into_file(plan: RepairPlan) -> Iterator[WriteFrame]:
        nonlocal written
        if plan.output_count > min(MAX_FRAMES, MAX_SECONDS * plan.output_fps):
            raise VideoError(
                f"{source} would grow past the limit of {MAX_SECONDS // 60} minutes or "
                f"{MAX_FRAMES:,} frames. Raise the speed, lower the frame rate, or cut it shorter."
            )
        edit = plan.audio_edit
        cuts = [(0, start), *((start + a, start + b) for a, b in edit.cuts), (end, math.inf)]
        edit = replace(edit, cuts=[(a, b) for a, b in cuts if a < b])
        with (
            reserve_name(Path(f"{stem}{suffix}")) as target,
            video_writer(target, plan.new_rate or file.fps, source_format, edit) as write,
        ):
            yield lambda frame: write(to_pixels(frame, high_bit_depth=source_format.high_bit_depth))
        written = target

    clip = VideoClip(file, fps)
    passes = _Passes(clip, settings, foreground, subject_mask, interpolator, progress, device)
    passes = replace(passes, window=(first, stop if window[1] else None))
    report = passes.run(into_file, even_unchanged=as_mp4 and not source_format.fits_mp4)
    return written, replace(report, lost=source_format.losses(suffix) if written else ())


class _RejectedError(Exception):
    """Makes a `Destination` throw its frames away."""


@dataclass(frozen=True)
class _Passes:
    clip: VideoClip
    settings: RepairSettings
    foreground: Foreground
    subject_mask: Tensor | None
    interpolator: Interpolator | None
    progress: Progress | None
    device: torch.device | None  # on which frames are measured and rendered
    window: tuple[int, int | None] = (0, None)  # the clip's frames that are the input
    length: int | None = None

    def run(self, destination: Destination, *, even_unchanged: bool = False) -> RepairReport:
        fps, mask = self.clip.fps, self.subject_mask
        with open_proxy(fps) as proxy:
            frames = self._read((frame for _, frame in self.clip.unconverted()), passes_done=0)
            timed = validate_frames((index / fps, frame) for index, frame in enumerate(frames))
            before = measure_stream(proxy.record(timed), subject_mask=mask, device=self.device)
            proxy.on_read = lambda: self._report_progress(passes_done=1)
            planner = Planner(proxy, mask, self.foreground)
            plan = planner.plan(self.settings, before, self.length)

            while plan.changes or even_unchanged:
                with suppress(_RejectedError), destination(plan) as write:
                    mask = planner.mask_for(plan.time_map.nearest_inputs)
                    written = self._written(plan, write)
                    after = measure_stream(written, subject_mask=mask, device=self.device)
                    rendered, plan = plan, planner.revised(plan, after)
                    if plan.renders_like(rendered):
                        return RepairReport(plan, after)
                    raise _RejectedError
        return RepairReport(plan, before)

    def _written(self, plan: RepairPlan, write: WriteFrame) -> Iterator[TimedFrame]:
        frames = self._read(self.clip.frames(exact=True), passes_done=1)
        on_device = (frame.to(self.device) for frame in frames)
        for index, frame in enumerate(render(on_device, plan, model=self.interpolator)):
            write(frame)
            yield index / plan.output_fps, frame

    def _read(self, frames: Iterable[Tensor], passes_done: int) -> Iterator[Tensor]:
        """The window's frames, with a report of progress after each."""
        start, stop = self.window
        for index, frame in enumerate(islice(frames, stop)):
            if index >= start:
                yield frame
            self._report_progress(passes_done, index + 1)

    def _report_progress(self, passes_done: int, frames_read: int = 0) -> None:
        if self.progress:
            total = min(self.clip.frame_count, self.window[1] or self.clip.frame_count)
            self.progress(passes_done * total + frames_read, 2 * total)


@dataclass(frozen=True)
class _DecodedOnce(VideoFile):
    """Keeps a short file's frames for the second pass, since decoding is a tenth of the work."""

    _frames: list[StreamFrame] = field(default_factory=list)

    def stream_frames(self) -> Iterator[StreamFrame]:
        if self._frames:
            yield from self._frames
            return
        frames, total_bytes = [], 0
        for seconds, frame, size in super().stream_frames():
            frames.append((seconds, frame, size))
            total_bytes += sum(plane.buffer_size for plane in frame.planes)
            if total_bytes > MAX_DECODED_BYTES:
                frames.clear()
            yield seconds, frame, size
        self._frames.extend(frames)
