"""Inputs of the nodes that sample, or that ask a sampler for motion."""

import comfy.samplers
from comfy_api.latest import io

from ..sampler.ksampler import MOST_STEPS
from ..sampler.steering.settings import SteeringSettings
from .inputs import widget_input

_AS_ON_KSAMPLER = "As on KSampler."


def ksampler_inputs(*, cfg: float, seed_tooltip: str) -> list[io.Input]:
    """KSampler's widgets, from `seed` to `scheduler`."""
    return [
        io.Int.Input(
            "seed",
            default=0,
            min=0,
            max=2**64 - 1,
            control_after_generate=True,
            tooltip=seed_tooltip,
        ),
        io.Int.Input("steps", default=20, min=1, max=MOST_STEPS, tooltip=_AS_ON_KSAMPLER),
        io.Float.Input(
            "cfg",
            default=cfg,
            min=0.0,
            max=100.0,
            step=0.1,
            round=0.01,
            tooltip=f"{_AS_ON_KSAMPLER} 1 for a distilled model.",
        ),
        io.Combo.Input(
            "sampler_name", options=comfy.samplers.SAMPLER_NAMES, tooltip=_AS_ON_KSAMPLER
        ),
        io.Combo.Input(
            "scheduler", options=comfy.samplers.SCHEDULER_NAMES, tooltip=_AS_ON_KSAMPLER
        ),
    ]


def dial_inputs(*, camera: float = SteeringSettings.camera_motion) -> list[io.Input]:
    tooltip = "How fast the {} moves: 1 still, 3.5 typical, 10 fast."
    return [
        widget_input(SteeringSettings, "object_motion", tooltip.format("subject")),
        widget_input(SteeringSettings, "camera_motion", tooltip.format("camera"), default=camera),
    ]
