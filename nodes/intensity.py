"""The two intensities, and the adapter that makes a model follow them."""

from typing import Any

from comfy_api.latest import io

from ..miniature.loader import ADAPTER
from ..motion.embedding import KIND
from ..motion.scale import HIGHEST, LOWEST
from ..sampler.adapter import MAX_STRENGTH, apply_adapter
from ..sampler.intensity import with_intensity
from .model_folder import find_weights, list_weights
from .status import NodeStatus
from .wiring import check_model_goes_on

BUNDLED = "miniature (bundled)"


class MotionStoneAdapter(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionStoneAdapter",
            display_name="Load Motion Adapter (MotionStone)",
            category="Unfreeze",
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
                    tooltip="Scales the whole adapter. The intensities are true at 1; 0 is off.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="For both MotionStoneIntensity and the sampler.")],
            not_idempotent=True,  # Cached by node id, so that reports reach the right node.
        )

    @classmethod
    def execute(cls, model: Any, adapter_name: str, strength: float = 1.0) -> io.NodeOutput:
        path = ADAPTER if adapter_name == BUNDLED else find_weights(adapter_name)
        return io.NodeOutput(apply_adapter(model, path, strength, NodeStatus()))


def _dial(name: str, tooltip: str) -> io.Input:
    return io.Float.Input(name, default=5.0, min=LOWEST, max=HIGHEST, step=0.1, tooltip=tooltip)


class MotionStoneIntensity(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionStoneIntensity",
            display_name="Set Object and Camera Motion (MotionStone)",
            category="Unfreeze",
            description="Asks for how much the subject and the camera move, each from 1 to 10. "
            "The model needs Find the Seed That Moves or Load Motion Adapter on it.",
            search_aliases=["motion amount", "motion strength", "still camera", "motion bucket"],
            inputs=[
                io.Model.Input(
                    "model",
                    tooltip="The model that goes to the sampler, to check that it honours "
                    "intensities.",
                ),
                io.Conditioning.Input(
                    "conditioning", tooltip="The positive. The negative follows it by itself."
                ),
                _dial("object_motion", "How fast the subject moves: 1 still, 5 typical, 10 fast."),
                _dial("camera_motion", "How fast the camera moves: 1 still, 5 typical, 10 fast."),
            ],
            outputs=[io.Conditioning.Output(tooltip="The positive, with the two intensities.")],
            hidden=[io.Hidden.prompt, io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls, model: Any, conditioning: Any, object_motion: float, camera_motion: float
    ) -> io.NodeOutput:
        asked = with_intensity(model, conditioning, object_motion, camera_motion)
        if cls.hidden:  # A script that calls the node has no graph.
            check_model_goes_on(cls.hidden.prompt, cls.hidden.unique_id)
        return io.NodeOutput(asked)
