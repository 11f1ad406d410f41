"""Which real generations the repair is tested on."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path

from ..clips import (
    HALVES,
    LABELLED_SECONDS,
    RealClip,
    labelled_clips,
    load_clip,
    load_video,
    videos_in_turn,
)

# Every clip in which OpenCV finds a rigid backdrop whose own drift is under 4% of the short side,
# except where it mistakes the subject or a panel for it. Listed before the lock ran on any.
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
# Clips whose own camera drifts by 1% of the short side or more.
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


@dataclass(frozen=True)
class Clips:
    """The real clips that a part may choose from: a folder's, or else the template previews."""

    folder: Path | None
    count: int  # the most that a part takes
    tuning: bool = False  # which of the previews

    def paths(self) -> list[Path]:
        """All of the folder's files, taking one from each subfolder in turn."""
        return videos_in_turn(self.folder) if self.folder else []

    def load(
        self,
        side: int = 288,
        seconds: float = 4.0,
        where: Callable[[RealClip], object] = lambda _: True,
        fps: float | None = None,
    ) -> Iterator[tuple[str, RealClip]]:
        """Up to `count` clips that `where` accepts, as many from each subfolder, with their names.

        Each is cut to `seconds`, shrunk to a short `side`, and subsampled to about `fps`.
        """

        def accepted_in(subfolder: Path) -> Iterator[tuple[str, RealClip]]:
            for path in (path for path in paths if path.parent == subfolder):
                loaded = load_video(path, side=side, seconds=seconds, fps=fps)
                if where(clip := RealClip(loaded.pixels, round(loaded.fps))):
                    yield path.stem, clip

        if paths := self.paths():
            groups = map(accepted_in, dict.fromkeys(path.parent for path in paths))
            return islice(filter(None, chain.from_iterable(zip_longest(*groups))), self.count)
        names = (name for name in moving_clips() if is_for_tuning(name) == self.tuning)
        previews = ((name, load_opening(name, side, fps)) for name in names)
        return islice(((name, clip) for name, clip in previews if where(clip)), self.count)


def is_for_tuning(name: str) -> bool:
    """A third of the templates, by a hash of the name. The rest are held out."""
    return zlib.crc32(name.rpartition("-")[0].encode()) % 3 == 0


def moving_clips(min_fps: float = 0) -> list[str]:
    """Single shots whose subject keeps moving, the strongest motion first."""
    clips = [
        clip
        for half in HALVES
        for clip in labelled_clips(half)
        if clip.object_level and not clip.tags & {"cut", "pauses"} and clip.fps >= min_fps
    ]
    clips.sort(key=lambda clip: (-(clip.object_level or 0), zlib.crc32(clip.name.encode())))
    return [clip.name for clip in clips]


def load_opening(name: str, side: int, fps: float | None = None) -> RealClip:
    """The labelled seconds, at an even width and a whole frame rate, as an MP4 will hold them."""
    clip = load_clip(name, side=side, fps=fps)
    count, width = round(LABELLED_SECONDS * clip.fps), clip.pixels.shape[2] // 2 * 2
    return RealClip(clip.pixels[:count, :, :width], round(clip.fps))
