"""Cut sound and change its tempo, a chunk at a time. A chunk is (channels, samples) float32."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, repeat
from pathlib import Path

import av
import av.filter
import numpy as np
import numpy.typing as npt

from .decoding import open_container

Chunk = npt.NDArray[np.float32]

FADE = 0.005  # seconds at each side of a cut, which would otherwise click
SLIP = 0.01  # seconds that a packet's time may be off before silence makes it up
SAMPLES = 4096


@dataclass(frozen=True)
class Edit:
    spans: Sequence[tuple[float, float]]  # the seconds to keep, in order
    speed: float
    seconds: float  # the length of the result


def layout_of(channels: int) -> str:
    """FFmpeg's usual layout for that many channels."""
    return av.AudioLayout(f"{channels}c").name


def edited(chunks: Iterable[Chunk], rate: int, layout: str, edit: Edit) -> Iterator[Chunk]:
    """The kept spans at the new tempo and the old pitch, exactly as long as the picture."""
    silence = np.zeros((len(av.AudioLayout(layout).channels), SAMPLES), np.float32)
    sound = chain(_cut(chunks, rate, edit.spans), repeat(silence))
    left = round(edit.seconds * rate)
    for chunk in sound if edit.speed == 1 else _at_tempo(sound, rate, layout, edit.speed):
        yield chunk[:, :left]
        if (left := left - chunk.shape[1]) <= 0:
            return


def read_sound(path: Path, index: int, start: float, rate: int, layout: str) -> Iterator[Chunk]:
    """A file's track from the time `start`, with silence wherever it has a gap."""
    resampler, given = av.AudioResampler("fltp", layout, rate), 0
    with open_container(path) as container:
        track = next(track for track in container.streams.audio if track.index == index)
        for frame in chain.from_iterable(map(resampler.resample, container.decode(track))):
            chunk = np.asarray(frame.to_ndarray(), np.float32)
            late = 0 if frame.time is None else round((frame.time - start) * rate) - given
            if abs(late) > SLIP * rate or not given:
                for done in range(0, late, SAMPLES):
                    yield np.zeros((len(chunk), min(SAMPLES, late - done)), np.float32)
                chunk, given = chunk[:, max(0, -late) :], given + max(0, late)
            given += chunk.shape[1]
            yield chunk


def as_frame(chunk: Chunk, rate: int, layout: str, first_sample: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(chunk), "fltp", layout)
    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), first_sample
    return frame


def _cut(
    chunks: Iterable[Chunk], rate: int, spans: Sequence[tuple[float, float]]
) -> Iterator[Chunk]:
    edges, position = [(round(a * rate), round(b * rate)) for a, b in spans], 0
    for chunk in chunks:
        for start, stop in edges:
            first, last = max(start, position), min(stop, position + chunk.shape[1])
            if first < last:
                samples = np.arange(first, last)
                inside = np.minimum(samples - start if start else np.inf, stop - samples)
                gain = (inside / (FADE * rate)).clip(max=1).astype(np.float32)
                yield chunk[:, first - position : last - position] * gain
        position += chunk.shape[1]
        if position >= edges[-1][1]:
            return


def _at_tempo(chunks: Iterable[Chunk], rate: int, layout: str, speed: float) -> Iterator[Chunk]:
    graph = av.filter.Graph()
    # Past twice the speed, FFmpeg's filter skips sound rather than blending it.
    tempos = [speed] if speed <= 2 else [math.sqrt(speed)] * 2
    # It also runs early by a quarter of its window, which is a power of two, and over 1/24 s.
    lead = 2 ** math.ceil(math.log2(rate // 24)) // 4
    steps = [step for t in tempos for step in (("adelay", f"{lead}S:all=1"), ("atempo", str(t)))]
    graph.link_nodes(
        graph.add_abuffer(
            sample_rate=rate, format="fltp", layout=layout, time_base=Fraction(1, rate)
        ),
        *(graph.add(*step) for step in steps),
        graph.add("aformat", "sample_fmts=fltp"),
        graph.add("abuffersink"),
    ).configure()
    position = 0
    for chunk in chunks:
        graph.push(as_frame(chunk, rate, layout, position))
        position += chunk.shape[1]
        with suppress(av.BlockingIOError):
            while isinstance(frame := graph.pull(), av.AudioFrame):
                yield np.asarray(frame.to_ndarray(), np.float32)
