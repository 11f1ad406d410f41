"""The workflows that put ALG on real models. A docstring is the heading and text of the note."""

from . import parts
from .canvas import INPUTS, MODEL, RESULT, SAMPLING, SECOND_STAGE, Canvas, Json, Node

REWRITE = (
    "The picture is the first frame of a five-second video, and the line below says what should "
    "happen in it. Rewrite that line as one paragraph of at most 70 words in which the action is "
    "large, quick and under way from the first moment. Use strong verbs, and say which way things "
    "move. Mention only what is in the picture or the line. Leave the camera as the line has it. "
    "Answer with the paragraph alone."
)
_WAN22 = {"duration": 0.1, "delay": 0.04}


def _wan21_base(canvas: Canvas) -> tuple[Node, Json, Node]:
    image = parts.start_image(canvas)
    seen = parts.clip_vision(canvas, image, "clip_vision_h", crop="none")
    inputs, vae = parts.wan_inputs(canvas, image, clip_vision_output=seen)
    return parts.diffusion_model(canvas, "wan2.1_i2v_480p_14B_fp16", shift=8), inputs, vae


def _wan22(
    canvas: Canvas, image: Node, text: Node | str = parts.PROMPT, distilled: bool = False
) -> None:
    inputs, vae = parts.wan_inputs(canvas, image, text)
    experts = parts.with_alg(canvas, *parts.wan22_experts(canvas, distilled=distilled), **_WAN22)
    steps, cfg = (4, 1) if distilled else (50, 5)
    latent = parts.sample_experts(canvas, experts, inputs, steps, cfg=cfg)
    parts.save_and_measure(canvas, parts.decode(canvas, latent, vae), fps=16)


def wan21(canvas: Canvas) -> None:
    """Wan 2.1 14B: more motion

    The ALG paper's settings: 50 steps at cfg 5, of which the first 10 are steered by a blurred
    start image. Set `mode` to `fast` for fewer extra passes.
    """
    model, inputs, vae = _wan21_base(canvas)
    [model] = parts.with_alg(canvas, model, duration=0.2)
    latent = parts.sample(canvas, model, inputs, steps=50, cfg=5)
    parts.save_and_measure(canvas, parts.decode(canvas, latent, vae), fps=16)


def wan21_guider(canvas: Canvas) -> None:
    """Wan 2.1 14B: ALG as a guider

    The ALG paper's settings, for graphs built on SamplerCustomAdvanced. The guider takes the
    place of CFGGuider, and gives the same result as the patch.
    """
    model, inputs, vae = _wan21_base(canvas)
    empty = inputs.pop("latent_image")
    guider = canvas.add(SAMPLING, "ALGGuider", model=model, cfg=5, duration=0.2, **inputs)
    sigmas = canvas.add(SAMPLING, "BasicScheduler", model=model, scheduler="simple", steps=50)
    latent = parts.sample_guided(canvas, guider, sigmas, empty, "uni_pc")
    parts.save_and_measure(canvas, parts.decode(canvas, latent, vae), fps=16)


def wan22(canvas: Canvas) -> None:
    """Wan 2.2 14B: more motion

    The ALG paper's settings: 50 steps at cfg 5, of which steps 3 to 7 are steered by a blurred
    start image. Give both experts the same ALG settings. The first filters; the second restores
    the first frame, and rightly reports no filtered step.
    """
    _wan22(canvas, parts.start_image(canvas))


def wan22_4step(canvas: Canvas) -> None:
    """Wan 2.2 in 4 steps: against slow motion

    With the 4-step LoRAs at cfg 1, ALG steers the first step, for 6 passes in place of 4. The
    negative prompt is used in that step. Give both experts the same ALG settings. The ALG paper
    tested no distilled model, so these are its settings for plain Wan 2.2.
    """
    _wan22(canvas, parts.start_image(canvas), distilled=True)


def wan22_compare(canvas: Canvas) -> None:
    """Wan 2.2 in 4 steps: with and without ALG

    Two clips from one seed, side by side with their scores. One pair is an anecdote: try several
    seeds, or let `unfreeze study` run many. The ALG paper tested no distilled model.
    """
    inputs, vae = parts.wan_inputs(canvas, parts.start_image(canvas))
    experts = parts.wan22_experts(canvas, distilled=True)
    seed = canvas.add(SAMPLING, "PrimitiveInt", "Seed", value=parts.SEED)
    arms = {", CFG": experts, ", ALG": parts.with_alg(canvas, *experts, **_WAN22)}
    stock, with_alg = (
        parts.sample_experts(canvas, models, inputs, 4, suffix, cfg=1, noise_seed=seed)
        for suffix, models in arms.items()
    )
    parts.compare(canvas, stock, with_alg, vae, fps=16)


def wan22_prompt_rewrite(canvas: Canvas) -> None:
    """Wan 2.2 14B: a livelier prompt, and ALG

    A language model on your own computer looks at the start image and rewrites your prompt for
    more motion, adding nothing to the scene. The ALG paper found that such rewriting and ALG
    add up; it used another model and instruction. Sampling has the paper's settings.
    """
    image = parts.start_image(canvas)
    prompt = canvas.add(INPUTS, "PrimitiveStringMultiline", "Prompt", value=parts.PROMPT)
    request = canvas.add(
        INPUTS,
        "StringConcatenate",
        "Instruction",
        string_a=REWRITE,
        string_b=prompt,
        delimiter="\n",
    )
    writer = canvas.add(
        INPUTS, "CLIPLoader", "Language model", clip_name="qwen3.5_4b_bf16.safetensors"
    )
    text = canvas.add(
        INPUTS, "TextGenerate", clip=writer, prompt=request, image=image, sampling_mode="off"
    )
    canvas.add(INPUTS, "PreviewAny", "Rewritten prompt", source=text)
    _wan22(canvas, image, text)


def wan22_5b(canvas: Canvas) -> None:
    """Wan 2.2 5B: more motion

    ComfyUI's settings for this model, with ALG's defaults: the first 2 of 20 steps are steered
    by a blurred start image. The ALG paper did not test the 5B model.
    """
    image, texts = parts.start_image(canvas), parts.wan_prompts(canvas)
    vae = canvas.add(INPUTS, "VAELoader", vae_name="wan2.2_vae.safetensors")
    size = {"width": 1280, "height": 704, "length": 121}
    start = canvas.add(INPUTS, "Wan22ImageToVideoLatent", vae=vae, start_image=image, **size)
    [model] = parts.with_alg(canvas, parts.diffusion_model(canvas, "wan2.2_ti2v_5B_fp16", shift=8))
    latent = parts.sample(canvas, model, texts | {"latent_image": start}, steps=20, cfg=5)
    parts.save_and_measure(canvas, parts.decode(canvas, latent, vae), fps=24)


def ltx_video(canvas: Canvas) -> None:
    """LTX-Video: more motion

    The ALG paper's settings: 30 steps at cfg 3, of which the first 3 are steered by a start
    image blurred by a factor of 4. The paper's second stage of 10 steps is left out. LTX-Video
    wants a long, detailed prompt.
    """
    name = "ltx-video-2b-v0.9.5.safetensors"
    checkpoint = canvas.add(MODEL, "CheckpointLoaderSimple", ckpt_name=name)
    image, vae = parts.start_image(canvas), checkpoint[2]
    clip = canvas.add(INPUTS, "CLIPLoader", clip_name="t5xxl_fp16.safetensors", type="ltxv")
    texts = parts.prompts(canvas, clip, "blurry, distorted, jittery, low quality")
    size = {"width": 1216, "height": 704, "length": 121}
    start = canvas.add(INPUTS, "LTXVImgToVideo", vae=vae, image=image, strength=1, **texts, **size)
    timed = canvas.add(
        INPUTS, "LTXVConditioning", positive=start[0], negative=start[1], frame_rate=24
    )
    [model] = parts.with_alg(canvas, checkpoint, factor=4, restore_first_frame=False)
    latent = canvas.add(
        SAMPLING,
        "SamplerCustom",
        model=model,
        noise_seed=parts.SEED,
        cfg=3,
        positive=timed[0],
        negative=timed[1],
        sampler=canvas.add(SAMPLING, "KSamplerSelect", sampler_name="euler"),
        sigmas=canvas.add(SAMPLING, "LTXVScheduler", steps=30, latent=start[2]),
        latent_image=start[2],
    )
    parts.save_and_measure(canvas, parts.decode(canvas, latent, vae), fps=24)


def ltx23(canvas: Canvas) -> None:
    """LTX-2.3: more motion, with sound

    ComfyUI's two distilled stages: 8 steps at half size, then 3 at twice that. ALG steers the
    first step of the first stage, and filters only the picture, never the sound. The ALG paper
    did not test LTX-2.3, so these are its settings for LTX-Video. To change the length, set it
    in both empty latents.
    """
    name, fps, length = "ltx-2.3-22b-dev-fp8.safetensors", 25, 121
    lora = "ltx_2.3_22b_distilled_1.1_lora_dynamic_fro09_avg_rank_111_bf16.safetensors"
    gemma = "gemma_3_12B_it_fp4_mixed.safetensors"
    upscaler = "ltx-2.3-spatial-upscaler-x2-1.1.safetensors"
    checkpoint = canvas.add(MODEL, "CheckpointLoaderSimple", ckpt_name=name)
    vae, audio_vae = checkpoint[2], canvas.add(MODEL, "LTXVAudioVAELoader", ckpt_name=name)
    enlarger = canvas.add(MODEL, "LatentUpscaleModelLoader", model_name=upscaler)
    model = canvas.add(
        MODEL, "LoraLoaderModelOnly", model=checkpoint, lora_name=lora, strength_model=0.5
    )
    [patched] = parts.with_alg(canvas, model, factor=4, restore_first_frame=False)

    image = parts.start_image(canvas)
    clip = canvas.add(INPUTS, "LTXAVTextEncoderLoader", text_encoder=gemma, ckpt_name=name)
    texts = parts.prompts(canvas, clip, "blurry, distorted, jittery, low quality")
    timed = canvas.add(INPUTS, "LTXVConditioning", frame_rate=fps, **texts)
    image = canvas.add(INPUTS, "LTXVPreprocess", image=image, img_compression=18)
    video = canvas.add(INPUTS, "EmptyLTXVLatentVideo", width=640, height=352, length=length)
    audio = canvas.add(
        INPUTS, "LTXVEmptyLatentAudio", audio_vae=audio_vae, frames_number=length, frame_rate=fps
    )

    def stage(
        group: str, model: Node, video: Node, audio: object, strength: float, steps: str
    ) -> Node:
        video = canvas.add(
            group, "LTXVImgToVideoInplace", vae=vae, image=image, latent=video, strength=strength
        )
        both = canvas.add(group, "LTXVConcatAVLatent", video_latent=video, audio_latent=audio)
        guider = canvas.add(
            group, "CFGGuider", model=model, positive=timed[0], negative=timed[1], cfg=1
        )
        sigmas = canvas.add(group, "ManualSigmas", sigmas=steps)
        both = parts.sample_guided(canvas, guider, sigmas, both, "euler", group)
        return canvas.add(group, "LTXVSeparateAVLatent", av_latent=both)

    schedule = "1.0, 0.99375, 0.9875, 0.98125, 0.975, 0.909375, 0.725, 0.421875, 0.0"
    small = stage(SAMPLING, patched, video, audio, 0.7, schedule)
    video = canvas.add(
        SECOND_STAGE, "LTXVLatentUpsampler", samples=small, upscale_model=enlarger, vae=vae
    )
    large = stage(SECOND_STAGE, model, video, small[1], 1, "0.85, 0.725, 0.4219, 0.0")
    tiles = {"tile_size": 768, "temporal_size": 4096, "temporal_overlap": 4}
    images = canvas.add(RESULT, "VAEDecodeTiled", samples=large, vae=vae, **tiles)
    sound = canvas.add(RESULT, "LTXVAudioVAEDecode", samples=large[1], audio_vae=audio_vae)
    parts.save_and_measure(canvas, images, fps, audio=sound)


def hunyuan15(canvas: Canvas) -> None:
    """HunyuanVideo 1.5: more motion

    ComfyUI's settings for this model: 20 steps at cfg 6. ALG steers the first step with a start
    image blurred by a factor of 1.6, as its authors' code does for the first HunyuanVideo. They
    did not test 1.5.
    """
    image = parts.start_image(canvas)
    seen = parts.clip_vision(canvas, image, "sigclip_vision_patch14_384", crop="center")
    clip = canvas.add(
        INPUTS,
        "DualCLIPLoader",
        clip_name1="qwen_2.5_vl_7b_fp8_scaled.safetensors",
        clip_name2="byt5_small_glyphxl_fp16.safetensors",
        type="hunyuan_video_15",
    )
    vae = canvas.add(INPUTS, "VAELoader", vae_name="hunyuanvideo15_vae_fp16.safetensors")
    start = canvas.add(
        INPUTS,
        "HunyuanVideo15ImageToVideo",
        **parts.prompts(canvas, clip, ""),
        **{"vae": vae, "start_image": image, "clip_vision_output": seen},
        **{"width": 1280, "height": 720, "length": 121},
    )
    model = parts.diffusion_model(canvas, "hunyuanvideo1.5_720p_i2v_fp16", shift=7)
    [model] = parts.with_alg(canvas, model, factor=1.6, duration=0.04)
    inputs = parts.conditions(start)
    latent = parts.sample(canvas, model, inputs, steps=20, cfg=6, sampler_name="euler")
    parts.save_and_measure(canvas, parts.decode(canvas, latent, vae), fps=24)


WORKFLOWS = [
    wan21,
    wan21_guider,
    wan22,
    wan22_4step,
    wan22_5b,
    wan22_compare,
    wan22_prompt_rewrite,
    ltx_video,
    ltx23,
    hunyuan15,
]
