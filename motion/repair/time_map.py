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
import torch
from scipy.ndimage import gaussian_filter1d

from .proxy import Proxy, batches

Floats = npt.NDArray[np.float64]

REPEAT_RATIO = 0.25  # a frame repeats if its RMS change is under this share of both neighbours'
CADENCE_SIGMA = 3  # frames over which the timing of unrepeated frames is smoothed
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

    @cached_property
    def positions(self) -> Floats:
        """For each output frame, a fractional index into `sources`: 2.5 is between two of them."""
        sources, moments = self._timed_sources
        wanted = np.arange(self.output_count) * self.step
        return np.asarray(np.interp(wanted, moments, range(len(sources))))

    @cached_property
    def nearest_inputs(self) -> list[int]:
        """For each output frame, the input frame that it is most like."""
        return [self.sources[round(position)] for position in self.positions.tolist()]

    @cached_property
    def _timed_sources(self) -> tuple[list[int], Floats]:
        """A retime drops the repeats, and spaces the remaining frames evenly."""
        kept = np.array(self.kept)
        is_source = ~np.isin(kept, list(self.repeats if self.retimes else ()))
        is_source[[0, -1]] = True
        offsets = np.flatnonzero(is_source)
        moments = np.interp(_even_cadence(offsets), range(len(kept)), self.moments)
        is_good = ~np.isin(kept[offsets], list(self.replaced))
        return kept[offsets[is_good]].tolist(), moments[is_good]


def find_repeats(proxy: Proxy) -> frozenset[int]:
    """Frames that were duplicated to raise the frame rate. A retime would judder on them."""
    pairs = (range(batch.start - 1, batch.stop) for batch in batches(range(1, proxy.count)))
    changes = torch.cat([proxy.read(part).diff(dim=0).square().mean((1, 2, 3)) for part in pairs])
    padded = np.pad(changes.numpy(), 1, "reflect")
    repeats = padded[1:-1] < REPEAT_RATIO**2 * np.minimum(padded[:-2], padded[2:])
    return frozenset((np.flatnonzero(repeats) + 1).tolist())


def _even_cadence(indices: npt.NDArray[np.intp]) -> Floats:
    """Estimated capture times, in frames, of the unrepeated frames at `indices`. The ends stay."""
    line = np.linspace(indices[0], indices[-1], len(indices))
    smooth = gaussian_filter1d(indices - line, CADENCE_SIGMA)
    return np.asarray(line + smooth - np.linspace(smooth[0], smooth[-1], len(indices)))


def runs(frames: Iterable[int]) -> tuple[range, ...]:
    """The frames as ranges of consecutive ones, in order."""
    groups = groupby(enumerate(sorted(set(frames))), key=lambda pair: pair[1] - pair[0])
    members = ([frame for _, frame in group] for _, group in groups)
    return tuple(range(run[0], run[-1] + 1) for run in members)
