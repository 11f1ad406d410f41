"""The finished takes of one job: the nearest, the one to work on, and their frames."""

from dataclasses import dataclass

from torch import Tensor

from ...motion.meter import Measurement
from ..drafts.ranking import Draft
from ..drafts.reader import LatentReader, MeasuredLatent
from ..drafts.segments import SamplingState
from .goal import Goal


@dataclass(frozen=True)
class Correction:
    """A reference or a finish that led to a take. The fields are its JSON."""

    after_step: int  # the last before it acted, from 1
    noise_level: float  # the lowest at which it acted
    object_motion: float  # of the take before it
    camera_motion: float
    tempo: float  # the factor on playback
    camera_aim: float | None  # an intensity; None leaves the camera as it is
    redoes_ending: bool = False  # Never true. Version 0.2's reports have the key.


@dataclass(eq=False)
class SampledTake:
    state: SamplingState  # after the last step
    motion: Measurement
    draft: Draft  # the take of the levers that it is, or was made from
    action: int  # the one that made it, from 1
    corrections: tuple[Correction, ...] = ()  # that led to it from that draft
    frames: Tensor | None = None  # the VAE's, while they may be needed again
    follower: "SampledTake | None" = None  # the take that followed a reference made of this one
    finish_was_tried: bool = False

    @property
    def is_repaired(self) -> bool:
        """Whether anything was done to it after the model's last step."""
        return any(not correction.noise_level for correction in self.corrections)

    def corrected(
        self, step: int, noise_level: float, tempo: float, camera_aim: float | None
    ) -> tuple[Correction, ...]:
        """The corrections of a take that is made from this one."""
        scores = self.motion.object_motion, self.motion.camera_motion
        return *self.corrections, Correction(step, noise_level, *scores, tempo, camera_aim)


class SampledTakes:
    """Keeps every latent, but only the frames that may be needed again, which are far larger."""

    def __init__(self, goal: Goal, reader: LatentReader) -> None:
        self._goal, self._reader = goal, reader
        self._takes: list[SampledTake] = []

    @property
    def plain(self) -> SampledTake:
        return self._takes[0]

    @property
    def nearest(self) -> SampledTake:
        """The take to deliver: the plain one, unless another improves on it."""
        goal, plain = self._goal, self.plain
        better = [take for take in self._takes[1:] if goal.improves_on(plain.motion, take.motion)]
        return min(better, key=lambda take: goal.rank(take.motion), default=plain)

    @property
    def source(self) -> SampledTake:
        """The take to work on: the most promising that is as the model left it."""
        own = [take for take in self._takes if not take.is_repaired]
        return min(own, key=lambda take: self._goal.work_left(take.motion))

    def add(self, take: SampledTake, measured: MeasuredLatent) -> None:
        take.frames = measured.frames if measured.is_exact else None
        self._takes.append(take)
        for unneeded in {*self._takes} - {self.nearest, self.source}:
            unneeded.frames = None

    def frames_of(self, take: SampledTake) -> Tensor:
        return self._reader.decode(take.state.samples) if take.frames is None else take.frames

    def deliver(self) -> SampledTake:
        """The nearest take, with the VAE's frames of it, from which its measurement was made."""
        while (take := self.nearest).frames is None:
            # A tiny decoder's scores can be off, so the choice is made again with the VAE's.
            take.motion, take.frames, _ = self._reader.measure(take.state.samples, exact=True)
        return take
