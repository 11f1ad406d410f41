"""Models that keep the start image in the latent, under a noise mask.

LTX-Video, LTX-2, Wan 2.2 5B, HunyuanVideo v2 and Cosmos Predict2.
"""

from ..host.sampling import SamplerCall
from .start_image import StartImage, frame_mask_values


def held_frames(call: SamplerCall) -> StartImage | None:
    # Other models see a held frame under noise, and in the first steps the noise hides it.
    if call.noise_mask is None or not call.model_sees_held_frames_clean:
        return None
    mask = frame_mask_values(call.noise_mask).tolist()
    times = guide_times(call)
    guides, length = _grouped(times), len(mask) - len(times)
    # Held means held more than the other frames: an equal mask on all marks a source video.
    generated = min(1.0, max(mask[:length]))
    in_clip = [frame for frame in range(length) if mask[frame] < generated]
    image_guides = [guide for guide in guides if not _is_control(call, len(guide), length)]
    appended = [frame for guide in image_guides for frame in guide if mask[frame] < 1]
    if not in_clip and not appended:
        return None

    kinds = {"start image in the latent": in_clip, "guide frames": appended}
    name = " and ".join(kind for kind, frames in kinds.items() if frames)
    if len(image_guides) < len(guides):
        name += " (a control video stays sharp)"
    # HunyuanVideo v2 marks its held frame with this key, which a negative needs too, unfiltered.
    marker = "guiding_frame_index"
    return StartImage(
        name,
        opens_clip=0 in in_clip or any(times[frame][0] == 0 for frame in appended),
        frames=in_clip + appended,
        key=marker if call.positive_value(marker) is not None else None,
        apply_filter=lambda index, low_pass: index,
        model_inputs=(marker,),
    )


def guide_times(call: SamplerCall) -> dict[int, list[float]]:
    """The start and end, in the clip's frames, of each latent frame that LTXVAddGuide appended."""
    coordinates = call.positive_value("keyframe_idxs")  # (batch, axis, token, start and end)
    if coordinates is None:
        return {}
    frames, height, width = call.video.shape[2:]
    times = coordinates[0, 0, :: height * width].tolist()
    return dict(enumerate(times, frames - len(times)))


def _grouped(times: dict[int, list[float]]) -> list[list[int]]:
    """The latent frames of each guide."""
    guides: list[list[int]] = []
    for frame, (start, _) in times.items():
        if not guides or start != times[frame - 1][1]:
            guides.append([])
        guides[-1].append(frame)
    return guides


def _is_control(call: SamplerCall, guide_length: int, video_length: int) -> bool:
    """Whether a guide is a control video. A keyframe or an opening clip is short."""
    if guide_length == 1:
        return False
    is_long = guide_length >= video_length or guide_length > max(2, video_length / 2)
    return is_long or call.has_ic_lora
