"""Repair a finished clip: trim frozen stretches, lock the camera, change the speed.

There are two streaming passes. The first measures the clip and plans the repair on a small grey
proxy. The second renders the new frames, and measures them as they are written.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from ...media.decoding import VideoFile
from ...media.encoding import ENCODERS, SourceFormat, video_writer
from ...media.files import reserve_name
from ...media.video import VideoClip, to_pixels
from ..frames import TimedFrame, at_working_rate, validate_frames
from ..meter import Measurement, measure_stream
from ..vision.interpolate import Interpolator
from . import retime, trim
from .lock import plan_lock
from .plan import RepairPlan
from .proxy import MAX_BYTES_IN_MEMORY, Proxy
from .render import render
from .report import RepairReport
from .settings import RepairSettings

__all__ = ["RepairReport", "RepairSettings", "RepairedFile", "repair", "repair_file"]

T = TypeVar("T")
# Given the frames read so far and the total, over both passes.
RepairProgress = Callable[[int, int], object]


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
    length: int | None = None,
    device: torch.device | None = None,
) -> tuple[Tensor, RepairReport]:
    """Repair a (T, H, W, C) clip in memory. If nothing changes, `frames` itself is returned.

    `interpolator` makes the in-between frames, in place of the built-in optical flow. With
    `length`, a changed clip is cut to that many frames, and plays no faster than leaves it as many.
    Frames are rendered on `device`. Raises `ClipError` for a clip that cannot be measured.
    """
    clip = VideoClip(frames, fps)
    plan = _plan(clip, settings, progress, length)
    if not plan.changes:
        return frames, RepairReport(plan, plan.before)
    result = frames.new_empty(plan.output_count, *frames.shape[1:])

    def write(index: int, frame: Tensor) -> None:
        result[index] = frame.to(result.device)

    after = _apply(plan, clip, write, interpolator, progress, device)
    return result, RepairReport(plan, after)


def repair_file(
    source: Path,
    stem: Path,
    settings: RepairSettings,
    interpolator: Interpolator | None = None,
    progress: RepairProgress | None = None,
    suffix: str | None = None,
) -> RepairedFile:
    """`repair` from file to file, in constant memory, keeping the audio, colour and tags.

    The result is named `stem` plus `suffix`, with a number between them if that name is taken.
    By default MP4, MOV and WebM keep their suffix, and other formats become MP4.
    """
    file = VideoFile.open(source)
    clip = VideoClip(file, float(file.fps))
    plan = _plan(clip, settings, progress)
    if not plan.changes:
        return RepairedFile(None, RepairReport(plan, plan.before))

    source_format = SourceFormat.of(file)
    suffix = suffix or (source.suffix if source.suffix.lower() in ENCODERS else ".mp4")
    copies_audio = not plan.cut and plan.speed == 1 and suffix.lower() == source.suffix.lower()
    audio_edit = None if copies_audio else plan.audio_edit
    with (
        reserve_name(Path(f"{stem}{suffix}")) as target,
        video_writer(target, file.fps, source_format, audio_edit) as write_pixels,
    ):

        def write(_: int, frame: Tensor) -> None:
            write_pixels(to_pixels(frame, high_bit_depth=source_format.high_bit_depth))

        after = _apply(plan, clip, write, interpolator, progress)
    return RepairedFile(target, RepairReport(plan, after, source_format.lost))


@torch.inference_mode()
def _plan(
    clip: VideoClip,
    settings: RepairSettings,
    progress: RepairProgress | None,
    length: int | None = None,
) -> RepairPlan:
    """The first pass."""
    with SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as file:
        proxy = Proxy(file, clip.fps)
        frames = _with_progress(validate_frames(clip), progress, 0, 2 * clip.frame_count)
        before = measure_stream(proxy.record(frames))
        plan = RepairPlan(settings, clip.fps, proxy.count, before, proxy.bars, length=length)
        if before.verdict == "frozen":
            return plan

        frozen = trim.find_frozen(proxy, before) if settings.trim_frozen else []
        frozen_ends = [span for span in frozen if span.start == 0 or span.stop == proxy.count]
        stalls = [span for span in frozen if span not in frozen_ends]
        kept = replace(plan, cut=tuple(frozen_ends)).kept
        shots = trim.find_shots(proxy, before, range(kept[0].start, kept[-1].stop))
        locks = [plan_lock(proxy, before, shot) for shot in shots] if settings.lock_camera else []
        # The locks come first, since a stall under a drifting camera joins up only once locked.
        stalls_left = [stall for stall in stalls if trim.join_is_visible(proxy, stall, locks)]
        plan = replace(
            plan,
            cut=tuple(span for span in frozen if span not in stalls_left),
            stalls_left=tuple(stalls_left),
            shots=tuple(shots),
            locks=tuple(locks),
        )
        return _with_speed(plan, proxy) if settings.object_motion and plan.can_retime else plan


def _with_speed(plan: RepairPlan, proxy: Proxy) -> RepairPlan:
    """Search for the speed at which the trimmed, locked clip has the wanted object motion."""
    plan = replace(plan, repeats=retime.find_repeats(proxy))
    unretimed = _measure_on_proxy(plan, proxy) if plan.changes or plan.length else plan.before
    speed = retime.find_speed(
        plan.settings.object_motion,
        unretimed.object_speed,
        plan.output_count,
        lambda speed: _measure_on_proxy(replace(plan, speed=speed), proxy).object_speed,
        plan.fastest,
    )
    limits = [
        retime.even_speed(s, plan.output_count, plan.fastest)
        for s in (retime.SLOWEST, plan.fastest)
    ]
    return replace(
        plan, speed=speed, at_speed_limit=speed in limits, unretimed_motion=unretimed.object_motion
    )


def _measure_on_proxy(plan: RepairPlan, proxy: Proxy) -> Measurement:
    """Predict a plan's result by rendering, from the proxy, only the frames the meter reads."""
    timed = ((index / plan.fps, position) for index, position in enumerate(plan.positions()))
    times, positions = zip(*at_working_rate(timed), strict=True)
    frames = (proxy.read([index])[0].movedim(0, -1) for index in range(proxy.count))
    return measure_stream(zip(times, render(frames, plan, positions), strict=True))


def _apply(
    plan: RepairPlan,
    clip: VideoClip,
    write: Callable[[int, Tensor], object],
    interpolator: Interpolator | None,
    progress: RepairProgress | None,
    device: torch.device | None = None,
) -> Measurement:
    """The second pass: give `write` each new frame and its index, and measure the result."""
    frames, count = (frame.to(device) for frame in clip.frames(exact=True)), plan.input_count
    sources = _with_progress(frames, progress, count, 2 * count)

    def written() -> Iterator[TimedFrame]:
        for index, frame in enumerate(render(sources, plan, plan.positions(), interpolator)):
            write(index, frame)
            yield index / plan.fps, frame

    return measure_stream(written())


def _with_progress(
    frames: Iterable[T], progress: RepairProgress | None, done: int, total: int
) -> Iterator[T]:
    for count, frame in enumerate(frames, done + 1):
        yield frame
        if progress:
            progress(count, total)
