"""Read, cut and time-stretch audio in chunks. A chunk is (channels, samples) float32."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import av
import numpy as np
import numpy.typing as npt
from av.container import InputContainer

from .decoding import open_container

Chunk = npt.NDArray[np.float32]
Span = tuple[float, float]  # start and end, in seconds from the first video frame

FADE_SECONDS = 0.005  # on each side of a cut, which would otherwise click
MAX_DRIFT_SECONDS = 0.01  # between a packet's timestamp and the samples read, before correction
SILENCE_SAMPLES = 4096  # in a chunk of silence

MIN_OVERLAP_SECONDS, MAX_OVERLAP_SECONDS = 0.005, 0.02  # between two grains of the time stretch
MAX_STRIDE_SECONDS = 0.04  # of the source, from grain to grain, so that no short sound is skipped
MAX_SHIFT_SECONDS = 0.008  # of a grain, either way: together, one period of a low voice
SHIFT_PENALTY = 0.25  # the correlation that the largest shift costs


@dataclass(frozen=True)
class AudioTrack:
    """An audio stream of a video file."""

    path: Path
    stream_index: int
    video_start: float  # the first video frame's timestamp, in seconds
    codec: str
    sample_rate: int
    layout: str
    tags: dict[str, str]
    disposition: int  # FFmpeg's flags, such as the one for the default track


@dataclass(frozen=True)
class AudioEdit:
    """Remove `cuts`, which are in order, and play what is left by `time_map`.

    The map is linear between rising points: (seconds after the cuts, seconds of the result).
    Beyond its last point the sound goes on at the mean speed. An empty map keeps the speed.
    """

    cuts: Sequence[Span] = ()
    time_map: Sequence[tuple[float, float]] = ()

    @property
    def changes(self) -> bool:
        return bool(self.time_map) or any(start < end for start, end in self.cuts)


class SampleReader:
    """Reads any range of a stream of chunks, and forgets what lies before the last range read."""

    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._chunks = iter(chunks)
        self._buffer = next(self._chunks, np.zeros((1, 0), np.float32))
        self._offset = 0  # of the buffer's first sample
        self.length = math.inf  # in samples, once a read has reached the end

    def read(self, start: int, stop: int) -> Chunk:
        """Silence stands for what is before the stream's start or after its end."""
        while (end := self._offset + self._buffer.shape[1]) <= stop and self.length == math.inf:
            if (chunk := next(self._chunks, None)) is None:
                self.length = end
            else:
                forgotten = min(max(start, self._offset), end) - self._offset
                self._buffer = np.hstack([self._buffer[:, forgotten:], chunk])
                self._offset += forgotten
        lead = max(0, self._offset - start)
        known = self._buffer[:, start + lead - self._offset : stop - self._offset]
        samples = np.zeros((len(known), stop - start), np.float32)
        samples[:, lead : lead + known.shape[1]] = known
        return samples


def read_audio(track: AudioTrack, rate: int) -> Iterator[Chunk]:
    """Samples at `rate` Hz from the first video frame on, with silence for a late start or gap."""
    # Interleaved, because PyAV 17 crashes on a planar frame of 8 channels.
    resampler, position = av.AudioResampler("flt", track.layout, rate), 0
    with open_container(track.path) as container:
        stream = next(s for s in container.streams.audio if s.index == track.stream_index)
        decoded = chain(_decode(container, stream), [None])  # None flushes the resampler
        for frame in chain.from_iterable(map(resampler.resample, decoded)):
            chunk = np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1).T
            gap = 0  # samples; negative where this frame overlaps those before it
            if frame.time is not None:
                gap = round((frame.time - track.video_start) * rate) - position
            if abs(gap) > MAX_DRIFT_SECONDS * rate or not position:
                for filled in range(0, gap, SILENCE_SAMPLES):
                    yield np.zeros((len(chunk), min(SILENCE_SAMPLES, gap - filled)), np.float32)
                position += max(0, gap)
                chunk = chunk[:, max(0, -gap) :]
            position += chunk.shape[1]
            yield chunk


def apply_edit(chunks: Iterable[Chunk], rate: int, edit: AudioEdit) -> Iterator[Chunk]:
    """A change of speed keeps the pitch. Chunks may come out empty."""
    kept = _remove_cuts(chunks, rate, edit.cuts)
    return _time_stretch(kept, rate, edit.time_map) if edit.time_map else kept


def _decode(container: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    """A damaged packet is skipped, as a player skips it."""
    for packet in container.demux(stream):
        with suppress(av.FFmpegError):
            yield from stream.decode(packet)


def _remove_cuts(chunks: Iterable[Chunk], rate: int, cuts: Sequence[Span]) -> Iterator[Chunk]:
    times = [time for start, end in cuts if start < end for time in (start, end)]
    edges, position = np.round(np.array([-math.inf, *times, math.inf]) * rate), 0
    for chunk in chunks:
        samples = position + np.arange(chunk.shape[1])
        position += chunk.shape[1]
        following = np.searchsorted(edges, samples, side="right")
        to_edge = np.minimum(samples - edges[following - 1], edges[following] - samples)
        gain = (to_edge / (FADE_SECONDS * rate)).clip(max=1).astype(np.float32)
        yield (chunk * gain)[:, following % 2 == 1]


def _time_stretch(
    chunks: Iterable[Chunk], rate: int, time_map: Sequence[tuple[float, float]]
) -> Iterator[Chunk]:
    """WSOLA (Verhelst and Roelands, 1993): overlap grains, each shifted to continue the last.

    Every grain is placed by the map itself, so no error adds up, however the speed varies.
    """
    sources, results = np.array(time_map).T.copy() * rate
    mean_speed = sources[-1] / results[-1]
    source_at = partial(_follow, xs=results, ys=sources, slope=mean_speed)
    longest, max_shift = round(MAX_OVERLAP_SECONDS * rate), round(MAX_SHIFT_SECONDS * rate)
    reader, done = SampleReader(chunks), 0
    continuation = reader.read(0, longest)  # of the last grain
    while True:
        speed = (source_at(done + longest) - source_at(done)) / longest
        overlap = min(longest, round(max(MIN_OVERLAP_SECONDS, MAX_STRIDE_SECONDS / speed) * rate))
        centre = round(source_at(done + overlap))
        around = reader.read(centre - longest - max_shift, centre + longest + max_shift)
        fading, candidates = continuation[:, :overlap], around[:, longest - overlap :]
        grain = candidates[:, _best_match(fading, candidates[:, :-longest]) :]
        fade_in = np.sin(np.linspace(0, np.pi / 2, overlap, dtype=np.float32)) ** 2
        blended = fading + (grain[:, :overlap] - fading) * fade_in
        remaining = _follow(reader.length, sources, results, 1 / mean_speed) - done
        if remaining <= overlap:
            yield blended[:, : max(0, round(remaining))]
            return
        yield blended
        continuation, done = grain[:, overlap:], done + overlap


def _follow(
    x: float, xs: npt.NDArray[np.float64], ys: npt.NDArray[np.float64], slope: float
) -> float:
    """Linear interpolation, which goes on at `slope` after the last point."""
    return float(np.interp(x, xs, ys) + max(0, x - xs[-1]) * slope)


def _best_match(pattern: Chunk, samples: Chunk) -> int:
    """Where `pattern` starts in `samples`, by normalised correlation. The middle is preferred."""
    products = sum(np.correlate(*channel) for channel in zip(samples, pattern, strict=True))
    energies = np.correlate((samples**2).sum(0), np.ones(pattern.shape[1], np.float32))
    correlations = products / (np.sqrt(energies * (pattern**2).sum()) + 1e-12)
    penalties = SHIFT_PENALTY * np.linspace(-1, 1, len(correlations)) ** 2
    return int((correlations - penalties).argmax())
