from fractions import Fraction

import numpy as np
import pytest

from unfreeze.media.timing import base_frame_rate, resample

STEADY = np.arange(48) / 24


def shifted(times, index, seconds):
    return times + seconds * (np.arange(len(times)) == index)


@pytest.mark.parametrize("stated_fps", [0, 24, 120, 1000])
@pytest.mark.parametrize(
    "times",
    [
        pytest.param(STEADY, id="steady"),
        pytest.param(STEADY.round(3), id="in milliseconds"),
        pytest.param(np.delete(STEADY, range(3, 48, 4)), id="dropped frames"),
        pytest.param(np.delete(STEADY, range(1, 30)), id="a held frame"),
        pytest.param(shifted(STEADY, 20, 1 / 30), id="a late timestamp"),
        pytest.param(shifted(STEADY, 20, -1 / 30), id="an early timestamp"),
    ],
)
def test_the_base_rate_survives_uneven_timestamps_and_a_wrong_header(times, stated_fps):
    rate = base_frame_rate(np.diff(times).tolist(), stated_fps)
    assert rate == (24 if stated_fps == 24 else pytest.approx(24, rel=0.01))


def test_a_stated_rate_is_kept_exactly():
    times = (np.arange(20) * 1001 / 30000).round(3)
    assert base_frame_rate(np.diff(times).tolist(), 30000 / 1001) == Fraction(30000, 1001)


@pytest.mark.parametrize(
    ("ticks", "fps", "expected"),
    [
        ([0, 1, 2, 3], 24, [0, 1, 2, 3]),
        ([0, 1.3, 1.7, 3.2], 24, [0, 1, 2, 3]),
        ([0, 4, 5], 24, [0, 0, 0, 0, 1, 2]),
        (range(7), 12, [0, 2, 4, 6]),
        (range(7), 16, [0, 2, 3, 5, 6]),
        (range(3), 48, [0, 1, 1, 2, 2]),
        ([], 24, []),
    ],
)
def test_each_time_takes_the_nearest_frame_and_a_held_one_stays(ticks, fps, expected):
    timed = [(tick / 24, index) for index, tick in enumerate(ticks)]
    assert list(resample(timed, 24, fps)) == expected


def test_the_last_frame_is_held_to_the_end():
    assert list(resample([(0, "a"), (0.1, "b")], 10, 10, end=0.4)) == list("abbb")
