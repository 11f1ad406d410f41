"""Samplers and patches that work as other packs' do. ALG acts on a step that counts."""

import logging
from itertools import pairwise

import comfy.sample
import comfy.samplers
import pytest
import tiny_jobs
import torch
from comfy.k_diffusion.sampling import sample_euler
from comfy_extras.nodes_custom_sampler import Noise_RandomNoise, SamplerCustomAdvanced
from other_patches import empty_prediction, no_velocity
from tiny_jobs import report_on

DISTILLED = torch.tensor([1, 0.99375, 0.9875, 0.98125, 0.975, 0.909375, 0.725, 0.421875, 0])


@pytest.fixture(scope="module")
def job():
    return tiny_jobs.wan_i2v("wan22")


def run_part(job, first, last, padded=False):
    """The sampler is handed all 8 steps, with a 0 at each end when it resumes."""
    whole, empty = job.sigmas(8), job.latent["samples"]
    sampler = comfy.samplers.KSAMPLER(
        lambda model, x, _, **rest: sample_euler(model, x, whole[first : last + 1], **rest)
    )
    sigmas = torch.nn.functional.pad(whole, (1, 1)) if padded else whole
    return job.guider(1.0).sample(comfy.sample.prepare_noise(empty, 1), empty, sampler, sigmas)


def test_a_sampler_that_stops_half_way_gets_no_first_frame(job):
    noisy = run_part(job.with_alg(), 0, 4)
    assert not report_on(noisy)["alg"][-1]["first_frame_restored"]
    assert torch.equal(noisy, run_part(job.with_alg(restore_first_frame=False), 0, 4))
    assert report_on(run_part(job.with_alg(), 0, 8))["alg"][-1]["first_frame_restored"]


@pytest.mark.parametrize("wired", [False, True])
@pytest.mark.parametrize(("first", "expected"), [(2, [3, 4]), (4, [])])
def test_a_sampler_that_resumes_gets_the_right_steps(job, wired, first, expected):
    patched = job.with_alg(duration=0.5, sigmas=job.sigmas(8) if wired else None)
    entry = report_on(run_part(patched, first, 8, padded=True))["alg"][-1]
    assert (entry["filtered_steps"], entry["total_steps"]) == (expected, 8)


@pytest.mark.parametrize("zero_init", [no_velocity, empty_prediction])
def test_the_window_moves_past_a_step_that_zero_init_throws_away(job, zero_init):
    job = job.but(model=job.model.clone())
    zero_init(job.model)
    ours = job.with_alg(restore_first_frame=False).sample(8)
    (entry,) = report_on(ours)["alg"]
    assert entry["filtered_steps"] == [2]
    assert "threw away step 1" in entry["text"]
    assert (ours - job.sample(8)).abs().max() > 1e-3
    assert torch.equal(ours, job.with_alg(restore_first_frame=False, delay=0.125).sample(8))


def in_chunks(job, edges):
    """Each chunk starts again from the last prediction and the first noise."""
    latent, euler = job.latent, comfy.samplers.sampler_object("euler")
    for first, last in pairwise(edges):
        part = DISTILLED[first : last + 1]
        outputs = SamplerCustomAdvanced.execute(
            Noise_RandomNoise(1), job.guider(1.0), euler, part, latent
        )
        latent = outputs[1]
    return latent["samples"].unbind()[0], outputs[0]


def test_a_restart_from_the_first_noise_starts_the_window_again():
    job, effects = tiny_jobs.JOBS["ltx2"](), []
    for edges in ((0, 8), (0, 3, 6, 8)):
        ours, latent = in_chunks(job.with_alg(), edges)
        entries = report_on(latent)["alg"]
        effects.append((ours - in_chunks(job, edges)[0]).abs().max())
    assert [entry["filtered_steps"] for entry in entries] == [[1], [4], []]
    assert "erased the earlier filtered steps" in entries[1]["text"]
    assert effects[1] > effects[0] / 10


@pytest.mark.parametrize(
    ("settings", "first", "said"),
    [({}, 2, "no filtered step"), ({"strength": 0}, 0, "is off"), ({"mode": "fast"}, 0, "short")],
)
def test_what_is_known_before_the_first_pass_is_said_then(job, settings, first, said, caplog):
    caplog.set_level(logging.INFO, "unfreeze")
    logs, network = [], job.model.model.diffusion_model
    with network.register_forward_pre_hook(lambda *_: logs.append(caplog.text)):
        job.with_alg(**settings).sample(sigmas=job.sigmas(4)[first:])
    assert said in logs[0]
