"""Real clips, each with one event of known times put into it.

Which clips and places suit an event is decided from plain pixel differences, never by the meter.
"""

import cmath
import math
import random
from dataclasses import dataclass
from typing import NamedTuple, get_args

import torch
from torch import Tensor

from ...motion.meter.measurement import EventKind
from ...training.synthetic import faults
from ..clips import RealClip

KINDS = get_args(EventKind)  # methods of `EventDrawer`
VISIBLE_LEVELS = 12  # of 255: a pixel that changes by more has visibly changed
MOVING_SHARE = 0.02  # of the pixels, changed between two frames
MOTION_SECONDS = 0.25  # between those frames; a doubled frame needs that much in one step
REPEAT_RATIO = 0.2  # a frame that changes this much less than the next is a repeat
END_SECONDS = 0.75  # left untouched at each end by an event that is put in the middle
DISSOLVE_FRAMES = 4, 24


class EventCase(NamedTuple):
    frames: Tensor  # (T, H, W, 3) in 0..1
    start: int  # frames
    stop: int
    variant: str = ""


def changed_share(clip: RealClip, first: int, second: int) -> float:
    """The share of the pixels that differ visibly between two frames."""
    difference = clip.pixels[first].float() - clip.pixels[second]
    return (difference.abs().mean(-1) > VISIBLE_LEVELS).float().mean().item()


@dataclass
class EventDrawer:
    """Each kind's method gives None if the clip cannot show it, as a still cannot reverse."""

    clip: RealClip
    other: RealClip  # a second shot
    rng: random.Random
    index: int  # among its kind's cases; the variants take turns

    def cut(self) -> EventCase:
        at, second = self._middle_frame(), self._second_shot()
        return EventCase(torch.cat([self.clip.frames[:at], second]), at, at)

    def dissolve(self) -> EventCase | None:
        count, second = self.rng.randint(*DISSOLVE_FRAMES), self._second_shot()
        longest = min(len(self.clip.pixels), len(second)) - self._frames(END_SECONDS)
        if count > longest:
            return None
        at = self.rng.randint(self._frames(END_SECONDS), len(self.clip.pixels) - count)
        frames = faults.dissolve(self.clip.frames[: at + count], second, count)
        return EventCase(frames, at, at + count)

    def stall(self) -> EventCase | None:
        at, count = self._moving_frame(), self._frames(self.rng.uniform(1, 2))
        if at is None:
            return None
        frames = faults.freeze(self.clip.frames, at, count)
        is_at_end = self.index % 2
        return EventCase(frames[: at + count + 1] if is_at_end else frames, at, at + count)

    def flash(self) -> EventCase:
        variant = ("burnt", "blank", "bright", "burnt", "flare")[self.index % 5]
        frames, uniform = self.clip.frames, self.rng.uniform
        if variant == "flare":
            count = self._frames(uniform(0.5, 1.2))
            at, rise = len(frames) - count, max(1, round(count * uniform(0.2, 0.8)))
            centre = complex(uniform(-0.4, 0.4), uniform(-0.3, 0.3))
            frames = faults.add_flare(frames, at, rise, centre, radius=uniform(0.2, 0.4))
            return EventCase(frames, at, len(frames), variant)
        count = self.rng.randint(1, self._frames(0.4))
        middle = self._middle_frame()
        at = self.rng.choice([0, 1, middle, middle, len(frames) - count])
        if variant == "burnt":
            peak = uniform(0.4, 1)
            strengths = [peak * uniform(0.7, 1) * (1 - 0.5 * n / count) for n in range(count)]
            frames = faults.burn(frames, at, strengths)
        elif variant == "bright":
            frames[at : at + count] = frames[at : at + count].lerp(torch.ones(3), uniform(0.2, 0.7))
        else:
            frames[at : at + count] = self.rng.choice([0, 0, 0.5, 1])
        return EventCase(frames, at, at + count, variant)

    def join(self) -> EventCase | None:
        variant = ("doubled", "colour", "position", "doubled and colour")[self.index % 4]
        at = self._moving_frame(lag=1) if variant == "doubled" else self._middle_frame()
        if at is None or (variant == "doubled" and self._repeats_frames()):
            return None
        frames = self.clip.frames
        if "doubled" in variant:
            frames = faults.freeze(frames, at - 1, 1)
            # The second clip was made from the first's last frame, and gives it back softened.
            small = faults.resize(frames[at, None], [side * 3 // 4 for side in frames.shape[1:3]])
            frames[at] = faults.resize(small, frames.shape[1:3])[0]
        if "colour" in variant:
            step = self.rng.choice([-1, 1]) * self.rng.uniform(0.05, 0.12)
            gains = [1 + step + self.rng.uniform(-0.05, 0.05) for _ in range(3)]
            frames[at:] = faults.grade(frames[at:], gains, self.rng.uniform(1, 1.1))
        if variant == "position":
            shift = cmath.rect(self.rng.uniform(0.015, 0.05), self.rng.uniform(0, math.tau))
            frames = faults.reframe(frames, at, shift)
        return EventCase(frames, at, at, variant)

    def reversal(self) -> EventCase | None:
        at = self._moving_frame()
        if at is None:
            return None
        count = self.rng.randint(self._frames(END_SECONDS), at)
        frames = faults.reverse(self.clip.frames, at, count)
        turns_on_two_frames = self.index % 2
        return EventCase(faults.freeze(frames, at, turns_on_two_frames), at, at)

    def _frames(self, seconds: float) -> int:
        return max(1, round(seconds * self.clip.fps))

    def _middle(self) -> range:
        return range(self._frames(END_SECONDS), len(self.clip.pixels) - self._frames(END_SECONDS))

    def _middle_frame(self) -> int:
        return self.rng.choice(self._middle())

    def _moving_frame(self, lag: int = 0) -> int | None:
        """A frame in the middle that differs visibly from those `lag` before and after it."""
        lag = lag or self._frames(MOTION_SECONDS)
        for at in self.rng.sample(self._middle(), len(self._middle())):
            if min(changed_share(self.clip, at, at + step) for step in (-lag, lag)) > MOVING_SHARE:
                return at
        return None

    def _repeats_frames(self) -> bool:
        """After a change of rate, where one more repeat is no join."""
        steps = self.clip.frames[:, ::4, ::4].diff(dim=0).abs().mean((1, 2, 3))
        return int((steps[:-1] < REPEAT_RATIO * steps[1:]).sum()) > 2

    def _second_shot(self) -> Tensor:
        return faults.resize(self.other.frames, self.clip.pixels.shape[1:3])
