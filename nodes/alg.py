"""The ALG patch and the guider, which is a CFG guider over the patched model."""

from typing import Any

import comfy.samplers
from comfy_api.latest import io

from ..filters.lowpass import DownUp, LowPass
from ..filters.ranges import check_range
from ..sampler.alg.patch import patch_model
from ..sampler.alg.settings import ALGSettings
from .filters import FilterType
from .inputs import whole_sigmas_input, widget_inputs
from .status import PatchNode

MAX_CFG = 100.0


def _settings_inputs() -> list[io.Input]:
    return [
        *widget_inputs(
            ALGSettings,
            duration="The share of all steps that see the blurred start image, rounded up to whole "
            "steps. The paper uses 0.1 or 0.2; 0 turns ALG off.",
            delay="The share of all steps that see the sharp image first. It shifts the window "
            "and does not shorten it. The paper uses 0.04 for Wan 2.2, else 0.",
            mode="full: the paper's method, one extra pass a filtered step (two at cfg 1). "
            "fast: close to it, with fewer extra passes. filtered_only: no extra pass, "
            "and nothing holds the video to the sharp image in those steps.",
            shape="The blur over the window. step: constant, as in the paper. linear and "
            "exponential: fading out.",
            restore_first_frame="When denoising has ended, make the first frame the start image "
            "again. For Wan, HunyuanVideo v1 and 1.5, and CogVideoX; other models hold that frame "
            "themselves.",
        ),
        FilterType.Input(
            "filter",
            optional=True,
            tooltip="How to blur. Without it: down and up by a factor of 2.5.",
        ),
        whole_sigmas_input(),
        *widget_inputs(
            ALGSettings,
            strength="How blurred the start image is in the first steps. 0 is off, 1 is the "
            "paper's blur, and 2 is one 2.5 times as wide. Raise it for more motion, lower it for "
            "more likeness. Values other than 1 are ours, and untested on real weights.",
        ),
    ]


def _with_alg(model: Any, filter: LowPass | None = None, **settings: Any) -> Any:
    return patch_model(model, ALGSettings(filter=filter or DownUp(), **settings))


class ALGPatchModel(PatchNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ALGPatchModel",
            display_name="More Motion (ALG)",
            category="Unfreeze",
            description="Gets more motion from an image-to-video model by steering its first "
            "steps with a blurred start image. Put it on the MODEL wire of any sampler.",
            search_aliases=["Unfreeze", "ALG", "static video", "slow motion", "frozen video"],
            inputs=[
                io.Model.Input("model", tooltip="An image-to-video model."),
                *_settings_inputs(),
            ],
            outputs=[io.Model.Output(tooltip="The model with ALG, for your sampler or guider.")],
            not_idempotent=True,
        )

    @classmethod
    def execute(cls, model: Any, **settings: Any) -> io.NodeOutput:
        return io.NodeOutput(_with_alg(model, **settings))


class ALGGuider(PatchNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ALGGuider",
            display_name="ALG Guider (for Custom Samplers)",
            category="Unfreeze/custom samplers",
            description="CFGGuider with ALG built in, for SamplerCustomAdvanced.",
            search_aliases=["ALG", "CFGGuider", "low-pass guidance"],
            inputs=[
                io.Model.Input("model", tooltip="An image-to-video model."),
                io.Conditioning.Input("positive", tooltip="From the image-to-video node."),
                io.Conditioning.Input("negative", tooltip="From the image-to-video node."),
                io.Float.Input(
                    "cfg",
                    default=5.0,
                    min=0.0,
                    max=MAX_CFG,
                    step=0.1,
                    round=0.01,
                    tooltip="The guidance scale, as you would set it without ALG.",
                ),
                *_settings_inputs(),
            ],
            outputs=[io.Guider.Output(tooltip="For SamplerCustomAdvanced.")],
            not_idempotent=True,
        )

    @classmethod
    def execute(
        cls, model: Any, positive: Any, negative: Any, cfg: float, **settings: Any
    ) -> io.NodeOutput:
        check_range("cfg", cfg, 0, MAX_CFG)
        guider = comfy.samplers.CFGGuider(_with_alg(model, **settings))
        guider.set_conds(positive, negative)
        guider.set_cfg(cfg)
        return io.NodeOutput(guider)
