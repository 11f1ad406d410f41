"""The Compare Motion node."""

from pathlib import Path
from uuid import uuid4

import comfy.utils
import folder_paths
from comfy_api.latest import io, ui
from torch import Tensor

from ..media.captions import Tile, caption_grid, resize
from ..media.fonts import undrawable
from ..media.video import write_video
from ..motion.frames import ClipError
from ..motion.meter import Measurement
from .clip_input import BATCH_CAPTION, batch_warning, measure_frames
from .inputs import fps_input, validate_fps
from .status import node_ui

_PREVIEW_SIDE = 1024  # pixels on the long side, at most
_MAX_HEADING_CHARS = 80
_MISSING_FONT_NOTE = (
    "The picture says {} for this label, since no font on this computer has all its letters. "
    "Install Noto Sans CJK or DejaVu Sans, or change the label."
)


class MotionCompare(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionCompare",
            display_name="Compare Motion Side by Side",
            category="Unfreeze/inspect",
            description="Puts two clips side by side, captioned with their motion scores.",
            search_aliases=["before and after", "A/B", "with and without", "compare videos"],
            is_output_node=True,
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
    def validate_inputs(cls, fps: float | None = None) -> bool | str:
        return validate_fps(fps)

    @classmethod
    def execute(
        cls, images_a: Tensor, images_b: Tensor, fps: float, label_a: str = "A", label_b: str = "B"
    ) -> io.NodeOutput:
        bar = comfy.utils.ProgressBar(len(images_a) + len(images_b))
        a = _measure("images_a", images_a, fps, bar)
        b = _measure("images_b", images_b, fps, bar)
        difference = (
            f"{label_b} against {label_a}: "
            f"object motion {round(b.object_motion, 1) - round(a.object_motion, 1):+.1f}, "
            f"camera motion {round(b.camera_motion, 1) - round(a.camera_motion, 1):+.1f}"
        )
        if images_a.shape == images_b.shape and images_a.equal(images_b):
            difference = "The clips are identical. Check that each comes from its own sampler."
        sides = (("A", label_a, images_a, a), ("B", label_b, images_b, b))
        tiles, sections = [], []
        for letter, label, images, motion in sides:
            heading, note = " ".join(label.split())[:_MAX_HEADING_CHARS], None
            if undrawable(heading):
                heading, note = letter, _MISSING_FONT_NOTE.format(letter)
            warning = batch_warning(images)
            caption = BATCH_CAPTION if warning else _score_caption(motion)
            tiles.append(Tile(images, f"{heading}\n{caption}"))
            lines = [label, warning, motion.summary(), note]
            sections.append("\n".join(filter(None, lines)))
        report = "\n\n".join([*sections, f"{difference}\nScored at {fps:g} fps."])
        grid = caption_grid([tiles])
        return io.NodeOutput(grid, report, ui=node_ui(report, [_save_preview(grid, fps)]))


def _save_preview(grid: Tensor, fps: float) -> dict[str, str]:
    factor = min(1, _PREVIEW_SIDE / max(grid.shape[1:3]))
    height, width = (round(side * factor) for side in grid.shape[1:3])
    name = f"unfreeze_{uuid4().hex}.mp4"
    frames = (resize(frame, height, width) for frame in grid)
    write_video(Path(folder_paths.get_temp_directory(), name), frames, fps)
    return dict(ui.SavedResult(name, "", io.FolderType.temp))


def _measure(name: str, images: Tensor, fps: float, bar: comfy.utils.ProgressBar) -> Measurement:
    try:
        return measure_frames(images, fps, bar)
    except ClipError as error:
        raise ClipError(f"{name}: {error}") from error


def _score_caption(motion: Measurement) -> str:
    scores = f"object {motion.object_motion:.1f}, camera {motion.camera_motion:.1f}"
    return f"{scores}\n{motion.short_headline()}"
