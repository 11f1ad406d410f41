"""Image-to-video jobs on the tiny models, conditioned by the host's own nodes."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import comfy.sample
import comfy.samplers
import comfy.sd
import comfy.utils
import tiny_models
import torch
import torch.nn.functional as F
from comfy.nested_tensor import NestedTensor
from comfy.samplers import sampler_object
from comfy_extras import nodes_cosmos as cosmos
from comfy_extras import nodes_hunyuan as hunyuan
from comfy_extras import nodes_kandinsky5 as kandinsky
from comfy_extras import nodes_lt as lt
from comfy_extras import nodes_minimax_h3 as h3
from comfy_extras import nodes_wan as wan
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from comfy_extras.nodes_void import VOID_DDIM
from safetensors.torch import load_file

from unfreeze.nodes.alg import ALGPatchModel
from unfreeze.nodes.cogvideox import CogVideoXStartImage
from unfreeze.nodes.dymos import DyMoSPatchModel
from unfreeze.nodes.report import UnfreezeReport

DATA = Path(__file__).parents[1] / "data"


def seeded(*shape, seed):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def pictures(count=1, seed=0):
    """Noise in blocks, which has detail at every VAE's scale."""
    blocks = seeded(count, 3, 6, 8, seed=seed).sigmoid()
    return F.interpolate(blocks, scale_factor=16).movedim(1, -1)


@dataclass
class Encoder:
    """In place of a VAE, whose size is fixed: pooled pixels, mixed into its channels."""

    latent_channels: int = 16
    space: int = 8
    time: int = 4

    @property
    def downscale_index_formula(self):
        return self.time, self.space, self.space

    def spacial_compression_encode(self):
        return self.space

    def encode(self, pixels):
        video = pixels.movedim(-1, 0)[None] * 8 - 4
        video = torch.cat([video[:, :, :1]] * (self.time - 1) + [video], dim=2)
        pooled = F.avg_pool3d(video, (self.time, self.space, self.space))
        return torch.einsum("bcthw,dc->bdthw", pooled, seeded(self.latent_channels, 3, seed=7))


def text(family, seed):
    width = tiny_models.FAMILIES[family].text_width
    extras = {"pooled_output": seeded(1, 768, seed=seed)}
    if family == "ltxv":
        extras["attention_mask"] = torch.ones(1, 6, dtype=torch.long)
    return [[seeded(1, 6, width, seed=seed), extras]]


@dataclass(frozen=True)
class Job:
    model: object
    positive: list
    negative: list
    latent: dict

    def but(self, **changes):
        return replace(self, **changes)

    def with_alg(self, **settings):
        return self.but(model=ALGPatchModel.execute(self.model, **settings)[0])

    def with_dymos(self, **settings):
        return self.but(model=DyMoSPatchModel.execute(self.model, **settings)[0])

    def sigmas(self, steps, scheduler="simple"):
        sampling = self.model.get_model_object("model_sampling")
        return comfy.samplers.calculate_sigmas(sampling, scheduler, steps)

    def guider(self, cfg):
        guider = comfy.samplers.CFGGuider(self.model)
        guider.inner_set_conds({"positive": self.positive, "negative": self.negative})
        guider.set_cfg(cfg)
        return guider

    @torch.inference_mode()
    def sample(self, steps=4, cfg=3.0, sampler="euler", guider=None, sigmas=None, **options):
        """The final latent; with audio, both packed flat."""
        samples, seed = self.latent["samples"], options.pop("seed", 1)
        result = (guider or self.guider(cfg)).sample(
            comfy.sample.prepare_noise(samples, seed),
            samples,
            sampler_object(sampler) if isinstance(sampler, str) else sampler,
            self.sigmas(steps) if sigmas is None else sigmas,
            denoise_mask=self.latent.get("noise_mask"),
            disable_pbar=True,
            seed=seed,
            **options,
        )
        return comfy.utils.pack_latents(result.unbind())[0] if result.is_nested else result


def sampler_for(name):
    """CogVideoX takes its input unscaled, which among the host's samplers only VOID's does."""
    return VOID_DDIM() if "cogvideox" in name else "euler"


@dataclass
class Pass:
    sigma: float
    branches: list
    x: torch.Tensor
    inputs: dict


@contextmanager
def watching(job):
    """Every call of the diffusion model, seen from under all wrappers."""
    calls = []

    def record(module, args, kwargs):
        options = kwargs["transformer_options"]
        x = [t.clone() for t in args[0]] if isinstance(args[0], list) else args[0].clone()
        calls.append(Pass(float(options["sigmas"][0]), options["cond_or_uncond"], x, kwargs))

    hook = job.model.model.diffusion_model.register_forward_pre_hook(record, with_kwargs=True)
    try:
        yield calls
    finally:
        hook.remove()


def passes_per_step(calls):
    counts = {}
    for call in calls:
        counts[call.sigma] = counts.get(call.sigma, 0) + len(call.branches)
    return list(counts.values())


def report_on(latent):
    """UnfreezeReport's JSON for a latent or its samples."""
    latent = latent if isinstance(latent, dict) else {"samples": latent}
    return json.loads(UnfreezeReport.execute(latent)[2])


def reference_job():
    """The inputs on which the ALG authors' pipeline made data/alg_reference.safetensors."""
    data = load_file(DATA / "alg_reference.safetensors")
    model = comfy.sd.load_diffusion_model(str(DATA / "wan_tiny.safetensors"))
    (model,) = ModelSamplingSD3().patch(model, shift=5.0)
    image = {key: data[key] for key in ("concat_latent_image", "concat_mask")}
    latent = {"samples": torch.zeros_like(data["noise"])}
    return Job(model, [[data["positive"], image]], [[data["negative"], dict(image)]], latent)


def conditioned(node, family, vae=None, width=64, height=48, length=9, batch_size=1, **images):
    outputs = node.execute(
        positive=text(family, 1),
        negative=text(family, 2),
        vae=vae or Encoder(),
        width=width,
        height=height,
        length=length,
        batch_size=batch_size,
        **images,
    )
    return Job(tiny_models.load(family), *outputs.result[:3])


def wan_i2v(family="wan21", frames=1, **options):
    return conditioned(wan.WanImageToVideo, family, start_image=pictures(frames), **options)


def wan_first_last(**images):
    images = images or {"start_image": pictures(), "end_image": pictures(seed=1)}
    return conditioned(wan.WanFirstLastFrameToVideo, "wan22", **images)


def wan_control(node, family, **images):
    return conditioned(node, family, control_video=pictures(9, seed=3), **images)


def wan_camera(family):
    cameras = seeded(1, 24, 3, 48, 64, seed=4)
    return conditioned(
        wan.WanCameraImageToVideo, family, start_image=pictures(), camera_conditions=cameras
    )


def held(node, family, vae):
    (latent,) = node.execute(vae, 96, 64, 9, 1, start_image=pictures()).result
    return Job(tiny_models.load(family), text(family, 1), text(family, 2), latent)


LTX_VAE = Encoder(128, 32, 8)


def ltx_i2v(family="ltxv", strength=1.0, length=33):
    return conditioned(
        lt.LTXVImgToVideo, family, LTX_VAE, 192, 128, length, image=pictures(), strength=strength
    )


def with_guide(job, frames, frame_idx, strength=1.0, **options):
    positive, negative, latent = lt.LTXVAddGuide.execute(
        job.positive,
        job.negative,
        LTX_VAE,
        job.latent,
        pictures(frames, seed=5),
        frame_idx,
        strength,
        **options,
    ).result
    return Job(job.model, positive, negative, latent)


def with_audio(job):
    audio = {"samples": torch.zeros(1, 8, 6, 16), "type": "audio"}
    return job.but(latent=lt.LTXVConcatAVLatent.execute(job.latent, audio)[0])


def hunyuan_i2v(family, guidance_type):
    positive, latent = hunyuan.HunyuanImageToVideo.execute(
        text(family, 1), Encoder(), 64, 48, 9, 1, guidance_type, pictures()
    ).result
    return Job(tiny_models.load(family), positive, text(family, 2), latent)


class H3Text:
    def tokenize(self, prompt, images):
        return prompt

    def encode_from_tokens_scheduled(self, tokens):
        return text("minimax_h3", 1)


def minimax_h3():
    positive, latent = h3.MiniMaxH3ImageToVideo.execute(
        H3Text(), Encoder(24, 16), "", 96, 64, 5, pictures(), pictures(seed=1)
    ).result
    assert isinstance(latent["samples"], NestedTensor)
    return Job(tiny_models.load("minimax_h3"), positive, [], latent)


start = {"start_image": pictures()}
JOBS = {
    "wan21": wan_i2v,
    "wan22": lambda: wan_i2v("wan22"),
    "wan_five_frames": lambda: wan_i2v(frames=5),
    "wan_nine_frames": lambda: wan_i2v(frames=9, length=13),
    "wan_first_last": wan_first_last,
    "wan_fun_inpaint": lambda: conditioned(wan.WanFunInpaintToVideo, "wan21", **start),
    "wan21_fun_control": lambda: wan_control(
        wan.WanFunControlToVideo, "wan21_fun_control", **start
    ),
    "wan22_fun_control": lambda: wan_control(
        wan.Wan22FunControlToVideo, "wan22_fun_control", **start
    ),
    "wan21_camera": lambda: wan_camera("wan21_camera"),
    "wan22_camera": lambda: wan_camera("wan22_camera"),
    "wan22_5b": lambda: held(wan.Wan22ImageToVideoLatent, "wan22_5b", Encoder(48, 16)),
    "ltxv": ltx_i2v,
    "ltxv_partial": lambda: ltx_i2v(strength=0.6),
    "ltxv_guides": lambda: with_guide(with_guide(ltx_i2v(strength=0), 9, 0), 1, -1, 0.8),
    "ltxv_control": lambda: with_guide(ltx_i2v(), 33, 0),
    "ltx2": lambda: with_audio(ltx_i2v("ltx2")),
    "ltx23": lambda: with_audio(with_guide(ltx_i2v("ltx23", strength=0.7), 1, -1)),
    "hunyuan_v1": lambda: hunyuan_i2v("hunyuan_v1", "v1 (concat)"),
    "hunyuan_v2": lambda: hunyuan_i2v("hunyuan_v2", "v2 (replace)"),
    "hunyuan_custom": lambda: hunyuan_i2v("hunyuan_v2", "custom"),
    "hunyuan15": lambda: conditioned(
        hunyuan.HunyuanVideo15ImageToVideo, "hunyuan15", Encoder(32, 16), 96, 64, **start
    ),
    "cogvideox": lambda: conditioned(CogVideoXStartImage, "cogvideox", **start),
    "kandinsky5": lambda: conditioned(kandinsky.Kandinsky5ImageToVideo, "kandinsky5", **start),
    "cosmos_predict2": lambda: held(
        cosmos.CosmosPredict2ImageToVideoLatent, "cosmos_predict2", Encoder()
    ),
    "minimax_h3": minimax_h3,
}
