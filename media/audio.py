"""Read, cut and time-stretch audio in chunks. A chunk is (channels, samples) float32."""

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

FADE_SECONDS = 0.005  # on each side of a cut, which would otherwise click
MAX_DRIFT_SECONDS = 0.01  # between a packet's timestamp and the samples read, before correction
SILENCE_SAMPLES = 4096  # in a chunk of silence
MAX_ATEMPO = 2  # above this speed, FFmpeg's atempo filter skips samples rather than blending them


@dataclass(frozen=True)
class AudioTrack:
    """An audio stream of a video file."""

    path: Path
    stream_index: int
    video_start: float  # the first video frame's timestamp, in seconds
    sample_rate: int
    layout: str
    tags: dict[str, str]


@dataclass(frozen=True)
class AudioEdit:
    """Keep `spans`, play them at `speed`, and pad or trim the result to `seconds`."""

    spans: Sequence[tuple[float, float]]  # (start, end) in seconds from the first video frame
    speed: float
    seconds: float


def default_layout(channels: int) -> str:
    """FFmpeg's default channel layout, such as "5.1" for 6."""
    return av.AudioLayout(f"{channels}c").name


def read_audio(track: AudioTrack, rate: int) -> Iterator[Chunk]:
    """Samples at `rate` Hz from the first video frame on, with silence for a late start or gap."""
    resampler, position = av.AudioResampler("fltp", track.layout, rate), 0
    with open_container(track.path) as container:
        stream = next(s for s in container.streams.audio if s.index == track.stream_index)
        for frame in chain.from_iterable(map(resampler.resample, container.decode(stream))):
            chunk = np.asarray(frame.to_ndarray(), np.float32)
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


def apply_edit(chunks: Iterable[Chunk], rate: int, layout: str, edit: AudioEdit) -> Iterator[Chunk]:
    """A change of speed keeps the pitch."""
    silence = np.zeros((len(av.AudioLayout(layout).channels), SILENCE_SAMPLES), np.float32)
    edited: Iterator[Chunk] = chain(_keep_spans(chunks, rate, edit.spans), repeat(silence))
    if edit.speed != 1:
        edited = _time_stretch(edited, rate, layout, edit.speed)
    remaining = round(edit.seconds * rate)
    for chunk in edited:
        yield chunk[:, :remaining]
        remaining -= chunk.shape[1]
        if remaining <= 0:
            return


def to_audio_frame(chunk: Chunk, rate: int, layout: str, first_sample: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(chunk), "fltp", layout)
    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), first_sample
    return frame


def _keep_spans(
    chunks: Iterable[Chunk], rate: int, spans: Sequence[tuple[float, float]]
) -> Iterator[Chunk]:
    """Each span fades in and out, except that the start of the clip does not fade in."""
    sample_spans, position = [(round(a * rate), round(b * rate)) for a, b in spans], 0
    for chunk in chunks:
        for start, stop in sample_spans:
            first, last = max(start, position), min(stop, position + chunk.shape[1])
            if first < last:
                samples = np.arange(first, last)
                to_edge = np.minimum(samples - start if start else np.inf, stop - samples)
                gain = (to_edge / (FADE_SECONDS * rate)).clip(max=1).astype(np.float32)
                yield chunk[:, first - position : last - position] * gain
        position += chunk.shape[1]
        if position >= sample_spans[-1][1]:
            return


def _time_stretch(chunks: Iterable[Chunk], rate: int, layout: str, speed: float) -> Iterator[Chunk]:
    """WSOLA, by FFmpeg's atempo filter."""
    tempos = [speed] if speed <= MAX_ATEMPO else [math.sqrt(speed)] * 2
    # atempo's output is early by a quarter of its window: 1/24 s, rounded up to 2**n samples.
    delay = 2 ** math.ceil(math.log2(rate // 24)) // 4
    graph = av.filter.Graph()
    time_base = Fraction(1, rate)
    nodes = [graph.add_abuffer(sample_rate=rate, format="fltp", layout=layout, time_base=time_base)]
    for tempo in tempos:
        nodes += [graph.add("adelay", f"{delay}S:all=1"), graph.add("atempo", str(tempo))]
    nodes += [graph.add("aformat", "sample_fmts=fltp"), graph.add("abuffersink")]
    graph.link_nodes(*nodes).configure()
    position = 0
    for chunk in chunks:
        graph.push(to_audio_frame(chunk, rate, layout, position))
        position += chunk.shape[1]
        with suppress(av.BlockingIOError):  # the filter needs more input
            while isinstance(frame := graph.pull(), av.AudioFrame):
                yield np.asarray(frame.to_ndarray(), np.float32)
