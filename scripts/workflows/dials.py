"""The workflows that ask for intensities, and the miniature's. Docstrings are the notes."""

from ...miniature.network import FPS, FRAMES, SIZE
from . import parts
from .graph import Canvas
from .layout import CONDITIONING, INPUTS, MODEL, MOTION
from .node import Json, Node

_MINIATURE_SAMPLER: Json = {"steps": 20, "cfg": 1, "sampler_name": "euler"}


def _miniature(canvas: Canvas, *, adapter: bool) -> tuple[Node, Json]:
    miniature = canvas.add(INPUTS, "UnfreezeMiniature", adapter=adapter)
    start = canvas.add(
        CONDITIONING,
        "WanImageToVideo",
        **{"vae": miniature[1], "positive": miniature[2], "negative": miniature[3]},
        **{"start_image": miniature[4], "width": SIZE, "height": SIZE, "length": FRAMES},
    )
    return miniature, parts.conditions(start)


def _ask(canvas: Canvas, inputs: Json, subject: float, camera: float) -> Json:
    asked = canvas.add(
        INPUTS,
        "MotionStoneIntensity",
        conditioning=inputs["positive"],
        object_motion=subject,
        camera_motion=camera,
    )
    return inputs | {"positive": asked}


def miniature_adapter(canvas: Canvas) -> None:
    """Set the motion by adapter: the miniature

    An adapter trained for the model makes it follow the two numbers at no extra cost. None ships
    for a real model: train one with `unfreeze train adapter`, or use Set the Motion.
    """
    miniature, inputs = _miniature(canvas, adapter=True)
    inputs = _ask(canvas, inputs, subject=8, camera=5)
    latent = parts.sample(canvas, miniature, inputs, **_MINIATURE_SAMPLER)
    parts.finish(canvas, latent, miniature[1], FPS)


def miniature_scout(canvas: Canvas) -> None:
    """Find a seed: the miniature

    The scout drafts several seeds, shows them, and finishes the nearest without altering it. It
    can only choose among what the model offers; Set the Motion also steers.
    """
    miniature, inputs = _miniature(canvas, adapter=False)
    scout = canvas.add(MOTION, "MotionStoneScout", model=miniature, vae=miniature[1], fps=FPS)
    inputs = _ask(canvas, inputs, subject=9, camera=4)
    latent = parts.sample(canvas, scout, inputs, **_MINIATURE_SAMPLER)
    parts.finish(canvas, latent, miniature[1], FPS)


def miniature_compare(canvas: Canvas) -> None:
    """With and without ALG: the miniature

    Two clips from one seed, side by side with their scores. The miniature never freezes, so this
    shows the wiring and the reports, and nothing about real models.
    """
    miniature, inputs = _miniature(canvas, adapter=False)
    patched = canvas.add(MOTION, "ALGPatchModel", model=miniature, duration=0.2)
    seed = parts.seed(canvas)
    stock, with_alg = (
        parts.sample(canvas, model, inputs, title, seed=seed, **_MINIATURE_SAMPLER)
        for title, model in (("CFG", miniature), ("ALG", patched))
    )
    parts.compare(canvas, stock, with_alg, miniature[1], FPS)


def wan22_still_camera(canvas: Canvas) -> None:
    """Find a seed: Wan 2.2, still camera

    ALG brings more motion. The scout drafts several seeds, and finishes the nearest without
    altering it. It can only choose among what the model offers, so ask for a still camera in the
    prompt too; Set the Motion also steers.
    """
    prompt = f"{parts.PROMPT} The camera is fixed on a tripod."
    inputs, vae = parts.wan_inputs(canvas, parts.start_image(canvas), prompt)
    high, low = parts.with_alg(
        canvas, *parts.wan22_experts(canvas), group=MODEL, **parts.WAN22_WINDOW
    )
    scout = canvas.add(MOTION, "MotionStoneScout", model=high, vae=vae, fps=16)
    inputs = _ask(canvas, inputs, subject=7, camera=1)
    latent = parts.sample_experts(canvas, [scout, low], inputs, steps=20, cfg=3.5)
    parts.finish(canvas, latent, vae, fps=16)


def miniature_dials(canvas: Canvas) -> None:
    """Try it: the miniature, no GPU

    To see it steer, ask for a still camera: set `camera_rule` to about, and `camera_motion` to 1.
    """
    miniature, inputs = _miniature(canvas, adapter=False)
    sampler = parts.steer(canvas, miniature, inputs, miniature[1], fps=FPS, **_MINIATURE_SAMPLER)
    canvas.skip_id()  # VAE Decode's
    parts.finish_steered(canvas, sampler, FPS)


def wan22_dials(canvas: Canvas) -> None:
    """Set the motion: Wan 2.2 in 4 steps

    One node samples with both experts, and ALG, below, livens the first take. A slow one may be
    continued from its last frame, and played up to twice as fast. No real weights have run this.
    """
    inputs, vae = parts.wan_inputs(canvas, parts.start_image(canvas))
    high, low = parts.wan22_4step_experts(canvas, MODEL)
    sampler = parts.steer(canvas, high, inputs, vae, low_noise_model=low, steps=4, cfg=1, fps=16)
    canvas.skip_id()  # VAE Decode's
    parts.finish_steered(canvas, sampler, fps=16)


WORKFLOWS = [
    miniature_adapter,
    miniature_scout,
    miniature_compare,
    miniature_dials,
    wan22_still_camera,
    wan22_dials,
]
