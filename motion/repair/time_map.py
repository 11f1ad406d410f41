"""The one map from output frames to input frames, into which every change of timing composes.

    input frames -> kept (a trim) -> moments (an even pace) -> output frames (a speed and a rate)

The picture is resampled once along it, and the sound follows it.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
import numpy.typing as npt

from . import retime

Floats = npt.NDArray[np.float64]

_ROUNDING = 1e-6  # frames


@dataclass(frozen=True)
class TimeMap:
    """A moment is a time in the trimmed clip, in frames at the input's rate."""

    kept: Sequence[int]  # the input frames that keep their share of time, in order
    step: float = 1.0  # moments from one output frame to the next
    pace: Floats | None = None  # each kept frame's moment; None for 0, 1, 2...
    repeats: frozenset[int] = frozenset()  # frames shown twice, on which a retime would judder
    replaced: frozenset[int] = frozenset()  # frames to make anew from their neighbours
    length: int | None = None  # of the output, if not all that the kept frames last for

    @property
    def retimes(self) -> bool:
        """Whether the output frames are other than the kept ones."""
        return self.step != 1 or self.pace is not None

    @property
    def output_count(self) -> int:
        """As many even steps as fit. The meter needs two frames."""
        return self.length or max(2, math.floor((len(self.kept) - 1) / self.step + _ROUNDING) + 1)

    @property
    def moments(self) -> Floats:
        """Of each kept frame."""
        return np.arange(len(self.kept), dtype=float) if self.pace is None else self.pace

    @property
    def sources(self) -> list[int]:
        """The input frames that the output is made from."""
        return self._timed_sources[0]

    def positions(self) -> list[float]:
        """For each output frame, a fractional index into `sources`: 2.5 is between two of them."""
        sources, moments = self._timed_sources
        wanted = np.arange(self.output_count) * self.step
        return [float(position) for position in np.interp(wanted, moments, range(len(sources)))]

    @cached_property
    def nearest_inputs(self) -> list[int]:
        """For each output frame, the input frame that it is most like."""
        return [self.sources[round(position)] for position in self.positions()]

    @cached_property
    def _timed_sources(self) -> tuple[list[int], Floats]:
        """A retime drops the repeats, and spaces the remaining frames evenly."""
        kept = np.array(self.kept)
        is_source = ~np.isin(kept, list(self.repeats if self.retimes else ()))
        is_source[[0, -1]] = True
        offsets = np.flatnonzero(is_source)
        moments = np.interp(retime.even_moments(offsets.tolist()), range(len(kept)), self.moments)
        is_good = ~np.isin(kept[offsets], list(self.replaced))
        return kept[offsets[is_good]].tolist(), moments[is_good]


def runs(frames: Iterable[int]) -> tuple[range, ...]:
    """The frames as ranges of consecutive ones, in order."""
    groups = groupby(enumerate(sorted(set(frames))), key=lambda pair: pair[1] - pair[0])
    members = ([frame for _, frame in group] for _, group in groups)
    return tuple(range(run[0], run[-1] + 1) for run in members)
