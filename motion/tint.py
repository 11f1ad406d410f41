"""Tint a clip where the meter saw a moving object."""

from bisect import bisect
from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor

from . import scale
from .frames import Bars, TimedFrame, inside_bars, to_rgb
from .meter import verdict
from .meter.pairs import Pair
from .vision.resample import upsample

TINT = (1.0, 0.1, 0.7)
OPACITY = 0.55
FULL_TINT_SHARE = 0.5  # of the pair's object speed: a cell this fast is tinted fully


class MotionTint:
    """Give it to the meter as `watcher`, then `draw` on the same frames."""

    def __init__(self) -> None:
        self.maps: list[tuple[Pair, Tensor, Bars]] = []

    def __call__(self, pair: Pair, speeds: Tensor, bars: Bars) -> None:
        self.maps.append((pair, speeds, bars))

    def draw(self, timed_frames: Iterable[TimedFrame], count: int) -> Tensor:
        """A (count, H, W, 3) copy of the frames, each tinted by the pair that starts nearest."""
        pairs = [pair for pair, _, _ in self.maps]
        midpoints = [(earlier.start + later.start) / 2 for earlier, later in pairwise(pairs)]
        across_cuts = {pair for cut in verdict.find_cuts(pairs) for pair in cut}
        drawn = torch.empty(0)
        for index, (seconds, frame) in enumerate(timed_frames):
            if index == 0:
                drawn = torch.empty(count, *frame.shape[:2], 3)
            picture = drawn[index].copy_(to_rgb(frame))
            pair, speeds, bars = self.maps[bisect(midpoints, seconds)]
            if pair not in across_cuts and not verdict.lost_picture(pair):
                _tint(picture, _tint_strength(pair, speeds), bars)
        return drawn


def _tint_strength(pair: Pair, speeds: Tensor) -> Tensor:
    """Per cell, from 0 for what is too slow to count as motion, to 1."""
    least = scale.object_speed(verdict.STILL_INTENSITY)
    return ((speeds - least) / max(least, FULL_TINT_SHARE * pair.object_speed - least)).clamp(0, 1)


def _tint(picture: Tensor, strength: Tensor, bars: Bars) -> None:
    inside = inside_bars(picture, bars)
    inside.lerp_(torch.tensor(TINT), upsample(OPACITY * strength, inside.shape[:2])[..., None])
