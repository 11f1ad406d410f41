from dataclasses import replace
from functools import partial

import comfy.model_management
import comfy.utils
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import io, ui
from torch import Tensor

from ..motion.estimator import BUNDLED, KIND, load_estimator
from ..motion.meter import Flow, measure
from ..motion.meter.raft import raft_flow
from ..motion.overlay import Overlay
from ..motion.plot import plot
from .inputs import fps_input
from .model_folder import find_weights, list_weights
from .status import NodeStatus

METER = "meter (no weights)"
BUNDLED_ESTIMATOR = "bundled estimator"


class MotionStoneEstimate(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionStoneEstimate",
            display_name="Measure Object and Camera Motion",
            category="Unfreeze",
            description="Scores how much the subject moves and how much the camera does, each "
            "from 1 to 10, and says whether the clip is frozen. Needs no download.",
            search_aliases=[
                "motion score",
                "static video",
                "frozen video",
                "slow motion",
                "only the camera moves",
                "MotionStone",
            ],
            inputs=[
                io.Image.Input("images", tooltip="All the frames of one clip, in order."),
                fps_input(),
                io.Custom("OPTICAL_FLOW").Input(
                    "optical_flow",
                    optional=True,
                    tooltip="RAFT, from Load Optical Flow Model, in place of the built-in flow.",
                ),
                io.Combo.Input(
                    "estimator",
                    options=[METER, BUNDLED_ESTIMATOR, *list_weights(KIND)],
                    default=METER,
                    optional=True,
                    tooltip="What gives the two scores: the meter, or a learned estimator, bundled "
                    "or from models/motionstone. The verdict is always the meter's.",
                ),
            ],
            outputs=[
                io.Float.Output("object_motion", tooltip="1 (still) to 10, on Unfreeze's scale."),
                io.Float.Output("camera_motion", tooltip="1 (still) to 10, on Unfreeze's scale."),
                io.String.Output("report", tooltip="The verdict, the scores and the camera move."),
                io.Image.Output("overlay", tooltip="The clip, with the moving object in pink."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls,
        images: Tensor,
        fps: float,
        optical_flow: ModelPatcher | None = None,
        estimator: str = METER,
    ) -> io.NodeOutput:
        device = comfy.model_management.get_torch_device()
        learned = None
        if estimator != METER:
            path = BUNDLED if estimator == BUNDLED_ESTIMATOR else find_weights(estimator)
            learned = load_estimator(path).to(device)

        bar, overlay = comfy.utils.ProgressBar(2 * len(images)), Overlay()
        flow = None if optical_flow is None else _load_raft(optical_flow)
        motion = measure(
            images, fps, flow=flow, device=device, progress=bar.update_absolute, watcher=overlay
        )
        scores, report = motion, motion.summary()
        if learned:
            subject, camera = learned.score(images, fps, progress=partial(bar.update, 0))
            scores = replace(motion, object_motion=subject, camera_motion=camera)
            report = (
                f"{scores.summary()}\nScores by {estimator}. The verdict and the plot are the "
                f"meter's, which gives {motion.object_motion:.1f} and {motion.camera_motion:.1f}."
            )
        NodeStatus()(report)
        return io.NodeOutput(
            scores.object_motion,
            scores.camera_motion,
            report,
            overlay.draw(images, fps, progress=partial(bar.update, 1)),
            ui=ui.PreviewImage(plot(motion), cls=cls).as_dict() | {"text": [report]},
        )


def _load_raft(patcher: ModelPatcher) -> Flow:
    comfy.model_management.load_model_gpu(patcher)
    return partial(raft_flow, patcher.model)
