"""The real generations that the repair is tried on, and FFmpeg's command beside it."""

import subprocess
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ...media.decoding import decode
from ...media.encoding import encode
from ...motion.repair import Asks, Report
from ...motion.repair.files import repair_file
from ..meter.clips import clip_path, load_clip
from ..meter.labelled import HALVES, SECONDS, sources
from .faults import Frames

# Every clip in which OpenCV finds a rigid backdrop that drifts by under 4% of itself, less those in
# which it takes the subject or a panel for one. They were listed before the lock ran on any.
STEADY = (
    "03_video_wan2_2_14B_i2v_subgraphed-1",
    "api_heygen_avatar_video-1",
    "api_kling_effects-1",
    "api_kling_motion_control3-1",
    "api_kling_omni_v2v-1",
    "api_pixverse_t2v-1",
    "api_sync_so_lip_sync_video-1",
    "api_sync_so_talking_image-1",
    "api_vidu_video_extension-1",
    "image_to_video_wan-1",
    "video_ltx2_canny_to_video-1",
    "video_ltx2_depth_to_video-1",
    "video_wan2.1_alpha_t2v_14B-1",
    "video_wan2_2_14B_fun_control-1",
    "video_wan2_2_14B_s2v-1",
    "video_wan2_2_5B_fun_inpaint-1",
    "video_wan_vace_inpainting-1",
    "video_wan_vace_outpainting-1",
    "video_wanmove_480p_hallucination-1",
    "wan2.1_flf2v_720_f16-1",
    # For tuning:
    "api_bria_video_replace_background-1",
    "api_veo2_i2v-1",
    "utility-gan_upscaler-1",
    "utility_video_segment_sam3-1",
    "video_humo-1",
    "video_kandinsky5_t2v-1",
)
# Those whose own camera drifts by 1% or more.
DRIFTING = (
    "api_google_gemini_omni_flash_t2v-1",
    "api_kling_omni_v2v-1",
    "api_wan2_7_video_edit-1",
    "video_ltx2_3_ic_lora-1",
    "video_ltx2_depth_to_video-1",
    "video_wan_vace_outpainting-1",
    # For tuning:
    "video_humo-1",
    "video_kandinsky5_t2v-1",
    "video_wan2_1_infinitetalk-1",
)


def is_for_tuning(name: str) -> bool:
    """A third of the templates, by a hash of the name. The rest are held out."""
    return zlib.crc32(name.rpartition("-")[0].encode()) % 3 == 0


def lively(least_fps: float = 0) -> Iterator[str]:
    """Clips of one shot whose subject keeps moving, the strongest first."""
    found = [s for half in HALVES for s in sources(half) if not s.tags & {"cut", "pauses"}]
    found.sort(key=lambda source: (-(source.object_level or 0), zlib.crc32(source.name.encode())))
    return (s.name for s in found if s.object_level and frame_rate_of(s.name) >= least_fps)


def frame_rate_of(name: str) -> float:
    with Image.open(clip_path(name)) as image:
        image.load()
        return float(1000 / image.info["duration"])


def load(name: str, side: int, fps: float | None = None) -> tuple[Frames, float]:
    """The first three seconds."""
    clip = load_clip(name, side=side, fps=fps)
    frames = clip.frames[: round(SECONDS * clip.fps), :, : clip.frames.shape[2] // 2 * 2]
    return frames.mul(255).round().to(torch.uint8).numpy(), round(clip.fps)


def saved(frames: Frames, fps: float, path: Path) -> Path:
    encode(path, frames, fps)
    return path


def read(path: Path) -> Frames:
    return np.stack([pixels for _, pixels in decode(path, deep=True)])


def repaired(source: Path, asks: Asks) -> tuple[Path, Report]:
    result = repair_file(source, source.with_name(f"repaired {source.stem}"), asks)
    return result.path or source, result.report


def ffmpeg(folder: Path, *words: object, data: bytes | None = None) -> bytes:
    """Run in `folder`, since a filter's options cannot hold every path."""
    command = ["ffmpeg", "-v", "error", "-y", *map(str, words)]
    try:
        done = subprocess.run(command, input=data, capture_output=True, cwd=folder, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stderr", b"").decode(errors="replace").strip() or error
        raise ValueError(f"This needs the ffmpeg command, built with vid.stab: {cause}") from error
    return done.stdout


def vidstab(source: Path, *output: object) -> None:
    """Its two passes in tripod mode, at its defaults."""
    start = ("-i", source.name, "-vf")
    ffmpeg(source.parent, *start, "vidstabdetect=tripod=1", "-f", "null", "-")
    ffmpeg(source.parent, *start, "vidstabtransform=tripod=1", *output)
