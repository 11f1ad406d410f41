"""The meter: object and camera motion of a clip, apart, with no weights."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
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
from .masks import Masks
from .measurement import VERSION, Measurement
from .pairs import RESTING, Pair, analyse
from .verdict import Stretch

__all__ = ["VERSION", "Measurement", "Stretch", "measure", "measure_stream", "verdict"]

BATCH = 24  # pairs analysed at once; working memory depends on this, not on the clip's length
FLOW_SIDE = 2 * WORKING_SIDE  # a learned flow needs more pixels than ours
FLOW_BATCH = 4  # and is slow: keep progress and Cancel alive

# From (N + 1, 3, h, w) consecutive frames in 0..1 to (N, 2, h, w) flows in pixels.
Flow = Callable[[Tensor], Tensor]
# Given the number of frames read so far.
Progress = Callable[[int], object]
# Given each pair, its (rows, columns) map of object speed, and the bars that the map leaves out.
Watcher = Callable[[Pair, Tensor, Box], object]


def measure(
    frames: Tensor,
    fps: float,
    *,
    subject_mask: Tensor | None = None,
    ignore_mask: Tensor | None = None,
    flow: Flow | None = None,
    device: torch.device | str | None = None,
    progress: Progress | None = None,
    watcher: Watcher | None = None,
) -> Measurement:
    """Measure a (T, H, W, C) clip in 0..1. Raises `ClipError` for one that cannot be measured.

    A mask is (h, w), (1, h, w) or (T, h, w). Object motion is read inside `subject_mask` and the
    camera outside it. Neither is read inside `ignore_mask`.
    """
    return measure_stream(
        with_times(frames, fps),
        subject_mask=subject_mask,
        ignore_mask=ignore_mask,
        flow=flow,
        device=device,
        progress=progress,
        watcher=watcher,
    )


@torch.inference_mode()
def measure_stream(
    timed_frames: Iterable[TimedFrame],
    *,
    subject_mask: Tensor | None = None,
    ignore_mask: Tensor | None = None,
    flow: Flow | None = None,
    device: torch.device | str | None = None,
    progress: Progress | None = None,
    watcher: Watcher | None = None,
) -> Measurement:
    """Measure (seconds, (H, W, C) frame) items as they come, holding a few seconds at a time."""
    masks = Masks.of(subject_mask, ignore_mask)
    side, count = (FLOW_SIDE, FLOW_BATCH) if flow else (WORKING_SIDE, BATCH)
    small = (
        (seconds, index, shrink(frame, side, colour=flow is not None))
        for seconds, (index, frame) in thinned(_numbered(checked(timed_frames), masks, progress))
    )
    pairs: list[Pair] = []
    batch = [next(small)]
    while len(batch := [batch[-1], *islice(small, count)]) > 1:
        times, indices, pictures = zip(*batch, strict=True)
        frames = torch.stack(pictures).to(device)
        bars = find_bars(frames)
        grey, vectors = _grey_and_flow(fit(frames, bars, side), flow)
        cells = [length // CELL for length in grey.shape[-2:]]
        regions = masks.regions(indices, bars, cells, grey.device)
        found, maps = analyse(times, grey, bars, regions, vectors)
        pairs += found
        if watcher:
            for pair, speeds in zip(found, maps.cpu(), strict=True):
                watcher(pair, speeds, bars)
    return _conclude(pairs)


def _numbered(
    frames: Iterable[TimedFrame], masks: Masks, progress: Progress | None
) -> Iterator[tuple[float, tuple[int, Tensor]]]:
    count = 0
    for count, (seconds, frame) in enumerate(frames, 1):
        yield seconds, (count - 1, frame)
        if progress:
            progress(count)
    masks.require_frames(count)


def _grey_and_flow(frames: Tensor, flow: Flow | None) -> tuple[Tensor, Tensor | None]:
    if flow is None:
        return frames[:, 0], None
    height, width = (side * WORKING_SIDE // FLOW_SIDE for side in frames.shape[-2:])
    grey = pool(frames.movedim(1, -1) @ frames.new_tensor(LUMA), (height, width), 0.8)
    vectors = pool(flow(frames).to(frames), (height // CELL, width // CELL), 2.0)
    return grey, vectors * WORKING_SIDE / FLOW_SIDE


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
    frozen = verdict.find_frozen(scored)

    word = verdict.kind_of_motion(scored)
    if unreliable:
        word = "unreliable"
    elif cuts:
        word = "cut"
    elif frozen:
        word = "starts late" if frozen[0].start <= pairs[0].start else "stalls"
    return Measurement(
        object_motion=scale.object_intensity(object_speed),
        camera_motion=scale.camera_intensity(camera_speed),
        object_speed=object_speed,
        camera_speed=camera_speed,
        verdict=word,
        subject_moves=verdict.kind_of_motion(scored) == "moving",
        camera_move=verdict.name_camera_move(scored),
        cuts=cuts,
        frozen=frozen,
        ambiguous=False,
        dynamic_degree=dynamic_degree(pairs),
        pairs=tuple(replace(p, step=RESTING) if p in across_cuts else p for p in pairs),
    )


def _at_its_limits(pair: Pair) -> Pair:
    """What was too fast to follow counts as the top of the scale, so it never ranks as frozen."""
    if verdict.lost_picture(pair):
        return replace(pair, camera_speed=max(pair.camera_speed, scale.camera_speed(scale.HIGHEST)))
    if verdict.lost_object(pair):
        return replace(pair, object_speed=max(pair.object_speed, scale.object_speed(scale.HIGHEST)))
    return pair
