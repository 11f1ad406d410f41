"""Find, to the frame, where shots change and what is frozen. The meter knows it to 1/8 s."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from ..meter import Measurement, Stretch
from ..vision.resample import gaussian_pool
from ..vision.warp import homography_grid, in_view, sample
from .lock import Lock
from .proxy import Proxy

DOUBT = 0.3  # seconds to either side of a time that the meter gives
UNSEEN = 0.004  # a change in brightness that nobody sees: one level of 255
JOLT = 1.5  # a join shows if it changes this many times more than the frames around it


def find_shots(proxy: Proxy, motion: Measurement, frames: range) -> list[range]:
    starts = {frames.start, frames.stop}
    for seconds in motion.cuts:
        near = range(proxy.frame_at(seconds - DOUBT), proxy.frame_at(seconds + DOUBT) + 1)
        if len(near) > 1:
            starts.add(near[1 + int(proxy.read(near).diff(dim=0).abs().mean((1, 2, 3)).argmax())])
    edges = sorted(start for start in starts if frames.start <= start <= frames.stop)
    return [range(*pair) for pair in pairwise(edges)]


def find_frozen(proxy: Proxy, motion: Measurement) -> list[range]:
    """The frames to cut for each frozen stretch. One frame of it stays, next to the motion."""
    found = []
    for stretch in motion.frozen:
        opens, ends = stretch.start <= motion.pairs[0].start, stretch.end >= motion.pairs[-1].end
        first = 0 if opens else _edge(proxy, stretch, -1)
        last = proxy.count - 1 if ends else _edge(proxy, stretch, 1)
        found.append(range(last) if opens else range(first + 1, last + 1))
    return [frames for frames in found if frames]


def join_is_visible(proxy: Proxy, stall: range, locks: Sequence[Lock]) -> bool:
    """Whether going straight from the frame before a stall to the one after it would jump."""
    around = [*range(stall.start - 3, stall.start), *range(stall.stop, stall.stop + 3)]
    indices = [min(proxy.count - 1, max(0, index)) for index in around]
    pictures = proxy.pictures(indices)
    for lock in locks:
        if lock.views is not None and indices[0] in lock.shot and indices[-1] in lock.shot:
            views = lock.views[[index - lock.shot.start for index in indices]]
            grid = homography_grid(views, pictures.shape[-2:], pictures.device)
            pictures = sample(pictures, grid) * in_view(grid).all(0)
    changes = _changes(pictures)
    return bool(changes[2] > JOLT * changes[[0, 1, 3, 4]].max() + UNSEEN)


def _edge(proxy: Proxy, stretch: Stretch, way: int) -> int:
    """The frozen stretch's first frame (`way` -1) or its last (1)."""
    seconds = stretch.end if way > 0 else stretch.start
    inside = min(2 * DOUBT, stretch.end - stretch.start)
    start, stop = proxy.frame_at(seconds - way * inside), proxy.frame_at(seconds + way * DOUBT)
    outwards = range(start, stop + way, way)
    changes = _changes(proxy.pictures(outwards))
    sure = len(changes) // 3
    if sure:
        moving = (changes[sure:] > 1.5 * changes[:sure].max() + UNSEEN).nonzero()
        if len(moving):
            return outwards[sure + int(moving[0])]
    return proxy.frame_at(seconds)


def _changes(pictures: Tensor) -> Tensor:
    """From each picture to the next, the change in the hundredth of it that changes most."""
    cells = [side // 4 for side in pictures.shape[-2:]]
    change = gaussian_pool(pictures.diff(dim=0).abs_(), cells, 2.0).flatten(1)
    return torch.topk(change, change.shape[1] // 100).values.mean(1)


# Old names, until their last callers have followed.
join_shows = join_is_visible
