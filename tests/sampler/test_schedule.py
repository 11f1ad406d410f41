"""ALG's window under every stock scheduler: whole, split and at partial denoise."""

import math
from functools import cache

import comfy.samplers
import nodes
import pytest
import tiny_jobs
import torch
from comfy_extras.nodes_custom_sampler import BasicScheduler
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tiny_jobs import report_on

schedulers = st.sampled_from(comfy.samplers.SCHEDULER_NAMES)
shifts = st.sampled_from([1.0, 5.0, 8.0])
many = settings(max_examples=60)


@cache
def quick_job(shift):
    """Its passes cost nothing, and its prediction tells which steps saw a filtered image."""
    job = tiny_jobs.wan_i2v("wan22", width=32, height=32, length=1)
    (model,) = ModelSamplingSD3().patch(job.model, shift)
    sharp = model.model.process_latent_in(job.positive[0][1]["concat_latent_image"])
    filtered_at = set()

    def passes(call):
        cond = (call["conds"][0] or call["conds"][1])[0]
        if not torch.allclose(cond["model_conds"]["c_concat"].cond[:, 4:], sharp):
            filtered_at.add(float(call["sigma"]))
        return [call["input"] / 2 + 1] * 2

    model.set_model_sampler_calc_cond_batch_function(passes)
    return job.but(model=model).with_alg(duration=0.3, restore_first_frame=False), filtered_at


def reported(latent):
    return [step for entry in report_on(latent)["alg"] for step in entry["filtered_steps"]]


def seen(whole, filtered_at):
    found = [step for step, sigma in enumerate(whole.tolist(), 1) if sigma in filtered_at]
    filtered_at.clear()
    return found


def window(total):
    return list(range(1, math.ceil(3 * total / 10) + 1))


@many
@given(schedulers, st.integers(2, 50), shifts)
@example("ddim_uniform", 6, 5.0)
def test_a_whole_schedule_is_filtered_from_step_1_as_a_view_or_a_copy(scheduler, steps, shift):
    job, filtered_at = quick_job(shift)
    basic = BasicScheduler.execute(job.model, scheduler, steps, 1.0)[0]
    for sigmas in (basic, basic.clone(), job.sigmas(steps, scheduler)):
        latent = job.sample(sigmas=sigmas)
        assert seen(sigmas, filtered_at) == reported(latent) == window(len(sigmas) - 1)
        assert not report_on(latent)["alg"][0]["estimated"]


@many
@given(schedulers, st.integers(2, 50), shifts, st.floats(0, 1), st.booleans())
@example("ddim_uniform", 6, 5.0, 0.0, True)
def test_a_split_schedule_has_the_window_of_the_whole(scheduler, steps, shift, share, leftover):
    job, filtered_at = quick_job(shift)
    whole, at = job.sigmas(steps, scheduler), 1 + round(share * (steps - 2))
    shared = (1, steps, 3.0, "euler", scheduler, job.positive, job.negative)
    stage = nodes.KSamplerAdvanced().sample
    (half,) = stage(job.model, "enable", *shared, job.latent, 0, at, "enable")
    (latent,) = stage(job.model, "disable", *shared, half, at, 99, "enable" if leftover else "")
    assert seen(whole, filtered_at) == reported(latent) == window(len(whole) - 1)


@many
@given(schedulers, st.integers(2, 50), shifts, st.floats(0.5, 0.99))
def test_partial_denoise_runs_its_part_of_the_window(scheduler, steps, shift, denoise):
    job, filtered_at = quick_job(shift)
    whole = job.sigmas(int(steps / denoise), scheduler)
    if scheduler == "ddim_uniform" and int(steps / denoise) == steps:
        whole = whole[-steps - 1 :]  # No step was left out but those that it makes too many.
    (latent,) = nodes.KSampler().sample(
        job.model,
        1,
        steps,
        3.0,
        "euler",
        scheduler,
        job.positive,
        job.negative,
        job.latent,
        denoise,
    )
    found, skipped = seen(whole, filtered_at), len(whole) - 1 - steps
    assert len(found) == len(reported(latent))
    if not report_on(latent)["alg"][0]["estimated"]:
        assert found == window(len(whole) - 1)[skipped:]
    else:
        assert scheduler == "ddim_uniform" or steps < 4


@many
@given(schedulers, st.integers(2, 50), shifts, st.data())
def test_equal_sigmas_give_equal_windows_or_say_that_they_estimate(scheduler, steps, shift, data):
    job, filtered_at = quick_job(shift)
    whole = job.sigmas(steps, scheduler)
    first = data.draw(st.integers(0, steps // 2))
    part = whole[first : data.draw(st.integers(first + 2, len(whole)))]
    view, copy = (report_on(job.sample(sigmas=s))["alg"][-1] for s in (part, part.clone()))
    filtered_at.clear()
    assert view["filtered_steps"] == copy["filtered_steps"] or view["estimated"]


@pytest.mark.parametrize("name", ["wan22", "ltxv", "minimax_h3"])
@pytest.mark.parametrize(("first", "last", "total"), [(0, 2, 4), (3, 9, 20), (10, 60, 120)])
def test_a_copied_part_of_the_simple_schedule_gives_away_the_whole(name, first, last, total):
    job = tiny_jobs.JOBS[name]()
    job = job.but(model=job.model.clone())
    job.model.set_model_sampler_calc_cond_batch_function(lambda call: [call["input"] / 2] * 2)
    part = job.sigmas(total)[first : last + 1].clone()
    samples = job.with_alg().guider(1.0).sample(
        comfy.sample.prepare_noise(job.latent["samples"], 1), job.latent["samples"],
        comfy.samplers.sampler_object("euler"), part, job.latent.get("noise_mask"),
    )  # fmt: skip
    entry = report_on(samples)["alg"][-1]
    assert (entry["last_step"], entry["total_steps"], entry["estimated"]) == (last, total, False)
