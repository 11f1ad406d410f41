"""The runs of nodes that several workflows share. Unstated settings follow ComfyUI's templates."""

import json
from functools import cache
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any

from .graph import Canvas
from .layout import CONDITIONING, DECODING, INPUTS, MODEL, MOTION, RESULT, SAMPLING, SEED_TITLE
from .node import Json, Node, Wire

# For example.png, the drawing that comes with ComfyUI.
PROMPT = "The girl in the drawing waves both arms, jumps high and spins round, her dress swirling."
SEED = 1
WAN_SIZE = {"width": 832, "height": 480, "length": 81}
WAN22_WINDOW: Json = {"duration": 0.1, "delay": 0.04}
# A good take meets this as it is, and so at no cost.
_NOT_FROZEN: Json = {"object_motion": 3, "object_rule": "at least", "camera_rule": "any"}
COGVIDEOX_PARTS = [f"diffusion_pytorch_model-0000{n}-of-00003.safetensors" for n in (1, 2, 3)]
COGVIDEOX_VAE = "diffusion_pytorch_model.safetensors"
_COGVIDEOX = "https://huggingface.co/zai-org/CogVideoX-5b-I2V/resolve/main"
# ComfyUI 0.30.0 has no template to take these links from.
LTX25_FILES = {
    role: PurePosixPath(f"{path}.safetensors")
    for role, path in {
        "model": "diffusion_models/ltx-2.5-22b-distilled-transformer-comfy-int8-convrot",
        "text_encoder": "text_encoders/gemma4-12b-with-proj-ltx-2.5-comfy-int8-convrot",
        "vae": "vae/ltx-2.5-video-vae-bf16",
        "audio_vae": "vae/ltx-2.5-audio-vae-bf16",
        "upscaler": "latent_upscale_models/ltx-2.5-latent-spatial-upscaler-x2-bf16-1.0",
    }.items()
}
_LTX25 = "https://huggingface.co/Lightricks/LTX-2.5/resolve/main"


@cache
def template_nodes() -> list[Json]:
    """Every node in ComfyUI's own templates, those for Wan 2.1 first."""
    templates = (files("comfyui_workflow_templates_json") / "templates").iterdir()
    ordered = sorted(templates, key=lambda f: (f.name != "image_to_video_wan.json", f.name))
    loaded = (json.loads(file.read_bytes()) for file in ordered if file.name.endswith(".json"))
    return [
        node
        for template in loaded
        if isinstance(template, dict)
        for graph in (template, *template.get("definitions", {}).get("subgraphs", ()))
        for node in graph.get("nodes", ())
    ]


def model_links() -> Json:
    """For each file that a loader names, the files to download."""
    links = {
        model["name"]: [{key: model[key] for key in ("name", "url", "directory")}]
        for node in reversed(template_nodes())
        for model in node.get("properties", {}).get("models") or ()
    }
    for source, folder, names in (
        ("transformer", "diffusion_models", COGVIDEOX_PARTS),
        ("vae", "vae", [COGVIDEOX_VAE]),
    ):
        links[names[0]] = [
            {"name": name, "url": f"{_COGVIDEOX}/{source}/{name}", "directory": folder}
            for name in names
        ]
    for file in LTX25_FILES.values():
        link = {"name": file.name, "url": f"{_LTX25}/{file}", "directory": file.parent.name}
        links[file.name] = [link]
    return links


def start_image(canvas: Canvas) -> Node:
    return canvas.add(INPUTS, "LoadImage", "Start image", image="example.png")


def seed(canvas: Canvas) -> Node:
    """For several samplers that must agree, over the API too."""
    return canvas.add(MOTION, "PrimitiveInt", SEED_TITLE, value=SEED)


def prompts(canvas: Canvas, clip: Node, negative: str, text: Node | str = PROMPT) -> Json:
    group, title = (
        (INPUTS, "Prompt") if isinstance(text, str) else (CONDITIONING, "Encode the prompt")
    )
    return {
        "positive": canvas.add(group, "CLIPTextEncode", title, clip=clip, text=text),
        "negative": canvas.add(
            CONDITIONING, "CLIPTextEncode", "Negative prompt", clip=clip, text=negative
        ),
    }


def wan_prompts(canvas: Canvas, text: Node | str = PROMPT) -> Json:
    """With the negative prompt that Wan's makers recommend."""
    negative = next(n for n in template_nodes() if "Negative Prompt" in n.get("title", ""))
    name = "umt5_xxl_fp8_e4m3fn_scaled.safetensors"
    clip = canvas.add(MODEL, "CLIPLoader", clip_name=name, type="wan")
    return prompts(canvas, clip, negative["widgets_values"][0], text)


def wan_inputs(
    canvas: Canvas, image: Node, text: Node | str = PROMPT, **extra: Node
) -> tuple[Json, Node]:
    """A sampler's positive, negative and latent for Wan 14B, and the VAE."""
    texts = wan_prompts(canvas, text)
    vae = canvas.add(MODEL, "VAELoader", vae_name="wan_2.1_vae.safetensors")
    kind = "WanFirstLastFrameToVideo" if "end_image" in extra else "WanImageToVideo"
    start = canvas.add(CONDITIONING, kind, vae=vae, start_image=image, **texts, **WAN_SIZE, **extra)
    return conditions(start), vae


def conditions(start: Node) -> Json:
    return {"positive": start[0], "negative": start[1], "latent_image": start[2]}


def clip_vision(canvas: Canvas, image: Node, name: str, crop: str) -> Node:
    encoder = canvas.add(MODEL, "CLIPVisionLoader", clip_name=f"{name}.safetensors")
    return canvas.add(CONDITIONING, "CLIPVisionEncode", clip_vision=encoder, image=image, crop=crop)


def diffusion_model(canvas: Canvas, name: str, shift: int, title: str = "", lora: str = "") -> Node:
    model = canvas.add(MODEL, "UNETLoader", title, unet_name=f"{name}.safetensors")
    if lora:
        lora += ".safetensors"
        model = canvas.add(MODEL, "LoraLoaderModelOnly", model=model, lora_name=lora)
    return canvas.add(MODEL, "ModelSamplingSD3", model=model, shift=shift)


def wan22_experts(canvas: Canvas, *, distilled: bool = False) -> list[Node]:
    return [
        diffusion_model(
            canvas,
            f"wan2.2_i2v_{level}_noise_14B_fp8_scaled",
            shift=5,
            title=f"{level.title()}-noise expert",
            lora=f"wan2.2_i2v_lightx2v_4steps_lora_v1_{level}_noise" if distilled else "",
        )
        for level in ("high", "low")
    ]


def with_alg(
    canvas: Canvas, *models: Node, factor: float = 2.5, group: str = MOTION, **settings: Any
) -> list[Node]:
    """A second expert's node only restores the first frame, so it stays out of the top row."""
    blur = canvas.add(MODEL, "ALGFilterDownUp", factor=factor)
    return [
        canvas.add(place, "ALGPatchModel", model=model, filter=blur, **settings)
        for model, place in zip(models, (group, MODEL), strict=False)
    ]


def wan22_4step_experts(canvas: Canvas, group: str = MOTION) -> list[Node]:
    return with_alg(canvas, *wan22_experts(canvas, distilled=True), group=group, **WAN22_WINDOW)


def sample(canvas: Canvas, model: Node, inputs: Json, title: str = "", **settings: Any) -> Node:
    settings = {"seed": SEED, "sampler_name": "uni_pc", "scheduler": "simple"} | settings
    return canvas.add(SAMPLING, "KSampler", title, model=model, **inputs, **settings)


def sample_experts(
    canvas: Canvas,
    experts: list[Node],
    inputs: Json,
    steps: int,
    suffix: str = "",
    group: str = SAMPLING,
    **settings: Any,
) -> Node:
    """Wan 2.2's two samplers, which take half the steps each."""
    high, low = experts
    shared = inputs | {"steps": steps, "sampler_name": "euler", "scheduler": "simple"}
    shared |= {"noise_seed": SEED} | settings
    first = {"model": high, "end_at_step": steps // 2, "return_with_leftover_noise": "enable"}
    noisy = canvas.add(group, "KSamplerAdvanced", f"High noise{suffix}", **shared | first)
    second = {"model": low, "start_at_step": steps // 2, "add_noise": "disable"}
    second |= {"latent_image": noisy, "noise_seed": 0}
    return canvas.add(group, "KSamplerAdvanced", f"Low noise{suffix}", **shared | second)


def guided_inputs(
    canvas: Canvas, guider: Node, sigmas: Node, latent: Any, sampler: str, group: str = SAMPLING
) -> Json:
    """The inputs of SamplerCustomAdvanced."""
    return {
        "noise": canvas.add(group, "RandomNoise", noise_seed=SEED),
        "guider": guider,
        "sampler": canvas.add(group, "KSamplerSelect", sampler_name=sampler),
        "sigmas": sigmas,
        "latent_image": latent,
    }


def steer(canvas: Canvas, model: Node, inputs: Json, vae: Any, **settings: Any) -> Node:
    settings |= {"seed": SEED, "sampler_name": "euler", "scheduler": "simple"} | _NOT_FROZEN
    return canvas.add(MOTION, "MotionStoneSampler", model=model, vae=vae, **inputs, **settings)


def steer_guided(canvas: Canvas, inputs: Json, vae: Any, fps: float) -> Node:
    return canvas.add(MOTION, "MotionStoneSamplerCustom", vae=vae, fps=fps, **inputs, **_NOT_FROZEN)


def decode(canvas: Canvas, latent: Any, vae: Any, group: str = DECODING) -> Node:
    return canvas.add(group, "VAEDecode", samples=latent, vae=vae)


def save(canvas: Canvas, video: Node) -> None:
    canvas.add(RESULT, "SaveVideo", video=video, filename_prefix="video/unfreeze")


def save_and_measure(canvas: Canvas, images: Node | Wire, fps: float, **audio: Node) -> Node:
    video = canvas.add(DECODING, "CreateVideo", images=images, fps=fps, **audio)
    save(canvas, video)
    canvas.add(RESULT, "MotionStoneEstimate", video=video)
    return video


def report(canvas: Canvas, latent: Node, group: str = MOTION) -> None:
    canvas.add(group, "UnfreezeReport", latent=latent)


def finish(canvas: Canvas, latent: Node, vae: Any, fps: float) -> None:
    save_and_measure(canvas, decode(canvas, latent, vae), fps)
    report(canvas, latent)


def finish_steered(canvas: Canvas, sampler: Node, fps: float, **audio: Node) -> None:
    """From the frames that Set the Motion has already decoded."""
    save_and_measure(canvas, sampler[sampler.schema["output_name"].index("images")], fps, **audio)
    report(canvas, sampler, DECODING)  # The sampler shows the same.


def compare(canvas: Canvas, stock: Node, with_alg: Node, vae: Any, fps: float) -> None:
    both = canvas.add(
        RESULT,
        "MotionCompare",
        images_a=decode(canvas, stock, vae),
        images_b=decode(canvas, with_alg, vae),
        fps=fps,
        label_a="CFG",
        label_b="ALG",
    )
    save(canvas, canvas.add(DECODING, "CreateVideo", images=both, fps=fps))
    canvas.add(DECODING, "PreviewAny", "Scores", source=both[1])
    report(canvas, with_alg)
