"""The rule, on real clips: a model that mends nothing late must never give a spoiled frame."""

import json
from functools import cache

import nodes
import pytest
import torch

from unfreeze.benchmarks.clips import load_clip
from unfreeze.benchmarks.control.replay.footage import as_footage
from unfreeze.benchmarks.control.replay.judge import FootageJudge
from unfreeze.benchmarks.control.replay.model import Replay
from unfreeze.benchmarks.control.replay.trials import with_drift
from unfreeze.motion.meter import measure
from unfreeze.motion.scale import object_intensity
from unfreeze.nodes.sampler import MotionStoneSampler
from unfreeze.training.synthetic.faults import to_bytes

LENGTH = 17


@pytest.fixture(autouse=True)
def _as_in_the_queue():
    with torch.inference_mode():
        yield


FACE, TURNING = "video_wan2_2_14B_t2v-1", "image_to_video_wan-1"  # The second has a fixed camera.


@cache
def footage_of(name):
    return as_footage(load_clip(name), LENGTH, area=128 * 128)


@pytest.fixture(scope="module")
def footage():
    return footage_of(FACE)


def match_to(footage, frames, **options):
    return FootageJudge(footage.pixels.numpy()).match(to_bytes(frames).numpy(), **options)


def steer(replay, subject=1, camera=1, **settings):
    """The node's outputs and report, checked for what every job must keep."""
    output = MotionStoneSampler.execute(
        subject, camera, **replay.inputs() | settings, vae=replay.vae, fps=replay.footage.fps
    )
    report = json.loads(output[3])
    spent = replay.passes, replay.codec.decodes, replay.codec.encodes
    assert spent == (report["passes"], report["decodes"], report["encodes"])
    assert sum(action["passes"] for action in report["actions"]) == replay.passes
    assert report["runs"] <= settings.get("max_runs", 4)
    assert torch.equal(output[4], replay.decode(output[0]))
    assert report["got"] == json.loads(json.dumps(measure(output[4], report["fps"]).as_dict()))
    return output, report


def score_at(footage, speed):
    return object_intensity(speed * measure(footage.frames[:LENGTH], footage.fps).object_speed)


def kinds(report):
    return [action["kind"] for action in report["actions"]]


def is_plain(output):
    return torch.equal(output[0]["samples"], output[5]["samples"])


def test_a_take_on_target_is_ksamplers_for_one_decode_and_no_encode(footage):
    replay = Replay(footage, LENGTH)
    output, report = steer(replay, 3, object_rule="at least", camera_rule="any")
    assert (report["passed"], report["passes"], report["decodes"], report["encodes"]) == (
        1,
        4,
        1,
        0,
    )
    assert torch.equal(
        output[0]["samples"], nodes.KSampler().sample(**replay.inputs())[0]["samples"]
    )
    assert is_plain(output)


@pytest.mark.parametrize(
    ("name", "speed", "ways"),
    [
        (FACE, 1.7, ["take", "take", "continuation", "finish"]),
        (TURNING, 0.55, ["take", "take", "finish"]),
    ],
)
def test_another_speed_is_the_footage_played_forwards(name, speed, ways):
    footage = footage_of(name)
    output, report = steer(Replay(footage, LENGTH), score_at(footage, speed), camera_rule="any")
    match = match_to(footage, output[4])
    assert not match.is_spoiled, match.flaws
    assert match.speed == pytest.approx(speed, rel=0.2)
    assert (report["passed"], kinds(report)) == (True, ways)
    assert "Kept the first take, played at" in output.ui["summary"][0]
    assert (report["drafts"][1]["dymos_strength"] > 0) == (speed > 1)


def test_an_ask_beyond_twice_the_speed_gets_twice_and_a_miss(footage):
    output, report = steer(Replay(footage, LENGTH), 10, object_rule="at least", camera_rule="any")
    match = match_to(footage, output[4])
    assert (match.is_spoiled, match.speed) == (False, pytest.approx(2, abs=0.05))
    assert not report["passed"]
    assert "faster action" in report["advice"][0]


def test_with_one_run_a_slow_take_is_left_as_it_is(footage):
    asked = score_at(footage, 1.9)
    output, report = steer(Replay(footage, LENGTH), asked, camera_rule="any", max_runs=1)
    assert (is_plain(output), report["passed"], kinds(report)) == (True, False, ["take"])
    assert "max_runs" in report["advice"][-1]


@pytest.mark.parametrize(("steps", "levels"), [(4, (0.9375, 0.833)), (10, (0.921, 0.833))])
def test_a_reference_is_early_and_a_move_that_fails_is_named(footage, steps, levels):
    move = {"object_rule": "any", "camera_move": "pan left", "max_runs": 2, "steps": steps}
    output, report = steer(Replay(footage, LENGTH), camera=6, **move)
    assert kinds(report) == ["take", "reference"]
    reference = report["actions"][1]
    assert (reference["noise_level"], reference["held_to"]) == pytest.approx(levels, abs=0.001)
    assert (is_plain(output), report["passed"]) == (True, False)
    assert "camera_move was not applied: the model did not follow" in output.ui["summary"][0]


def test_a_move_that_the_budget_left_no_reference_for_is_not_blamed_on_the_model(footage):
    move = {"object_rule": "any", "camera_move": "pan left", "max_runs": 1}
    output, _ = steer(Replay(footage, LENGTH), camera=6, **move)
    assert "it needs a reference, and none was made" in output.ui["summary"][0]


def test_a_schedule_with_no_step_high_enough_gets_no_reference(footage):
    sigmas = torch.tensor([1, 0.85, 0.5, 0])
    move = {"object_rule": "any", "camera_move": "zoom in", "max_runs": 2}
    output, report = steer(Replay(footage, LENGTH), camera=6, sigmas=sigmas, **move)
    assert "reference" not in kinds(report)
    assert "noise 0.90 or more" in report["ruled_out"]["reference"]
    assert "camera_move was not applied: it needs a reference" in output.ui["summary"][0]


def test_a_drift_is_locked_by_the_repair_at_no_pass():
    footage = with_drift(footage_of(TURNING))
    output, report = steer(Replay(footage, LENGTH), object_rule="any")
    assert (report["passed"], kinds(report), report["runs"]) == (True, ["take", "finish"], 1)
    assert ", with its camera locked.\nIt cost one take" in output.ui["summary"][0]
    match = match_to(footage, output[4], may_be_locked=True)
    assert (match.is_warped, match.is_spoiled) == (True, False)


def test_where_the_repair_refuses_a_lock_the_plain_take_is_delivered(footage):
    output, report = steer(Replay(with_drift(footage), LENGTH), object_rule="any", max_runs=2)
    assert (is_plain(output), report["passed"]) == (True, False)
    assert "no lock of the camera, since too little of the backdrop" in report["text"]
