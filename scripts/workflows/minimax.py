"""MiniMax H3, sampled as in ComfyUI's template. Docstrings are the notes."""

from . import parts
from .graph import Canvas
from .layout import CONDITIONING, DECODING, INPUTS, MODEL, MOTION, SAMPLING
from .node import Json, Node

_FPS = 24
_MODEL = "minimax_h3_fl2va_pruned_int8_convrot.safetensors"
_TEXT_ENCODER = "qwen3vl_32b_minimax_h3_nvfp4_awq.safetensors"
_VAE = "minimax_h3_video_vae_fp16.safetensors"  # ComfyUI 0.30.0 can't load the later int8 one.
_AUDIO_VAE = "minimax_h3_audio_vae_fp32.safetensors"


def _sampler_inputs(canvas: Canvas, model: Node) -> tuple[Json, Node]:
    """SamplerCustomAdvanced's inputs, and the video VAE."""
    # H3 stretches its first frame to the clip's size, so the size is taken from the picture.
    image = canvas.add(
        CONDITIONING,
        "ImageScaleToTotalPixels",
        image=parts.start_image(canvas),
        upscale_method="lanczos",
        megapixels=0.4,
        resolution_steps=32,
    )
    size = canvas.add(CONDITIONING, "GetImageSize", image=image)
    vae = canvas.add(MODEL, "VAELoader", "Video VAE", vae_name=_VAE)
    start = canvas.add(
        INPUTS,
        "MiniMaxH3ImageToVideo",
        "Prompt",
        clip=canvas.add(MODEL, "CLIPLoader", clip_name=_TEXT_ENCODER, type="minimax"),
        vae=vae,
        first_frame=image,
        prompt=f"{parts.PROMPT} We hear her laugh.",
        width=size[0],
        height=size[1],
        length=124,
    )
    guider = canvas.add(SAMPLING, "BasicGuider", model=model, conditioning=start)
    sigmas = canvas.add(SAMPLING, "BasicScheduler", model=model, scheduler="simple", steps=20)
    return parts.guided_inputs(canvas, guider, sigmas, start[1], "res_multistep"), vae


def _sound(canvas: Canvas, latent: Node) -> Node:
    vae = canvas.add(MODEL, "VAELoader", "Audio VAE", vae_name=_AUDIO_VAE)
    return canvas.add(DECODING, "VAEDecodeAudio", samples=latent, vae=vae)


def minimax_h3(canvas: Canvas) -> None:
    """Livelier or calmer: MiniMax H3, with sound

    For 4 of 20 steps the clip attends less to its first frame, at no extra pass. The DyMoS paper
    did not test H3. The clip takes your picture's shape, and `megapixels`, below, sets its size.
    """
    model = canvas.add(MODEL, "UNETLoader", unet_name=_MODEL)
    inputs, vae = _sampler_inputs(canvas, canvas.add(MOTION, "DyMoSPatchModel", model=model))
    latent = canvas.add(SAMPLING, "SamplerCustomAdvanced", **inputs)
    images = parts.decode(canvas, latent, vae)
    parts.save_and_measure(canvas, images, _FPS, audio=_sound(canvas, latent))
    parts.report(canvas, latent)


def minimax_h3_dials(canvas: Canvas) -> None:
    """Set the motion: MiniMax H3, with sound

    A clip with sound is never retimed. No real weights have run this. The clip takes your
    picture's shape, and `megapixels`, below, sets its size.
    """
    inputs, vae = _sampler_inputs(canvas, canvas.add(MODEL, "UNETLoader", unet_name=_MODEL))
    sampler = parts.steer_guided(canvas, inputs, vae, _FPS)
    parts.finish_steered(canvas, sampler, _FPS, audio=_sound(canvas, sampler))


WORKFLOWS = [minimax_h3, minimax_h3_dials]
