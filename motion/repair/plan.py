"""A repair's plan: which input frames make each output frame, and how."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from torch import Tensor

from ...media.audio import AudioEdit
from ..frames import Bars
from ..meter import Measurement
from . import retime
from .lock import Lock
from .settings import RepairSettings


@dataclass(frozen=True)
class RepairPlan:
    """Every range and index counts the input's frames."""

    settings: RepairSettings
    fps: float
    input_count: int  # frames
    before: Measurement
    bars: Bars = (0, 0)
    cut: tuple[range, ...] = ()  # frozen frames to remove
    stalls_left: tuple[range, ...] = ()  # frozen frames that stay, since a cut would be visible
    shots: tuple[range, ...] = ()
    locks: tuple[Lock, ...] = ()  # one for each shot, if `lock_camera` is on
    repeats: frozenset[int] = frozenset()  # duplicated frames, which a retime drops
    speed: float = 1.0
    at_speed_limit: bool = False
    unretimed_motion: float | None = None  # the object motion after the trim and lock alone
    length: int | None = None  # of the output, if its end is cut to keep it at this many frames

    @property
    def kept(self) -> list[range]:
        """The complement of `cut`."""
        starts = [0, *(span.stop for span in self.cut)]
        stops = [*(span.start for span in self.cut), self.input_count]
        return [range(a, b) for a, b in zip(starts, stops, strict=True) if a < b]

    @property
    def output_count(self) -> int:
        return self.length or round((sum(map(len, self.kept)) - 1) / self.speed) + 1

    @property
    def fastest(self) -> float:
        """The highest speed that is allowed, and at which the frames last for any `length`."""
        if self.length is None:
            return retime.FASTEST
        return min(retime.FASTEST, (sum(map(len, self.kept)) - 1) / (self.length - 1))

    @property
    def audio_edit(self) -> AudioEdit:
        spans = [(span.start / self.fps, span.stop / self.fps) for span in self.kept]
        return AudioEdit(spans, self.speed, self.output_count / self.fps)

    @property
    def changes(self) -> bool:
        """Whether the output differs from the input."""
        return bool(self.cut) or self.speed != 1 or any(not lock.reason for lock in self.locks)

    @property
    def can_retime(self) -> bool:
        """Whether the subject moves, and the meter can follow it."""
        return self.before.verdict not in ("frozen", "camera only", "unreliable")

    def sources(self) -> tuple[list[int], list[float]]:
        """The input frames that are used, and the time of each, in frames of the trimmed clip.

        A retime drops the repeats, and spaces the remaining frames evenly.
        """
        kept = list(chain.from_iterable(self.kept))
        dropped = self.repeats - {kept[0], kept[-1]} if self.speed != 1 else frozenset()
        offsets = [offset for offset, index in enumerate(kept) if index not in dropped]
        return [kept[offset] for offset in offsets], retime.even_moments(offsets).tolist()

    def positions(self) -> list[float]:
        """For each output frame, a fractional index into `sources`: 2.5 is between two frames."""
        _, times = self.sources()
        positions = np.interp(np.arange(self.output_count) * self.speed, times, range(len(times)))
        return [float(position) for position in positions]

    def views(self) -> dict[int, Tensor]:
        """For each locked frame, the (3, 3) transform from output to input coordinates."""
        return {
            index: view
            for lock in self.locks
            if lock.views is not None
            for index, view in zip(lock.shot, lock.views, strict=True)
        }
