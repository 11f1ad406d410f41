"""The published CogVideoX-5B-I2V through our loader, against diffusers."""

import shutil

import comfy.model_management
import comfy.sd
import folder_paths
import nodes
import pytest
import tiny_models
import torch
from comfy_extras.nodes_void import VOID_DDIM
from diffusers import AutoencoderKLCogVideoX, CogVideoXDDIMScheduler, CogVideoXImageToVideoPipeline
from published_cogvideox import publish
from tiny_jobs import Encoder, Job, passes_per_step, pictures, seeded, watching

from unfreeze.nodes.cogvideox import CogVideoXLoader, CogVideoXStartImage

SCHEDULER = dict(prediction_type="v_prediction", rescale_betas_zero_snr=True, snr_shift_scale=1.0)
SCHEDULER |= dict(timestep_spacing="trailing", clip_sample=False)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return publish(tmp_path_factory.mktemp("transformer"))


@pytest.fixture
def folder(published, tmp_path, monkeypatch):
    shutil.copytree(published[1].parent, tmp_path, dirs_exist_ok=True)
    paths = [str(tmp_path)], folder_paths.supported_pt_extensions
    monkeypatch.setitem(folder_paths.folder_names_and_paths, "diffusion_models", paths)
    monkeypatch.setattr(folder_paths, "filename_list_cache", {})
    return tmp_path


@pytest.fixture
def model(published, folder):
    return CogVideoXLoader.execute(published[1].name)[0]


def job(model, width=720, length=1, tokens=226):
    prompts = ([[seeded(1, tokens, 32, seed=seed), {}]] for seed in (1, 2))
    wired = CogVideoXStartImage.execute(*prompts, Encoder(), width, 480, length, 1, pictures())
    return Job(model, *wired.result)


@torch.inference_mode()
def test_a_forward_pass_agrees_with_diffusers(published, model):
    network = published[0]
    pipeline = CogVideoXImageToVideoPipeline(None, None, None, network, CogVideoXDDIMScheduler())
    rotary = pipeline._prepare_rotary_positional_embeddings(480, 720, 13, "cpu")
    latent, prompt = seeded(1, 32, 13, 60, 90, seed=1), seeded(1, 226, 32, seed=2)
    time = torch.tensor([700.0])
    theirs = network(latent.transpose(1, 2), prompt, time, image_rotary_emb=rotary).sample

    comfy.model_management.load_models_gpu([model])
    options = {"wrappers": model.wrappers}
    ours = model.model.diffusion_model(latent, time, prompt, transformer_options=options)
    assert (ours.transpose(1, 2) - theirs).abs().max() < 1e-4


def test_ksampler_with_euler_is_its_own_ddim(model):
    short = job(model)
    with watching(short) as calls:
        (found,) = nodes.KSampler().sample(
            model, 1, 5, 1.0, "euler", "simple", short.positive, short.negative, short.latent
        )
    start_image = 0.7 * short.positive[0][1]["concat_latent_image"]
    scheduler = CogVideoXDDIMScheduler(**SCHEDULER)
    scheduler.set_timesteps(5)
    latent, options = seeded(1, 16, 1, 60, 90, seed=1), {"wrappers": model.wrappers}
    for time in scheduler.timesteps:
        packed = torch.cat([latent, start_image], dim=1)
        velocity = model.model.diffusion_model(
            packed, time[None], short.positive[0][0], transformer_options=options
        )
        latent = scheduler.step(velocity, time, latent).prev_sample.float()
    assert len(calls) == 5
    # The host ends the schedule at a signal of 2e-4, where diffusers has none.
    torch.testing.assert_close(found["samples"] * 0.7, latent, atol=5e-3, rtol=0)


def test_alg_filters_its_first_steps(model):
    short = job(model)
    filtered = short.with_alg(duration=0.25)
    with watching(filtered) as calls:
        latent = filtered.sample()
    assert passes_per_step(calls) == [3, 2, 2, 2]
    assert not torch.allclose(latent, short.sample(), atol=1e-3)


@pytest.mark.parametrize("tokens", [77, 300])
def test_fp8_weights_and_prompts_of_any_length_sample(published, folder, tokens):
    (model,) = CogVideoXLoader.execute(published[1].name, "fp8_e4m3fn").result
    assert model.model.diffusion_model.blocks[0].q.weight.dtype == torch.float8_e4m3fn
    assert job(model, tokens=tokens).sample(1).isfinite().all()


def test_the_hosts_vae_loader_takes_the_published_vae():
    with torch.device("meta"):
        shapes = AutoencoderKLCogVideoX().state_dict()
    weights = {name: torch.zeros(()).expand(t.shape) for name, t in shapes.items()}
    loaded = comfy.sd.VAE(sd=weights).first_stage_model.state_dict()
    assert {n: t.shape for n, t in loaded.items()} == {n: t.shape for n, t in shapes.items()}


@pytest.mark.parametrize("size", [{"width": 832}, {"length": 53}], ids=str)
def test_a_size_that_it_has_not_learned_is_refused(model, size):
    with pytest.raises(ValueError, match="Set width to 720, height to 480"):
        job(model, **size).sample(1)


def test_the_sampler_that_the_hosts_cogvideox_needs_is_refused(model):
    short = job(model)
    samples = short.latent["samples"]
    with pytest.raises(ValueError, match="Use KSampler with euler"):
        short.guider(1).sample(samples, samples, VOID_DDIM(), short.sigmas(2))


def test_only_first_parts_are_offered_and_wrong_files_are_named(published, folder):
    tiny_models.write_checkpoint("cogvideox", folder / "other.safetensors")
    (folder / "pickled.ckpt").touch()
    first, *_, last = sorted(folder.glob("diffusion*.safetensors"))
    offered = CogVideoXLoader.define_schema().inputs[0].options
    assert offered == [first.name, "other.safetensors"]

    with pytest.raises(FileNotFoundError, match="no safetensors file"):
        CogVideoXLoader.execute("pickled.ckpt")
    with pytest.raises(ValueError, match=r"other\.safetensors is not CogVideoX-5B-I2V"):
        CogVideoXLoader.execute("other.safetensors")
    last.write_bytes(last.read_bytes()[:-100])
    with pytest.raises(ValueError, match=last.name):
        CogVideoXLoader.execute(first.name)
    last.unlink()
    with pytest.raises(FileNotFoundError, match=f"{last.name} is missing"):
        CogVideoXLoader.execute(first.name)
