"""Tell speech and music from silence and ambience, by the short-time spectrum.

The background is each frequency's median power over a few seconds. Room tone, wind, rain and
traffic stay close to a smooth background. Speech and music give at least one of three cues:

- pitch: what rises above the background is harmonics, by its spectral flatness, and not noise;
- rise: the sound is far louder than the background, as a whisper or a drum is;
- notes: the background itself has sharp peaks, as under a held chord. Mains hum doesn't count.

Each cue has two thresholds (hysteresis): a passage lasts as long as some cue keeps coming back
over the lower one, and it is foreground if some cue is ever over the higher one.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from .audio import AudioTrack, Chunk, SampleReader, Span, read_audio

Decibels = npt.NDArray[np.floating[Any]]


class Cues(NamedTuple):
    """In decibels."""

    pitch: float  # noise alone gives 0.7
    rise: float  # noise alone gives 2.5
    notes: float  # summed over the peaks


FAINT = Cues(pitch=1.5, rise=10, notes=10)
CLEAR = Cues(pitch=3, rise=15, notes=22)
MARGIN_SECONDS = 0.35  # around a passage, for the consonants, breaths and echoes that give no cue

WINDOW_SECONDS = 0.096  # long enough to separate a low voice's harmonics
HOP_SECONDS = 0.032
BLOCK_HOPS = 30  # share one background, which also covers the blocks before and after
SYLLABLE_HOPS = 5
FILE_RATE_HZ = 8000  # a file's tracks are read at this rate
MIN_HZ, MAX_PITCH_HZ, MAX_HZ = 100, 1200, 3500
NEIGHBOURHOOD_HZ = 250  # a peak is measured against this much of the spectrum around it
SILENCE_DB = -90  # of full scale, at one frequency
MASKED_DB = 50  # under the background's strongest frequency: what is weaker counts as silence
MIN_PEAK_DB = 3  # over its neighbourhood; only the excess counts towards `notes`
FADED_DB = 10  # under the background: a moment that is this quiet doesn't hold its notes
MAINS_HZ, MAINS_TOLERANCE_HZ = (50, 60), 1.5

_BIN_HZ = 1 / WINDOW_SECONDS
_FIRST_BIN, _PITCH_BINS, _BINS = (round(hz / _BIN_HZ) for hz in (MIN_HZ, MAX_PITCH_HZ, MAX_HZ))


def foreground_of_tracks(tracks: Iterable[AudioTrack]) -> Iterator[Span]:
    """`find_foreground` for each track in turn."""
    return chain.from_iterable(
        find_foreground(read_audio(track, FILE_RATE_HZ), FILE_RATE_HZ) for track in tracks
    )


def find_foreground(chunks: Iterable[Chunk], rate: int) -> Iterator[Span]:
    """The passages of speech or music on any channel, with their margins, in order."""
    start, end, is_clear = 0.0, -np.inf, False
    for seconds, cues in _measure_cues(SampleReader(chunks), rate):
        if (cues > FAINT).any():
            if seconds - MARGIN_SECONDS > end:
                if is_clear:
                    yield start, end
                start, is_clear = seconds - MARGIN_SECONDS, False
            end = seconds + WINDOW_SECONDS + MARGIN_SECONDS
            is_clear |= bool((cues > CLEAR).any())
    if is_clear:
        yield start, end


def _measure_cues(reader: SampleReader, rate: int) -> Iterator[tuple[float, Decibels]]:
    """Each window's start in seconds, and its `Cues`: the largest of any channel."""
    window, hop = round(WINDOW_SECONDS * rate), round(HOP_SECONDS * rate)
    taper = np.hanning(window).astype(np.float32) * 4 / window  # a full-scale sine gives 0 dB
    for block in count(0, BLOCK_HOPS):
        first = max(0, block - BLOCK_HOPS)
        samples = reader.read(first * hop, (first + 3 * BLOCK_HOPS - 1) * hop + window)
        if block * hop + window > reader.length:
            return
        # Only whole windows, since the sound's abrupt end would pass for a rise.
        samples = samples[:, : int(min(samples.shape[1], reader.length - first * hop))]
        windows = sliding_window_view(samples, window, axis=1)[:, ::hop]
        power = np.abs(np.fft.rfft(windows * taper)[..., :_BINS]) ** 2
        cues = np.max([_cues(_decibels(channel)) for channel in power], axis=0)
        for index, row in enumerate(cues[block - first :][:BLOCK_HOPS], block):
            yield index * hop / rate, row


def _cues(spectra: Decibels) -> Decibels:
    """From (windows, frequencies) to (windows, 3), in the order of `Cues`."""
    background = np.median(spectra, axis=0)
    background = background.clip(min=max(SILENCE_DB, background[_FIRST_BIN:].max() - MASKED_DB))
    excess = (spectra - background).clip(min=0)
    pitch = _mean_power(_prominence(excess)[:, _FIRST_BIN:_PITCH_BINS])
    rise = _mean_power(excess[:, _FIRST_BIN:])
    has_faded = _mean_power(spectra) < _mean_power(background) - FADED_DB
    notes = np.where(has_faded, 0, _notes(background))
    return np.asarray(uniform_filter1d(np.stack([pitch, rise, notes], 1), SYLLABLE_HOPS, axis=0))


def _notes(spectrum: Decibels) -> float:
    """How far the peaks that are no harmonic of the mains stand out, in all."""
    bins = np.arange(_FIRST_BIN, len(spectrum) - 1)
    peaks = bins[(spectrum[bins] > spectrum[bins - 1]) & (spectrum[bins] >= spectrum[bins + 1])]
    # A parabola through three bins gives a peak's frequency to a fraction of a hertz.
    left, right = spectrum[peaks] - spectrum[peaks - 1], spectrum[peaks] - spectrum[peaks + 1]
    hertz = (peaks + (left - right) / (left + right) / 2) * _BIN_HZ
    off_mains = np.min([np.abs(hertz - hz * np.round(hertz / hz)) for hz in MAINS_HZ], axis=0)
    heights = _prominence(spectrum)[peaks[off_mains > MAINS_TOLERANCE_HZ]]
    return float((heights - MIN_PEAK_DB).clip(min=0).sum())


def _prominence(spectra: Decibels) -> Decibels:
    """Each frequency's level over the mean level of its neighbourhood."""
    return np.asarray(spectra - uniform_filter1d(spectra, round(NEIGHBOURHOOD_HZ / _BIN_HZ) | 1))


def _mean_power(spectra: Decibels) -> Decibels:
    return _decibels(np.mean(10 ** (spectra / 10), axis=-1))


def _decibels(power: npt.NDArray[np.floating[Any]]) -> Decibels:
    return np.asarray(10 * np.log10(power + 1e-20))
