"""The Measure Motion node."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import get_args

import comfy.model_management
import comfy.utils
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import Input, io, ui
from comfy_execution.graph_utils import ExecutionBlocker
from torch import Tensor

from ..media.reports import versioned
from ..motion.estimator import BUNDLED, KIND, load_estimator
from ..motion.frames import TimedFrame
from ..motion.meter import Flow, Measurement, SpeedMap, measure_stream
from ..motion.meter.measurement import Verdict
from ..motion.plot import plot
from ..motion.scale import camera_intensity, object_intensity
from ..motion.tint import tint_motion
from ..sampler.host.graph import output_is_wired
from ..sampler.host.memory import clean_up
from .clip_input import (
    BATCH_CAPTION,
    batch_warning,
    clip_from_inputs,
    with_progress,
    without_folders,
)
from .inputs import fps_input, mask_inputs, validate_fps
from .model_folder import find_weights, list_weights, weights_fingerprint
from .status import node_ui

METER = "meter (no weights)"
BUNDLED_ESTIMATOR = "bundled estimator"

_OVERLAY_OUTPUT = 3  # index among the outputs
_NO_OVERLAY = ExecutionBlocker("The overlay was not drawn. Wire it straight from its node.")
_UNWIRED = object()  # a default other than None, which is what validation gets for a wired input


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
                "Unfreeze",
                "motion score",
                "static video",
                "frozen video",
                "slow motion",
                "only the camera moves",
                "MotionStone",
            ],
            inputs=[
                io.Image.Input(
                    "images", optional=True, tooltip="All the frames of one clip, in order."
                ),
                fps_input(optional=True),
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
                io.Video.Input(
                    "video",
                    optional=True,
                    tooltip="In place of images and fps. It is scored at its own rate.",
                ),
                *mask_inputs(),
            ],
            outputs=[
                io.Float.Output("object_motion", tooltip="1 (still) to 10, on Unfreeze's scale."),
                io.Float.Output("camera_motion", tooltip="1 (still) to 10, on Unfreeze's scale."),
                io.String.Output("report", tooltip="The verdict, the scores and the camera move."),
                io.Image.Output("overlay", tooltip="The clip, with the moving object in pink."),
                io.String.Output("verdict", tooltip=f"One of: {', '.join(get_args(Verdict))}."),
                io.String.Output("data", tooltip="Everything that was measured, as JSON."),
            ],
            is_output_node=True,
        )

    @classmethod
    def validate_inputs(
        cls, fps: float | None = None, video: object = _UNWIRED, images: object = _UNWIRED
    ) -> bool | str:
        if video is _UNWIRED and images is _UNWIRED:
            return "Nothing is wired to measure. Wire a video, or frames to images."
        return video is not _UNWIRED or validate_fps(fps)

    @classmethod
    def fingerprint_inputs(cls, estimator: str | None = METER, **_: object) -> tuple[bool, str]:
        return output_is_wired(_OVERLAY_OUTPUT), weights_fingerprint(estimator)

    @classmethod
    @without_folders()
    def execute(
        cls,
        images: Tensor | None = None,
        fps: float = 0.0,
        optical_flow: ModelPatcher | None = None,
        estimator: str = METER,
        video: Input.Video | None = None,
        subject_mask: Tensor | None = None,
        ignore_mask: Tensor | None = None,
    ) -> io.NodeOutput:
        if estimator != METER and not (subject_mask is None and ignore_mask is None):
            raise ValueError(
                f"A learned estimator cannot use masks. Unplug them, or set estimator to {METER}."
            )
        clip = clip_from_inputs(images, fps, video)
        device = comfy.model_management.get_torch_device()
        learned = (
            None if estimator == METER else load_estimator(_estimator_path(estimator)).to(device)
        )
        speed_maps: list[SpeedMap] | None = [] if output_is_wired(_OVERLAY_OUTPUT) else None
        passes = 1 + (learned is not None) + (speed_maps is not None)
        bar = comfy.utils.ProgressBar(passes * clip.frame_count)
        frame_count = 0  # counted here, since a file's own count is an estimate

        def counted_frames() -> Iterator[TimedFrame]:
            nonlocal frame_count
            for timed_frame in with_progress(clip.unconverted(), bar):
                frame_count += 1
                yield timed_frame

        scores = motion = measure_stream(
            counted_frames(),
            subject_mask=subject_mask,
            ignore_mask=ignore_mask,
            flow=None if optical_flow is None else _load_raft(optical_flow),
            device=device,
            speed_maps=speed_maps,
        )
        rate_note = "" if video is None else ", the video's own rate"
        notes = [f"Scored at {clip.fps:g} fps{rate_note}."]
        if learned:
            clean_up()  # after RAFT
            subject, camera = learned.score_stream(with_progress(clip, bar))
            scores = replace(motion, object_motion=subject, camera_motion=camera)
            notes.append(
                f"Scores by {estimator}. The verdict and the plot are the meter's, which gives "
                f"{motion.object_motion:.1f} and {motion.camera_motion:.1f}."
            )
        warning = batch_warning(clip.source) if isinstance(clip.source, Tensor) else None
        report = "\n".join(filter(None, [warning, scores.summary(), *notes]))
        fields = {
            **scores.as_dict(),
            "scores_by": estimator,
            "fps": clip.fps,
            "frames": frame_count,
            "warning": warning,
            "timeline": _timeline(motion),
        }
        data = json.dumps(versioned(fields))
        overlay = _NO_OVERLAY
        if speed_maps:
            overlay = tint_motion(with_progress(clip, bar), frame_count, motion, speed_maps)
        chart = plot(motion, BATCH_CAPTION if warning else None)
        preview = ui.PreviewImage(chart, cls=cls).as_dict()["images"]
        return io.NodeOutput(
            scores.object_motion,
            scores.camera_motion,
            report,
            overlay,
            motion.verdict,
            data,
            ui=node_ui(report, preview, report=data),
        )


def _timeline(motion: Measurement) -> list[dict[str, float]]:
    return [
        {
            "start": round(pair.start, 3),
            "end": round(pair.end, 3),
            "object_motion": round(object_intensity(pair.object_speed), 2),
            "camera_motion": round(camera_intensity(pair.camera_speed), 2),
        }
        for pair in motion.pairs
    ]


def _estimator_path(estimator: str) -> Path:
    return BUNDLED if estimator == BUNDLED_ESTIMATOR else find_weights(estimator)


def _load_raft(patcher: ModelPatcher) -> Flow:
    """RAFT through the host's wrapper, which knows its model's dtype and how to call it."""
    from comfy_extras.void_noise_warp import RaftOpticalFlow  # Only this input needs it.

    comfy.model_management.load_model_gpu(patcher)
    raft: Flow = RaftOpticalFlow(patcher.model)  # the one argument that every version takes
    return raft
