"""ALG against the authors' own results, and against Algorithm 1 on diffusers' transformers."""

import json

import comfy.samplers
import nodes
import pytest
import tiny_jobs
import tiny_models
import torch
from comfy_extras.nodes_custom_sampler import (
    Noise_RandomNoise,
    SamplerCustom,
    SamplerCustomAdvanced,
)
from diffusers import LTXVideoTransformer3DModel, WanTransformer3DModel
from diffusers.loaders import single_file_utils as converters
from einops import rearrange
from literal_alg import blur
from safetensors import safe_open
from safetensors.torch import load_file
from tiny_jobs import DATA, reference_job

from unfreeze.nodes.alg import ALGGuider
from unfreeze.nodes.filters import ALGFilterDownUp, ALGFilterGaussian

REFERENCE = load_file(DATA / "alg_reference.safetensors")
with safe_open(DATA / "alg_reference.safetensors", "pt") as file:
    CASES = json.loads(file.metadata()["cases"])
EULER = comfy.samplers.sampler_object("euler")


def settings(case):
    chosen = {"duration": case["duration"], "delay": case["delay"], "restore_first_frame": False}
    if options := dict(case.get("filter", {})):
        node = {"down_up": ALGFilterDownUp, "gaussian": ALGFilterGaussian}[options.pop("type")]
        chosen["filter"] = node.execute(**options)[0]
    return chosen


def ksampler(job, case):
    job = job.with_alg(**settings(case))
    return nodes.KSampler().sample(
        job.model, 1, case["steps"], case["cfg"], "euler", "simple", job.positive, job.negative,
        job.latent,
    )[0]  # fmt: skip


def sampler_custom(job, case):
    job, sigmas = job.with_alg(**settings(case)), job.sigmas(case["steps"])
    return SamplerCustom.execute(
        job.model, True, 1, case["cfg"], job.positive, job.negative, EULER, sigmas, job.latent
    )[0]


def guider(job, case):
    alg = ALGGuider.execute(job.model, job.positive, job.negative, case["cfg"], **settings(case))[0]
    sigmas = job.sigmas(case["steps"])
    return SamplerCustomAdvanced.execute(Noise_RandomNoise(1), alg, EULER, sigmas, job.latent)[0]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("route", [ksampler, sampler_custom, guider])
def test_matches_the_authors_pipeline(name, route):
    result = route(reference_job(), CASES[name])["samples"]
    assert (result - REFERENCE[name]).abs().max() < 5e-4


@torch.no_grad()
def algorithm_1(velocity, image, x, sigmas, cfg, window):
    for step, sigma in enumerate(sigmas[:-1]):
        soft = blur(image) if step in window else image
        steer = velocity(x, soft, sigma, "positive") - velocity(x, soft, sigma, "negative")
        x = x + (sigmas[step + 1] - sigma) * (velocity(x, image, sigma, "negative") + cfg * steer)
    return x


def test_wan_matches_algorithm_1_on_diffusers():
    job = reference_job()
    transformer = WanTransformer3DModel(
        num_attention_heads=2, attention_head_dim=24, in_channels=36, text_dim=32, ffn_dim=64,
        num_layers=2,
    )  # fmt: skip
    weights = load_file(DATA / "wan_tiny.safetensors")
    transformer.load_state_dict(converters.convert_wan_transformer_to_diffusers(weights))
    mask = (1 - REFERENCE["concat_mask"]).expand(-1, 4, -1, -1, -1)

    def velocity(x, image, sigma, prompt):
        return transformer(torch.cat([x, mask, image], 1), sigma[None] * 1000, REFERENCE[prompt])[0]

    latents = job.model.model.latent_format
    image = latents.process_in(REFERENCE["concat_latent_image"])
    expected = algorithm_1(velocity, image, REFERENCE["noise"], job.sigmas(10), 5, window=(1, 2, 3))
    expected[:, :, 0] = image[:, :, 0]

    ours = job.with_alg(duration=0.3, delay=0.1).sample(10, 5.0)
    assert (ours - latents.process_out(expected)).abs().max() < 5e-4
    assert (ours - job.sample(10, 5.0))[:, :, 1:].abs().max() > 0.1


@pytest.mark.parametrize("strength", [1.0, 0.6])
def test_ltx_matches_algorithm_1_on_diffusers(strength):
    job = tiny_jobs.ltx_i2v(strength=strength)
    transformer = LTXVideoTransformer3DModel(
        num_attention_heads=2, attention_head_dim=32, cross_attention_dim=64, caption_channels=32,
        num_layers=2,
    )  # fmt: skip
    weights = tiny_models.weights("ltxv")
    transformer.load_state_dict(converters.convert_ltx_transformer_checkpoint_to_diffusers(weights))
    image = job.latent["samples"]
    free = job.latent["noise_mask"].expand(1, 1, 5, 4, 6)

    def velocity(x, shown, sigma, prompt):
        tokens = transformer(
            hidden_states=rearrange(free * x + (1 - free) * shown, "b c t h w -> b (t h w) c"),
            encoder_hidden_states=getattr(job, prompt)[0][0],
            timestep=free.flatten(1) * sigma * 1000,
            encoder_attention_mask=None,
            num_frames=5, height=4, width=6,
            rope_interpolation_scale=(8 / 25, 32, 32),
        )[0]  # fmt: skip
        v = rearrange(tokens, "b (t h w) c -> b c t h w", t=5, h=4)
        # ComfyUI's image strength: the prediction is blended with the image, as the input was.
        denoised = free * (free * x + (1 - free) * image - sigma * v) + (1 - free) * image
        return (x - denoised) / sigma

    noise = tiny_jobs.seeded(*image.shape, seed=1)
    expected = algorithm_1(velocity, image, noise, job.sigmas(10), 3, window=(0, 1, 2))

    ours = job.with_alg(duration=0.3).sample(10, 3.0)
    assert (ours - expected).abs().max() < 2e-4
    assert (ours - job.sample(10, 3.0)).abs().max() > 0.01
