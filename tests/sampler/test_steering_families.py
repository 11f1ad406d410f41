"""MotionStoneSampler's wiring, on every family's real model class with seeded weights."""

import gc
import json
import weakref

import comfy.utils
import nodes
import pytest
import tiny_jobs
import torch
from comfy_extras import nodes_minimax_h3 as h3
from scripted_clips import Scripted, clip, scripted_for, video_of
from tiny_jobs import JOBS, pictures, watching

from unfreeze.nodes.sampler import MotionStoneSampler
from unfreeze.nodes.scout import MotionStoneScout
from unfreeze.sampler.drafts.ranking import MAX_THUMBNAILS
from unfreeze.sampler.intensity import with_intensity

FREE = {"object_rule": "any", "camera_rule": "any"}


def h3_from_one_picture():
    positive, latent = h3.MiniMaxH3ImageToVideo.execute(
        tiny_jobs.H3Text(), tiny_jobs.Encoder(24, 16), "", 96, 64, 5, pictures()
    ).result
    return JOBS["minimax_h3"]().but(positive=positive, latent=latent)


STEERABLE = {
    name: JOBS[name]
    for name in (
        *("wan21", "wan22", "wan_fun_inpaint", "wan22_5b", "ltxv", "ltxv_partial", "ltx2"),
        *("hunyuan_v1", "hunyuan_v2", "hunyuan_custom", "hunyuan15", "cogvideox", "kandinsky5"),
        "cosmos_predict2",
    )
} | {
    "minimax_h3": h3_from_one_picture,
    "ltx23_with_a_first_guide": lambda: tiny_jobs.with_audio(
        tiny_jobs.with_guide(tiny_jobs.ltx_i2v("ltx23", strength=0), 1, 0)
    ),
}


class Correcting(Scripted):
    """Its drafts pan too fast, and every correction encodes to one latent."""

    def __init__(self, job):
        super().__init__((1, 8), (1, 5), latent_channels=video_of(job.latent).shape[1])

    def encode(self, frames):
        return torch.full(self.decoded[-1], 3.0)


@pytest.fixture(autouse=True)
def _as_in_the_queue():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="module")
def job():
    return tiny_jobs.wan_i2v("wan22", width=32, height=32)


def inputs(job, **changes):
    wires = {"model": job.model, "positive": job.positive, "negative": job.negative}
    widgets = {"seed": 1, "steps": 2, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple"}
    return wires | widgets | {"latent_image": job.latent} | changes


def steer(job, asked=(1, 5), **changes):
    changes.setdefault("vae", scripted_for(job, (1, 5)))
    return MotionStoneSampler.execute(*asked, fps=16, **inputs(job, **changes))


def packed(latent):
    samples = latent["samples"]
    return comfy.utils.pack_latents(samples.unbind())[0] if samples.is_nested else samples


@pytest.mark.parametrize("name", STEERABLE)
def test_going_on_from_a_draft_is_a_plain_run_and_a_correction_reaches_only_the_clip(name):
    job = STEERABLE[name]().with_alg()
    with watching(job) as plain_calls:
        (plain,) = nodes.KSampler().sample(**inputs(job))
    assert torch.allclose(packed(steer(job)[0]), packed(plain), atol=2e-3, rtol=1e-3)

    vae = Correcting(job)
    with watching(job) as calls:
        output = steer(job, vae=vae)
    assert len(json.loads(output[3])["corrections"]) == 1
    assert calls[-1].sigma == plain_calls[-1].sigma
    (video, *sound), (plain_video, *plain_sound) = (
        x if isinstance(x, list) else [x] for x in (calls[-1].x, plain_calls[-1].x)
    )
    moved = (video - plain_video).abs().amax((0, 1, 3, 4)) > 1e-2
    assert moved.nonzero().flatten().tolist() == list(range(1, vae.decoded[0][2]))
    assert all(torch.allclose(a, b, atol=1e-3) for a, b in zip(sound, plain_sound, strict=True))


@pytest.mark.parametrize("name", sorted(JOBS.keys() - STEERABLE.keys() | {"minimax_h3"}))
def test_later_frames_and_controls_are_refused_with_the_reason(name):
    job = JOBS[name]()
    with watching(job) as calls, pytest.raises(ValueError, match=r"has an? (end|guide|control)"):
        steer(job)
    assert calls == []


@pytest.mark.parametrize(
    ("name", "sampler", "scheduler"),
    [
        ("wan22", "uni_pc", "ddim_uniform"),
        ("wan22", "dpm_fast", "beta"),
        ("wan_first_last", "dpmpp_2m_sde", "simple"),
        ("wan22_5b", "ddim", "normal"),
        ("ltx23", "euler_ancestral", "simple"),
    ],
)
def test_with_both_on_any_it_is_ksampler_bit_for_bit(name, sampler, scheduler):
    job, settings = JOBS[name]().with_alg(), {"sampler_name": sampler, "scheduler": scheduler}
    (plain,) = nodes.KSampler().sample(**inputs(job, steps=3, cfg=3.0, **settings))
    latent = steer(job, steps=3, cfg=3.0, **settings, **FREE)[0]
    assert latent.keys() == plain.keys()
    assert torch.equal(packed(latent), packed(plain))


def test_two_models_on_any_are_two_advanced_samplers_bit_for_bit(job):
    low = job.model.clone()
    low.set_model_sampler_post_cfg_function(lambda step: 0.9 * step["denoised"])
    shared = 4, 1.0, "euler", "simple", job.positive, job.negative
    run = nodes.KSamplerAdvanced().sample
    (halfway,) = run(job.model, "enable", 1, *shared, job.latent, 0, 2, "enable")
    (plain,) = run(low, "disable", 0, *shared, halfway, 2, 4, "disable")
    assert torch.equal(packed(steer(job, steps=4, low_noise_model=low, **FREE)[0]), packed(plain))


def test_an_ancestral_sampler_draws_new_noise_in_each_segment(job):
    """With a model that predicts nothing, lcm's latent is just the noise that it drew last."""
    blank, seen = job.model.clone(), []
    blank.set_model_sampler_post_cfg_function(lambda s: seen.append(s["input"]) or 0 * s["input"])
    steer(job, model=blank, steps=8, sampler_name="lcm")
    draws = torch.nn.functional.normalize(torch.stack(seen[1:4] + seen[-2:]).flatten(1))
    assert (draws @ draws.T).triu(1).abs().max() < 0.3


def test_memory_does_not_grow_with_the_drafts(job):
    def kept(drafts):
        counts = []

        class Counting(Scripted):
            def decode(self, latent):
                if len(self.decoded) == drafts - 1:
                    gc.collect()
                    counts.append(sum(type(o) is torch.Tensor for o in gc.get_objects()))
                return super().decode(latent)

        steer(job, (9, 1), steps=2, drafts=drafts, vae=Counting(clip(frames=3)))
        return counts[0]

    assert kept(MAX_THUMBNAILS + 2) + 2 >= kept(2 * MAX_THUMBNAILS + 2)


def test_nothing_holds_the_model_once_the_node_is_done(job):
    """Left to the garbage collector, ComfyUI would report a memory leak."""
    model = job.model.clone()
    gone = weakref.ref(model)
    gc.disable()
    try:
        steer(job, model=model, low_noise_model=job.model, vae=Correcting(job))
        del model
        assert gone() is None
    finally:
        gc.enable()


def test_what_it_cannot_do_is_refused_before_any_pass(job):
    latent = job.latent["samples"]
    cases = {
        "dpm_adaptive chooses its own steps": {"sampler_name": "dpm_adaptive"},
        "needs 2 steps": {"steps": 1},
        "must run down to 0": {"sigmas": job.sigmas(4)[:3]},
        "`sigmas` is empty": {"sigmas": torch.empty(0)},
        "switch_step is 2": {"low_noise_model": job.model, "switch_step": 2},
        "Take the scout off": {"model": MotionStoneScout.execute(job.model)[0]},
        "other motion than this node's dials": {"positive": with_intensity(job.positive, 9, 9)},
        "batch_size to 1": {"latent_image": {"samples": latent.repeat(2, 1, 1, 1, 1)}},
        "`tiny_vae` is for latents of 4": {"tiny_vae": Scripted(latent_channels=4)},
        "object_rule is 'roughly'": {"object_rule": "roughly"},
        "camera_motion is nan": {"asked": (5, float("nan"))},
        "drafts is 0": {"drafts": 0},
        "'skip' is not a choice": {"on_miss": "skip"},
    }
    for reason, changes in cases.items():
        with watching(job) as calls, pytest.raises(ValueError, match=reason):
            steer(job, **changes)
        assert calls == []
