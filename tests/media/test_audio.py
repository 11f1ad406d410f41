import math

import numpy as np
import pytest
from made_up_sounds import RATE, noise, tones
from repair_scenes import heard

from unfreeze.media.audio import AudioEdit, apply_edit
from unfreeze.training.synthetic.faults import beeps

TIMES = [0.5, 1.3, 2.2, 3.4]


def edited(sound, **edit):
    chunks = np.array_split(np.stack([sound, -sound]), 31, axis=1)
    left, right = np.hstack(list(apply_edit(chunks, RATE, AudioEdit(**edit))))
    assert np.array_equal(left, -right)
    return left


def test_no_edit_changes_no_sample():
    assert np.array_equal(edited(noise(1)), noise(1))


@pytest.mark.parametrize(
    "time_map",
    [
        *([(0, 0), (4, 4 / speed)] for speed in (0.25, 0.7, 1.5, 4)),
        [(0, 0), (1, 0.4), (2, 2.4), (4, 3.4)],
        [(t, t + 0.1 * t**2) for t in np.linspace(0, 4, 97)],
    ],
)
def test_the_sound_follows_the_time_map_at_its_own_pitch(time_map):
    result = edited(beeps(TIMES, 4, RATE).numpy(), time_map=time_map)
    found, pitch = heard(result, RATE)
    assert found == pytest.approx(np.interp(TIMES, *np.transpose(time_map)), abs=1 / 60)
    assert pitch == pytest.approx(880, abs=15)
    assert len(result) == round(time_map[-1][1] * RATE)


def test_no_short_sound_is_skipped_in_the_fast_part_of_a_slow_clip():
    times, time_map = 0.3 + 0.53 * np.arange(7), [(0, 0), (4, 0.8), (5, 4.8)]
    found, _ = heard(edited(beeps(times, 5, RATE).numpy(), time_map=time_map), RATE)
    assert found == pytest.approx(times / 5, abs=1 / 60)


@pytest.mark.parametrize("speed", [0.25, 1.3, 4])
def test_a_low_note_neither_clicks_nor_flutters_at_another_speed(speed):
    note = tones(2, [73])
    result = edited(note, time_map=[(0, 0), (2, 2 / speed)])[: -RATE // 10]
    assert np.abs(np.diff(result)).max() < 1.2 * np.diff(note).max()
    peaks = [part.max() for part in np.array_split(result, len(result) // (RATE // 60))]
    assert min(peaks) > 0.9 * note.max()


def test_cuts_remove_their_time_exactly_and_do_not_click():
    note = tones(4, [110])
    result = edited(note, cuts=[(0, 0.502), (1.003, 1.5), (1.5, 2.007), (3, 3), (3.502, math.inf)])
    assert len(result) == round(1.996 * RATE)
    assert np.array_equal(
        result[RATE:-100], note[round(2.506 * RATE) :][: len(result) - RATE - 100]
    )
    assert np.abs(np.diff(result, prepend=0, append=0)).max() < 1.2 * np.diff(note).max()


def test_sound_after_the_last_frame_goes_on_at_the_mean_speed():
    result = edited(beeps(TIMES, 4, RATE).numpy(), cuts=[(0, 1)], time_map=[(0, 0), (1, 0.5)])
    assert heard(result, RATE)[0] == pytest.approx([0.15, 0.6, 1.2], abs=1 / 60)


def test_a_sound_that_is_cut_whole_comes_out_empty():
    assert len(edited(noise(1), cuts=[(0, 2)], time_map=[(0, 0), (1, 2)])) == 0
