"""Synthetic speech, music and ambience, as (samples,) float32 at `RATE`."""

import numpy as np
from scipy.signal import lfilter

RATE = 16_000


def clock(seconds):
    return np.arange(round(seconds * RATE)) / RATE


def at_level(samples, decibels):
    return (samples * 10 ** (decibels / 20) / np.sqrt(np.mean(samples**2))).astype(np.float32)


def tones(seconds, hertz, decibels=-20):
    return at_level(sum(np.sin(2 * np.pi * hz * clock(seconds)) for hz in hertz), decibels)


def voice(seconds, decibels=-20):
    """The harmonics of a wandering pitch, in four syllables a second."""
    times = clock(seconds)
    phase = 2 * np.pi * np.cumsum(140 + 20 * np.sin(2 * np.pi * 0.9 * times)) / RATE
    harmonics = sum(np.sin(n * phase) / n for n in range(1, 20))
    return at_level(harmonics * np.sin(2 * np.pi * 2 * times) ** 2, decibels)


def noise(seconds, decibels=-30, rumble=0.9, seed=0):
    """A `rumble` of 0 is a hiss, and nearer 1 the low frequencies are stronger."""
    white = np.random.default_rng(seed).normal(size=len(clock(seconds)))
    return at_level(lfilter([1], [1, -rumble], white), decibels)


def placed(sound, start, seconds):
    """`sound` from `start` on, in `seconds` of silence."""
    lead = round(start * RATE)
    return np.pad(sound, (lead, len(clock(seconds)) - lead - len(sound)))
