"""The meter: object and camera motion of a clip, apart, with no weights."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import torch
from torch import Tensor

from .. import scale
from ..frames import (
    LUMA,
    WORKING_SIDE,
    Box,
    TimedFrame,
    checked,
    find_bars,
    fit,
    shrink,
    thinned,
    with_times,
)
from ..resample import pool
from . import verdict
from .dynamic_degree import dynamic_degree
from .flow import CELL
from .pairs import Pair, analyse

BATCH = 24  # pairs analysed at once; working memory depends on this, not on the clip's length
FLOW_SIDE = 2 * WORKING_SIDE  # a learned flow needs more pixels than ours
FLOW_BATCH = 4  # and is slow: keep progress and Cancel alive

# From (N + 1, 3, h, w) consecutive frames in 0..1 to (N, 2, h, w) flows in pixels.
Flow = Callable[[Tensor], Tensor]
# Given the number of frames read so far.
Progress = Callable[[int], object]
# Given each pair, its (rows, columns) map of object speed, and the bars that the map leaves out.
Watcher = Callable[[Pair, Tensor, Box], object]


@dataclass(frozen=True)
class Measurement:
    object_motion: float  # intensity, 1 to 10
    camera_motion: float
    object_speed: float  # percent of the short side per second
    camera_speed: float
    verdict: verdict.Verdict
    camera_move: str  # "still", "unsteady", or such as "zoom in and pan left"
    cuts: tuple[float, ...]  # seconds
    onset: float | None  # seconds; None unless the clip starts late
    dynamic_degree: float  # VBench-style; over 1 is dynamic
    pairs: tuple[Pair, ...]

    @property
    def dynamic(self) -> bool:
        return self.dynamic_degree > 1

    def headline(self) -> str:
        """The verdict, with its times."""
        if self.verdict == "cut":
            times = ", ".join(f"{cut:.1f}" for cut in self.cuts[:5])
            more = f" and {len(self.cuts) - 5} more" if len(self.cuts) > 5 else ""
            return f"cut at {times} s{more}"
        if self.verdict == "starts late":
            return f"starts late, at {self.onset:.1f} s"
        if self.verdict == "unreliable":
            return "unreliable: too fast or too changeable to follow, so do not trust the scores"
        return self.verdict

    def summary(self) -> str:
        return (
            f"Verdict: {self.headline()}\n"
            f"Object motion: {self.object_motion:.1f} of 10\n"
            f"Camera motion: {self.camera_motion:.1f} of 10 ({self.camera_move})"
        )


def measure(
    frames: Tensor,
    fps: float,
    *,
    flow: Flow | None = None,
    device: torch.device | str | None = None,
    progress: Progress | None = None,
    watcher: Watcher | None = None,
) -> Measurement:
    """Measure a (T, H, W, C) clip in 0..1. Raises `ClipError` for one that cannot be measured."""
    timed = with_times(frames, fps)
    return measure_stream(timed, flow=flow, device=device, progress=progress, watcher=watcher)


@torch.inference_mode()
def measure_stream(
    timed_frames: Iterable[TimedFrame],
    *,
    flow: Flow | None = None,
    device: torch.device | str | None = None,
    progress: Progress | None = None,
    watcher: Watcher | None = None,
) -> Measurement:
    """Measure (seconds, (H, W, C) frame) items as they come, holding a few seconds at a time."""
    side, count = (FLOW_SIDE, FLOW_BATCH) if flow else (WORKING_SIDE, BATCH)
    small = (
        (seconds, shrink(frame, side, colour=flow is not None))
        for seconds, frame in thinned(_counted(checked(timed_frames), progress))
    )
    pairs: list[Pair] = []
    batch = [next(small)]
    while len(batch := [batch[-1], *islice(small, count)]) > 1:
        times, pictures = zip(*batch, strict=True)
        frames = torch.stack(pictures).to(device)
        bars = find_bars(frames)
        found, maps = _analyse(times, fit(frames, bars, side), flow)
        pairs += found
        if watcher:
            for pair, speeds in zip(found, maps.cpu(), strict=True):
                watcher(pair, speeds, bars)
    return _conclude(pairs)


def _counted(frames: Iterable[TimedFrame], progress: Progress | None) -> Iterator[TimedFrame]:
    for count, frame in enumerate(frames, 1):
        yield frame
        if progress:
            progress(count)


def _analyse(
    times: Sequence[float], frames: Tensor, flow: Flow | None
) -> tuple[list[Pair], Tensor]:
    if flow is None:
        return analyse(times, frames[:, 0])
    height, width = (side * WORKING_SIDE // FLOW_SIDE for side in frames.shape[-2:])
    grey = pool(frames.movedim(1, -1) @ frames.new_tensor(LUMA), (height, width), 0.8)
    vectors = pool(flow(frames).to(frames), (height // CELL, width // CELL), 2.0)
    return analyse(times, grey, vectors * WORKING_SIDE / FLOW_SIDE)


def _conclude(pairs: Sequence[Pair]) -> Measurement:
    dips = verdict.find_cuts(pairs)
    cuts = tuple((dip[0].start + dip[-1].end) / 2 for dip in dips)
    across_cuts = {pair for dip in dips for pair in dip}
    scored = [pair for pair in pairs if pair not in across_cuts]
    unreliable = verdict.is_unreliable(scored)
    if unreliable:
        scored = [_at_its_limits(pair) for pair in scored]
    else:
        scored = [pair for pair in scored if not verdict.lost_picture(pair)]
    object_speed = verdict.over_time(scored, lambda pair: pair.object_speed)
    camera_speed = verdict.over_time(scored, lambda pair: pair.camera_speed)
    onset = verdict.find_onset(scored)

    word = verdict.kind_of_motion(scored)
    if unreliable:
        word = "unreliable"
    elif cuts:
        word = "cut"
    elif onset is not None:
        word = "starts late"
    return Measurement(
        object_motion=scale.object_intensity(object_speed),
        camera_motion=scale.camera_intensity(camera_speed),
        object_speed=object_speed,
        camera_speed=camera_speed,
        verdict=word,
        camera_move=verdict.name_camera_move(scored),
        cuts=cuts,
        onset=onset,
        dynamic_degree=dynamic_degree(pairs),
        pairs=tuple(pairs),
    )


def _at_its_limits(pair: Pair) -> Pair:
    """What was too fast to follow counts as the top of the scale, so it never ranks as frozen."""
    if verdict.lost_picture(pair):
        return replace(pair, camera_speed=max(pair.camera_speed, scale.camera_speed(scale.HIGHEST)))
    if verdict.lost_object(pair):
        return replace(pair, object_speed=max(pair.object_speed, scale.object_speed(scale.HIGHEST)))
    return pair
