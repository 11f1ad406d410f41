"""The Video Metrics node."""

import json
from typing import Any

import comfy.model_management
import comfy.utils
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker
from torch import Tensor

from ..media.reports import versioned
from ..motion.frames import with_times
from ..motion.meter import Event
from ..motion.meter.measurement import listed
from ..motion.metrics import Encoder, score_clip
from ..sampler.host.memory import clean_up
from .clip_input import batch_warning, with_progress
from .inputs import fps_input, validate_fps
from .status import node_ui

_SCORE_TOOLTIPS = {
    "dynamic_degree": "How far the fastest parts move. Above 1 the clip counts as dynamic.",
    "temporal_flickering": "1 when no pixel changes between frames. Motion lowers it too.",
    "colour_drift": "How far the last frame's colours are from the start image's, in CIELAB.",
    "subject_consistency": "How alike the subject stays, up to 1. Needs an encoder.",
    "i2v_subject_consistency": "How alike it is to the start image, up to 1. Needs an encoder.",
    "background_consistency": "How alike the scene stays, up to 1. Needs an encoder.",
    "identity_drift": "How unlike the start image the last frame is, from 0. Needs an encoder.",
    "motion_smoothness": "How well each frame follows from its neighbours, up to 1.",
    "worst_colour_drift": "The colour drift of the frame that is furthest from the start image.",
}


class VideoMetrics(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="VideoMetrics",
            display_name="Video Metrics (VBench-style)",
            category="Unfreeze/inspect",
            description="Scores how dynamic and steady a clip is, and how far it drifts from "
            "its start image.",
            search_aliases=[
                "dynamic degree",
                "flicker",
                "motion smoothness",
                "consistency",
                "colour shift",
                "face drift",
            ],
            is_output_node=True,
            inputs=[
                io.Image.Input("images", tooltip="The clip's frames."),
                fps_input(),
                io.Image.Input(
                    "start_image",
                    optional=True,
                    tooltip="The picture that the clip was made from. Default: its first frame.",
                ),
                io.ClipVision.Input(
                    "subject_encoder",
                    optional=True,
                    tooltip="From Load CLIP Vision, best a DINOv2. Adds consistency and identity "
                    "drift.",
                ),
                io.ClipVision.Input(
                    "background_encoder",
                    optional=True,
                    tooltip="From Load CLIP Vision, best a CLIP, for Background Consistency. If "
                    "only one encoder is wired, it serves for both.",
                ),
            ],
            outputs=[
                io.String.Output("report", tooltip="Every score, as JSON."),
                io.Boolean.Output("dynamic", tooltip="Dynamic Degree's verdict. A pan passes."),
                *(
                    io.Float.Output(name, tooltip=tooltip)
                    for name, tooltip in _SCORE_TOOLTIPS.items()
                ),
            ],
        )

    @classmethod
    def validate_inputs(cls, fps: float | None = None) -> bool | str:
        return validate_fps(fps)

    @classmethod
    def execute(
        cls,
        images: Tensor,
        fps: float,
        start_image: Tensor | None = None,
        subject_encoder: Any = None,
        background_encoder: Any = None,
    ) -> io.NodeOutput:
        bar = comfy.utils.ProgressBar(len(images))
        take_turns = subject_encoder is not None and background_encoder is not None
        scores = score_clip(
            with_progress(with_times(images, fps), bar),
            None if start_image is None else start_image[0],
            subject_encoder=_as_encoder(subject_encoder, takes_turns=take_turns),
            background_encoder=_as_encoder(background_encoder, takes_turns=take_turns),
            device=comfy.model_management.get_torch_device(),
        )
        warning = batch_warning(images)
        header = {
            "style": "VBench's formulas on other models; not comparable with published scores",
            "drift_from": "first frame" if start_image is None else "start image",
            "fps": fps,
            "warning": warning,
        }
        # A missing score blocks only the nodes that are wired to that output.
        outputs = [
            ExecutionBlocker(_missing_score_message(name)) if scores[name] is None else scores[name]
            for name in _SCORE_TOOLTIPS
        ]
        report = json.dumps(versioned(header | scores), indent=2)
        # Scripts read the JSON from `text` in /history, so the canvas shows `summary` instead.
        ui = node_ui(report, report=report, summary=_summary(scores, fps, warning))
        return io.NodeOutput(report, scores["dynamic"], *outputs, ui=ui)


def _as_encoder(clip_vision: Any, *, takes_turns: bool) -> Encoder | None:
    def encode(pictures: Tensor) -> Tensor:
        if takes_turns:
            clean_up()  # after the other encoder
        # Uncropped, or a subject that walks to the side would count as lost.
        features: Tensor = clip_vision.encode_image(pictures, crop=False).image_embeds
        return features.mean(1) if features.ndim == 3 else features  # SigLIP's are per patch

    return None if clip_vision is None else encode


def _missing_score_message(name: str) -> str:
    if name == "motion_smoothness":
        return f"{name} needs at least 3 frames. Give Video Metrics a longer clip."
    return f"{name} needs an image encoder. Wire one to Video Metrics."


def _summary(scores: dict[str, Any], fps: float, warning: str | None) -> str:
    lines = [f"{name}: {scores[name]:.3f}" for name in _SCORE_TOOLTIPS if scores[name] is not None]
    lines[0] += " (dynamic)" if scores["dynamic"] else " (static)"
    lines[-1] += f" (at {scores['worst_colour_drift_at']:.1f} s)"
    if events := [Event(**event).describe() for event in scores["events"]]:
        lines.append(f"Events: {listed(events)}")
    return "\n".join(filter(None, [warning, *lines, f"Scored at {fps:g} fps."]))
