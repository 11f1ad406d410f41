"""Repair a finished clip: its frozen stretches, camera, flashes, pace, speed and frame rate.

`planner` decides each step on a small grey `proxy`. `render` makes the new frames along the plan's
`time_map`, with one resampling however many steps are on. `passes` runs the two, and `report` says
what came of it.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ...media.audio import AudioEdit, Span
from ...media.decoding import MAX_FRAMES, MAX_SECONDS, VideoError, VideoFile
from ...media.encoding import ENCODERS, video_writer
from ...media.files import reserve_name
from ...media.foreground import foreground_of_tracks
from ...media.source_format import SourceFormat
from ...media.video import VideoClip, to_pixels
from ..vision.interpolate import Interpolator
from .decoded import DecodedOnce
from .passes import Passes, RepairProgress
from .plan import RepairPlan
from .planner import Foreground
from .report import RepairReport
from .settings import RepairSettings

__all__ = ["RepairReport", "RepairSettings", "RepairedFile", "repair", "repair_file"]

_ROUNDING = 0.01  # frames: a time that is typed this near a frame's own means that frame


class RepairedFile(NamedTuple):
    path: Path | None  # None if the repair changes nothing, and so wrote nothing
    report: RepairReport


def repair(
    frames: Tensor,
    fps: float,
    settings: RepairSettings,
    interpolator: Interpolator | None = None,
    progress: RepairProgress | None = None,
    *,
    foreground: Foreground = tuple,
    subject_mask: Tensor | None = None,
    length: int | None = None,
    device: torch.device | None = None,
) -> tuple[Tensor, RepairReport]:
    """Repair a (T, H, W, C) clip in memory. If nothing changes, `frames` itself is returned.

    `interpolator` makes the in-between frames, in place of the built-in optical flow. The trim
    spares the seconds that `foreground` gives. `subject_mask` is as the meter takes it. With
    `length`, a changed clip is cut to that many frames, and an `object_motion` plays it no faster
    than leaves it as many. Frames are measured and rendered on `device`. Raises `ClipError` for a
    clip that cannot be measured.
    """
    result = frames

    @contextmanager
    def into_tensor(plan: RepairPlan) -> Iterator[Callable[[Tensor], object]]:
        nonlocal result
        made, indices = frames.new_empty(plan.output_count, *frames.shape[1:]), count()
        yield lambda frame: made[next(indices)].copy_(frame.to(made.device))
        result = made

    passes = Passes(
        clip=VideoClip(frames, fps),
        foreground=foreground,
        subject_mask=subject_mask,
        interpolator=interpolator,
        progress=progress,
        device=device,
    )
    report = passes.run(settings, into_tensor, length)
    return result, report


def repair_file(
    source: Path,
    stem: Path,
    settings: RepairSettings,
    interpolator: Interpolator | None = None,
    progress: RepairProgress | None = None,
    *,
    as_mp4: bool = False,
    window: tuple[float, float] = (0, 0),
    subject_mask: Tensor | None = None,
    device: torch.device | None = None,
) -> RepairedFile:
    """`repair` from file to file, in constant memory, keeping the sound, colour and tags.

    The result is named `stem` plus a suffix, with a number between them if that name is taken.
    MP4, MOV and WebM keep their suffix, and other formats become MP4. `as_mp4` makes an MP4 of
    all, and even of a file that needs no repair, unless its streams could be copied into one.
    `window` is the start and the length, in seconds, of the part to take. 0 runs to the end.
    """
    file = VideoFile.open(source)
    source_format, fps = SourceFormat.of(file), float(file.fps)
    suffix = source.suffix if source.suffix.lower() in ENCODERS and not as_mp4 else ".mp4"
    first, stop = (math.ceil(time * fps - _ROUNDING) for time in (window[0], sum(window)))
    start, end = first / fps, stop / fps if window[1] else math.inf
    written: Path | None = None

    def foreground() -> Iterator[Span]:
        return ((a - start, b - start) for a, b in foreground_of_tracks(source_format.audio))

    @contextmanager
    def into_file(plan: RepairPlan) -> Iterator[Callable[[Tensor], object]]:
        nonlocal written
        if plan.output_count > min(MAX_FRAMES, MAX_SECONDS * plan.output_fps):
            raise VideoError(
                f"{source} would grow past the limit of {MAX_SECONDS // 60} minutes or "
                f"{MAX_FRAMES:,} frames. Raise the speed, lower the frame rate, or cut it shorter."
            )
        edit = _within(plan.audio_edit, start, end)
        with (
            reserve_name(Path(f"{stem}{suffix}")) as target,
            video_writer(target, plan.new_rate or file.fps, source_format, edit) as write,
        ):
            yield lambda frame: write(to_pixels(frame, high_bit_depth=source_format.high_bit_depth))
        written = target

    passes = Passes(
        clip=VideoClip(DecodedOnce(**vars(file)), fps),
        window=(first, stop if window[1] else None),
        foreground=foreground,
        always_writes=as_mp4 and not source_format.fits_mp4,
        subject_mask=subject_mask,
        interpolator=interpolator,
        progress=progress,
        device=device,
    )
    report = passes.run(settings, into_file)
    lost = source_format.losses(suffix) if written else ()
    return RepairedFile(written, replace(report, lost=lost))


def _within(edit: AudioEdit, start: float, end: float) -> AudioEdit:
    """An edit of the sound from `start` to `end` seconds, as an edit of the whole."""
    cuts = [(0, start), *((start + a, start + b) for a, b in edit.cuts), (end, math.inf)]
    return replace(edit, cuts=[(a, b) for a, b in cuts if a < b])
