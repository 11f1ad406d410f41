"""MotionStoneSampler on the trained miniature, by the independent judge."""

import json
from dataclasses import replace

import comfy.model_management
import comfy.samplers
import comfy.utils
import nodes
import pytest
import torch
from comfy_execution.graph_utils import ExecutionBlocker

from unfreeze.benchmarks.control.arms import Rig, Trial
from unfreeze.benchmarks.control.judge import judge
from unfreeze.miniature.loader import ADAPTER, WEIGHTS
from unfreeze.motion.meter import measure
from unfreeze.nodes.alg import ALGPatchModel
from unfreeze.nodes.report import UnfreezeReport
from unfreeze.nodes.sampler import MotionStoneSampler
from unfreeze.sampler.adapter import apply_adapter
from unfreeze.sampler.drafts.segments import SegmentedRun
from unfreeze.sampler.host.sampling import wrap_sampler
from unfreeze.sampler.steering.run import ADAPTIVE_SAMPLERS

PANS_LEFT, PANS_RIGHT, SLOW = 0, 1, 4  # scenes, with their own numbers as seeds
FORGETFUL = "res_multistep_ancestral_cfg_pp"  # loses most of one correction, and needs the loop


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


@pytest.mark.parametrize(
    ("asked", "steps", "shift"), [((7, 1), 20, 1), ((2, 8), 20, 5), ((8, 4), 20, 5), ((3, 4), 4, 5)]
)
def test_the_clip_has_the_motion_that_was_asked_for(rig, asked, steps, shift):
    plain = judge(rig.decode(rig.plain(Trial(0, 0, steps=steps, shift=shift)).latent))
    assert (plain.object_motion, plain.camera_motion) != pytest.approx(asked, abs=1)
    latent, report = steer(rig, asked, steps=steps, shift=shift)
    found = judged(rig, latent)
    assert (found.object_motion, found.camera_motion) == pytest.approx(asked, abs=1)
    assert found.one_ball
    assert found.out_of_round < 0.04

    finished = measure(rig.decode(latent["samples"]), 16)
    assert report["got"] == json.loads(json.dumps(finished.as_dict()))
    assert report["passed"]
    assert max(c["after_step"] for c in report["corrections"]) <= min(0.9 * steps, steps - 1)


def test_the_result_is_the_models_own_last_prediction_and_opens_on_the_start_image(rig):
    predictions, watched = [], rig.model.clone()
    watched.set_model_sampler_post_cfg_function(
        lambda step: predictions.append(step["denoised"]) or step["denoised"]
    )
    latent, report = steer(rig, (3, 1), model=watched)
    samples, plain = latent["samples"], rig.plain(Trial(0, 0, steps=4, shift=5)).latent
    assert report["corrections"]
    assert any(torch.allclose(samples, each, atol=1e-5) for each in predictions)
    assert samples.shape == plain.shape
    assert torch.allclose(samples[:, :, 0], plain[:, :, 0], atol=1e-5)


@pytest.mark.parametrize(("scene", "way"), [(PANS_LEFT, 1), (PANS_RIGHT, -1)])
def test_the_camera_keeps_its_direction(rig, scene, way):
    heading = judged(rig, steer(rig, (4, 4), scene)[0]).heading
    assert heading.real * way > abs(heading.imag)


def test_a_clip_that_meets_its_rules_is_left_alone_at_no_extra_pass(rig):
    latent, report = steer(rig, (2, 3), object_rule="at least", camera_rule="at least")
    assert (report["corrections"], report["passes"], report["decodes"]) == ([], 4, 1)
    plain = rig.plain(Trial(0, 0, steps=4, shift=5)).latent
    assert torch.allclose(latent["samples"], plain, atol=1e-4)


def test_at_most_is_met_and_any_is_left_to_the_model(rig):
    plain = judge(rig.decode(rig.plain(Trial(0, 0, steps=4, shift=5)).latent))
    found = judged(rig, steer(rig, (3, 1), object_rule="at most", camera_rule="any")[0])
    assert found.object_motion < 3.3 < plain.object_motion
    assert found.camera_motion == pytest.approx(plain.camera_motion, abs=0.7)


def test_drafts_only_for_a_subject_that_is_too_slow_and_the_winner_remakes_the_clip(rig):
    assert len(steer(rig, (2, 8), SLOW)[1]["drafts"]) == 1
    latent, report = steer(rig, (8, 4), SLOW, drafts=6)
    assert 1 < len(report["drafts"]) < 6
    assert UnfreezeReport.execute(latent)[1] == report["seed"] != SLOW
    again, alone = steer(rig, (8, 4), SLOW, seed=report["seed"], drafts=1)
    assert torch.equal(again["samples"], latent["samples"])
    assert report["passes"] == alone["passes"] + 4 * (len(report["drafts"]) - 1)


def test_a_miss_is_kept_blocked_or_an_error(rig):
    impossible = {"asked": (10, 4), "scene": SLOW, "drafts": 1, "steps": 2, "shift": 1}
    latent, report = steer(rig, **impossible)
    assert not report["passed"]
    assert judged(rig, latent).object_motion < 9
    assert isinstance(steer(rig, **impossible, on_miss="block")[0], ExecutionBlocker)
    with pytest.raises(ValueError, match="Missed: object motion"):
        steer(rig, **impossible, on_miss="error")


@pytest.mark.parametrize(("name", "steps"), [(FORGETFUL, 10), ("uni_pc", 10), ("lcm", 4)])
def test_the_loop_lands_under_other_samplers(rig, name, steps):
    found = judged(rig, steer(rig, (3, 4), steps=steps, sampler_name=name)[0])
    assert (found.object_motion, found.camera_motion) == pytest.approx((3, 4), abs=1)


@pytest.mark.parametrize(
    "name", sorted({*comfy.samplers.SAMPLER_NAMES} - {*ADAPTIVE_SAMPLERS, FORGETFUL})
)
def test_every_stock_sampler_carries_a_correction_to_the_end(rig, name):
    """The correction is another finished clip, and the measurements are skipped, for speed."""
    inputs = rig.inputs(rig.model, Trial(0, 0, steps=6, shift=3)) | {"sampler_name": name}
    target = rig.plain(Trial(0, 3, steps=4, shift=5)).latent
    distances = []

    def sample(call):
        run = SegmentedRun({0: call}, call.sigmas)
        state = run.advance(run.advance(run.start(0), 3), 4)
        for samples in (state.samples, state.samples + target - state.prediction):
            done = run.advance(run.advance(replace(state, samples=samples), 5), 6).samples
            distances.append(torch.dist(done, target))
        return done

    nodes.KSampler().sample(**inputs | {"model": wrap_sampler(inputs["model"], "test", sample)})
    assert distances[1] < 0.75 * distances[0]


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


def test_a_tiny_decoder_does_all_the_measuring(rig):
    latent, report = steer(rig, (3, 4))
    with_tiny, told = steer(rig, (3, 4), tiny_vae=rig.vae)
    assert torch.equal(latent["samples"], with_tiny["samples"])
    assert (told["tiny_decodes"], told["decodes"]) == (report["decodes"], report["encodes"])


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
