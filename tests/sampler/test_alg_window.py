"""Which steps are filtered, under every sampler and scheduler, whole and split."""

import logging
import math
from fractions import Fraction

import comfy.samplers
import nodes
import pytest
import tiny_jobs
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_jobs import passes_per_step, reference_job, watching

from unfreeze.filters.lowpass import DownUp
from unfreeze.sampler.alg.settings import ALGSettings


@pytest.fixture(scope="module")
def job():
    return reference_job()


@pytest.fixture(autouse=True)
def _reports(caplog):
    caplog.set_level(logging.INFO, "unfreeze")


def split(high, low, steps, at, cfg, sampler="euler", scheduler="simple", leftover="enable"):
    def stage(job, latent, noise, start, end, leftover):
        return nodes.KSamplerAdvanced().sample(
            job.model, noise, 1, steps, cfg, sampler, scheduler, job.positive, job.negative,
            latent, start, end, leftover,
        )[0]  # fmt: skip

    halfway = stage(high, high.latent, "enable", 0, at, leftover)
    return stage(low, halfway, "disable", at, 10000, "disable")["samples"]


def steps_with_extra_pass(calls):
    return [step for step, passes in enumerate(passes_per_step(calls)) if passes == 3]


@given(st.integers(0, 90), st.integers(1, 100), st.integers(10, 200))
def test_window_agrees_with_exact_arithmetic(delay, duration, steps):
    start = round(Fraction(delay, 100) * steps)
    end = min(steps, start + math.ceil(Fraction(duration, 100) * steps))
    assert list(ALGSettings(duration / 100, delay / 100).window(steps)) == list(range(start, end))


def test_shapes():
    def strengths(shape):
        return list(ALGSettings(0.4, 0.1, shape=shape).window(10).values())

    assert strengths("step") == [1, 1, 1, 1]
    assert strengths("linear") == [1, 0.75, 0.5, 0.25]
    assert strengths("exponential") == pytest.approx([1, 0.4724, 0.2231, 0.1054], abs=1e-4)


@pytest.mark.parametrize(
    ("steps", "cfg", "expected"), [(4, 1.0, [3, 1, 1, 1]), (20, 3.5, [2, 3, 3] + [2] * 17)]
)
def test_passes_per_step_over_two_experts(steps, cfg, expected, caplog):
    high = tiny_jobs.wan_i2v("wan22")
    low = high.but(model=tiny_jobs.tiny_models.load("wan22", seed=1))
    with_alg = [job.with_alg(duration=0.1, delay=0.04) for job in (high, low)]
    with watching(high) as first, watching(low) as second:
        ours = split(*with_alg, steps, steps // 2, cfg)

    assert passes_per_step(first + second) == expected
    assert (ours - split(high, low, steps, steps // 2, cfg))[:, :, 1:].abs().max() > 0.01
    acted, idle = (r.message for r in caplog.records if r.name == "unfreeze")
    filtered = {4: "step 1 of 4; 2 extra", 20: "steps 2-3 of 20; 2 extra"}[steps]
    assert acted == f"ALG (full): filtered {filtered} passes."
    assert f"no filtered step in this sampler, which runs steps {steps // 2 + 1}-{steps}" in idle
    assert "first frame restored" in idle
    assert "needs ALG" not in idle


@pytest.mark.parametrize("scheduler", comfy.samplers.SCHEDULER_NAMES)
def test_a_window_across_the_split_is_right_under_every_scheduler(job, scheduler):
    patched = job.with_alg(duration=0.3, delay=0.1)
    with watching(job) as calls:
        split(patched, patched, 10, 2, 3.0, scheduler=scheduler)
    assert steps_with_extra_pass(calls) == [1, 2, 3]


@pytest.mark.parametrize(
    ("sampler", "leftover"), [("uni_pc", "enable"), ("euler", "disable"), ("heun", "enable")]
)
def test_splits_that_alter_the_schedule(job, sampler, leftover, caplog):
    patched = job.with_alg(duration=0.2)
    split(patched, patched, 10, 5, 3.0, sampler, leftover=leftover)
    assert "filtered steps 1-2 of 10" in caplog.text
    assert "runs steps 6-10 of 10" in caplog.text


def test_strength_0_on_the_first_expert_alone_gives_stocks_clip(job):
    off = split(job.with_alg(strength=0), job.with_alg(), 4, 2, 1.0)
    assert torch.equal(off, split(job, job, 4, 2, 1.0))


def test_only_a_graph_that_lacks_alg_on_the_first_expert_is_told_so(job, caplog):
    split(job, job.with_alg(), 4, 2, 1.0)
    assert "ALG is set for step 1, so the model that runs there needs ALG" in caplog.text


def test_an_unknown_part_is_reported_as_estimated_until_sigmas_is_wired(job, caplog):
    whole = job.sigmas(20, "beta") ** 1.1
    job.with_alg().sample(sigmas=whole[:5].clone())
    assert "estimated" in caplog.text
    caplog.clear()
    job.with_alg().sample(sigmas=whole[:5])
    assert "filtered steps 1-2 of 20; 2 extra passes; the steps are estimated" in caplog.text
    caplog.clear()
    job.with_alg(sigmas=whole).sample(sigmas=whole[:5].clone())
    assert "filtered steps 1-2 of 20; 2 extra passes." in caplog.text


def test_second_stages_and_low_denoise_are_left_alone(job, caplog):
    patched = job.with_alg(restore_first_frame=False)
    refine = torch.tensor([0.85, 0.725, 0.42, 0.0])
    assert torch.equal(patched.sample(sigmas=refine), job.sample(sigmas=refine))
    with watching(job) as calls:
        nodes.KSampler().sample(
            patched.model, 1, 6, 3.0, "euler", "beta", job.positive, job.negative, job.latent, 0.6
        )
    assert passes_per_step(calls) == [2] * 6
    assert caplog.text.count("no filtered step") == 2


def test_a_later_stage_needs_no_start_image():
    bare = tiny_jobs.ltx_i2v(strength=0)
    refine = torch.tensor([0.7, 0.4, 0.0])
    assert torch.equal(bare.with_alg().sample(sigmas=refine), bare.sample(sigmas=refine))


@pytest.mark.parametrize("sampler", comfy.samplers.SAMPLER_NAMES)
def test_every_stock_sampler_gets_the_same_window(sampler):
    job = tiny_jobs.wan_i2v("wan22", width=32, height=32, length=5)
    # Some samplers cannot start at a sigma of exactly 1, with or without ALG.
    sigmas = job.sigmas(6).clamp(max=0.9999)
    with watching(job) as calls:
        job.with_alg(duration=0.3).sample(sampler=sampler, sigmas=sigmas.clone())

    sharp = calls[-1].x[0, 20:]
    seen = [(c.sigma, not torch.equal(c.x[0, 20:], sharp)) for c in calls if len(c.branches) == 2]
    edge = float(sigmas[2]) * 1.0001
    assert seen[0][1]
    assert all(is_filtered == (sigma > edge) for sigma, is_filtered in seen)


def test_filters_once_a_strength_and_not_outside_the_window(job):
    filtered = []

    class Counting(DownUp):
        def __call__(self, pictures):
            filtered.append(len(calls))
            return super().__call__(pictures)

    with watching(job) as calls:
        job.with_alg(duration=0.3, delay=0.2, filter=Counting()).sample(10)
        job.with_alg(filter=Counting()).sample(sigmas=job.sigmas(10)[5:])
    assert filtered == [2]


@pytest.mark.parametrize("wired_steps", [9, 8, 2])
def test_a_wired_schedule_that_is_not_the_samplers_is_refused(job, wired_steps):
    patched = job.with_alg(sigmas=job.sigmas(wired_steps))
    with pytest.raises(ValueError, match=f"ALG's `sigmas` has {wired_steps} steps.*sampler's 4"):
        patched.sample(steps=4)


def test_a_later_stage_needs_no_part_in_the_wired_schedule(job):
    refine = torch.tensor([0.7, 0.3, 0.0])
    patched = job.with_alg(sigmas=job.sigmas(9), restore_first_frame=False)
    assert torch.equal(patched.sample(sigmas=refine), job.sample(sigmas=refine))
