"""The two intensities, and the adapter that makes a model follow them."""

from typing import Any

from comfy_api.latest import io

from ..miniature.loader import ADAPTER
from ..motion.embedding import KIND
from ..sampler.adapter import MAX_STRENGTH, apply_adapter
from ..sampler.intensity import with_intensity
from .model_folder import find_weights, list_weights, weights_fingerprint
from .sampler_inputs import dial_inputs
from .status import PatchNode

BUNDLED = "miniature (bundled)"


class MotionStoneAdapter(PatchNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionStoneAdapter",
            display_name="Load Motion Adapter (MotionStone)",
            category="Unfreeze/scout and adapter",
            description="Makes a Wan, LTX or CogVideoX model follow the object and camera motion "
            "that you ask for. It needs an adapter trained for that model.",
            search_aliases=["motion lora", "motion control", "motion strength", "MotionStone"],
            inputs=[
                io.Model.Input("model", tooltip="The model that the adapter was trained for."),
                io.Combo.Input(
                    "adapter_name",
                    options=[*list_weights(KIND), BUNDLED],
                    tooltip="A file in models/motionstone, from `unfreeze train adapter`. The "
                    "bundled one fits only the miniature.",
                ),
                io.Float.Input(
                    "strength",
                    default=1.0,
                    min=0.0,
                    max=MAX_STRENGTH,
                    step=0.05,
                    optional=True,
                    tooltip="Scales the whole adapter. It was trained at 1; 0 is off.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="For the sampler.")],
            not_idempotent=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> Any:
        super().fingerprint_inputs()
        return weights_fingerprint(inputs.get("adapter_name"))

    @classmethod
    def execute(cls, model: Any, adapter_name: str, strength: float = 1.0) -> io.NodeOutput:
        path = ADAPTER if adapter_name == BUNDLED else find_weights(adapter_name)
        return io.NodeOutput(apply_adapter(model, path, strength))


class MotionStoneIntensity(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionStoneIntensity",
            display_name="Motion Target (for Scout or Adapter)",
            category="Unfreeze/scout and adapter",
            description="Asks for how much the subject and the camera move, each from 1 to 10. "
            "The sampler's model needs Seed Scout or Load Motion Adapter on it.",
            search_aliases=["motion amount", "motion strength", "still camera", "motion bucket"],
            inputs=[
                io.Model.Input(
                    "model",
                    optional=True,
                    tooltip="Not needed: each sampler checks its own model.",
                ),
                io.Conditioning.Input(
                    "conditioning", tooltip="The positive. The negative follows it by itself."
                ),
                *dial_inputs(camera=5.0),
            ],
            outputs=[io.Conditioning.Output(tooltip="The positive, with the motion target.")],
        )

    @classmethod
    def execute(
        cls,
        model: Any = None,
        conditioning: Any = (),
        object_motion: float = 5.0,
        camera_motion: float = 5.0,
    ) -> io.NodeOutput:
        return io.NodeOutput(with_intensity(conditioning, object_motion, camera_motion))
