"""The two repair nodes: one for a VIDEO, and one for IMAGE with AUDIO."""

import json
from typing import Any

from comfy.model_patcher import ModelPatcher
from comfy_api.latest import Input, io
from torch import Tensor

from ..motion.repair import RepairReport, RepairSettings
from ..sampler.host.video import is_plain_file
from .clip_input import batch_warning, check_fps, without_folders
from .inputs import fps_input, validate_fps, widget_inputs
from .repair_job import RepairJob
from .status import node_ui

_ALIASES = [
    "stabilize",
    "static camera",
    "camera drift",
    "camera shake",
    "slow motion",
    "speed up",
    "change fps",
    "frozen start",
    "flash",
    "flicker",
]
_REPORT_TOOLTIP = "JSON: the scores, and what was done."


def _repair_inputs() -> list[io.Input]:
    """What both nodes take after the clip."""
    return [
        *widget_inputs(
            RepairSettings,
            trim_frozen="Cut a frozen start and end, and close stalls if no jump shows.",
            lock_camera="Undo pan, tilt, roll and zoom. It may crop, by a quarter at most.",
            object_motion="A score from 1 to 10, not a factor: the speed changes, from half to "
            "2.5 times, until the subject moves this much. 0 keeps the speed.",
        ),
        io.Custom("INTERP_MODEL").Input(
            "interp_model",
            optional=True,
            tooltip="RIFE or FILM, from Load Frame Interpolation Model, to make the "
            "in-between frames in place of the built-in flow.",
        ),
        *widget_inputs(
            RepairSettings,
            speed="2 plays twice as fast, and 0.5 half as fast.",
            frame_rate="The new frame rate, such as 24 or 29.97. The length stays. "
            "0 keeps the clip's rate.",
            even_pace="Even out a slow start, and jumps of speed between chained clips.",
            smooth_camera="Take out the shake, and keep a pan or a push-in.",
            fix_flashes="Mend flashes, burnt frames, and the joins of chained clips.",
            cut_sound="Let trim_frozen cut under speech and music too.",
        ),
        io.Mask.Input(
            "subject_mask",
            optional=True,
            tooltip="White on the subject, so that the camera is held to the rest. "
            "One mask, or one for each frame.",
        ),
    ]


class MotionRepair(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionRepair",
            display_name="Repair Motion (Trim, Lock, Retime)",
            category="Unfreeze",
            description="Cuts a finished clip's frozen start, locks or smooths its camera, and "
            "changes its speed or frame rate. Works on any model's video, and needs no download.",
            search_aliases=["Unfreeze", *_ALIASES],
            inputs=[
                io.Video.Input("video", tooltip="From Load Video or Create Video."),
                *_repair_inputs(),
            ],
            outputs=[
                io.Video.Output(tooltip="The same video, untouched, if it needed nothing."),
                io.String.Output("report", tooltip=_REPORT_TOOLTIP),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    def validate_inputs(
        cls,
        object_motion: float | None = None,
        speed: float | None = None,
        frame_rate: float | None = None,
    ) -> bool | str:
        return _validate(object_motion=object_motion, speed=speed, frame_rate=frame_rate)

    @classmethod
    @without_folders()
    def execute(
        cls,
        video: Input.Video,
        interp_model: ModelPatcher | None = None,
        subject_mask: Tensor | None = None,
        **widgets: Any,
    ) -> io.NodeOutput:
        job = RepairJob(RepairSettings(**widgets), interp_model, subject_mask)
        if is_plain_file(video):
            video, report, note = job.on_file(video)
        else:
            source = video.get_components()
            video, report = job.on_components(video, source)
            note = batch_warning(source.images)
        return _output(video, report=report, note=note)


class MotionRepairFrames(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionRepairFrames",
            display_name="Repair Frames (Images In, Images Out)",
            category="Unfreeze/frames",
            description="Repair Motion for a batch of images and its sound, as from VAE Decode or "
            "VideoHelperSuite.",
            search_aliases=_ALIASES,
            inputs=[
                io.Image.Input("images", tooltip="The frames of one clip, in order."),
                fps_input(),
                io.Audio.Input("audio", optional=True, tooltip="It is kept in step."),
                *_repair_inputs(),
            ],
            outputs=[
                io.Image.Output("images", tooltip="The same frames, if they needed nothing."),
                io.Float.Output("fps", tooltip="The rate to save them at."),
                io.Audio.Output("audio"),
                io.String.Output("report", tooltip=_REPORT_TOOLTIP),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    def validate_inputs(
        cls,
        fps: float | None = None,
        object_motion: float | None = None,
        speed: float | None = None,
        frame_rate: float | None = None,
    ) -> bool | str:
        if isinstance(problem := validate_fps(fps), str):
            return problem
        return _validate(object_motion=object_motion, speed=speed, frame_rate=frame_rate)

    @classmethod
    def execute(
        cls,
        images: Tensor,
        fps: float,
        audio: Input.Audio | None = None,
        interp_model: ModelPatcher | None = None,
        subject_mask: Tensor | None = None,
        **widgets: Any,
    ) -> io.NodeOutput:
        check_fps(fps)
        job = RepairJob(RepairSettings(**widgets), interp_model, subject_mask)
        repaired, audio, report = job.on_frames(images, fps, audio)
        fps = report.plan.output_fps
        return _output(repaired, fps, audio, report=report, note=batch_warning(images))


def _validate(**widgets: Any) -> bool | str:
    """Runs before any sampling. A wired input is None here, and is checked once it is known."""
    try:
        RepairSettings(**{name: value for name, value in widgets.items() if value is not None})
    except ValueError as error:
        return str(error)
    return True


def _output(*clip: object, report: RepairReport, note: str | None = None) -> io.NodeOutput:
    data = json.dumps(report.as_dict())
    text = "\n".join(filter(None, [note, report.text()]))
    return io.NodeOutput(*clip, data, ui=node_ui(text, report=data))
