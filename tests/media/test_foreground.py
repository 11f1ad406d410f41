import tracemalloc

import numpy as np
import pytest
from made_up_sounds import RATE, clock, noise, placed, tones, voice

from unfreeze.media.foreground import find_foreground

SWELL = (1 + 0.5 * np.sin(clock(4) * 2)).astype(np.float32)


def passages(*channels):
    return list(find_foreground([np.stack(channels)], RATE))


AMBIENCE = {
    "nothing": np.zeros(0, np.float32),
    "a click's length": noise(0.01),
    "silence": np.zeros(4 * RATE, np.float32),
    "room tone": noise(4, -60),
    "loud rain": noise(4, -12, rumble=0),
    "gusts of wind": noise(4, -20, rumble=0.99) * SWELL,
    "50 Hz hum": tones(4, np.arange(1, 9) * 50.02),
    "60 Hz hum in a room": tones(4, np.arange(1, 9) * 59.97, -30) + noise(4, -50),
}


@pytest.mark.parametrize("name", AMBIENCE)
def test_ambience_is_not_foreground(name):
    assert passages(AMBIENCE[name]) == []


FOREGROUND = {
    "speech": voice(4),
    "quiet speech": voice(4, -55),
    "speech just over the traffic": voice(4, -25) + noise(4, -30),
    "speech under a hum": voice(4, -35) + tones(4, [100, 200, 300]),
    "a whisper": noise(4, -35, seed=1) * np.sin(clock(4) * 11).clip(0) ** 8 + noise(4, -70),
    "a held chord": tones(4, [261.6, 329.6, 392]),
    "a held chord in the rain": tones(4, [220, 277.2, 329.6], -30) + noise(4, -30, rumble=0),
    "one held note": tones(4, [440]),
}


@pytest.mark.parametrize("name", FOREGROUND)
def test_speech_and_music_are_one_passage_from_start_to_end(name):
    ((start, end),) = passages(FOREGROUND[name])
    assert start <= 0
    assert end >= 4


@pytest.mark.parametrize("sound", [voice(2), tones(2, [261.6, 329.6, 392])])
def test_a_passage_on_one_channel_is_found_with_a_short_margin(sound):
    ((start, end),) = passages(noise(7, -40), placed(sound, 3, 7) + noise(7, -45, seed=1))
    assert 2.4 < start < 2.9
    assert 5.1 < end < 5.6


def test_channels_that_cancel_are_still_heard():
    assert passages(voice(2), -voice(2))


def test_the_size_of_the_chunks_changes_nothing():
    sound = (placed(voice(1), 2, 5) + noise(5, -40))[None]
    assert list(find_foreground(np.array_split(sound, 77, axis=1), RATE)) == passages(sound[0])


def test_memory_does_not_grow_with_the_length():
    def peak(seconds):
        chunk = noise(1)[None]
        tracemalloc.start()
        list(find_foreground((chunk.copy() for _ in range(seconds)), RATE))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(30) < 1.2 * peak(6)
