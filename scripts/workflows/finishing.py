"""The workflows that judge or repair a finished take. Docstrings are the notes."""

from . import parts
from .graph import Canvas
from .layout import CLIPS, DECODING, INPUTS, MODEL, MOTION, RETRY, SAMPLING
from .node import Node

_FPS = 16
_TAKES = 2
_RETRY_STRENGTH = 1.6  # where the first take has 1


def repair_video(canvas: Canvas) -> None:
    """Repair a clip: from any model

    Starts late, stalls or ends frozen: leave `trim_frozen` on.

    Slow motion, or too fast: set `speed`. A slow start: turn on `even_pace`.

    The camera drifts: turn on `lock_camera`. It shakes: `smooth_camera`.

    A flash, or a visible join: turn on `fix_flashes`.

    The sound stays in step. A wholly frozen clip can't be repaired: make it again with a
    More motion template.
    """
    clip = canvas.add(INPUTS, "LoadVideo", "Your clip", file="")
    parts.save(canvas, canvas.add(MOTION, "MotionRepair", video=clip))


def wan22_keep_good_takes(canvas: Canvas) -> None:
    """Keep good takes: Wan 2.2 in 4 steps

    Queue as many runs as the night allows: each has a new seed. The gate lets a take be saved only
    if its subject moves and it has no cut.
    """
    inputs, vae = parts.wan_inputs(canvas, parts.start_image(canvas))
    experts = parts.wan22_4step_experts(canvas)
    seed = parts.seed(canvas)
    seed.seed_control = "randomize"
    latent = parts.sample_experts(canvas, experts, inputs, 4, cfg=1, noise_seed=seed)
    images = parts.decode(canvas, latent, vae)
    kept = canvas.add(MOTION, "MotionGate", images=images, fps=_FPS, on_fail="block")
    parts.save(canvas, canvas.add(DECODING, "CreateVideo", images=kept, fps=_FPS))
    parts.report(canvas, latent)


def wan22_retry(canvas: Canvas) -> None:
    """Retry a frozen take: Wan 2.2 in 4 steps

    The gate checks that the first take's subject moves and that it has no cut. Only if it fails is
    the same seed sampled again, with more strength, and saved in its place. The first take gets
    five eighths of the retry's strength.
    """
    inputs, vae = parts.wan_inputs(canvas, parts.start_image(canvas))
    high, low = parts.wan22_4step_experts(canvas, MODEL)
    seed = parts.seed(canvas)
    first = parts.sample_experts(canvas, [high, low], inputs, 4, cfg=1, noise_seed=seed)
    images = parts.decode(canvas, first, vae, SAMPLING)
    gate = canvas.add(MOTION, "MotionGate", images=images, fps=_FPS)

    settings = high.widgets | high.wires | {"strength": _RETRY_STRENGTH}
    stronger = canvas.add(RETRY, "ALGPatchModel", "More Motion for the retry", **settings)
    experts = [stronger, low]
    retry = parts.sample_experts(
        canvas, experts, inputs, 4, ", retry", RETRY, cfg=1, noise_seed=seed
    )

    def kept(title: str, passed: Node, failed: Node) -> Node:
        """The switch is lazy, but an output node wired to the retry would force it to run."""
        return canvas.add(
            DECODING, "ComfySwitchNode", title, switch=gate[1], on_true=passed, on_false=failed
        )

    frames = kept("Frames to keep", gate, parts.decode(canvas, retry, vae, RETRY))
    parts.save_and_measure(canvas, frames, _FPS)
    parts.report(canvas, kept("Latent to report on", first, retry))

    dial = canvas.add(MOTION, "PrimitiveFloat", "Retry's strength", value=_RETRY_STRENGTH)
    share = {"expression": f"a / {_RETRY_STRENGTH}", "values.a": dial}
    milder = canvas.add(MODEL, "ComfyMathExpression", "First take's strength", **share)
    stronger.wires["strength"], high.wires["strength"] = dial[0], milder[0]


def wan22_long_shot(canvas: Canvas) -> None:
    """A longer shot: three clips of Wan 2.2

    Each clip starts on the last frame of the one before, and is the better of two takes. They are
    joined, then repaired once: for a fixed camera, turn on `lock_camera`. Short of memory? Set each
    clip's `batch_size` to 1.
    """
    picture, texts = parts.start_image(canvas), parts.wan_prompts(canvas)
    vae = canvas.add(MODEL, "VAELoader", vae_name="wan_2.1_vae.safetensors")
    experts = parts.wan22_4step_experts(canvas)
    image, shot = picture, {}
    for number, group in enumerate(CLIPS):
        size = parts.WAN_SIZE | {"batch_size": _TAKES}
        start = canvas.add(group, "WanImageToVideo", vae=vae, start_image=image, **texts, **size)
        inputs = parts.conditions(start) | {"cfg": 1, "noise_seed": parts.SEED}
        latent = parts.sample_experts(canvas, experts, inputs, 4, f", {group.lower()}", group)
        parts.report(canvas, latent, group)
        takes = parts.decode(canvas, latent, vae, group)
        best = canvas.add(group, "MotionGate", images=takes, fps=_FPS)
        canvas.skip_id(3)  # each clip's own repair
        frames = canvas.add(group, "ColorTransfer", image_target=best, image_ref=picture)
        if number:
            title = "Without the repeated frame"
            frames = canvas.add(
                group, "ImageFromBatch", title, image=frames, batch_index=1, length=4096
            )
        if group != CLIPS[-1]:
            image = canvas.add(group, "ImageFromBatch", "Last frame", image=frames, batch_index=-1)
        shot[f"images.image{number}"] = frames
    joined = canvas.add(DECODING, "BatchImagesNode", **shot)
    video = parts.save_and_measure(canvas, joined, _FPS)
    repaired = canvas.add(
        MOTION, "MotionRepairFrames", images=joined, fps=_FPS, even_pace=True, fix_flashes=True
    )
    video.wires |= {"images": repaired[0], "fps": repaired[1]}


WORKFLOWS = [repair_video, wan22_keep_good_takes, wan22_retry, wan22_long_shot]
