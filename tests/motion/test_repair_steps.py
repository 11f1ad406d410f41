"""Each step's plan reaches the frames, the sound and the report."""

import json

import numpy as np
import pytest
import torch
from repair_scenes import drift, error, film, heard, sliding

from unfreeze.media.audio import apply_edit
from unfreeze.motion.repair import RepairSettings, repair
from unfreeze.training.synthetic import faults

FPS, RATE, SIZE = 12, 16_000, (64, 96)


def small_film(xs, path=None):
    return film(xs, path, SIZE, half=0.4)


def test_the_sound_follows_an_even_pace_and_a_speed():
    xs = np.append(0, np.cumsum([0.024] * 24 + [0.008] * 36)) - 0.43
    frames, marked = small_film(xs), [12, 42]
    result, report = repair(frames, FPS, RepairSettings(even_pace=True, speed=2))
    assert json.loads(json.dumps(report.as_dict()))["pace"]["before"] == pytest.approx(3, rel=0.25)

    sound = faults.beeps([index / FPS for index in marked], len(xs) / FPS, RATE)[None].numpy()
    edited = np.hstack(list(apply_edit([sound], RATE, report.plan.audio_edit)))[0]
    shown = [int((result - frames[index]).abs().mean((1, 2, 3)).argmin()) for index in marked]
    assert shown[0] > marked[0] / 2 + 2
    assert heard(edited, RATE)[0] == pytest.approx([index / FPS for index in shown], abs=1 / FPS)


def test_a_flash_and_a_join_are_named_and_then_mended():
    clean = small_film(sliding(1, 35, step=0.03))
    frames = torch.cat([clean[:24], faults.grade(clean[23:], (1.12, 1, 0.9))])
    frames[10] = 1
    result, report = repair(frames, FPS, RepairSettings())
    assert result is frames
    assert "Turn on fix_flashes" in report.text()

    result, report = repair(frames, FPS, RepairSettings(fix_flashes=True))
    assert max(map(error, result, clean)) < 0.01
    assert report.plan.audio_edit.cuts == [(24 / FPS, 25 / FPS)]
    events = [(event["kind"], event["mended"]) for event in report.as_dict()["flashes"]]
    assert events == [("flash", True), ("join", True)]
    assert report.complete


def test_a_camera_that_cannot_be_locked_is_smoothed():
    xs, pan = sliding(1, 24), drift(torch.arange(25) / FPS, pan=0.6, size=SIZE)
    shaky = pan.clone()
    shaky[::2, 1, 2] += 0.04
    settings = RepairSettings(lock_camera=True, smooth_camera=True)
    result, report = repair(small_film(xs, shaky), FPS, settings)
    (smoothing,) = report.plan.smoothings
    truth = small_film(xs, smoothing.views.inverse() @ shaky)
    assert error(result, truth) < 0.01
    assert (smoothing.views.inverse() @ shaky)[:, 1, 2].diff().abs().median() < 0.005
    assert [shot["smoothed"] for shot in report.as_dict()["smoothed_shots"]] == [True]
    assert not report.complete


def test_a_black_first_frame_fills_no_border():
    xs = sliding(1, 16)
    frames = film(xs, drift(torch.arange(-1, 16) / FPS, zoom=0.06))
    frames[0] = 0
    result, _ = repair(frames, FPS, RepairSettings(lock_camera=True))
    assert max(map(error, result[1:], film(xs)[1:])) < 0.005
