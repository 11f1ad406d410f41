"""The Repair Motion node."""

import json
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import comfy.model_management
import comfy.utils
import folder_paths
import numpy as np
import psutil
import torch
import torch.nn.functional as F
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import Input, InputImpl, Types, io
from torch import Tensor

from ..media.audio import AudioEdit, apply_edit, default_layout
from ..motion.repair import RepairSettings, repair, repair_file
from ..motion.vision.warp import as_frame, as_planes
from ..sampler.host.video import unedited_file
from .clip_input import batch_warning
from .inputs import fps_input, widget_input
from .status import node_ui

# Three float32 RGB copies: ComfyUI's decoder holds two at its peak, and the result is the third.
_BYTES_PER_PIXEL = 3 * 3 * 4
_ALIASES = ["stabilize", "static camera", "camera drift", "slow motion", "speed up", "frozen start"]
_ALIASES += ["change fps", "frame rate", "flash"]
_REPORT_TOOLTIP = "JSON: the scores, and what was done."


def _repair_inputs() -> list[io.Input]:
    """What both nodes take after the clip."""
    setting = partial(widget_input, RepairSettings)
    return [
        setting("trim_frozen", "Cut a frozen start and end, and close stalls if no jump shows."),
        setting("lock_camera", "Undo pan, tilt, roll and zoom. It may crop, by a quarter at most."),
        setting(
            "object_motion",
            "A score from 1 to 10, not a factor: the speed changes, from half to 2.5 times, "
            "until the subject moves this much. 0 keeps the speed.",
            step=0.1,
        ),
        io.Custom("INTERP_MODEL").Input(
            "interp_model",
            optional=True,
            tooltip="RIFE or FILM, from Load Frame Interpolation Model, to make the "
            "in-between frames in place of the built-in flow.",
        ),
        setting("speed", "2 plays twice as fast, and 0.5 half as fast.", step=0.05, round=0.001),
        setting(
            "frame_rate",
            "The new frame rate, such as 24 or 29.97. The length stays. 0 keeps the clip's rate.",
            step=1,
            round=0.001,
        ),
        setting("even_pace", "Even out a slow start, and jumps of speed between chained clips."),
        setting("smooth_camera", "Take out the shake, and keep a pan or a push-in."),
        setting("fix_flashes", "Mend flashes, burnt frames, and the joins of chained clips."),
        setting("cut_sound", "Let trim_frozen cut under speech and music too.", advanced=True),
        io.Mask.Input(
            "subject_mask",
            optional=True,
            tooltip="White on the subject, so that the camera is held to the rest. "
            "One mask, or one for each frame.",
        ),
    ]


class _RepairNode(io.ComfyNode):
    @classmethod
    def validate_inputs(
        cls,
        object_motion: float | None = None,
        speed: float | None = None,
        frame_rate: float | None = None,
    ) -> bool | str:
        """Runs before any sampling. A wired input is None here, and is checked when it is known."""
        typed = {"object_motion": object_motion, "speed": speed, "frame_rate": frame_rate}
        known: dict[str, Any] = {name: value for name, value in typed.items() if value is not None}
        try:
            RepairSettings(**known)
        except ValueError as error:
            return str(error)
        return True


class MotionRepairFrames(_RepairNode):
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
    def execute(
        cls,
        images: Tensor,
        fps: float,
        audio: Input.Audio | None = None,
        interp_model: ModelPatcher | None = None,
        subject_mask: Tensor | None = None,
        **widgets: Any,
    ) -> io.NodeOutput:
        interpolator = None if interp_model is None else partial(_interpolate, interp_model)
        images, report = repair(images, fps, RepairSettings(**widgets), interpolator)
        if audio and report.plan.changes:
            audio = _edit_audio(audio, report.plan.audio_edit)
        data = json.dumps(report.as_dict())
        return io.NodeOutput(images, fps, audio, data, ui=node_ui(report.text(), report=data))


class MotionRepair(_RepairNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionRepair",
            display_name="Repair Motion (Trim, Lock, Retime)",
            category="Unfreeze",
            description="Cuts a finished clip's frozen start, locks or smooths its camera, and "
            "changes its speed or frame rate. Works on any model's video, and needs no download.",
            search_aliases=_ALIASES,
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
    def execute(
        cls,
        video: Input.Video,
        interp_model: ModelPatcher | None = None,
        subject_mask: Tensor | None = None,
        **widgets: Any,
    ) -> io.NodeOutput:
        settings = RepairSettings(**widgets)
        interpolator = None if interp_model is None else partial(_interpolate, interp_model)
        progress = comfy.utils.ProgressBar(1).update_absolute
        warning = None
        if path := unedited_file(video):
            # The command's own path. Save Video copies an MP4's streams without encoding again.
            stem = Path(folder_paths.get_temp_directory(), f"unfreeze_{uuid4().hex}")
            new_path, report = repair_file(
                Path(path), stem, settings, interpolator, progress, suffix=".mp4"
            )
            if new_path:
                video = InputImpl.VideoFromFile(str(new_path))
        else:
            if isinstance(video, InputImpl.VideoFromFile):
                _check_fits_in_memory(video)
            source = video.get_components()
            warning = batch_warning(source.images)
            fps = float(source.frame_rate)
            images, report = repair(source.images, fps, settings, interpolator, progress)
            if report.plan.changes:
                audio = _edit_audio(source.audio, report.plan.audio_edit) if source.audio else None
                repaired = Types.VideoComponents(images, source.frame_rate, audio)
                video = InputImpl.VideoFromComponents(repaired, bit_depth=video.get_bit_depth())
        data = json.dumps(report.as_dict())
        text = "\n".join(filter(None, [warning, report.text()]))
        return io.NodeOutput(video, data, ui=node_ui(text, report=data))


def _check_fits_in_memory(video: Input.Video) -> None:
    """For a trimmed file, which only ComfyUI can decode, and only as a whole."""
    width, height = video.get_dimensions()
    needed = video.get_duration() * video.get_frame_rate() * width * height * _BYTES_PER_PIXEL
    if needed > (memory := psutil.virtual_memory().total):
        raise ValueError(
            f"This video needs {needed / 1e9:.0f} GB of memory here, and there is "
            f"{memory / 1e9:.0f}. Trim it shorter, or wire it straight from Load Video, which "
            "works at any length."
        )


def _edit_audio(audio: Input.Audio, edit: AudioEdit) -> Input.Audio:
    rate, waveform = int(audio["sample_rate"]), audio["waveform"][0].float().cpu().numpy()
    chunks = apply_edit([waveform], rate, default_layout(len(waveform)), edit)
    return {"waveform": torch.from_numpy(np.hstack(list(chunks)))[None], "sample_rate": rate}


def _interpolate(patcher: ModelPatcher, first: Tensor, second: Tensor, timestep: float) -> Tensor:
    """Run RIFE or FILM directly, since ComfyUI's node only multiplies the rate by an integer."""
    network, dtype, (height, width) = patcher.model, patcher.model_dtype(), first.shape[:2]
    needed = network.memory_used_forward((1, *first.shape), dtype)
    comfy.model_management.load_models_gpu([patcher], memory_required=needed)
    align = getattr(network, "pad_align", 1)
    pair = torch.cat([as_planes(first), as_planes(second)])[:, :3].to(patcher.load_device, dtype)
    pair = F.pad(pair, (0, -width % align, 0, -height % align), mode="replicate")
    frame = network(pair[:1], pair[1:], timestep=torch.full_like(pair[:1, :1], timestep))
    return as_frame(frame[..., :height, :width]).to(first)
