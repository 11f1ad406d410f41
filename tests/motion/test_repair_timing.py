"""The repair's speed and frame rate: one time map, against scenes filmed at the true times."""

from fractions import Fraction

import numpy as np
import pytest
import torch
from repair_scenes import drift, film, sliding

from unfreeze.motion.repair import RepairSettings, repair
from unfreeze.motion.repair.settings import exact_rate
from unfreeze.motion.repair.time_map import TimeMap

FPS = 16
STEADY = sliding(1, 12)


@pytest.mark.parametrize(("fps", "speed", "rate"), [(16, 2, 32), (25, 1.2, 30), (29.97, 2, 59.94)])
def test_a_speed_and_a_rate_that_rise_alike_keep_every_real_frame(fps, speed, rate):
    frames = film(STEADY)[[0, 1, 2, 2, 3, 4, 5, 6, 7, 8]]  # even one that is shown twice
    result, report = repair(frames, fps, RepairSettings(speed=speed, frame_rate=rate))
    assert torch.equal(result, frames)
    assert report.plan.output_fps == pytest.approx(rate, abs=0.001)


@pytest.mark.parametrize(("ask", "count"), [({"frame_rate": 24}, 19), ({"speed": 4}, 4)])
def test_new_frames_are_evenly_spaced(ask, count):
    result, report = repair(film(STEADY), FPS, RepairSettings(**ask))
    truth = film(torch.linspace(STEADY[0], STEADY[-1], count))
    assert (result - truth).abs().mean((1, 2, 3)).max() < 0.002
    assert report.complete


@pytest.mark.parametrize(("pan", "verdict"), [(0, "frozen"), (0.2, "camera only")])
def test_any_clip_can_be_sped_up(pan, verdict):
    frames = film(torch.zeros(13), drift(torch.arange(13) / FPS, pan=pan))
    result, report = repair(frames, FPS, RepairSettings(trim_frozen=False, speed=2))
    assert report.plan.before.verdict == verdict
    assert torch.equal(result, frames[::2])
    assert report.complete


def test_an_object_motion_that_reads_like_a_factor_is_pointed_to_speed():
    _, report = repair(film(STEADY), FPS, RepairSettings(object_motion=1.5))
    assert "set speed to 1.5" in report.text()
    with pytest.raises(ValueError, match="set speed instead"):
        RepairSettings(object_motion=0.5)


def test_typed_rates_are_their_exact_fractions():
    found = [exact_rate(fps) for fps in (23.976, 23.98, 29.97, 24, 12.5)]
    assert found == [*[Fraction(24000, 1001)] * 2, Fraction(30000, 1001), 24, Fraction(25, 2)]


def test_a_trim_a_pace_a_replaced_frame_and_a_speed_compose():
    pace = np.array([0, 0.5, 1, 2.5, 4])
    time_map = TimeMap(kept=[3, 4, 5, 8, 9], step=0.5, pace=pace, replaced=frozenset({4}))
    assert time_map.sources == [3, 5, 8, 9]
    assert time_map.positions == pytest.approx([0, 1 / 2, 1, 4 / 3, 5 / 3, 2, 7 / 3, 8 / 3, 3])
