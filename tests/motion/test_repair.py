"""Repaired clips, against the same scenes rendered without the fault."""

import json
import re

import pytest
import torch
import torch.nn.functional as F
from patch_clips import patch_clip
from repair_scenes import SIZE, drift, error, film, sliding

from unfreeze.motion import scale
from unfreeze.motion.frames import ClipError
from unfreeze.motion.meter import measure
from unfreeze.motion.repair import RepairSettings, repair, retime
from unfreeze.motion.vision.warp import warp

FPS = 16
LOCK = RepairSettings(lock_camera=True)
TIMES = torch.arange(33) / FPS
STEADY = sliding(1, 32)


def through_window(frames, lock):
    """The true, still clip under the lock's crop."""
    return torch.stack([warp(frame, lock.views[0]) for frame in frames])


def test_a_sound_clip_comes_back_as_it_is():
    frames = film(STEADY)
    asks = RepairSettings(lock_camera=True, object_motion=measure(frames, FPS).object_motion)
    result, report = repair(frames, FPS, asks)
    assert result is frames
    assert report.complete
    assert report.text().startswith("Nothing to repair")


def test_a_frozen_clip_is_sent_to_alg():
    frames = film(torch.zeros(20))
    result, report = repair(frames, FPS, RepairSettings(lock_camera=True, object_motion=5))
    assert result is frames
    assert not report.complete
    assert "frozen" in report.text()
    assert "ALG" in report.text()


@pytest.mark.parametrize("grain", [0, 0.01])
def test_frozen_stretches_are_cut_to_the_frame(grain):
    frames = film(sliding(20, 15, 23, 16, 19))
    frames += grain * torch.randn(frames.shape, generator=torch.Generator().manual_seed(0))
    result, report = repair(frames, FPS, RepairSettings())
    assert torch.equal(result, frames[[*range(19, 35), *range(58, 74)]])
    data = json.loads(json.dumps(report.as_dict()))
    assert [part["end"] * FPS for part in data["trimmed"]] == [19, 58, 93]
    assert (data["before"]["verdict"], data["after"]["verdict"]) == ("starts late", "moving")
    assert re.findall(r"(?:from|at) [\d.]+", data["text"]) == ["from 2.2"]  # the stall, once


def test_a_stall_whose_join_would_show_stays():
    frames = film(sliding(1, 16, 24, 16, step=0.02))
    frames *= 1 - 0.6 * ((torch.arange(57) - 17) / 24).clamp(0, 1)[:, None, None, None]
    result, report = repair(frames, FPS, RepairSettings())
    assert result is frames
    assert "would jump at the join" in report.text()
    assert len(re.findall(r"from [\d.]+ to", report.text())) == 1


@pytest.mark.parametrize("move", [{"zoom": 0.06, "pan": 0.02}, {"roll": 0.04}, {"zoom": -0.08}])
def test_a_still_backdrop_is_locked_with_no_crop(move):
    result, report = repair(film(STEADY, drift(TIMES, **move)), FPS, LOCK)
    assert report.plan.locks[0].crop == 0
    assert (result - film(STEADY)).abs().mean((1, 2, 3)).max() < 0.005
    assert report.after.camera_motion < 1.5 < report.plan.before.camera_motion


def test_a_subject_at_the_edge_is_cropped_rather_than_frozen_in_the_fill():
    scene = {"y": 0.9, "half": 0.3}
    result, report = repair(film(STEADY, drift(TIMES, zoom=0.06), **scene), FPS, LOCK)
    (lock,) = report.plan.locks
    # The zoom takes 5.7% from each side, and only the bottom cannot be filled.
    assert 0.05 < lock.crop < 0.085
    wrong = (result - through_window(film(STEADY, **scene), lock)).abs().mean(-1)
    assert F.avg_pool2d(wrong, 4).max() < 0.07


def test_each_shot_is_locked_and_retimed_by_itself():
    shots = film(STEADY, drift(TIMES, pan=0.03)), film(STEADY, drift(TIMES, zoom=0.05), seed=5)
    frames = torch.cat(shots)
    ask = measure(frames, FPS).object_motion - 1
    result, report = repair(frames, FPS, RepairSettings(lock_camera=True, object_motion=ask))
    assert [lock.shot for lock in report.plan.locks] == [range(33), range(33, 66)]
    backdrops = torch.stack([shot[0, :30] for shot in shots])
    errors = (result[:, None, :30] - backdrops).abs().mean((2, 3, 4))
    assert errors.amin(1).max() < 0.01


def test_black_bars_stay_where_they_are():
    def boxed(frames):
        return F.pad(frames, (0, 0, 0, 0, 24, 24))

    result, _ = repair(boxed(film(STEADY, drift(TIMES, zoom=0.05, roll=0.02))), FPS, LOCK)
    assert result[:, :24].max() == result[:, -24:].max() == 0
    assert error(result, boxed(film(STEADY))) < 0.005


@pytest.mark.parametrize("speed", [0.65, 1.7])
def test_a_retime_finds_the_speed_and_spaces_the_frames_evenly(speed):
    ask = measure(film(sliding(1, 20, step=0.025 * speed)), FPS).object_motion
    result, report = repair(film(STEADY), FPS, RepairSettings(object_motion=ask))
    assert report.plan.speed == pytest.approx(speed, rel=0.1)
    assert report.after.object_motion == pytest.approx(ask, abs=0.3)
    truth = film(torch.linspace(STEADY[0], STEADY[-1], len(result)))
    assert (result - truth).abs().mean((1, 2, 3)).max() < 0.002


@pytest.mark.parametrize(
    ("ask", "score", "reachable"),
    [
        (5, lambda speed: 16 * speed**0.5, True),
        (3.4, lambda speed: 16 * speed**0.5, True),
        (5, lambda speed: 16 * speed**2 if speed < 1.4 else 5, True),  # then too fast to follow
        (5, lambda speed: 16 / speed, False),  # only the wrong way would score higher
        (3, lambda speed: 16 / speed, False),
        (6, lambda speed: 16 + speed / 10, False),
    ],
)
def test_the_search_for_a_speed_is_bounded_and_keeps_its_direction(ask, score, reachable):
    tried = []
    speed = retime.find_speed(ask, score(1), 81, lambda s: tried.append(s) or score(s))
    assert 0 < len(tried) <= retime.MOST_TRIALS
    assert all((s > 1) == (ask > scale.object_intensity(score(1))) for s in tried)
    if reachable:
        assert scale.object_intensity(score(speed)) == pytest.approx(ask, abs=retime.CLOSE)
    else:
        assert speed == 1


@pytest.mark.parametrize("ask", [4.5, 6, 10])
def test_a_score_that_levels_off_is_not_chased_to_the_limit(ask):
    assert 1.1 < retime.find_speed(ask, 12.5, 81, lambda speed: 12.5 * min(speed, 1.25)) < 1.4


def test_frames_that_were_shown_twice_do_not_judder():
    frames = film(STEADY[:17])[torch.arange(25) * 2 // 3]
    ask = measure(frames, FPS).object_motion + 0.7
    result, _ = repair(frames, FPS, RepairSettings(object_motion=ask))
    steps = (result.diff(dim=0) ** 2).mean((1, 2, 3)).sqrt()
    assert steps.min() > 0.75 * steps.max()


@pytest.mark.parametrize(("ask", "limit"), [(1, 0.5), (10, 2.5)])
def test_a_retime_stops_at_its_limit_and_says_so(ask, limit):
    result, report = repair(film(sliding(1, 20)), FPS, RepairSettings(object_motion=ask))
    assert len(result) == 20 / limit + 1
    assert f"not {ask}, at the limit" in report.text()
    assert not report.complete


@pytest.mark.parametrize("shape", [(2, *SIZE, 3), (9, 33, 71, 4), (9, 64, 48, 1)])
def test_any_clip_that_can_be_measured_keeps_its_size(shape):
    count, *size, channels = shape
    frames = film(sliding(1, count - 1), drift(TIMES[:count], zoom=0.2, size=size), size)
    frames = F.pad(frames, (0, 1), value=1)[..., :channels].half()
    result, _ = repair(frames, FPS, RepairSettings(lock_camera=True, object_motion=2))
    assert (result.shape[1:], result.dtype) == (frames.shape[1:], torch.float16)
    assert result.isfinite().all()


def test_bad_input_names_its_cause():
    with pytest.raises(ClipError, match="at least 2 frames"):
        repair(film([0]), FPS, RepairSettings())
    with pytest.raises(ClipError, match="NaN"):
        repair(film([0, 0]) * torch.nan, FPS, RepairSettings())
    with pytest.raises(ValueError, match="1 to 10"):
        RepairSettings(object_motion=0.5)
    with pytest.raises(ValueError, match="a rate from 1 to 240"):
        RepairSettings(frame_rate=0.5)


def test_progress_counts_the_frames_of_both_passes():
    frames, calls = patch_clip(2, pan=1), []
    settings = RepairSettings(lock_camera=True)
    repair(frames, 8, settings, progress=lambda *call: calls.append(call))
    total = 2 * len(frames)
    distinct = list(dict.fromkeys(calls))
    assert calls == sorted(calls)
    assert distinct == [(done, total) for done in range(1, len(distinct) + 1)]
    assert len(distinct) >= total - 1  # the last frame is rendered before it is counted
    assert calls.count((len(frames), total)) > 1  # so that the planning can be stopped too
