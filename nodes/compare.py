import comfy.model_management
import comfy.utils
from comfy_api.latest import io
from torch import Tensor

from ..media.captions import Tile, caption_grid
from ..motion.frames import ClipError
from ..motion.meter import Measurement, measure
from .inputs import fps_input
from .status import NodeStatus


class MotionCompare(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionCompare",
            display_name="Compare Motion Side by Side",
            category="Unfreeze",
            description="Puts two clips side by side, captioned with their motion scores.",
            search_aliases=["before and after", "A/B", "with and without", "compare videos"],
            inputs=[
                io.Image.Input("images_a", tooltip="The frames of the clip on the left."),
                io.Image.Input("images_b", tooltip="The frames of the clip on the right."),
                fps_input(),
                io.String.Input(
                    "label_a", default="A", optional=True, tooltip="The heading on the left."
                ),
                io.String.Input(
                    "label_b", default="B", optional=True, tooltip="The heading on the right."
                ),
            ],
            outputs=[
                io.Image.Output("images", tooltip="Both clips as one. Wire it to Create Video."),
                io.String.Output("report", tooltip="Both clips' scores, and the difference."),
            ],
        )

    @classmethod
    def execute(
        cls, images_a: Tensor, images_b: Tensor, fps: float, label_a: str = "A", label_b: str = "B"
    ) -> io.NodeOutput:
        bar = comfy.utils.ProgressBar(len(images_a) + len(images_b))
        a = _measure("images_a", images_a, fps, bar)
        b = _measure("images_b", images_b, fps, bar)
        tiles = [Tile(images_a, _caption(label_a, a)), Tile(images_b, _caption(label_b, b))]
        difference = (
            f"{label_b} against {label_a}: "
            f"object motion {round(b.object_motion - a.object_motion, 1) or 0:+.1f}, "
            f"camera motion {round(b.camera_motion - a.camera_motion, 1) or 0:+.1f}"
        )
        if images_a.shape == images_b.shape and images_a.equal(images_b):
            difference = "The clips are identical. Check that each comes from its own sampler."
        report = f"{label_a}\n{a.summary()}\n\n{label_b}\n{b.summary()}\n\n{difference}"
        NodeStatus()(difference)
        return io.NodeOutput(caption_grid([tiles]), report, ui={"text": [report]})


def _measure(name: str, images: Tensor, fps: float, bar: comfy.utils.ProgressBar) -> Measurement:
    device = comfy.model_management.get_torch_device()
    try:
        return measure(images, fps, device=device, progress=lambda _: bar.update(1))
    except ClipError as error:
        raise ClipError(f"{name}: {error}") from error


def _caption(label: str, motion: Measurement) -> str:
    scores = f"object {motion.object_motion:.1f}, camera {motion.camera_motion:.1f}"
    verdict = "unreliable" if motion.verdict == "unreliable" else motion.headline()
    return f"{' '.join(label.split())[:80]}\n{scores}\n{verdict}"
