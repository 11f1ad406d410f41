"""ALG's inputs, modes, errors and reports."""

import copy
import logging
import math

import comfy.conds
import comfy.model_management
import comfy.samplers
import pytest
import tiny_jobs
import torch
from comfy.nested_tensor import NestedTensor
from comfy_extras.nodes_custom_sampler import BasicGuider, SamplerCustom
from literal_alg import LiteralGuider, blur, edited
from tiny_jobs import JOBS, passes_per_step, reference_job, seeded, watching

from unfreeze.filters.lowpass import DownUp, Gaussian
from unfreeze.nodes.alg import ALGGuider
from unfreeze.nodes.filters import ALGApplyFilter


@pytest.fixture(scope="module")
def job():
    return reference_job()


@pytest.fixture(autouse=True)
def _reports(caplog):
    caplog.set_level(logging.INFO, "unfreeze")


@pytest.mark.parametrize(
    "neutral", [{"strength": 0}, {"duration": 0}, {"filter": DownUp(1)}, {"filter": Gaussian(0)}]
)
def test_neutral_settings_are_bit_identical_to_stock_and_say_so(job, neutral, caplog):
    assert torch.equal(job.with_alg(**neutral).sample(), job.sample())
    assert "ALG is off" in caplog.text


def test_each_input_changes_the_result(job):
    variants = [
        {},
        {"duration": 0.6},
        {"delay": 0.2},
        {"mode": "fast"},
        {"mode": "filtered_only"},
        {"shape": "linear"},
        {"shape": "exponential"},
        {"restore_first_frame": False},
        {"filter": DownUp(4)},
        {"filter": Gaussian(2, 0.4)},
        {"filter": Gaussian(1, 0.4)},
        {"filter": Gaussian(2, 0.2)},
        {"sigmas": torch.cat([job.sigmas(8)[:-1], torch.linspace(0.03, 0, 8)])},
    ]
    results = torch.stack([job.with_alg(**{"duration": 0.4} | v).sample(8) for v in variants])
    assert torch.pdist(results.flatten(1), p=math.inf).min() > 1e-3


def test_a_fading_shape_filters_each_step_at_its_own_strength(job):
    with watching(job) as calls:
        job.with_alg(duration=0.5, shape="linear", filter=DownUp(4)).sample()
    first, sharp, second = (call.x[:1, 20:] for call in calls[:3])
    assert torch.allclose(first, blur(sharp, 4), atol=1e-5)
    assert torch.allclose(second, blur(sharp, 1 / 0.625), atol=1e-5)


def test_modes_at_the_papers_wan_setting(job):
    results, passes = {}, {}
    for mode in ("full", "filtered_only", "fast"):
        with watching(job) as calls:
            results[mode] = job.with_alg(duration=0.2, mode=mode).sample(50, 5.0)
        passes[mode] = sum(passes_per_step(calls))
    assert passes == {"full": 110, "filtered_only": 100, "fast": 103}
    error = {mode: (result - results["full"]).norm() for mode, result in results.items()}
    assert error["fast"] < error["filtered_only"] / 5


@pytest.mark.parametrize("name", ["wan22", "ltxv_partial"])
def test_fast_at_cfg_1_skips_both_negative_passes(name, caplog):
    job = JOBS[name]()
    full, rough = (
        job.with_alg(duration=0.2, mode=m).sample(30, 1.0) for m in ("full", "filtered_only")
    )
    with watching(job) as calls:
        fast = job.with_alg(duration=0.2, mode="fast").sample(30, 1.0)
    assert passes_per_step(calls) == [3, 1, 1, 3] + [1] * 26
    assert {len(call.branches) for call in calls} == {1}
    assert "ALG (fast)" in caplog.messages[-1]
    assert "4 extra passes" in caplog.messages[-1]
    assert (fast - full).norm() < (rough - full).norm() * 0.7


@pytest.mark.parametrize("steps", [4, 20])
def test_fast_is_full_where_the_window_is_too_short_and_says_so(job, steps, caplog):
    fast = job.with_alg(mode="fast").sample(steps, 1.0)
    assert "ALG (full)" in caplog.messages[-1]
    assert "too short for fast" in caplog.messages[-1]
    assert torch.equal(fast, job.with_alg().sample(steps, 1.0))


def distances_over_strength(job, **settings):
    """From stock, at 4 steps and cfg 1. Every tenth must change the result."""
    stock = job.sample(4, 1.0)
    with watching(job) as calls:
        results = [
            job.with_alg(strength=tenths / 10, **settings).sample(4, 1.0) for tenths in range(21)
        ]
    assert torch.stack(results).diff(dim=0).flatten(1).abs().amax(1).min() > 1e-5
    return torch.stack([(result - stock).norm() for result in results]), calls


@pytest.mark.parametrize("name", ["wan22", "ltx23", "kandinsky5"])
def test_every_tenth_of_strength_goes_further_from_stock_at_no_more_passes(name):
    distances, calls = distances_over_strength(JOBS[name](), restore_first_frame=False)
    assert distances[0] == 0
    assert (distances.diff() > 0).all()
    assert len(calls) == 4 + 20 * 6


@pytest.mark.parametrize("name", ["hunyuan15", "minimax_h3"])
def test_strength_levels_off_on_a_latent_that_the_blur_leaves_nearly_flat(name):
    distances, _ = distances_over_strength(JOBS[name](), restore_first_frame=False)
    assert (distances[:11].diff() > 0).all()
    assert (distances[11:] / distances[10:-1]).min() > 0.995
    assert distances[20] > distances[10]


@pytest.mark.parametrize(
    "settings", [{}, {"mode": "filtered_only"}, {"filter": Gaussian()}, {"filter": DownUp(4)}]
)
def test_strength_works_with_the_other_settings(job, settings):
    assert (distances_over_strength(job, **settings)[0].diff() > 0).all()


def test_strength_blends_the_start_image_towards_a_wider_blur(job):
    for strength in (0.5, 1, 1.5, 2):
        with watching(job) as calls:
            job.with_alg(strength=strength).sample(1)
        filtered, sharp = (call.x[:1, 20:] for call in calls)
        ends = (sharp, blur(sharp)) if strength <= 1 else (blur(sharp), blur(sharp, 6.25))
        assert torch.allclose(filtered, torch.lerp(*ends, strength % 1 or 1.0), atol=1e-5)


def test_a_fading_shape_fades_the_default_gaussian(job):
    with watching(job) as calls:
        job.with_alg(duration=0.5, shape="linear", filter=Gaussian()).sample()
    first, sharp, second = (call.x[:1, 20:] for call in calls[:3])
    assert (second - sharp).norm() / (first - sharp).norm() == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("negative", ["none", "same"])
def test_without_a_negative_only_the_filtered_pass_runs(job, negative, caplog):
    patched = job.with_alg(restore_first_frame=False)
    if negative == "none":
        guider = BasicGuider.execute(patched.model, job.positive)[0]
    else:
        guider = patched.but(negative=copy.deepcopy(job.positive)).guider(1.0)
    alone = job.but(negative=[])
    soft = alone.but(positive=edited(job.positive, "concat_latent_image", blur))
    expected = job.sample(guider=LiteralGuider(alone, soft, 1.0, job.sigmas(4)[:1]))
    with watching(job) as calls:
        ours = job.sample(guider=guider)
    assert torch.allclose(ours, expected, atol=1e-4)
    assert passes_per_step(calls) == [1, 1, 1, 1]
    assert "ALG (filtered_only)" in caplog.text
    assert "so only this mode is possible" in caplog.text


@pytest.mark.parametrize("name", JOBS)
def test_first_frame_is_restored_only_where_it_was_concatenated(name):
    job = JOBS[name]()
    on, off = (job.with_alg(restore_first_frame=r).sample(1, 1.0) for r in (True, False))
    if (image := job.positive[0][1].get("concat_latent_image")) is not None:
        off = off.clone()
        off[:, :, 0] = image[:, -off.shape[1] :, 0]
    assert torch.equal(on, off)


def test_first_frame_is_not_restored_early_or_from_padding(job):
    unfinished = {"sigmas": job.sigmas(4)[:3]}
    end_only = tiny_jobs.wan_first_last(end_image=tiny_jobs.pictures())
    protected = job.but(latent=job.latent | {"noise_mask": torch.zeros(1, 1, 3, 12, 20)})
    for case, options in ((job, unfinished), (end_only, {}), (protected, {})):
        plain = case.with_alg(restore_first_frame=False).sample(**options)
        assert torch.equal(case.with_alg().sample(**options), plain)


def test_denoised_output_is_restored_too(job):
    outputs = SamplerCustom.execute(
        job.with_alg().model, True, 1, 3.0, job.positive, job.negative,
        comfy.samplers.sampler_object("euler"), job.sigmas(4), job.latent,
    )  # fmt: skip
    assert torch.allclose(outputs[0]["samples"], outputs[1]["samples"], atol=1e-4)


def test_patching_twice_replaces_and_says_so(job, caplog):
    twice = job.with_alg(duration=1, filter=DownUp(8)).with_alg(duration=0.5)
    assert torch.equal(twice.sample(), job.with_alg(duration=0.5).sample())
    assert caplog.text.count("One ALG node did not act") == 1


@pytest.mark.parametrize("name", ["wan21", "wan21_fun_control", "ltxv_guides", "kandinsky5"])
def test_inputs_and_the_original_model_are_untouched(name):
    job = JOBS[name]()
    stock, before = job.sample(), copy.deepcopy((job.positive, job.negative, job.latent))
    job.with_alg().sample()
    assert comfy.conds.is_equal((job.positive, job.negative, job.latent), before)
    assert torch.equal(job.sample(), stock)


def test_cancel_leaves_nothing_behind(job):
    def cancel(step, *_):
        if step == 1:
            raise comfy.model_management.InterruptProcessingException

    guider = job.with_alg(duration=0.8, mode="fast").guider(3.0)
    first = job.sample(8, guider=guider)
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        job.sample(8, guider=guider, callback=cancel)
    assert torch.equal(job.sample(8, guider=guider), first)


@pytest.mark.parametrize(
    "bad",
    [
        {"duration": math.nan},
        {"duration": 1.5},
        {"strength": 2.1},
        {"delay": -0.1},
        {"delay": math.inf},
        {"mode": "quick"},
        {"shape": "cosine"},
        {"sigmas": torch.tensor([0.0, 1.0])},
        {"sigmas": torch.tensor([1.0, math.nan])},
        {"cfg": math.nan},
    ],
    ids=str,
)
def test_bad_settings_fail_at_the_node(job, bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} .*(Set it|Wire)"):
        ALGGuider.execute(job.model, job.positive, job.negative, **{"cfg": 5.0} | bad)


def test_a_delay_past_the_last_step_is_an_error(job):
    with pytest.raises(ValueError, match="none of the 4 steps"):
        job.with_alg(delay=0.9).sample()


def test_apply_filter_takes_images_latents_and_nested_latents():
    def apply(value):
        return ALGApplyFilter.execute(DownUp(), value)[0]

    image, video, audio = (
        tiny_jobs.pictures(2),
        seeded(1, 4, 3, 8, 8, seed=0),
        seeded(1, 8, 6, 16, seed=1),
    )
    assert torch.allclose(apply(image).movedim(-1, 1), blur(image.movedim(-1, 1)), atol=1e-5)
    latent = apply({"samples": video, "noise_mask": audio})
    assert torch.allclose(latent["samples"], blur(video), atol=1e-5)
    assert latent["noise_mask"] is audio
    nested = apply({"samples": NestedTensor([video, audio]), "type": "audio"})["samples"].unbind()
    assert torch.equal(nested[0], latent["samples"])
    assert nested[1] is audio
    with pytest.raises(ValueError, match="no pictures"):
        apply({"samples": audio, "type": "audio"})
