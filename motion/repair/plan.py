"""What is asked of a repair, and what it will do to each frame."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from torch import Tensor

from ...media.sound import Edit
from .. import scale
from ..frames import Box
from ..meter import Measurement
from . import retime
from .lock import Lock


@dataclass(frozen=True)
class Asks:
    trim_frozen: bool = True
    lock_camera: bool = False
    object_motion: float = 0  # 0 keeps the speed

    def __post_init__(self) -> None:
        if self.object_motion and not scale.LOWEST <= self.object_motion <= scale.HIGHEST:
            raise ValueError(
                f"Object motion is {self.object_motion:g}. "
                "Ask for 1 to 10, or for 0 to keep the speed."
            )
        if not (self.trim_frozen or self.lock_camera or self.object_motion):
            raise ValueError(
                "No repair is turned on. Trim what is frozen, lock the camera, or ask for an "
                "object motion."
            )


@dataclass(frozen=True)
class Plan:
    """Frames are numbered as in the clip that came in."""

    asks: Asks
    fps: float
    count: int
    before: Measurement
    bars: Box = (0, 0)
    cut: tuple[range, ...] = ()
    open_stalls: tuple[range, ...] = ()  # left in, since the join would show
    shots: tuple[range, ...] = ()
    locks: tuple[Lock, ...] = ()  # one for each shot, if asked for
    repeats: frozenset[int] = frozenset()
    speed: float = 1.0
    at_limit: bool = False
    own_motion: float | None = None  # object motion once trimmed and locked, if it is retimed

    @property
    def kept(self) -> list[range]:
        edges = [0, *chain.from_iterable((cut.start, cut.stop) for cut in self.cut), self.count]
        return [range(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]

    @property
    def length(self) -> int:
        """The number of frames that come out."""
        return round((sum(map(len, self.kept)) - 1) / self.speed) + 1

    @property
    def sound_edit(self) -> Edit:
        spans = [(part.start / self.fps, part.stop / self.fps) for part in self.kept]
        return Edit(spans, self.speed, self.length / self.fps)

    @property
    def changes(self) -> bool:
        return bool(self.cut) or self.speed != 1 or any(not lock.reason for lock in self.locks)

    @property
    def can_retime(self) -> bool:
        """The subject moves, and the meter can follow it."""
        return self.before.verdict not in ("frozen", "camera only", "unreliable")

    def sources(self) -> tuple[list[int], list[float]]:
        """The frames that the result is made from, and their moments, in frames of the cut clip."""
        kept = list(chain.from_iterable(self.kept))
        dropped = self.repeats - {kept[0], kept[-1]} if self.speed != 1 else frozenset()
        places = [place for place, index in enumerate(kept) if index not in dropped]
        return [kept[place] for place in places], retime.even_moments(places).tolist()

    def positions(self) -> list[float]:
        """For each new frame, where it falls among `sources`."""
        _, moments = self.sources()
        found = np.interp(np.arange(self.length) * self.speed, moments, range(len(moments)))
        return [float(position) for position in found]

    def views(self) -> dict[int, Tensor]:
        """For each locked frame, the transform to see it through."""
        return {
            index: view
            for lock in self.locks
            if lock.views is not None
            for index, view in zip(lock.shot, lock.views, strict=True)
        }
