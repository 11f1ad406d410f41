"""The finished takes of one job: the nearest, the one to work on, and their frames."""

from dataclasses import dataclass, replace

from torch import Tensor

from ...motion.meter import Measurement
from ..drafts.ranking import Draft
from ..drafts.reader import LatentReader, MeasuredLatent
from ..drafts.segments import SamplingState
from .ask import Ask
from .report import Correction


@dataclass(frozen=True, eq=False)
class SampledTake:
    state: SamplingState  # after the last step
    motion: Measurement
    draft: Draft  # the take of the levers that it is, or was made from
    action: int  # the one that made it, from 1
    corrections: tuple[Correction, ...] = ()  # that led to it from that draft

    @property
    def is_repaired(self) -> bool:
        """Whether anything was done to it after the model's last step."""
        return any(not correction.noise_level for correction in self.corrections)


class SampledTakes:
    """Keeps every latent, but only the frames that may be needed again, which are far larger."""

    def __init__(self, ask: Ask, reader: LatentReader) -> None:
        self._ask, self._reader = ask, reader
        self._takes: list[SampledTake] = []
        self._frames: dict[SampledTake, Tensor] = {}

    @property
    def plain(self) -> SampledTake:
        return self._takes[0]

    @property
    def nearest(self) -> SampledTake:
        """The take to deliver: the plain one, unless another improves on it."""
        ask, plain = self._ask, self.plain
        better = [take for take in self._takes[1:] if ask.improves_on(plain.motion, take.motion)]
        return min(better, key=lambda take: ask.rank(take.motion), default=plain)

    @property
    def source(self) -> SampledTake:
        """The take to work on: the most promising that is as the model left it."""
        own = [take for take in self._takes if not take.is_repaired]
        return min(own, key=lambda take: self._ask.work_left(take.motion))

    def add(self, take: SampledTake, measured: MeasuredLatent) -> None:
        self._takes.append(take)
        if measured.is_exact:
            self._frames[take] = measured.frames
        needed = {self.nearest, self.source} & self._frames.keys()
        self._frames = {each: self._frames[each] for each in needed}

    def frames_of(self, take: SampledTake) -> Tensor:
        if take in self._frames:
            return self._frames[take]
        return self._reader.decode(take.state.samples)

    def deliver(self) -> tuple[SampledTake, Tensor]:
        """The nearest take, and the VAE's frames of it, from which its measurement was made."""
        while (take := self.nearest) not in self._frames:
            # A tiny decoder's scores can be off, so the choice is made again with the VAE's.
            measured = self._reader.measure(take.state.samples, exact=True)
            confirmed = replace(take, motion=measured.motion)
            self._takes[self._takes.index(take)] = confirmed
            self._frames[confirmed] = measured.frames
        return take, self._frames[take]
