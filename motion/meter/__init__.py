"""The meter: object and camera motion of a clip, apart, with no weights."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from .. import scale
from ..frames import (
    WORKING_SIDE,
    Bars,
    TimedFrame,
    at_working_rate,
    block_average,
    crop_and_resize,
    crop_bars,
    find_bars,
    validate_frames,
    with_times,
)
from ..vision.maps import CELL
from ..vision.resample import gaussian_pool
from . import verdict
from .dynamic_degree import dynamic_degree
from .masks import Masks
from .measurement import VERSION, Measurement
from .pairs import IDENTITY_STEP, Pair, analyse
from .verdict import Stretch

__all__ = ["VERSION", "Measurement", "Stretch", "measure", "measure_stream", "verdict"]

BATCH = 40  # pairs analysed at once; working memory depends on this, not on the clip's length
CONTEXT = 6  # of them, those that are analysed again as the start of the next batch
FLOW_SIDE = 2 * WORKING_SIDE  # a learned flow needs more pixels than ours
SHARP_SIDE = 56  # a clip smaller than this needs wider windows

Device = torch.device | str | None
# From (N + 1, 3, h, w) consecutive frames in 0..1 to (N, 2, h, w) flows in pixels.
Flow = Callable[[Tensor], Tensor]
# Given the number of frames read so far.
OnProgress = Callable[[int], object]
# Given each pair, its (rows, columns) map of object speed, and the bars that the map leaves out.
Watcher = Callable[[Pair, Tensor, Bars], object]


class _Kept(NamedTuple):
    seconds: float
    number: int  # among all the clip's frames
    picture: Tensor
    flow: Tensor | None  # a learned one, from the frame before, in its own grid's steps


def measure(
    frames: Tensor,
    fps: float,
    *,
    subject_mask: Tensor | None = None,
    ignore_mask: Tensor | None = None,
    flow: Flow | None = None,
    device: Device = None,
    progress: OnProgress | None = None,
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
    device: Device = None,
    progress: OnProgress | None = None,
    watcher: Watcher | None = None,
) -> Measurement:
    """Measure (seconds, (H, W, C) frame) items as they come, holding a few seconds at a time."""
    masks = Masks.of(subject_mask, ignore_mask)
    numbered = at_working_rate(_numbered(validate_frames(timed_frames), masks, progress))
    kept = _shrunk(numbered, flow, device)
    pairs: list[Pair] = []
    context = [next(kept)]
    while fresh := list(islice(kept, BATCH + 1 - len(context))):
        found, maps, bars = _analyse([*context, *fresh], masks, device)
        found, maps = found[-len(fresh) :], maps[-len(fresh) :]
        pairs += found
        if watcher:
            for pair, speeds in zip(found, maps.cpu(), strict=True):
                watcher(pair, speeds, bars)
        context = [*context, *fresh][-CONTEXT - 1 :]
    return _conclude(pairs)


def _numbered(
    frames: Iterable[TimedFrame], masks: Masks, progress: OnProgress | None
) -> Iterator[tuple[float, tuple[int, Tensor]]]:
    count = 0
    for count, (seconds, frame) in enumerate(frames, 1):
        yield seconds, (count - 1, frame)
        if progress:
            progress(count)
    masks.require_frames(count)


def _shrunk(
    frames: Iterable[tuple[float, tuple[int, Tensor]]], flow: Flow | None, device: Device
) -> Iterator[_Kept]:
    """A learned flow is slow, so it runs here, a pair at a time, between reports of progress."""
    before = None
    for seconds, (number, frame) in frames:
        vectors = None
        if flow:
            small = block_average(frame, FLOW_SIDE, colour=True)
            after = crop_and_resize(small[None], (0, 0), FLOW_SIDE).to(device)
            if before is not None:
                vectors = flow(torch.cat([before, after]))[0].to(after)
                height, width = after.shape[-2:]
                vectors = gaussian_pool(vectors, (height // 4, width // 4), 2.0) / 4
            before = after
        yield _Kept(seconds, number, block_average(frame, WORKING_SIDE, colour=False), vectors)


def _analyse(
    kept: Sequence[_Kept], masks: Masks, device: Device
) -> tuple[list[Pair], Tensor, Bars]:
    times, numbers, pictures, flows = zip(*kept, strict=True)
    frames = torch.stack(pictures)
    bars = find_bars(frames)
    grey = crop_and_resize(frames, bars, WORKING_SIDE)[:, 0].to(device)
    cells = [side // CELL for side in grey.shape[-2:]]
    vectors = None
    if flows[-1] is not None:
        vectors = crop_bars(torch.stack(flows[1:]), bars)
        vectors = gaussian_pool(vectors, cells, 1.0) * WORKING_SIDE / min(vectors.shape[-2:])
    softness = max(1.0, SHARP_SIDE / min(crop_bars(frames, bars).shape[-2:]))
    regions = masks.regions(numbers, bars, cells, grey.device)
    return *analyse(times, grey, bars, softness, regions, vectors), bars


def _conclude(pairs: Sequence[Pair]) -> Measurement:
    dips = verdict.find_cuts(pairs)
    cuts = tuple((dip[0].start + dip[-1].end) / 2 for dip in dips)
    across_cuts = {pair.start for dip in dips for pair in dip}
    scored = verdict.without_cuts(pairs, dips)
    unreliable = verdict.is_unreliable(scored)
    if unreliable:
        scored = [_at_its_limits(pair) for pair in scored]
    elif verdict.over_time(scored, verdict.lost_picture) < 0.3:
        scored = [pair for pair in scored if not verdict.lost_picture(pair)]
    resting = verdict.at_rest(scored)
    moves = verdict.subject_moves(scored, resting)
    frozen = verdict.find_frozen(scored, resting, moves)
    object_speed = verdict.over_time(scored, lambda pair: pair.object_speed)
    camera_speed = verdict.over_time(scored, lambda pair: pair.camera_speed)

    word: verdict.Verdict = "camera only" if verdict.camera_moves(scored) else "frozen"
    if unreliable:
        word = "unreliable"
    elif cuts:
        word = "cut"
    elif frozen:
        word = "starts late" if frozen[0].start <= pairs[0].start else "stalls"
    elif moves:
        word = "moving"
    return Measurement(
        object_motion=scale.object_intensity(object_speed),
        camera_motion=scale.camera_intensity(camera_speed),
        object_speed=object_speed,
        camera_speed=camera_speed,
        verdict=word,
        subject_moves=moves,
        camera_move=verdict.name_camera_move(scored),
        cuts=cuts,
        frozen=frozen,
        ambiguous=verdict.over_time(scored, lambda pair: pair.doubt) > 0.5,
        dynamic_degree=dynamic_degree(pairs),
        pairs=tuple(replace(p, step=IDENTITY_STEP) if p.start in across_cuts else p for p in pairs),
    )


def _at_its_limits(pair: Pair) -> Pair:
    """What was too fast to follow counts as the top of the scale, so it never ranks as frozen."""
    if verdict.lost_picture(pair):
        return replace(pair, camera_speed=max(pair.camera_speed, scale.camera_speed(scale.HIGHEST)))
    if verdict.lost_object(pair):
        return replace(pair, object_speed=max(pair.object_speed, scale.object_speed(scale.HIGHEST)))
    return pair
