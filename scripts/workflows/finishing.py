"""The workflows that judge or repair a finished take. Docstrings are the notes."""

from . import parts
from .graph import Canvas
from .layout import CLIPS, DECODING, INPUTS, MODEL, MOTION, RETRY, SAMPLING
from .node import Node

_FPS = 16
_TAKES = 2


def repair_video(canvas: Canvas) -> None:
    """Repair a clip: from any model, with no download

    Starts late, stalls or ends frozen: leave `trim_frozen` on.

    The camera drifts: turn on `lock_camera`.

    Slow motion, or too fast: set `object_motion`, from 1 (still) to 10 (fast). The report gives
    the clip's own score, and 0 keeps its speed.

    The sound stays in step. A wholly frozen clip can't be repaired: make it again with ALG.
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
    seed = canvas.add(INPUTS, "PrimitiveInt", "Seed", value=parts.SEED)
    seed.seed_control = "randomize"
    latent = parts.sample_experts(canvas, experts, inputs, 4, cfg=1, noise_seed=seed)
    images = parts.decode(canvas, latent, vae)
    kept = canvas.add(MOTION, "MotionGate", images=images, fps=_FPS, on_fail="block")
    parts.save(canvas, canvas.add(DECODING, "CreateVideo", images=kept, fps=_FPS))
    parts.report(canvas, latent)


def wan22_retry(canvas: Canvas) -> None:
    """Retry a frozen take: Wan 2.2 in 4 steps

    The gate checks that the first take's subject moves and that it has no cut. Only if it fails is
    the same seed sampled again, with more `strength`, and saved in its place.
    """
    inputs, vae = parts.wan_inputs(canvas, parts.start_image(canvas))
    high, low = parts.wan22_4step_experts(canvas)
    seed = canvas.add(INPUTS, "PrimitiveInt", "Seed", value=parts.SEED)
    first = parts.sample_experts(canvas, [high, low], inputs, 4, cfg=1, noise_seed=seed)
    images = parts.decode(canvas, first, vae, SAMPLING)
    gate = canvas.add(MOTION, "MotionGate", images=images, fps=_FPS)

    settings = high.widgets | high.wires | {"strength": 1.6}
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


def wan22_long_shot(canvas: Canvas) -> None:
    """A longer shot: three Wan 2.2 clips in 4 steps

    Each clip starts on the last frame of the one before. The gate keeps the better of two takes,
    repair cuts its frozen stretches, and its colours are matched to your picture. Short of memory?
    Set each clip's `batch_size` and `clips` to 1.
    """
    picture, texts = parts.start_image(canvas), parts.wan_prompts(canvas)
    vae = canvas.add(MODEL, "VAELoader", vae_name="wan_2.1_vae.safetensors")
    experts = parts.wan22_4step_experts(canvas)
    image, shot = picture, {}
    for number, group in enumerate(CLIPS):
        size = parts.WAN_SIZE | {"batch_size": _TAKES}
        start = canvas.add(group, "WanImageToVideo", vae=vae, start_image=image, **texts, **size)
        inputs = parts.conditions(start) | {"cfg": 1, "noise_seed": parts.SEED + number}
        latent = parts.sample_experts(canvas, experts, inputs, 4, f", {group.lower()}", group)
        parts.report(canvas, latent, group)
        takes = parts.decode(canvas, latent, vae, group)
        best = canvas.add(group, "MotionGate", images=takes, fps=_FPS, clips=_TAKES)
        video = canvas.add(group, "CreateVideo", images=best, fps=_FPS)
        repaired = canvas.add(group, "MotionRepair", video=video)
        frames = canvas.add(group, "GetVideoComponents", video=repaired)
        frames = canvas.add(group, "ColorTransfer", image_target=frames, image_ref=picture)
        if number:
            title = "Without the repeated frame"
            frames = canvas.add(
                group, "ImageFromBatch", title, image=frames, batch_index=1, length=4096
            )
        if group != CLIPS[-1]:
            image = canvas.add(group, "ImageFromBatch", "Last frame", image=frames, batch_index=-1)
        shot[f"images.image{number}"] = frames
    parts.save_and_measure(canvas, canvas.add(DECODING, "BatchImagesNode", **shot), _FPS)


WORKFLOWS = [repair_video, wan22_keep_good_takes, wan22_retry, wan22_long_shot]
