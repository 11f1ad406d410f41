"""The workflows that ask for intensities, and the miniature's. Docstrings are the notes."""

from ...miniature.network import FPS, FRAMES, SIZE
from . import parts
from .canvas import INPUTS, MOTION, SAMPLING, Canvas, Json, Node

_MINIATURE_SAMPLER: Json = {"steps": 20, "cfg": 1, "sampler_name": "euler"}


def _miniature(canvas: Canvas, *, adapter: bool) -> tuple[Node, Json]:
    miniature = canvas.add(INPUTS, "UnfreezeMiniature", adapter=adapter)
    start = canvas.add(
        INPUTS,
        "WanImageToVideo",
        **{"vae": miniature[1], "positive": miniature[2], "negative": miniature[3]},
        **{"start_image": miniature[4], "width": SIZE, "height": SIZE, "length": FRAMES},
    )
    return miniature, parts.conditions(start)


def _ask(canvas: Canvas, model: Node, inputs: Json, subject: float, camera: float) -> Json:
    asked = canvas.add(
        SAMPLING,
        "MotionStoneIntensity",
        model=model,
        conditioning=inputs["positive"],
        object_motion=subject,
        camera_motion=camera,
    )
    return inputs | {"positive": asked}


def miniature_adapter(canvas: Canvas) -> None:
    """The miniature: two motion intensities

    This runs as it is, on any computer, with no download. Set `object_motion` and
    `camera_motion` from 1 to 10 and press Run: the meter shows what came out, on the same scale.

    The miniature is a tiny Wan model that knows only balls over lagoons, and its adapter makes it
    follow them. No adapter for a real model ships: train one with `unfreeze train adapter`,
    or use the scout, which needs none.
    """
    miniature, inputs = _miniature(canvas, adapter=True)
    inputs = _ask(canvas, miniature, inputs, subject=8, camera=5)
    latent = parts.sample(canvas, miniature, inputs, **_MINIATURE_SAMPLER)
    parts.save_and_measure(canvas, parts.decode(canvas, latent, miniature[1]), FPS)


def miniature_scout(canvas: Canvas) -> None:
    """The miniature: intensities with no adapter

    This runs as it is, on any computer, with no download. Set `object_motion` and
    `camera_motion` from 1 to 10 and press Run. The scout drafts up to 7 seeds, shows them with
    their scores, and finishes the nearest. It chooses among what the model offers, and says so
    when no draft came near.

    The miniature is a tiny Wan model that knows only balls over lagoons. The scout works in the
    same way on real models.
    """
    miniature, inputs = _miniature(canvas, adapter=False)
    scout = canvas.add(SAMPLING, "MotionStoneScout", model=miniature, vae=miniature[1], fps=FPS)
    inputs = _ask(canvas, scout, inputs, subject=9, camera=4)
    latent = parts.sample(canvas, scout, inputs, **_MINIATURE_SAMPLER)
    parts.save_and_measure(canvas, parts.decode(canvas, latent, miniature[1]), FPS)


def miniature_compare(canvas: Canvas) -> None:
    """The miniature: with and without ALG

    This runs as it is, on any computer, with no download. It makes two clips from one seed, and
    puts them side by side with their scores.

    It shows the wiring and the reports. The miniature is a tiny Wan model that knows only balls
    over lagoons, so what ALG does to it is no evidence about real models.
    """
    miniature, inputs = _miniature(canvas, adapter=False)
    patched = canvas.add(SAMPLING, "ALGPatchModel", model=miniature, duration=0.2)
    seed = canvas.add(SAMPLING, "PrimitiveInt", "Seed", value=parts.SEED)
    stock, with_alg = (
        parts.sample(canvas, model, inputs, title, seed=seed, **_MINIATURE_SAMPLER)
        for title, model in (("CFG", miniature), ("ALG", patched))
    )
    parts.compare(canvas, stock, with_alg, miniature[1], FPS)


def wan22_still_camera(canvas: Canvas) -> None:
    """Wan 2.2 14B: more subject motion, still camera

    ALG brings more motion, and the scout looks for a seed that puts it in the subject: it drafts
    the first steps of up to 7 seeds, and finishes the one nearest to object motion 7 and camera
    motion 1. It chooses among what the model offers, so ask for a still camera in the prompt too.
    Sampling has ComfyUI's settings for this model: 20 steps at cfg 3.5.
    """
    prompt = f"{parts.PROMPT} The camera is fixed on a tripod."
    inputs, vae = parts.wan_inputs(canvas, parts.start_image(canvas), prompt)
    high, low = parts.with_alg(canvas, *parts.wan22_experts(canvas), delay=0.04)
    scout = canvas.add(MOTION, "MotionStoneScout", model=high, vae=vae, fps=16)
    inputs = _ask(canvas, scout, inputs, subject=7, camera=1)
    latent = parts.sample_experts(canvas, [scout, low], inputs, steps=20, cfg=3.5)
    parts.save_and_measure(canvas, parts.decode(canvas, latent, vae), fps=16)


WORKFLOWS = [miniature_adapter, miniature_scout, miniature_compare, wan22_still_camera]
