"""The reference that steers the model, on clips whose right answer is known."""

import pytest
import torch
from repair_scenes import drift, error, film

from unfreeze.benchmarks.clips import load_clip
from unfreeze.benchmarks.control.correction import correction_cases, correction_errors
from unfreeze.motion.meter import measure
from unfreeze.sampler.steering.correction import corrected, steady_path

FPS = 16
NUMBERS = torch.arange(13)
TIMES = NUMBERS / FPS


def correct(frames, tempo=1.0, camera_speed=None):
    return corrected(frames, FPS, measure(frames, FPS), tempo, camera_speed)


@pytest.mark.parametrize("tempo", [0.4, 1.6])
def test_a_subject_changes_speed_while_the_camera_stops(tempo):
    given = film(-0.4 + 0.03 * NUMBERS, drift(TIMES, zoom=0.1, pan=0.1))
    answer = film(-0.4 + 0.03 * tempo * NUMBERS)
    frames, known = correct(given, tempo, 0)
    assert torch.allclose(frames[0], given[0], atol=1e-3)
    assert error(frames, answer) < error(given, answer) / 4
    assert error(frames[-1], answer[-1]) < error(given[-1], answer[-1]) / 3
    under_subject = known[-1, 70, round(96 * (1 - 0.4 + 0.36 * tempo))]
    assert (under_subject > 0.5) == (tempo < 1)


def test_a_subject_that_sways_turns_back_and_is_not_dragged():
    given = film(0.15 * torch.sin(torch.arange(25) * 0.4))
    frames, _ = correct(given, 2)
    assert error(frames[18], given[12]) < 0.005


def test_the_border_of_a_stopped_camera_is_filled_from_other_frames():
    places = -0.4 + 0.05 * NUMBERS
    frames, known = correct(film(places, drift(TIMES, zoom=0.2, pan=0.1)), camera_speed=0)
    assert known.mean() > 0.98
    assert error(frames, film(places)) < 0.004


def test_what_a_faster_camera_uncovers_is_not_known():
    given = film([0] * 13, drift(TIMES, pan=0.05))
    frames, known = correct(given, camera_speed=20)
    answer = film([0] * 13, drift(TIMES, pan=0.2))
    assert error(frames[-1, :, 24:], answer[-1, :, 24:]) < error(given[-1], answer[-1]) / 4
    assert known[-1, :, :10].max() == 0
    assert known[2, 4:-4].min() == 1  # which later frames showed
    assert ((frames - answer) * known[..., None]).abs().mean() < 0.003
    assert known[-1, 4:-4, 24:-4].min() == 1


def test_a_faster_camera_keeps_its_direction_and_loses_its_shake():
    shaken = drift(TIMES, pan=0.02, roll=0.01)
    shaken[1:-1:2, 1, 2] += 0.002
    path = steady_path(shaken, FPS, torch.Size([128, 192]), 20)
    factor = float(path[-1, 0, 2] / shaken[-1, 0, 2])
    assert 9 < factor < 10
    assert torch.allclose(path, drift(TIMES, pan=0.02 * factor, roll=0.01 * factor), atol=0.02)


def test_a_camera_with_no_direction_zooms_in():
    last = steady_path(drift(TIMES), FPS, torch.Size([128, 192]), 5)[-1]
    assert last[0, 0] == pytest.approx(float(last[1, 1]))
    assert last[0, 0] > 1.05


@pytest.fixture(scope="module")
def real_cases():
    clip = load_clip("image_to_video_wan-1", side=128, fps=16)
    return correction_cases(clip.frames[:33], clip.fps), clip.fps


@pytest.mark.parametrize(
    "name",
    ["camera stopped", "camera 3 times as fast", "subject half as fast", "subject twice as fast"],
)
def test_a_real_clip_comes_near_its_known_answer(real_cases, name):
    (before, after), *_ = correction_errors(real_cases[0][name], real_cases[1])
    assert after < before / 3
