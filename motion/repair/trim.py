"""Refine the meter's cuts and frozen stretches, which it knows to 1/8 s, to the frame."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from ..meter import Measurement, Stretch
from ..vision.maps import cells_of, top_mean
from ..vision.resample import gaussian_pool
from ..vision.warp import homography_grid, in_view, sample
from .lock import Lock
from .proxy import Proxy

SEARCH_SECONDS = 0.3  # to either side of a time that the meter gives
INVISIBLE_CHANGE = 0.004  # brightness: one level of 255
JUMP_RATIO = 1.5  # times the largest change nearby, for a change between frames to stand out
JOIN_CONTEXT = 3  # frames to each side of a join
CHANGED_PERCENT = 1  # of a frame's cells: those that change most give its change


def find_shots(proxy: Proxy, motion: Measurement, frames: range) -> list[range]:
    starts = {frames.start, frames.stop}
    for seconds in motion.cuts:
        first, last = (proxy.frame_at(seconds + way * SEARCH_SECONDS) for way in (-1, 1))
        if first < last:
            changes = proxy.read(range(first, last + 1)).diff(dim=0).abs().mean((1, 2, 3))
            starts.add(first + 1 + int(changes.argmax()))
    edges = sorted(start for start in starts if frames.start <= start <= frames.stop)
    return [range(*pair) for pair in pairwise(edges)]


def find_frozen(proxy: Proxy, motion: Measurement) -> list[range]:
    """The frames to cut for each frozen stretch. One frame of it stays, next to the motion."""
    found = []
    for stretch in motion.frozen:
        opens, ends = stretch.start <= motion.pairs[0].start, stretch.end >= motion.pairs[-1].end
        first = 0 if opens else _boundary(proxy, stretch, -1)
        last = proxy.count - 1 if ends else _boundary(proxy, stretch, 1)
        found.append(range(last) if opens else range(first + 1, last + 1))
    return [frames for frames in found if frames]


def join_is_visible(proxy: Proxy, stall: range, locks: Sequence[Lock]) -> bool:
    """Whether going straight from the frame before a stall to the one after it would jump."""
    around = [*range(stall.start - JOIN_CONTEXT, stall.start)]
    around += range(stall.stop, stall.stop + JOIN_CONTEXT)
    indices = [min(proxy.count - 1, max(0, index)) for index in around]
    pictures = proxy.pictures(indices)
    for lock in locks:
        if lock.views is not None and indices[0] in lock.shot and indices[-1] in lock.shot:
            views = lock.views[[index - lock.shot.start for index in indices]]
            grid = homography_grid(views, pictures.shape[-2:], pictures.device)
            pictures = sample(pictures, grid) * in_view(grid).all(0)
    before, join, after = _peak_changes(pictures).tensor_split([JOIN_CONTEXT - 1, JOIN_CONTEXT])
    return bool(_stand_out(join, torch.cat([before, after])))


def _boundary(proxy: Proxy, stretch: Stretch, direction: int) -> int:
    """A frozen stretch's first frame (`direction` -1) or last (1), by a search from inside it."""
    seconds = stretch.end if direction > 0 else stretch.start
    inside = min(2 * SEARCH_SECONDS, stretch.end - stretch.start)
    start = proxy.frame_at(seconds - direction * inside)
    stop = proxy.frame_at(seconds + direction * SEARCH_SECONDS)
    outwards = range(start, stop + direction, direction)
    changes = _peak_changes(proxy.pictures(outwards))
    frozen = len(changes) // 3  # The first third is surely frozen, and so gives the noise level.
    if frozen:
        moving = _stand_out(changes[frozen:], changes[:frozen]).nonzero()
        if len(moving):
            return outwards[frozen + int(moving[0])]
    return proxy.frame_at(seconds)


def _peak_changes(pictures: Tensor) -> Tensor:
    """From each picture to the next, the mean absolute difference where it changes most."""
    change = gaussian_pool(pictures.diff(dim=0).abs_(), cells_of(pictures.shape), sigma=2.0)
    return top_mean(change, change.shape[1:].numel() * CHANGED_PERCENT // 100)


def _stand_out(changes: Tensor, usual: Tensor) -> Tensor:
    return changes > JUMP_RATIO * usual.max() + INVISIBLE_CHANGE
