"""The workflows that put ALG on real models. A docstring is the heading and text of the note."""

from . import parts
from .graph import Canvas
from .layout import CONDITIONING, INPUTS, MODEL, MOTION, SAMPLING
from .node import Json, Node

REWRITE = (
    "The picture is the first frame of a five-second video, and the line below says what should "
    "happen in it. Rewrite that line as one paragraph of at most 70 words in which the action is "
    "large, quick and under way from the first moment. Use strong verbs, and say which way things "
    "move. Mention only what is in the picture or the line. Leave the camera as the line has it. "
    "Answer with the paragraph alone."
)


def _wan21_base(canvas: Canvas) -> tuple[Node, Json, Node]:
    image = parts.start_image(canvas)
    seen = parts.clip_vision(canvas, image, "clip_vision_h", crop="none")
    inputs, vae = parts.wan_inputs(canvas, image, clip_vision_output=seen)
    return parts.diffusion_model(canvas, "wan2.1_i2v_480p_14B_fp16", shift=5), inputs, vae


def _wan22(
    canvas: Canvas,
    image: Node,
    text: Node | str = parts.PROMPT,
    distilled: bool = False,
    **extra: Node,
) -> None:
    inputs, vae = parts.wan_inputs(canvas, image, text, **extra)
    experts = parts.with_alg(
        canvas, *parts.wan22_experts(canvas, distilled=distilled), **parts.WAN22_WINDOW
    )
    steps, cfg = (4, 1) if distilled else (50, 5)
    latent = parts.sample_experts(canvas, experts, inputs, steps, cfg=cfg)
    parts.finish(canvas, latent, vae, fps=16)


def wan21(canvas: Canvas) -> None:
    """More motion: Wan 2.1 14B

    These are the ALG paper's settings: a blurred start image steers the first 10 of 50 steps.
    """
    model, inputs, vae = _wan21_base(canvas)
    [model] = parts.with_alg(canvas, model, duration=0.2)
    latent = parts.sample(canvas, model, inputs, steps=50, cfg=5)
    parts.finish(canvas, latent, vae, fps=16)


def wan21_guider(canvas: Canvas) -> None:
    """More motion: Wan 2.1 14B, with the guider

    The guider takes the place of CFGGuider, and gives the same result as the patch.
    """
    model, inputs, vae = _wan21_base(canvas)
    empty = inputs.pop("latent_image")
    guider = canvas.add(SAMPLING, "ALGGuider", model=model, cfg=5, duration=0.2, **inputs)
    sigmas = canvas.add(SAMPLING, "BasicScheduler", model=model, scheduler="simple", steps=50)
    inputs = parts.guided_inputs(canvas, guider, sigmas, empty, "uni_pc")
    latent = canvas.add(SAMPLING, "SamplerCustomAdvanced", **inputs)
    parts.finish(canvas, latent, vae, fps=16)


def wan22(canvas: Canvas) -> None:
    """More motion: Wan 2.2 14B

    These are the ALG paper's settings: a blurred start image steers steps 3 to 7 of 50. A second
    More Motion node, below, only restores the first frame.
    """
    _wan22(canvas, parts.start_image(canvas))


def wan22_4step(canvas: Canvas) -> None:
    """More motion: Wan 2.2 in 4 steps

    A blurred start image steers the first step, which also uses the negative prompt. Sampling takes
    half as long again. A second More Motion node, below, only restores the first frame. The ALG
    paper tested no 4-step model.
    """
    _wan22(canvas, parts.start_image(canvas), distilled=True)


def wan22_first_last_frame(canvas: Canvas) -> None:
    """First and last frame: Wan 2.2 in 4 steps

    The same picture at both ends gives a loop. Both are blurred for the first step. The ALG paper
    tested neither an end image nor a 4-step model.
    """
    start = parts.start_image(canvas)
    end = canvas.add(INPUTS, "LoadImage", "End image", image="example.png")
    _wan22(canvas, start, distilled=True, end_image=end)


def wan22_compare(canvas: Canvas) -> None:
    """With and without: ALG on Wan 2.2

    Two clips from one seed, side by side with their scores. One pair proves little, so try several
    seeds. The ALG paper tested no 4-step model.
    """
    inputs, vae = parts.wan_inputs(canvas, parts.start_image(canvas))
    experts = parts.wan22_experts(canvas, distilled=True)
    seed = parts.seed(canvas)
    arms = {", CFG": experts, ", ALG": parts.with_alg(canvas, *experts, **parts.WAN22_WINDOW)}
    stock, with_alg = (
        parts.sample_experts(canvas, models, inputs, 4, suffix, cfg=1, noise_seed=seed)
        for suffix, models in arms.items()
    )
    parts.compare(canvas, stock, with_alg, vae, fps=16)


def wan22_prompt_rewrite(canvas: Canvas) -> None:
    """A livelier prompt: Wan 2.2 14B with ALG

    A language model on your own computer looks at the start image and rewrites your prompt for
    more motion. The ALG paper found that such rewriting and ALG add up, with another model and
    instruction.
    """
    image = parts.start_image(canvas)
    prompt = canvas.add(INPUTS, "PrimitiveStringMultiline", "Prompt", value=parts.PROMPT)
    request = canvas.add(
        CONDITIONING,
        "StringConcatenate",
        "Instruction",
        string_a=REWRITE,
        string_b=prompt,
        delimiter="\n",
    )
    writer = canvas.add(
        MODEL, "CLIPLoader", "Language model", clip_name="qwen3.5_4b_bf16.safetensors"
    )
    text = canvas.add(
        CONDITIONING, "TextGenerate", clip=writer, prompt=request, image=image, sampling_mode="off"
    )
    canvas.add(MOTION, "PreviewAny", "Rewritten prompt", source=text)
    _wan22(canvas, image, text)


def wan22_5b(canvas: Canvas) -> None:
    """More motion: Wan 2.2 5B

    A blurred start image steers the first 5 of 20 steps. The ALG paper did not test this model.
    """
    image, texts = parts.start_image(canvas), parts.wan_prompts(canvas)
    vae = canvas.add(MODEL, "VAELoader", vae_name="wan2.2_vae.safetensors")
    size = {"width": 1280, "height": 704, "length": 121}
    start = canvas.add(CONDITIONING, "Wan22ImageToVideoLatent", vae=vae, start_image=image, **size)
    model = parts.diffusion_model(canvas, "wan2.2_ti2v_5B_fp16", shift=8)
    [model] = parts.with_alg(canvas, model, duration=0.25)
    latent = parts.sample(canvas, model, texts | {"latent_image": start}, steps=20, cfg=5)
    parts.finish(canvas, latent, vae, fps=24)


def ltx_video(canvas: Canvas) -> None:
    """More motion: LTX-Video

    These are the ALG paper's settings: a blurred start image steers the first 3 of 30 steps.
    LTX-Video wants a long, detailed prompt.
    """
    name = "ltx-video-2b-v0.9.5.safetensors"
    checkpoint = canvas.add(MODEL, "CheckpointLoaderSimple", ckpt_name=name)
    image, vae = parts.start_image(canvas), checkpoint[2]
    clip = canvas.add(MODEL, "CLIPLoader", clip_name="t5xxl_fp16.safetensors", type="ltxv")
    texts = parts.prompts(canvas, clip, "blurry, distorted, jittery, low quality")
    size = {"width": 1216, "height": 704, "length": 121}
    start = canvas.add(
        CONDITIONING, "LTXVImgToVideo", vae=vae, image=image, strength=1, **texts, **size
    )
    timed = canvas.add(
        CONDITIONING, "LTXVConditioning", positive=start[0], negative=start[1], frame_rate=24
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
    parts.finish(canvas, latent, vae, fps=24)


def hunyuan15(canvas: Canvas) -> None:
    """More motion: HunyuanVideo 1.5

    A blurred start image steers the first of 20 steps, as in the code of ALG's authors for the
    first HunyuanVideo. They did not test 1.5.
    """
    image = parts.start_image(canvas)
    seen = parts.clip_vision(canvas, image, "sigclip_vision_patch14_384", crop="center")
    clip = canvas.add(
        MODEL,
        "DualCLIPLoader",
        clip_name1="qwen_2.5_vl_7b_fp8_scaled.safetensors",
        clip_name2="byt5_small_glyphxl_fp16.safetensors",
        type="hunyuan_video_15",
    )
    vae = canvas.add(MODEL, "VAELoader", vae_name="hunyuanvideo15_vae_fp16.safetensors")
    start = canvas.add(
        CONDITIONING,
        "HunyuanVideo15ImageToVideo",
        **parts.prompts(canvas, clip, ""),
        **{"vae": vae, "start_image": image, "clip_vision_output": seen},
        **{"width": 1280, "height": 720, "length": 121},
    )
    model = parts.diffusion_model(canvas, "hunyuanvideo1.5_720p_i2v_fp16", shift=7)
    [model] = parts.with_alg(canvas, model, factor=1.6, duration=0.04)
    inputs = parts.conditions(start)
    latent = parts.sample(canvas, model, inputs, steps=20, cfg=6, sampler_name="euler")
    parts.finish(canvas, latent, vae, fps=24)


def cogvideox(canvas: Canvas) -> None:
    """More motion: CogVideoX-5B-I2V

    The model of the ALG and MotionStone papers, with the settings of ALG's authors. It takes only
    720x480, and needs all three parts of its checkpoint.
    """
    image = parts.start_image(canvas)
    clip = canvas.add(MODEL, "CLIPLoader", clip_name="t5xxl_fp16.safetensors", type="cogvideox")
    vae = canvas.add(MODEL, "VAELoader", vae_name=parts.COGVIDEOX_VAE)
    texts = parts.prompts(canvas, clip, "")
    start = canvas.add(
        CONDITIONING, "UnfreezeCogVideoXImageToVideo", vae=vae, start_image=image, **texts
    )
    model = canvas.add(MODEL, "UnfreezeCogVideoXLoader", model_name=parts.COGVIDEOX_PARTS[0])
    [model] = parts.with_alg(canvas, model, factor=4, duration=0.04)
    inputs = parts.conditions(start)
    latent = parts.sample(canvas, model, inputs, steps=50, cfg=6, sampler_name="euler")
    parts.finish(canvas, latent, vae, fps=8)


WORKFLOWS = [
    wan21,
    wan21_guider,
    wan22,
    wan22_4step,
    wan22_5b,
    wan22_first_last_frame,
    wan22_compare,
    wan22_prompt_rewrite,
    ltx_video,
    hunyuan15,
    cogvideox,
]
