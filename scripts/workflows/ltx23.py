"""LTX-2.3, in ComfyUI's two distilled stages. A docstring is the heading and text of the note."""

from typing import Any

from . import parts
from .graph import Canvas
from .layout import CONDITIONING, DECODING, MODEL, MOTION, SAMPLING, SECOND_STAGE
from .node import Node

_CHECKPOINT = "ltx-2.3-22b-dev-fp8.safetensors"
_LORA = "ltx_2.3_22b_distilled_1.1_lora_dynamic_fro09_avg_rank_111_bf16.safetensors"
_GEMMA = "gemma_3_12B_it_fp4_mixed.safetensors"
_UPSCALER = "ltx-2.3-spatial-upscaler-x2-1.1.safetensors"
_FPS, _LENGTH = 25, 121
_FIRST_SIGMAS = "1.0, 0.99375, 0.9875, 0.98125, 0.975, 0.909375, 0.725, 0.421875, 0.0"
_SECOND_SIGMAS = "0.85, 0.725, 0.4219, 0.0"
# Five steps start above 0.95, the noise level that the paper's Wan 2.1 window reaches.
_ALG: dict[str, Any] = {"duration": 0.6, "factor": 4, "restore_first_frame": False}


def _two_stages(canvas: Canvas, *, steered: bool) -> None:
    checkpoint = canvas.add(MODEL, "CheckpointLoaderSimple", ckpt_name=_CHECKPOINT)
    vae, audio_vae = checkpoint[2], canvas.add(MODEL, "LTXVAudioVAELoader", ckpt_name=_CHECKPOINT)
    enlarger = canvas.add(MODEL, "LatentUpscaleModelLoader", model_name=_UPSCALER)
    model = canvas.add(
        MODEL, "LoraLoaderModelOnly", model=checkpoint, lora_name=_LORA, strength_model=0.5
    )
    first_model = model if steered else parts.with_alg(canvas, model, group=MOTION, **_ALG)[0]

    image = parts.start_image(canvas)
    clip = canvas.add(MODEL, "LTXAVTextEncoderLoader", text_encoder=_GEMMA, ckpt_name=_CHECKPOINT)
    texts = parts.prompts(canvas, clip, "blurry, distorted, jittery, low quality")
    timed = canvas.add(CONDITIONING, "LTXVConditioning", frame_rate=_FPS, **texts)
    texts = {"positive": timed[0], "negative": timed[1]}
    image = canvas.add(CONDITIONING, "LTXVPreprocess", image=image, img_compression=18)
    video = canvas.add(CONDITIONING, "EmptyLTXVLatentVideo", width=640, height=352, length=_LENGTH)
    audio = canvas.add(
        CONDITIONING,
        "LTXVEmptyLatentAudio",
        audio_vae=audio_vae,
        frames_number=_LENGTH,
        frame_rate=_FPS,
    )

    def started(group: str, video: Node, audio: object, strength: float) -> Node:
        video = canvas.add(
            group, "LTXVImgToVideoInplace", vae=vae, image=image, latent=video, strength=strength
        )
        return canvas.add(group, "LTXVConcatAVLatent", video_latent=video, audio_latent=audio)

    def sampled(group: str, model: Node, both: Node, schedule: str) -> Node:
        guider = canvas.add(group, "CFGGuider", model=model, cfg=1, **texts)
        sigmas = canvas.add(group, "ManualSigmas", sigmas=schedule)
        return parts.sample_guided(canvas, guider, sigmas, both, "euler", group)

    first = started(SAMPLING, video, audio, 0.7)
    if steered:
        sigmas = canvas.add(SAMPLING, "ManualSigmas", sigmas=_FIRST_SIGMAS)
        inputs = texts | {"latent_image": first, "sigmas": sigmas}
        first = parts.steer(canvas, first_model, inputs, vae, steps=8, cfg=1, fps=_FPS)
    else:
        first = sampled(SAMPLING, first_model, first, _FIRST_SIGMAS)
    small = canvas.add(SAMPLING, "LTXVSeparateAVLatent", av_latent=first)

    video = canvas.add(
        SECOND_STAGE, "LTXVLatentUpsampler", samples=small, upscale_model=enlarger, vae=vae
    )
    second = sampled(SECOND_STAGE, model, started(SECOND_STAGE, video, small[1], 1), _SECOND_SIGMAS)
    large = canvas.add(SECOND_STAGE, "LTXVSeparateAVLatent", av_latent=second)
    tiles = {"tile_size": 768, "temporal_size": 4096, "temporal_overlap": 4}
    images = canvas.add(DECODING, "VAEDecodeTiled", samples=large, vae=vae, **tiles)
    sound = canvas.add(DECODING, "LTXVAudioVAEDecode", samples=large[1], audio_vae=audio_vae)
    parts.save_and_measure(canvas, images, _FPS, audio=sound)
    parts.report(canvas, first)


def ltx23(canvas: Canvas) -> None:
    """More motion: LTX-2.3, with sound

    8 steps at half size, then 3 at full size. A blurred start image steers the first 5, and the
    sound is never filtered. The ALG paper did not test LTX-2.3. To change the length, set it in
    both empty latents.
    """
    _two_stages(canvas, steered=False)


def ltx23_dials(canvas: Canvas) -> None:
    """Set the motion: LTX-2.3, with sound

    The sampler steers the first stage toward your two numbers, and says what it reached. The sound
    is left to the model. Its steering has been measured only on the miniature. To change the
    length, set it in both empty latents.
    """
    _two_stages(canvas, steered=True)


WORKFLOWS = [ltx23, ltx23_dials]
