"""Set the Motion, in KSampler's place and in SamplerCustomAdvanced's."""

import json
from collections.abc import Callable
from dataclasses import asdict, fields
from functools import partial
from typing import Any

from comfy_api.latest import io

from ..filters.ranges import check_choice
from ..media.reports import versioned
from ..sampler.drafts.reader import MAX_FPS
from ..sampler.ksampler import MOST_STEPS, CustomSamplerInputs, KSamplerInputs, Latent
from ..sampler.steering.run import SteeredSampler
from ..sampler.steering.settings import SteeringSettings
from ..sampler.vae import TINY_DECODERS
from .inputs import KEEP_BEST, ON_FAIL, apply_on_fail, on_fail_input, widget_inputs
from .sampler_inputs import dial_inputs, ksampler_inputs
from .status import node_ui

_PURPOSE = (
    "makes the plain take and measures it. If its motion is not what you asked for, it tries "
    "again within max_runs, and gives the nearest whole take. Needs no training."
)
_ALIASES = ["motion amount", "still camera", "more motion", "camera move", "dials"]


class MotionStoneSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        from_image = "From the image-to-video node."
        return io.Schema(
            node_id="MotionStoneSampler",
            display_name="Set the Motion (MotionStone Sampler)",
            category="Unfreeze",
            description=f"In KSampler's place: {_PURPOSE}",
            search_aliases=["Unfreeze", "KSampler", *_ALIASES],
            inputs=[
                io.Model.Input("model", tooltip="With any LoRAs and ALG. For Wan 2.2, high noise."),
                io.Conditioning.Input("positive", tooltip=from_image),
                io.Conditioning.Input(
                    "negative", optional=True, tooltip=f"{from_image} Not needed at cfg 1."
                ),
                *_clip_inputs(),
                *ksampler_inputs(cfg=1.0, seed_tooltip="The plain take's. It decides the others'."),
                *_goal_inputs(),
                io.Model.Input(
                    "low_noise_model", optional=True, tooltip="Wan 2.2's second model, if any."
                ),
                io.Int.Input(
                    "switch_step",
                    default=0,
                    min=0,
                    max=MOST_STEPS,
                    optional=True,
                    advanced=True,
                    tooltip="The steps that run before low_noise_model takes over. 0 is half.",
                ),
                io.Sigmas.Input(
                    "sigmas",
                    optional=True,
                    tooltip="A whole schedule, down to 0, in place of steps and scheduler.",
                ),
                *_option_inputs(),
            ],
            outputs=_outputs(),
            has_intermediate_output=True,
        )

    @classmethod
    def execute(cls, object_motion: float, camera_motion: float, **inputs: Any) -> io.NodeOutput:
        inputs["negative"] = inputs.get("negative") or []
        host = KSamplerInputs(**_pop_fields(KSamplerInputs, inputs))
        if not host.negative and host.cfg != 1:
            raise ValueError(f"cfg {host.cfg:g} needs a `negative`. Wire one, or set cfg to 1.")
        run_host = partial(host.run, sigmas=inputs.pop("sigmas", None))
        return _execute(run_host, object_motion, camera_motion, **inputs)


class MotionStoneSamplerCustom(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionStoneSamplerCustom",
            display_name="Custom Sampler with Motion Dials",
            category="Unfreeze/custom samplers",
            description=f"In SamplerCustomAdvanced's place: {_PURPOSE}",
            search_aliases=["SamplerCustomAdvanced", "guider", *_ALIASES],
            inputs=[
                io.Noise.Input("noise", tooltip="RandomNoise. Its seed decides the other takes'."),
                io.Guider.Input("guider", tooltip="Any guider, with or without a negative."),
                io.Sampler.Input("sampler", tooltip="As on SamplerCustomAdvanced."),
                io.Sigmas.Input("sigmas", tooltip="A whole schedule, down to 0."),
                *_clip_inputs(),
                *_goal_inputs(),
                *_option_inputs(),
            ],
            outputs=_outputs(),
            has_intermediate_output=True,
        )

    @classmethod
    def execute(cls, object_motion: float, camera_motion: float, **inputs: Any) -> io.NodeOutput:
        host = CustomSamplerInputs(**_pop_fields(CustomSamplerInputs, inputs))
        return _execute(host.run, object_motion, camera_motion, host.guider.model_patcher, **inputs)


def _clip_inputs() -> list[io.Input]:
    return [
        io.Latent.Input("latent_image", tooltip="One clip, with or without sound."),
        io.Vae.Input("vae", tooltip="The model's video VAE."),
    ]


def _goal_inputs() -> list[io.Input]:
    rule = "How to read {}_motion. About is within 1 point; any leaves it to the model."
    return dial_inputs() + widget_inputs(
        SteeringSettings,
        object_rule=rule.format("object"),
        camera_rule=rule.format("camera"),
        drafts="The most seeds to try, as far as max_runs allows. The first is your own.",
    )


def _option_inputs() -> list[io.Input]:
    return [
        io.Float.Input(
            "fps",
            default=SteeredSampler.fps,
            min=0.0,
            max=MAX_FPS,
            step=0.01,
            optional=True,
            advanced=True,
            tooltip="The rate that the clip will play at. 0 takes it from the conditioning, or "
            "else uses the model's usual rate.",
        ),
        on_fail_input("on_miss"),
        io.Vae.Input(
            "tiny_vae",
            optional=True,
            tooltip="A tiny decoder for this model, which measures the takes after the first "
            f"faster: {TINY_DECODERS}.",
        ),
        *widget_inputs(
            SteeringSettings,
            camera_move="The way that the camera goes. camera_motion says how fast, and must "
            "allow 3 or more.",
            max_runs="The most that it may cost, in plain runs. A take that is on target costs 1.",
        ),
    ]


def _outputs() -> list[io.Output]:
    return [
        io.Latent.Output(display_name="latent", tooltip="The take that was kept, with any sound."),
        io.Int.Output(display_name="seed", tooltip="The seed of that take."),
        io.Boolean.Output(
            display_name="passed", tooltip="Whether `images` has the motion that you set."
        ),
        io.String.Output(display_name="report", tooltip="Asked, got, done and spent, as JSON."),
        io.Image.Output(display_name="images", tooltip="`latent`, decoded: no VAE Decode needed."),
        io.Latent.Output(display_name="plain_latent", tooltip="The unsteered take, to compare."),
    ]


def _pop_fields(kind: type, inputs: dict[str, Any]) -> dict[str, Any]:
    """Take the inputs that are fields of a dataclass out of `inputs`."""
    return {field.name: inputs.pop(field.name) for field in fields(kind) if field.name in inputs}


def _execute(
    run_host: Callable[..., Latent],
    object_motion: float,
    camera_motion: float,
    model: Any,
    on_miss: str = KEEP_BEST,
    **inputs: Any,
) -> io.NodeOutput:
    check_choice("on_miss", on_miss, ON_FAIL)  # before any sampling
    widgets = _pop_fields(SteeringSettings, inputs)
    sampler = SteeredSampler(SteeringSettings(object_motion, camera_motion, **widgets), **inputs)
    latent, clip = sampler.sample(run_host, model)

    report, summary = clip.report, clip.report.summary()
    kept_latent, frames = (
        apply_on_fail(take, passed=report.passed, on_fail=on_miss, reason=summary)
        for take in (latent, clip.frames)
    )
    as_json = json.dumps(versioned({**asdict(report), "text": report.text()}))
    if clip.preview:
        summary += "\nThe node's preview shows the takes before any reference or repair."
    ui = node_ui(report.text(), clip.preview, report=as_json, summary=summary)
    plain = latent | {"samples": clip.plain_samples}
    return io.NodeOutput(kept_latent, report.seed, report.passed, as_json, frames, plain, ui=ui)
