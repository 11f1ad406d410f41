import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import comfy.model_management
import comfy.utils
import numpy as np
import psutil
import torch
import torch.nn.functional as F
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import Input, InputImpl, Types, io
from torch import Tensor

from ..filters.warp import as_frame, as_planes
from ..media import sound
from ..media.decoding import decode, frame_rate
from ..media.video import read_frames
from ..motion.repair import Asks, repair
from .footage import batch_warning, whole_file
from .status import shown


class MotionRepair(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionRepair",
            display_name="Repair Motion (Trim, Lock, Retime)",
            category="Unfreeze",
            description="Cuts a finished clip's frozen start, locks its drifting camera, or brings "
            "it out of slow motion. Works on any model's video, and needs no download.",
            search_aliases=[
                "stabilize",
                "static camera",
                "camera drift",
                "slow motion",
                "speed up",
                "frozen start",
            ],
            inputs=[
                io.Video.Input("video", tooltip="From Load Video or Create Video."),
                io.Boolean.Input(
                    "trim_frozen",
                    default=True,
                    optional=True,
                    tooltip="Cut a frozen start and end, and close stalls if no jump shows.",
                ),
                io.Boolean.Input(
                    "lock_camera",
                    default=False,
                    optional=True,
                    tooltip="Undo pan, tilt, roll and zoom. It may crop, by a quarter at most.",
                ),
                io.Float.Input(
                    "object_motion",
                    default=0.0,
                    min=0.0,
                    max=10.0,
                    step=0.1,
                    optional=True,
                    tooltip="Change the speed, from half to 2.5 times, until the subject moves "
                    "this much, from 1 to 10. 0 keeps the speed.",
                ),
                io.Custom("INTERP_MODEL").Input(
                    "interp_model",
                    optional=True,
                    tooltip="RIFE or FILM, from Load Frame Interpolation Model, to make the "
                    "in-between frames in place of the built-in flow.",
                ),
            ],
            outputs=[
                io.Video.Output(tooltip="The same video, untouched, if it needed nothing."),
                io.String.Output("report", tooltip="JSON: the scores, and what was done."),
            ],
            has_intermediate_output=True,
        )

    @classmethod
    def validate_inputs(
        cls,
        trim_frozen: bool | None = True,
        lock_camera: bool | None = False,
        object_motion: float | None = 0.0,
    ) -> bool | str:
        """Before any sampling. A wired input is None here, and is checked when it runs."""
        try:
            Asks(
                trim_frozen is not False or object_motion is None,
                lock_camera is not False,
                object_motion or 0,
            )
        except ValueError as error:
            return str(error)
        return True

    @classmethod
    def execute(
        cls,
        video: Input.Video,
        trim_frozen: bool = True,
        lock_camera: bool = False,
        object_motion: float = 0.0,
        interp_model: ModelPatcher | None = None,
    ) -> io.NodeOutput:
        asks = Asks(trim_frozen, lock_camera, object_motion)
        if path := whole_file(video):
            frame_rate(Path(path))  # names what is wrong with a file, as the host's errors do not
        if isinstance(video, InputImpl.VideoFromFile):
            _check_room(video)
        sizes = [pixels.shape[:2] for _, pixels in decode(Path(path))] if path else []
        parts = video.get_components()
        # The host's decoder differs by a level, which can move the score from Measure Motion's.
        as_measured = None
        if path and sizes == [frame.shape[:2] for frame in parts.images]:
            as_measured = (frame for _, frame in read_frames(path))
        bar = comfy.utils.ProgressBar(2 * len(parts.images))

        def watch(frames: Iterable[Tensor]) -> Iterator[Tensor]:
            for frame in frames:
                yield frame
                bar.update(1)

        model = None if interp_model is None else partial(_interpolate, interp_model)
        fps = float(parts.frame_rate)
        images, report = repair(parts.images, fps, asks, model, watch, plan_from=as_measured)
        if report.plan.changes:
            audio = parts.audio and _edited(parts.audio, report.plan.sound_edit)
            repaired = Types.VideoComponents(images, parts.frame_rate, audio)
            video = InputImpl.VideoFromComponents(repaired, bit_depth=video.get_bit_depth())
        data = json.dumps(report.as_dict())
        text = "\n".join(filter(None, [batch_warning(parts.images), report.text()]))
        return io.NodeOutput(video, data, ui=shown(text, report=data))


def _check_room(video: Input.Video) -> None:
    """ComfyUI unpacks a whole file as floats, twice over, and the result is one more."""
    width, height = video.get_dimensions()
    needed = 3 * video.get_duration() * video.get_frame_rate() * width * height * 12
    if needed > (memory := psutil.virtual_memory().total):
        raise ValueError(
            f"This video needs {needed / 1e9:.0f} GB of memory here, and there is "
            f"{memory / 1e9:.0f}. Shorten it with Video Slice, or use the command "
            "`unfreeze repair`, which takes any length."
        )


def _edited(audio: Input.Audio, edit: sound.Edit) -> Input.Audio:
    rate, waveform = int(audio["sample_rate"]), audio["waveform"][0].float().cpu().numpy()
    chunks = sound.edited([waveform], rate, sound.layout_of(len(waveform)), edit)
    return {"waveform": torch.from_numpy(np.hstack(list(chunks)))[None], "sample_rate": rate}


def _interpolate(patcher: ModelPatcher, first: Tensor, second: Tensor, share: float) -> Tensor:
    """The host's own node only makes frames at whole fractions, so this calls its model."""
    network, dtype, (height, width) = patcher.model, patcher.model_dtype(), first.shape[:2]
    needed = network.memory_used_forward((1, *first.shape), dtype)
    comfy.model_management.load_models_gpu([patcher], memory_required=needed)
    align = getattr(network, "pad_align", 1)
    pair = torch.cat([as_planes(first), as_planes(second)])[:, :3].to(patcher.load_device, dtype)
    pair = F.pad(pair, (0, -width % align, 0, -height % align), mode="replicate")
    made = network(pair[:1], pair[1:], timestep=torch.full_like(pair[:1, :1], share))
    return as_frame(made[..., :height, :width]).to(first)
