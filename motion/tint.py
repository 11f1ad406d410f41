"""Tint a clip where the meter saw a moving object."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from . import scale
from .frames import TimedFrame, inside_bars, to_rgb
from .meter import Measurement, SpeedMap
from .meter.verdict import STILL_INTENSITY
from .vision.resample import upsample

TINT = (1.0, 0.1, 0.7)
OPACITY = 0.55
FULL_TINT_SHARE = 0.5  # of the pair's object speed: a cell this fast is tinted fully


def tint_motion(
    timed_frames: Iterable[TimedFrame], count: int, motion: Measurement, maps: Sequence[SpeedMap]
) -> Tensor:
    """A (count, H, W, 3) copy of the frames, each tinted by the pair that starts nearest."""
    midpoints = [(earlier.start + later.start) / 2 for earlier, later in pairwise(motion.pairs)]
    least = scale.object_speed(STILL_INTENSITY)  # anything slower is not tinted
    tinted = torch.empty(0)
    for index, (seconds, frame) in enumerate(timed_frames):
        if index == 0:
            tinted = torch.empty(count, *frame.shape[:2], 3)
        picture = tinted[index].copy_(to_rgb(frame))
        nearest = bisect(midpoints, seconds)
        pair, (speeds, bars) = motion.pairs[nearest], maps[nearest]
        if pair.is_tracked:
            inside = inside_bars(picture, bars)
            full = max(least, FULL_TINT_SHARE * pair.object_speed - least)
            opacity = OPACITY * ((speeds - least) / full).clamp(0, 1)
            inside.lerp_(torch.tensor(TINT), upsample(opacity, inside.shape[:2])[..., None])
    return tinted
