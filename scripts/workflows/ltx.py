"""LTX-2.3 and 2.5, in ComfyUI's two distilled stages. Docstrings are the notes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from . import parts
from .graph import Canvas
from .layout import CONDITIONING, DECODING, MODEL, MOTION, SAMPLING, SECOND_STAGE
from .node import Json, Node, Wire

_LENGTH = 121
_FIRST_SIGMAS = "1.0, 0.99375, 0.9875, 0.98125, 0.975, 0.909375, 0.725, 0.421875, 0.0"
_SECOND_SIGMAS = "0.85, 0.725, 0.4219, 0.0"
# Five steps start above 0.95, the noise level that the paper's Wan 2.1 window reaches.
_ALG: Json = {"duration": 0.6, "factor": 4, "restore_first_frame": False}


@dataclass(frozen=True, kw_only=True)
class _Release:
    """What differs between the templates of LTX's releases."""

    model: Node
    vae: Wire
    audio_vae: Node
    upscaler: Node
    add_text_encoder: Callable[[], Node]  # Added after the start image, to keep the released ids.
    fps: int
    sampler: str
    tiles: Json


def _load_23(canvas: Canvas) -> _Release:
    name = "ltx-2.3-22b-dev-fp8.safetensors"
    upscaler = "ltx-2.3-spatial-upscaler-x2-1.1.safetensors"
    lora = "ltx_2.3_22b_distilled_1.1_lora_dynamic_fro09_avg_rank_111_bf16.safetensors"
    gemma = "gemma_3_12B_it_fp4_mixed.safetensors"
    checkpoint = canvas.add(MODEL, "CheckpointLoaderSimple", ckpt_name=name)
    return _Release(
        vae=checkpoint[2],
        audio_vae=canvas.add(MODEL, "LTXVAudioVAELoader", ckpt_name=name),
        upscaler=canvas.add(MODEL, "LatentUpscaleModelLoader", model_name=upscaler),
        model=canvas.add(
            MODEL, "LoraLoaderModelOnly", model=checkpoint, lora_name=lora, strength_model=0.5
        ),
        add_text_encoder=partial(
            canvas.add, MODEL, "LTXAVTextEncoderLoader", text_encoder=gemma, ckpt_name=name
        ),
        fps=25,
        sampler="euler",
        tiles={"tile_size": 768, "temporal_size": 4096, "temporal_overlap": 4},
    )


def _load_25(canvas: Canvas) -> _Release:
    files = parts.LTX25_FILES
    return _Release(
        model=canvas.add(MODEL, "UNETLoader", unet_name=files["model"].name),
        vae=canvas.add(MODEL, "VAELoader", "Video VAE", vae_name=files["vae"].name)[0],
        audio_vae=canvas.add(MODEL, "VAELoader", "Audio VAE", vae_name=files["audio_vae"].name),
        upscaler=canvas.add(MODEL, "LatentUpscaleModelLoader", model_name=files["upscaler"].name),
        add_text_encoder=partial(
            canvas.add, MODEL, "CLIPLoader", clip_name=files["text_encoder"].name, type="ltxv"
        ),
        fps=24,
        sampler="euler_ancestral",
        tiles={"tile_size": 512, "temporal_size": 64, "temporal_overlap": 16},
    )


def _two_stages(canvas: Canvas, ltx: _Release, motion_node: str) -> None:
    """`motion_node` is the class of our node in the first stage."""
    vae, fps, first_model = ltx.vae, ltx.fps, ltx.model
    if motion_node == "ALGPatchModel":
        [first_model] = parts.with_alg(canvas, ltx.model, **_ALG)

    image = parts.start_image(canvas)
    texts = parts.prompts(canvas, ltx.add_text_encoder(), "blurry, distorted, jittery, low quality")
    timed = canvas.add(CONDITIONING, "LTXVConditioning", frame_rate=fps, **texts)
    texts = {"positive": timed[0], "negative": timed[1]}
    image = canvas.add(CONDITIONING, "LTXVPreprocess", image=image, img_compression=18)
    video = canvas.add(CONDITIONING, "EmptyLTXVLatentVideo", width=640, height=352, length=_LENGTH)
    audio = canvas.add(
        CONDITIONING,
        "LTXVEmptyLatentAudio",
        audio_vae=ltx.audio_vae,
        frames_number=_LENGTH,
        frame_rate=fps,
    )

    def started(group: str, video: Node, audio: object, strength: float) -> Node:
        video = canvas.add(
            group, "LTXVImgToVideoInplace", vae=vae, image=image, latent=video, strength=strength
        )
        return canvas.add(group, "LTXVConcatAVLatent", video_latent=video, audio_latent=audio)

    def guided(group: str, model: Node, both: Node, schedule: str) -> Json:
        # ComfyUI's LTX-2.5 template has LTXVDualCFGGuider with both scales at 1, which is this.
        guider = canvas.add(group, "CFGGuider", model=model, cfg=1, **texts)
        sigmas = canvas.add(group, "ManualSigmas", sigmas=schedule)
        return parts.guided_inputs(canvas, guider, sigmas, both, ltx.sampler, group)

    first = started(SAMPLING, video, audio, 0.7)
    if motion_node == "MotionStoneSampler":
        sigmas = canvas.add(SAMPLING, "ManualSigmas", sigmas=_FIRST_SIGMAS)
        inputs = texts | {"latent_image": first, "sigmas": sigmas}
        first = parts.steer(canvas, first_model, inputs, vae, steps=8, cfg=1, fps=fps)
    elif motion_node == "MotionStoneSamplerCustom":
        inputs = guided(SAMPLING, first_model, first, _FIRST_SIGMAS)
        first = parts.steer_guided(canvas, inputs, vae, fps)
    else:
        inputs = guided(SAMPLING, first_model, first, _FIRST_SIGMAS)
        first = canvas.add(SAMPLING, "SamplerCustomAdvanced", **inputs)
    small = canvas.add(SAMPLING, "LTXVSeparateAVLatent", av_latent=first)

    video = canvas.add(
        SECOND_STAGE, "LTXVLatentUpsampler", samples=small, upscale_model=ltx.upscaler, vae=vae
    )
    both = started(SECOND_STAGE, video, small[1], 1)
    inputs = guided(SECOND_STAGE, ltx.model, both, _SECOND_SIGMAS)
    second = canvas.add(SECOND_STAGE, "SamplerCustomAdvanced", **inputs)
    large = canvas.add(SECOND_STAGE, "LTXVSeparateAVLatent", av_latent=second)
    images = canvas.add(DECODING, "VAEDecodeTiled", samples=large, vae=vae, **ltx.tiles)
    sound = canvas.add(DECODING, "LTXVAudioVAEDecode", samples=large[1], audio_vae=ltx.audio_vae)
    parts.save_and_measure(canvas, images, fps, audio=sound)
    parts.report(canvas, first, MOTION if motion_node == "ALGPatchModel" else DECODING)


def ltx23(canvas: Canvas) -> None:
    """More motion: LTX-2.3, with sound

    8 steps at half size, then 3 at full size. A blurred start image steers the first 5, and the
    sound is never filtered. The ALG paper did not test LTX-2.3. To change the length, set it in
    both empty latents.
    """
    _two_stages(canvas, _load_23(canvas), "ALGPatchModel")


def ltx25(canvas: Canvas) -> None:
    """More motion: LTX-2.5, with sound

    Needs ComfyUI 0.32 or later. Lightricks must grant you access on Hugging Face before the model
    files will download.

    8 steps at half size, then 3 at full size. A blurred start image steers the first 5, and the
    sound is never filtered. The ALG paper did not test LTX-2.5. To change the length, set it in
    both empty latents.
    """
    _two_stages(canvas, _load_25(canvas), "ALGPatchModel")


def ltx23_dials(canvas: Canvas) -> None:
    """Set the motion: LTX-2.3, with sound

    It judges and repeats only the first stage, at half size. A clip with sound is never retimed.
    No real weights have run this. To change the length, set it in both empty latents.
    """
    _two_stages(canvas, _load_23(canvas), "MotionStoneSampler")


def ltx25_dials(canvas: Canvas) -> None:
    """Set the motion: LTX-2.5, with sound

    It judges and repeats only the first stage, at half size. A clip with sound is never retimed.
    No real weights have run this. To change the length, set it in both empty latents.

    Needs ComfyUI 0.32 or later. Lightricks must grant you access on Hugging Face before the model
    files will download.
    """
    _two_stages(canvas, _load_25(canvas), "MotionStoneSamplerCustom")


WORKFLOWS = [ltx23, ltx25, ltx23_dials, ltx25_dials]
