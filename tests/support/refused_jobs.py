"""The jobs that neither lever can serve, each with a part of its refusal."""

import copy

import comfy.model_base
import tiny_jobs
import tiny_models
import torch
from comfy_extras import nodes_hunyuan, nodes_wan
from tiny_jobs import JOBS, Job, pictures, text


def vace():
    return tiny_jobs.conditioned(
        nodes_wan.WanVaceToVideo, "wan_vace", strength=1.0, control_video=pictures(9)
    )


def hunyuan_upscaler():
    job = JOBS["hunyuan15"]()
    outputs = nodes_hunyuan.HunyuanVideo15SuperResolution.execute(
        text("hunyuan15", 1), text("hunyuan15", 2), job.latent, 0.7
    )
    return Job(job.model, *outputs.result)


def masked_text_to_video():
    job = tiny_jobs.conditioned(nodes_wan.WanImageToVideo, "wan_t2v")
    mask = torch.tensor([0.0, 1, 1]).view(1, 1, 3, 1, 1)
    return job.but(latent=job.latent | {"noise_mask": mask})


def as_class(name):
    """A Wan job whose model is of another class: the host's, or one named as a newer host's."""
    job = tiny_jobs.wan_i2v("wan22")
    model = job.model.clone()
    model.model = copy.copy(model.model)
    model.model.__class__ = getattr(comfy.model_base, name, type(name, (type(model.model),), {}))
    return job.but(model=model)


def h3_from_references():
    job = JOBS["minimax_h3"]()
    ((prompt, values),) = job.positive
    picture = {"kind": "image", "latent_h": 4, "latent_w": 6}
    picture["latent"] = values["minimax_keyframes"][0]["latent"]
    return job.but(positive=[[prompt, {"minimax_refs": [picture]}]])


REFUSED = {
    "vace": (vace, "does not support Wan VACE"),
    "animate": (lambda: as_class("WAN22_Animate"), "does not support Wan Animate:"),
    "animate_2": (lambda: as_class("WAN_Animate2"), "does not support Wan Animate 2:"),
    "causal": (lambda: as_class("WAN21_CausalAR"), "does not support Causal Forcing:"),
    "kandinsky_6": (lambda: as_class("Kandinsky6"), "does not support Kandinsky 6:"),
    "h3_references": (h3_from_references, "does not support MiniMax H3 reference-to-video:"),
    "upscaler": (hunyuan_upscaler, "upscaling or inpainting"),
    "no_image": (lambda: tiny_jobs.conditioned(nodes_wan.WanImageToVideo, "wan21"), "no start"),
    "no_first_or_last": (lambda: tiny_jobs.wan_first_last(start_image=None), "no start image"),
    "strength_0": (lambda: tiny_jobs.ltx_i2v(strength=0), "strength above 0"),
    "control_only": (
        lambda: tiny_jobs.wan_control(nodes_wan.WanFunControlToVideo, "wan21_fun_control"),
        "no start image",
    ),
    "ic_lora_only": (
        lambda: tiny_jobs.with_guide(tiny_jobs.ltx_i2v(strength=0), 33, 0),
        "no start image",
    ),
    "text_to_video_model": (
        lambda: tiny_jobs.wan_i2v().but(model=tiny_models.load("wan_t2v")),
        "this model ignores it",
    ),
    "masked_text_to_video": (masked_text_to_video, "no start image"),
    "picture_latent": (
        lambda: tiny_jobs.wan_i2v().but(latent={"samples": torch.zeros(1, 16, 6, 8)}),
        "not a video's",
    ),
}
