"""MotionStoneSampler: a KSampler that steers a stock model to asked object and camera motion."""

import json
from dataclasses import asdict
from typing import Any

from comfy_api.latest import io

from ..filters.ranges import check_choice, widgets_of
from ..media.reports import versioned
from ..sampler.drafts.reader import MAX_FPS
from ..sampler.steering.run import SteeredSampler
from ..sampler.steering.settings import SteeringSettings
from ..sampler.vae import TINY_DECODERS
from .inputs import KEEP_BEST, ON_FAIL, apply_on_fail, on_fail_input, widget_input
from .sampler_inputs import MOST_STEPS, dial_inputs, ksampler_inputs
from .status import node_ui


def _rule_input(axis: str) -> io.Input:
    tooltip = f"How to read {axis}_motion. About is within 1 point; any leaves it to the model."
    return widget_input(SteeringSettings, f"{axis}_rule", tooltip)


class MotionStoneSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionStoneSampler",
            display_name="Set the Motion (MotionStone Sampler)",
            category="Unfreeze",
            description="In KSampler's place: steers the clip to the object and camera motion that "
            "you ask for, and measures what came out. Needs no training.",
            search_aliases=["KSampler", "motion amount", "still camera", "more motion", "dials"],
            inputs=[
                io.Model.Input("model", tooltip="With any LoRAs and ALG. For Wan 2.2, high noise."),
                io.Conditioning.Input("positive", tooltip="From the image-to-video node."),
                io.Conditioning.Input("negative", tooltip="From the image-to-video node."),
                io.Latent.Input("latent_image", tooltip="One clip, with or without sound."),
                io.Vae.Input("vae", tooltip="The model's video VAE, to measure and correct with."),
                *ksampler_inputs(
                    cfg=1.0, seed_tooltip="The first draft's. It decides the others'."
                ),
                *dial_inputs(),
                _rule_input("object"),
                _rule_input("camera"),
                widget_input(
                    SteeringSettings,
                    "drafts",
                    "The most seeds to try. Another is tried only when the subject is too "
                    "slow to be sped up, or the clip has a cut.",
                ),
                io.Model.Input(
                    "low_noise_model", optional=True, tooltip="Wan 2.2's second model, if any."
                ),
                io.Int.Input(
                    "switch_step",
                    default=SteeredSampler.switch_step,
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
                io.Float.Input(
                    "fps",
                    default=SteeredSampler.fps,
                    min=0.0,
                    max=MAX_FPS,
                    step=0.01,
                    optional=True,
                    advanced=True,
                    tooltip="The rate that the clip will play at. 0 takes it from the "
                    "conditioning, or else uses the model's usual rate.",
                ),
                on_fail_input("on_miss"),
                io.Vae.Input(
                    "tiny_vae",
                    optional=True,
                    tooltip="A tiny decoder for this model, which makes measuring faster: "
                    f"{TINY_DECODERS}.",
                ),
            ],
            outputs=[
                io.Latent.Output(display_name="latent", tooltip="For VAE Decode."),
                io.Int.Output(display_name="seed", tooltip="The seed of the chosen draft."),
                io.Boolean.Output(
                    display_name="passed", tooltip="Whether the finished clip meets both rules."
                ),
                io.String.Output(display_name="report", tooltip="Asked, got and spent, as JSON."),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    def execute(
        cls, object_motion: float, camera_motion: float, on_miss: str = KEEP_BEST, **inputs: Any
    ) -> io.NodeOutput:
        check_choice("on_miss", on_miss, ON_FAIL)  # before any sampling
        asked = {name: inputs.pop(name) for name in widgets_of(SteeringSettings) if name in inputs}
        settings = SteeringSettings(object_motion, camera_motion, **asked)
        sampler = SteeredSampler(ask=settings.dials, drafts=settings.drafts, **inputs)
        latent, report, preview = sampler.sample()
        as_json = json.dumps(versioned({**asdict(report), "text": report.text()}))
        summary = report.summary()
        if preview:
            summary += "\nThe drafts, best first, before steering:"
        return io.NodeOutput(
            apply_on_fail(latent, passed=report.passed, on_fail=on_miss, reason=report.summary()),
            report.seed,
            report.passed,
            as_json,
            ui=node_ui(report.text(), preview, report=as_json, summary=summary),
        )
