"""Run a repair on ComfyUI's own types: a VIDEO, or IMAGE with AUDIO."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import signature
from io import BytesIO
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
from comfy_api.latest import Input, InputImpl, Types
from torch import Tensor

from ..media.audio import AudioEdit, Chunk, Span, apply_edit
from ..media.decoding import open_container
from ..media.files import atomic_write
from ..media.foreground import find_foreground
from ..motion.repair import RepairReport, RepairSettings, repair, repair_file
from ..motion.vision.warp import as_frame, as_planes
from .clip_input import loaded_file

_CONVERTED = "Converted to H.264, since Save Video cannot copy this format."
_TRACK_TAGS_LOST = (
    "Save Video keeps every sound track, but not their languages or which is the default. "
    "The command `unfreeze repair` keeps both."
)


@dataclass(frozen=True)
class RepairJob:
    """What both nodes are given after the clip."""

    settings: RepairSettings
    interp_model: ModelPatcher | None
    subject_mask: Tensor | None

    def on_frames(
        self, images: Tensor, fps: float, audio: Input.Audio | None
    ) -> tuple[Tensor, Input.Audio | None, RepairReport]:
        self._check_fits_in_memory(images, fps)
        sound, options = _Sound(audio), self._options()
        images, report = repair(images, fps, self.settings, foreground=sound.foreground, **options)
        if (edit := report.plan.audio_edit).changes:
            audio = sound.edited(edit, min_seconds=len(images) / report.plan.output_fps)
        return images, audio, report

    def on_components(
        self, video: Input.Video, source: Types.VideoComponents
    ) -> tuple[Input.Video, RepairReport]:
        """`source` is what `video` holds."""
        images, audio, report = self.on_frames(
            source.images, float(source.frame_rate), source.audio
        )
        if not report.plan.changes:
            return video, report
        parts = Types.VideoComponents(images, report.plan.new_rate or source.frame_rate, audio)
        encoding = {"bit_depth": video.get_bit_depth()}
        if "color_space" in signature(InputImpl.VideoFromComponents).parameters:  # after 0.33
            encoding["color_space"] = video.get_color_space()
        return InputImpl.VideoFromComponents(parts, **encoding), report

    def on_file(self, video: Input.Video) -> tuple[Input.Video, RepairReport, str | None]:
        """The command's own path, and a note about Save Video, which copies an MP4's streams."""
        stem = Path(folder_paths.get_temp_directory(), f"unfreeze_{uuid4().hex}")
        source = _on_disk(video.get_stream_source(), stem.with_suffix(".source"))
        window = video.get_active_trim_window()
        path, report = repair_file(
            source, stem, self.settings, as_mp4=True, window=window, **self._options()
        )
        if path is None:
            return video, report, None
        notes = [] if report.plan.changes else [_CONVERTED]
        with open_container(path) as container:
            if len(container.streams.audio) > 1:
                notes.append(_TRACK_TAGS_LOST)
        return InputImpl.VideoFromFile(str(path)), report, "\n".join(notes)

    def _check_fits_in_memory(self, images: Tensor, fps: float) -> None:
        """A slow speed at a high rate can make sixty frames of each."""
        growth = (self.settings.frame_rate or fps) / fps / self.settings.speed
        needed, memory = images.nbytes * (1 + growth), psutil.virtual_memory().total
        if growth > 1 and needed > memory:
            raise ValueError(
                f"This would make {len(images) * growth:,.0f} frames, which needs "
                f"{needed / 1e9:.0f} GB of memory, and there is {memory / 1e9:.0f}. Lower "
                "frame_rate or raise speed, or save the clip and repair it from Load Video."
            )

    def _options(self) -> dict[str, Any]:
        model, bar = self.interp_model, comfy.utils.ProgressBar(1)

        def progress(done: int, total: int) -> None:
            comfy.model_management.throw_exception_if_processing_interrupted()
            bar.update_absolute(done, total)

        return {
            "interpolator": None if model is None else partial(_interpolate, model),
            "progress": progress,
            "subject_mask": self.subject_mask,
            "device": comfy.model_management.get_torch_device(),
        }


def _on_disk(source: str | BytesIO, spare_path: Path) -> Path:
    """The nodes that call an online service give their file in memory."""
    if isinstance(source, BytesIO):
        with atomic_write(spare_path) as partial_file:
            partial_file.write_bytes(source.getbuffer())
        return spare_path
    return loaded_file(source)


@dataclass(frozen=True)
class _Sound:
    """An AUDIO value, which is read only if the repair needs it."""

    audio: Input.Audio | None

    @cached_property
    def samples(self) -> tuple[Chunk, int] | None:
        """The waveform and its rate, or None if there is no sound."""
        if self.audio is None:
            return None
        try:
            waveform, rate = self.audio["waveform"], self.audio["sample_rate"]
        except Exception as error:
            # VideoHelperSuite decodes on first use, and raises a bare Exception for a silent clip.
            if type(error) is not Exception:
                raise
            return None
        return waveform[0].float().cpu().numpy(), int(rate)

    def foreground(self) -> Iterator[Span]:
        if self.samples is not None:
            waveform, rate = self.samples
            yield from find_foreground([waveform], rate)

    def edited(self, edit: AudioEdit, min_seconds: float) -> Input.Audio | None:
        """Padded with silence, so that a clip which is joined on after it stays in step."""
        if self.samples is None:
            return None
        waveform, rate = self.samples
        edited = torch.from_numpy(np.hstack(list(apply_edit([waveform], rate, edit))))
        missing = max(0, round(min_seconds * rate) - edited.shape[1])
        return {"waveform": F.pad(edited, (0, missing))[None], "sample_rate": rate}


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
