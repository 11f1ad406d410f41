"""The DyMoS patch."""

from typing import Any

from comfy_api.latest import io

from ..sampler.dymos.patch import patch_model
from ..sampler.dymos.settings import DyMoSSettings
from .inputs import whole_sigmas_input, widget_inputs
from .status import PatchNode


class DyMoSPatchModel(PatchNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DyMoSPatchModel",
            display_name="Livelier or Calmer (DyMoS)",
            category="Unfreeze",
            description="Gets more or less motion from an image-to-video model, by changing how "
            "much its first steps attend to the first frame. It needs no negative and no extra "
            "pass. Put it on the MODEL wire of any sampler.",
            search_aliases=[
                "Unfreeze",
                "DyMoS",
                "more motion",
                "less motion",
                "static video",
                "frozen video",
            ],
            inputs=[
                io.Model.Input("model", tooltip="An image-to-video model."),
                *widget_inputs(
                    DyMoSSettings,
                    strength="Above 0 for more motion, under 0 for less, and 0 is off. The paper "
                    "uses 0.6 for Wan 2.2, 0.8 for CogVideoX, and 1 for Wan 2.1 and HunyuanVideo "
                    "1.5.",
                    duration="The share of all steps in which it acts, from the first, rounded up "
                    "to whole steps. The paper uses 0.2 to 0.25.",
                ),
                whole_sigmas_input(),
            ],
            outputs=[io.Model.Output(tooltip="The model with DyMoS, for your sampler or guider.")],
            not_idempotent=True,  # See PatchNode.
        )

    @classmethod
    def execute(cls, model: Any, **settings: Any) -> io.NodeOutput:
        return io.NodeOutput(patch_model(model, DyMoSSettings(**settings)))
