"""MotionStoneSampler on the trained miniature, by the independent judge."""

import json

import comfy.model_management
import comfy.samplers
import comfy.utils
import pytest
import torch
from comfy_execution.graph_utils import ExecutionBlocker

from unfreeze.benchmarks.control.arms import Rig, Trial
from unfreeze.benchmarks.control.judge import judge
from unfreeze.miniature.loader import ADAPTER, WEIGHTS
from unfreeze.nodes.alg import ALGPatchModel
from unfreeze.nodes.report import UnfreezeReport
from unfreeze.nodes.sampler import MotionStoneSampler
from unfreeze.sampler.adapter import apply_adapter

PANS_LEFT, PANS_RIGHT, SLOW = 0, 1, 4  # scenes, with their own numbers as seeds


@pytest.fixture(scope="module")
def rig():
    return Rig(WEIGHTS, cfg=1.0)


@pytest.fixture(autouse=True)
def _as_in_the_queue():
    with torch.inference_mode():
        yield


def steer(rig, asked, scene=PANS_LEFT, steps=4, shift=5, model=None, **settings):
    inputs = rig.inputs(model or rig.model, Trial(scene, scene, steps=steps, shift=shift))
    rig.passes = 0
    output = MotionStoneSampler.execute(*asked, **inputs | {"vae": rig.vae} | settings)
    report = json.loads(output[3])
    assert output.ui["text"] == [report["text"]]
    assert (output[1], output[2], rig.passes) == (
        report["seed"],
        report["passed"],
        report["passes"],
    )
    return output[0], report


def judged(rig, latent):
    return judge(rig.decode(latent["samples"]))


def kinds(report):
    return [action["kind"] for action in report["actions"]]


@pytest.mark.parametrize(
    ("asked", "steps", "shift"), [((3, 8), 20, 1), ((2, 8), 10, 5), ((3, 4), 4, 5)]
)
def test_the_clip_has_the_motion_that_was_asked_for(rig, asked, steps, shift):
    plain = judge(rig.decode(rig.plain(Trial(0, 0, steps=steps, shift=shift)).latent))
    assert (plain.object_motion, plain.camera_motion) != pytest.approx(asked, abs=1)
    latent, report = steer(rig, asked, steps=steps, shift=shift)
    found = judged(rig, latent)
    assert (found.object_motion, found.camera_motion) == pytest.approx(asked, abs=1)
    assert found.one_ball
    assert found.out_of_round < 0.04
    assert report["passed"]
    references = [action for action in report["actions"] if action["kind"] == "reference"]
    assert min(action["noise_level"] for action in references) >= 0.375
    assert min(action["held_to"] for action in references) >= 0.21


def test_a_take_that_followed_a_reference_is_the_models_own_last_prediction(rig):
    predictions, watched = [], rig.model.clone()
    watched.set_model_sampler_post_cfg_function(
        lambda step: predictions.append(step["denoised"]) or step["denoised"]
    )
    latent, report = steer(rig, (3, 7), model=watched)
    assert kinds(report)[report["delivered"] - 1] == "reference"
    assert ", made again to follow a rough reference" in report["text"]
    assert "Could not" not in report["text"]  # It passed, so what was ruled out does not matter.
    assert any(torch.allclose(latent["samples"], each, atol=1e-5) for each in predictions)


@pytest.mark.parametrize(("scene", "way"), [(PANS_LEFT, 1), (PANS_RIGHT, -1)])
def test_the_camera_keeps_its_direction(rig, scene, way):
    heading = judged(rig, steer(rig, (4, 7), scene)[0]).heading
    assert heading.real * way > abs(heading.imag)


@pytest.mark.parametrize(("move", "way"), [("pan right", -1), ("tilt up", 1j)])
def test_camera_move_turns_it_against_the_prompt(rig, move, way):
    latent, report = steer(rig, (4, 6), object_rule="any", camera_rule="at least", camera_move=move)
    heading = judged(rig, latent).heading / way
    assert report["passed"]
    assert heading.real > abs(heading.imag)


def test_another_seed_cures_a_subject_that_is_far_too_slow(rig):
    latent, report = steer(rig, (7, 4), SLOW, drafts=6, max_runs=8)
    assert report["drafts"][0]["object_motion"] < 4
    assert judged(rig, latent).object_motion == pytest.approx(7, abs=1)
    assert UnfreezeReport.execute(latent)[1] == report["seed"] != SLOW
    assert f"Kept another take (seed {report['seed']}" in report["text"]


def test_a_miss_is_kept_blocked_or_an_error(rig):
    inputs = rig.inputs(rig.model, Trial(SLOW, SLOW, steps=2)) | {"vae": rig.vae, "max_runs": 1}
    latent, _, passed, _, frames, _ = MotionStoneSampler.execute(10, 4, **inputs).result
    assert not passed
    assert torch.equal(frames, rig.decode(latent["samples"]))
    blocked = MotionStoneSampler.execute(10, 4, **inputs, on_miss="block").result
    assert [at for at, each in enumerate(blocked) if isinstance(each, ExecutionBlocker)] == [0, 4]
    with pytest.raises(ValueError, match="Missed: the subject moves too little"):
        MotionStoneSampler.execute(10, 4, **inputs, on_miss="error")


@pytest.mark.parametrize("name", ["euler_ancestral", "res_multistep", "uni_pc", "lcm", "heun"])
def test_a_reference_steers_under_other_samplers(rig, name):
    latent, _ = steer(rig, (3, 8), steps=6, shift=1, sampler_name=name, object_rule="any")
    assert judged(rig, latent).camera_motion == pytest.approx(8, abs=1)


def test_a_sampler_that_chooses_its_own_steps_gets_no_reference(rig):
    _, report = steer(rig, (3, 9), sampler_name="dpm_fast", max_runs=2)
    assert "reference" not in kinds(report)
    assert "cannot start between two steps" in report["ruled_out"]["reference"]
    assert "Could not follow a reference" in report["text"]


def test_alg_acts_once_over_two_models_and_the_report_says_so(rig):
    high = ALGPatchModel.execute(rig.model, duration=0.2)[0]
    low, sigmas = rig.inputs(high, Trial(0, 0, shift=5))["model"].clone(), []
    low.set_model_sampler_post_cfg_function(
        lambda step: sigmas.append(float(step["sigma"])) or step["denoised"]
    )
    latent, report = steer(rig, (3, 4), steps=10, model=high, low_noise_model=low, switch_step=3)
    found = judged(rig, latent)
    assert (found.object_motion, found.camera_motion) == pytest.approx((3, 4), abs=1)
    assert max(sigmas) == pytest.approx(5 * 0.7 / (1 + 4 * 0.7), abs=1e-3)
    told = json.loads(UnfreezeReport.execute(latent)[2])
    assert [entry["filtered_steps"] for entry in told["alg"]] == [[1, 2]]
    assert told["alg"][0]["first_frame_restored"]
    assert [entry["text"] for entry in told["sampler"]] == [report["text"]]


def test_an_adapter_is_given_the_same_ask(rig):
    latent, report = steer(rig, (3, 8), steps=10, shift=1, model=apply_adapter(rig.model, ADAPTER))
    (draft,) = report["drafts"]
    assert (draft["object_motion"], draft["camera_motion"]) == pytest.approx((3, 8), abs=1)
    assert "object motion 3, camera motion 8" in UnfreezeReport.execute(latent).ui["text"][0]


def test_a_tiny_decoder_measures_the_takes_after_the_first(rig):
    latent, report = steer(rig, (3, 7))
    with_tiny, told = steer(rig, (3, 7), tiny_vae=rig.vae)
    assert torch.equal(latent["samples"], with_tiny["samples"])
    assert told["tiny_decodes"] == len(report["actions"]) - 1 > 0


def test_one_bar_rises_to_its_end_and_cancel_stops_the_run(rig, monkeypatch):
    bars = []
    monkeypatch.setattr(
        comfy.utils.ProgressBar, "update_absolute", lambda _, *bar: bars.append(bar)
    )
    _, report = steer(rig, (3, 4), steps=8)
    assert [done for done, *_ in bars] == list(range(1, report["passes"] + 1))
    assert bars[-1][0] == bars[-1][1]

    cancel = lambda *_: comfy.model_management.interrupt_current_processing()  # noqa: E731
    monkeypatch.setattr(comfy.utils.ProgressBar, "update_absolute", cancel)
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        steer(rig, (3, 4))
    assert rig.passes <= 2  # the second is stopped as it begins
