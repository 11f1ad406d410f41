"""Models that keep the start image in the latent, under a noise mask.

LTX-Video, LTX-2, Wan 2.2 5B, HunyuanVideo v2 and Cosmos Predict2.
"""

from comfy.model_base import BaseModel

from ..host import SamplerCall
from .start_image import StartImage, whole_frame_levels


def held_frames(call: SamplerCall) -> StartImage | None:
    # Other models see a masked frame only through the noise, which is all there is in the window.
    sees_held_frames = (
        type(call.patcher.model).scale_latent_inpaint is not BaseModel.scale_latent_inpaint
    )
    if call.noise_mask is None or not sees_held_frames:
        return None
    levels = whole_frame_levels(call.noise_mask).tolist()
    guides = appended_guides(call)
    length = len(levels) - sum(map(len, guides))
    # A mask that holds back every frame alike marks a source video.
    free = min(1.0, max(levels[:length]))
    own = [frame for frame in range(length) if levels[frame] < free]
    pictures = [guide for guide in guides if not _is_control(call, len(guide), length)]
    appended = [frame for guide in pictures for frame in guide if levels[frame] < 1]
    if not own and not appended:
        return None

    parts = ["start image in the latent"] * bool(own) + ["guide frames"] * bool(appended)
    spared = " (a control video stays sharp)" * (len(pictures) < len(guides))
    return StartImage(
        " and ".join(parts) + spared,
        frames=own + appended,
        key="guiding_frame_index" if call.first("guiding_frame_index") is not None else None,
        filtered=lambda index, low_pass: index,  # HunyuanVideo v2's marker, which a negative needs.
        feeds=("guiding_frame_index",),
    )


def appended_guides(call: SamplerCall) -> list[list[int]]:
    """The latent frames of each guide that LTXVAddGuide appended."""
    coordinates = call.first("keyframe_idxs")  # (batch, axis, token, start and end)
    if coordinates is None:
        return []
    frames, height, width = call.video.shape[2:]
    times = coordinates[0, 0, :: height * width].tolist()
    guides: list[list[int]] = []
    previous_end = None
    for frame, (start, end) in enumerate(times, frames - len(times)):
        if start != previous_end:
            guides.append([])
        guides[-1].append(frame)
        previous_end = end
    return guides


def _is_control(call: SamplerCall, guide_length: int, video_length: int) -> bool:
    """An IC-LoRA's guide runs beside the video; a keyframe or an opening clip is short."""
    if guide_length == 1:
        return False
    lora = call.patcher.get_attachment("lora_metadata") or {}
    has_ic_lora = any(key.endswith("reference_downscale_factor") for key in lora)
    return has_ic_lora or guide_length >= video_length or guide_length > max(2, video_length / 2)
