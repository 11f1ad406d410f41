"""Tint a clip where the meter saw a moving object."""

from collections.abc import Callable

import torch
from torch import Tensor

from . import scale
from .frames import Box, visible
from .meter import verdict
from .meter.pairs import Pair
from .resample import enlarge

TINT = (1.0, 0.1, 0.7)
OPACITY = 0.55


class Overlay:
    """Give it to the meter as `watcher`, then `draw` on the same frames."""

    def __init__(self) -> None:
        self.seen: list[tuple[Pair, Tensor, Box]] = []

    def __call__(self, pair: Pair, speeds: Tensor, bars: Box) -> None:
        self.seen.append((pair, speeds, bars))

    def draw(
        self, frames: Tensor, fps: float, progress: Callable[[], object] | None = None
    ) -> Tensor:
        """A (T, H, W, 3) copy of the frames, each tinted by the pair that starts nearest to it."""
        starts = torch.tensor([pair.start for pair, _, _ in self.seen], dtype=torch.float64)
        nearest = torch.bucketize(torch.arange(len(frames)) / fps, (starts[1:] + starts[:-1]) / 2)
        cuts = verdict.find_cuts([pair for pair, _, _ in self.seen])
        across_cuts = {pair for cut in cuts for pair in cut}
        drawn = torch.empty(*frames.shape[:3], 3)
        for picture, frame, index in zip(drawn, frames, nearest.tolist(), strict=True):
            picture.copy_(visible(frame))
            pair, speeds, bars = self.seen[index]
            if pair not in across_cuts and not verdict.lost_picture(pair):
                _tint(picture, _strength(pair, speeds), bars)
            if progress:
                progress()
        return drawn


def _strength(pair: Pair, speeds: Tensor) -> Tensor:
    """Full from half the object's speed up, and none for what is too slow to count as motion."""
    least = scale.object_speed(verdict.STILL)
    return ((speeds - least) / max(least, pair.object_speed / 2 - least)).clamp(0, 1)


def _tint(picture: Tensor, strength: Tensor, bars: Box) -> None:
    height, width = picture.shape[:2]
    top, left = round(bars[0] * height), round(bars[1] * width)
    inside = picture[top : height - top, left : width - left]
    inside.lerp_(torch.tensor(TINT), enlarge(OPACITY * strength, inside.shape[:2])[..., None])
