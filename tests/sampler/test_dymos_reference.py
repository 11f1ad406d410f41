"""DyMoS against its formula, written out on diffusers' transformers."""

import folder_paths
import pytest
import torch
from diffusers import CogVideoXDDIMScheduler, CogVideoXImageToVideoPipeline, WanTransformer3DModel
from diffusers.loaders import single_file_utils as converters
from published_cogvideox import publish
from safetensors.torch import load_file
from tiny_jobs import DATA, Encoder, Job, pictures, reference_job, seeded
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from unfreeze.nodes.cogvideox import CogVideoXLoader, CogVideoXStartImage

SCHEDULER = dict(prediction_type="v_prediction", rescale_betas_zero_snr=True, snr_shift_scale=1.0)
SCHEDULER |= dict(timestep_spacing="trailing", clip_sample=False)


class Formula(TorchFunctionMode):
    """In attention over `words` of text and then `frames` frames of `area` tokens each."""

    def __init__(self, gamma, words, frames, area):
        super().__init__()
        frame = torch.cat([torch.full((words,), -1), torch.arange(frames).repeat_interleave(area)])
        self.bias = -gamma * ((frame[:, None] > 0) & (frame[None, :] == 0))

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is scaled_dot_product_attention:
            keys = args[1] if args else kwargs["key"]
            if keys.shape[-2] == len(self.bias):
                kwargs |= {"attn_mask": self.bias}
        return function(*args, **kwargs)


def assert_matches(ours, expected, stock):
    effect = (expected - stock).abs().max()
    assert effect > 0.01
    assert (ours - expected).abs().max() < effect / 100


@pytest.mark.parametrize(("gamma", "cfg"), [(0.6, 5.0), (-1.0, 1.0)])
@torch.inference_mode()
def test_wan(gamma, cfg):
    job, data = reference_job(), load_file(DATA / "alg_reference.safetensors")
    transformer = WanTransformer3DModel(
        num_attention_heads=2, attention_head_dim=24, in_channels=36, text_dim=32, ffn_dim=64,
        num_layers=2,
    )  # fmt: skip
    weights = load_file(DATA / "wan_tiny.safetensors")
    transformer.load_state_dict(converters.convert_wan_transformer_to_diffusers(weights))
    latents, x, sigmas = job.model.model.latent_format, data["noise"], job.sigmas(10)
    mask = (1 - data["concat_mask"]).expand(-1, 4, -1, -1, -1)
    given = torch.cat([mask, latents.process_in(data["concat_latent_image"])], 1)

    for step, sigma in enumerate(sigmas[:-1]):
        inputs = torch.cat([x, given], 1), sigma[None] * 1000
        with Formula(gamma * (step < 2), 0, x.shape[2], x[0, 0, 0].numel() // 4):
            positive = transformer(*inputs, data["positive"])[0]
        negative = transformer(*inputs, data["negative"])[0]
        x = x + (sigmas[step + 1] - sigma) * (negative + cfg * (positive - negative))

    ours = job.with_dymos(strength=gamma).sample(10, cfg)
    assert_matches(ours, latents.process_out(x), job.sample(10, cfg))


@torch.inference_mode()
def test_the_published_cogvideox(tmp_path, monkeypatch):
    gamma, cfg = 0.8, 3.0
    network, file = publish(tmp_path)
    paths = [str(tmp_path)], folder_paths.supported_pt_extensions
    monkeypatch.setitem(folder_paths.folder_names_and_paths, "diffusion_models", paths)
    monkeypatch.setattr(folder_paths, "filename_list_cache", {})
    positive, negative = (seeded(1, 226, 32, seed=seed) for seed in (1, 2))
    wired = CogVideoXStartImage.execute(
        [[positive, {}]], [[negative, {}]], Encoder(), 720, 480, 5, 1, pictures()
    )
    job = Job(CogVideoXLoader.execute(file.name)[0], *wired.result)
    pipeline = CogVideoXImageToVideoPipeline(None, None, None, network, CogVideoXDDIMScheduler())
    rotary = pipeline._prepare_rotary_positional_embeddings(480, 720, 2, "cpu")
    # diffusers takes the learned positions for 49 frames only, so it is told that 5 are all.
    embed = network.patch_embed
    embed.sample_frames, embed.pos_embedding = 5, embed.pos_embedding[:, : 226 + 2 * 1350]
    image = 0.7 * job.positive[0][1]["concat_latent_image"]
    given = torch.cat([image, torch.zeros_like(image)], 2)

    def ddim(gamma):
        scheduler, x = CogVideoXDDIMScheduler(**SCHEDULER), seeded(*given.shape, seed=1)
        scheduler.set_timesteps(2)
        for step, time in enumerate(scheduler.timesteps):
            video = torch.cat([x, given], 1).transpose(1, 2)
            with Formula(gamma * (step < 1), 226, 2, 1350):
                cond = network(video, positive, time[None], image_rotary_emb=rotary).sample
            uncond = network(video, negative, time[None], image_rotary_emb=rotary).sample
            velocity = (uncond + cfg * (cond - uncond)).transpose(1, 2)
            x = scheduler.step(velocity, time, x).prev_sample.float()
        return x / 0.7

    # The two schedules end a little apart, so each side is taken against its own plain run.
    ours = job.with_dymos(strength=gamma).sample(2, cfg) - job.sample(2, cfg)
    assert_matches(ours, ddim(gamma) - ddim(0.0), stock=0)
