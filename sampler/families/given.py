"""The parts of a clip that are given and not generated, besides its start image."""

import comfy.utils
from torch import Tensor

from ..host.sampling import SamplerCall
from . import family_of
from .concatenated import KEY as CONCATENATED
from .concatenated import has_tracks
from .held_frames import guide_times
from .start_image import frame_mask_values


def clip_length(call: SamplerCall) -> int:
    """The clip's latent frames, without the guides that LTX appends to them."""
    return call.video.shape[2] - len(guide_times(call))


def what_fixes_motion(call: SamplerCall) -> str | None:
    """The input that dictates the motion, in words. None if only the first frame is given."""
    family = family_of(call.patcher)
    condition, mask = call.positive_value(CONCATENATED), call.positive_value("concat_mask")
    channels, length = call.video.shape[1], clip_length(call)
    has_control = condition is not None and _has_picture(condition[:, :-channels])
    if has_control or any(call.positive_value(key) is not None for key in family.control_keys):
        return "a control video or a camera path"
    if any(end > 1 for _, end in guide_times(call).values()):
        return "a guide after its first frame"
    opening = call.positive_value(family.unpredicted)
    has_later_frames = [
        mask is not None and (frame_mask_values(mask)[1:] != 1).any(),
        mask is None and condition is not None and _has_picture(condition[:, :, 1:]),
        call.noise_mask is not None and (call.noise_mask[:, :, 1:length] < 1).any(),
        opening is not None and opening.shape[2] > 1,
        any(key["resolved_frame_index"] for key in call.positive_value("minimax_keyframes") or ()),
    ]
    if any(has_later_frames):
        return "an end frame, or other given frames after its first"
    may_have_tracks = family.pads_with_grey and condition is not None
    return "tracks" if may_have_tracks and has_tracks(condition) else None


def has_given_sound(call: SamplerCall) -> bool:
    """Whether the clip is made to fit a sound: one held in its latent, or one in its conditions."""
    masks = []
    if call.denoise_mask is not None:
        _, *masks = comfy.utils.unpack_latents(call.denoise_mask, call.latent_shapes)
    keyframes = call.positive_value("minimax_keyframes") or ()
    return (
        any((mask < 1).any() for mask in masks)
        or any(keyframe.get("audio_latent") is not None for keyframe in keyframes)
        or call.positive_value("audio_embed") is not None  # Wan S2V, HuMo and Dancer
        or "audio_embeds" in call.options["transformer_options"]  # InfiniteTalk
    )


def _has_picture(latent: Tensor) -> bool:
    """A frame that was not given is constant in each channel."""
    return bool((latent != latent[..., :1, :1]).any())
