"""The meter: a clip's object motion and camera motion, separately, with no learned weights.

`pairs` analyses consecutive frames, `verdict` classifies the results over time, and `measurement`
holds the answer.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from ..frames import (
    NO_BARS,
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
from ..vision.maps import CELL, cells_of
from ..vision.resample import gaussian_pool
from .events import EventScanner
from .masks import Masks
from .measurement import VERSION, Event, Measurement, Stretch
from .pairs import Pair, analyse_pairs
from .verdict import summarise

__all__ = ["VERSION", "Event", "Measurement", "Stretch", "measure", "measure_stream"]

BATCH = 40  # pairs analysed at once; working memory depends on this, not on the clip's length
OVERLAP = 6  # pairs that are analysed again as the start of the next batch
LEARNED_FLOW_SIDE = 2 * WORKING_SIDE  # a learned flow needs more pixels than ours
MIN_SHARP_SIDE = 56  # pixels: a smaller clip is soft once upsampled, and gets wider windows

Device = torch.device | str | None
# From two (3, h, w) frames in 0..1 to the (2, h, w) flow between them, in pixels.
Flow = Callable[[Tensor, Tensor], Tensor]
# A pair's (rows, columns) map of object speed, and the bars that it leaves out.
SpeedMap = tuple[Tensor, Bars]


class _WorkingFrame(NamedTuple):
    seconds: float
    number: int  # among all the clip's frames
    picture: Tensor
    learned_flow: Tensor | None  # from the frame before, pooled by cell and in units of cells


def measure(
    frames: Tensor,
    fps: float,
    *,
    subject_mask: Tensor | None = None,
    ignore_mask: Tensor | None = None,
    device: Device = None,
) -> Measurement:
    """`measure_stream` for a (T, H, W, C) clip."""
    return measure_stream(
        with_times(frames, fps), subject_mask=subject_mask, ignore_mask=ignore_mask, device=device
    )


@torch.inference_mode()
def measure_stream(
    timed_frames: Iterable[TimedFrame],
    *,
    subject_mask: Tensor | None = None,
    ignore_mask: Tensor | None = None,
    flow: Flow | None = None,
    device: Device = None,
    speed_maps: list[SpeedMap] | None = None,
) -> Measurement:
    """Measure (seconds, (H, W, C) frame in 0..1) items, holding a few seconds of them at a time.

    A mask is (h, w), (1, h, w) or (T, h, w). Object motion is read inside `subject_mask` and the
    camera outside it. Neither is read inside `ignore_mask`. Each pair's map is appended to
    `speed_maps`, if given. Raises `ClipError` for a clip that cannot be measured.
    """
    masks = Masks(subject_mask, ignore_mask)
    scanner = EventScanner()

    def numbered() -> Iterator[tuple[float, tuple[int, Tensor]]]:
        for number, (seconds, frame) in enumerate(validate_frames(timed_frames)):
            scanner.add(seconds, frame)
            yield seconds, (number, frame)
        masks.require_frames(number + 1)

    frames = _working_frames(at_working_rate(numbered()), flow, device)
    pairs: list[Pair] = []
    overlap = [next(frames)]
    while new := list(islice(frames, BATCH + 1 - len(overlap))):
        found, maps, bars = _analyse_batch([*overlap, *new], masks, device)
        pairs += found[-len(new) :]
        if speed_maps is not None:
            speed_maps += [(speeds, bars) for speeds in maps[-len(new) :].cpu()]
        overlap = [*overlap, *new][-OVERLAP - 1 :]
    masks.require_subject()
    motion = summarise(pairs, scanner.finish())
    return replace(motion, notes=masks.notes(has_frozen_stretch=bool(motion.frozen)))


def _working_frames(
    frames: Iterable[tuple[float, tuple[int, Tensor]]], flow: Flow | None, device: Device
) -> Iterator[_WorkingFrame]:
    """A learned flow is slow, so it runs here, a pair at a time, between reports of progress."""
    before = None
    for seconds, (number, frame) in frames:
        vectors = None
        if flow:
            small = block_average(frame, LEARNED_FLOW_SIDE, colour=True)
            after = crop_and_resize(small[None], NO_BARS, LEARNED_FLOW_SIDE)[0].to(device)
            after.clamp_(0, 1)  # enlarging overshoots
            if before is not None:
                vectors = flow(before, after).to(after)
                vectors = gaussian_pool(vectors, cells_of(after.shape), sigma=2.0) / CELL
            before = after
        picture = block_average(frame, WORKING_SIDE, colour=False)
        yield _WorkingFrame(seconds, number, picture, vectors)


def _analyse_batch(
    batch: Sequence[_WorkingFrame], masks: Masks, device: Device
) -> tuple[list[Pair], Tensor, Bars]:
    times, numbers, pictures, learned_flows = zip(*batch, strict=True)
    frames = torch.stack(pictures)
    bars = find_bars(frames)
    grey = crop_and_resize(frames, bars, WORKING_SIDE)[:, 0].to(device)
    cells = cells_of(grey.shape)
    flow = None
    if learned_flows[-1] is not None:
        flow = crop_bars(torch.stack(learned_flows[1:]), bars)
        flow = gaussian_pool(flow, cells, sigma=1.0) * WORKING_SIDE / min(flow.shape[-2:])
    softness = max(1.0, MIN_SHARP_SIDE / min(crop_bars(frames, bars).shape[-2:]))
    regions = masks.regions(numbers, bars, cells, grey.device)
    return *analyse_pairs(times, grey, bars, softness, regions, flow), bars
