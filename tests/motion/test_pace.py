"""`even_pace`, on a square whose every step is known."""

import numpy as np
import pytest
from repair_scenes import film

from unfreeze.motion.repair.pace import even_pace
from unfreeze.motion.repair.proxy import open_proxy

FPS = 8
SLOW, FAST = 0.008, 0.024  # half widths a frame


def places(steps):
    return np.append(0, np.cumsum(steps)) - np.sum(steps) / 2


def pace_of(xs, shots=None, frames=None):
    with open_proxy(FPS) as proxy:
        for frame in film(xs, size=(64, 96), half=0.4):
            proxy.add(frame)
        return even_pace(proxy, frames or range(len(xs)), shots or [range(len(xs))])


def played(xs, pace):
    return np.interp(np.arange(len(xs)), pace.moments, xs)


@pytest.mark.parametrize(
    "steps",
    [
        [FAST] * 16 + [SLOW] * 24,
        [SLOW] * 24 + [FAST] * 16,
        [FAST] * 18 + [SLOW] * 20 + [FAST] * 18,
    ],
    ids=["fast then slow", "slow then fast", "two joins"],
)
def test_a_threefold_jump_is_evened_once_and_for_all(steps):
    xs = places(steps)
    pace = pace_of(xs)
    result = played(xs, pace)
    half_seconds = np.diff(result[:: FPS // 2])
    assert half_seconds.max() < 1.4 * half_seconds.min()
    assert result[[0, -1]] == pytest.approx(xs[[0, -1]])
    assert pace.before == pytest.approx(3, rel=0.2)
    assert pace.after < 1.4
    assert pace_of(result).moments is None


def test_a_result_that_is_not_known_to_be_even_is_declined(monkeypatch):
    monkeypatch.setattr("unfreeze.motion.repair.pace.MOST_ROUNDS", 0)
    moments, before, after = pace_of(places([FAST] * 16 + [SLOW] * 24))
    assert moments is None
    assert before == after == pytest.approx(3, rel=0.2)


def test_a_slow_start_is_hurried():
    xs = places(np.interp(range(40), [0, 4, 16], [FAST / 4, FAST / 4, FAST]))
    result = played(xs, pace_of(xs))
    seconds = np.diff(result[::FPS])
    assert seconds[0] > 0.65 * seconds[-1]
    assert pace_of(result).moments is None


@pytest.mark.parametrize(
    "steps",
    [
        SLOW / 2 + FAST * np.sin(np.linspace(0, np.pi, 40)) ** 2,
        [SLOW] * 16 + [FAST] * 6 + [SLOW] * 16,
        [0] * 16 + [FAST] * 20,
        [FAST] * 5 + [SLOW] * 5,
    ],
    ids=["one gesture", "a dash", "from rest", "too short"],
)
def test_a_subject_keeps_its_own_changes_of_speed(steps):
    assert pace_of(places(steps)) == (None, 1, 1)


def test_a_gesture_keeps_its_shape_beside_a_jump():
    xs = places([FAST] * 16 + [SLOW] * 14 + [2 * SLOW] * 4 + [SLOW] * 10)
    lengths = np.diff(pace_of(xs).moments)
    assert lengths[0] > 2 * lengths[-1]
    assert lengths[20:] == pytest.approx(lengths[-1])


def test_each_shot_keeps_its_length_and_cut_frames_do_not_count():
    xs = np.concatenate([[0.9] * 4, places([FAST] * 12 + [SLOW] * 20), places([SLOW] * 20)])
    shots = [range(4, 37), range(37, 58)]
    moments = pace_of(xs, shots, frames=range(4, 58)).moments
    assert moments[12] == pytest.approx(32 * 36 / 56, abs=1.5)
    assert moments[0] == 0
    assert moments[32:].tolist() == list(range(32, 54))
