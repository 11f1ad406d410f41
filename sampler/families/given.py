"""What a sampler is given of its clip, besides a start image."""

from torch import Tensor

from ..host import SamplerCall
from . import family_of
from .concatenated import KEY as CONCATENATED
from .held_frames import appended_guides
from .start_image import whole_frame_levels


def clip_length(call: SamplerCall) -> int:
    """In latent frames, without the guides that follow the clip."""
    return call.video.shape[2] - sum(map(len, appended_guides(call)))


def what_fixes_motion(call: SamplerCall) -> str | None:
    """In words, such as "an end frame". None if only the first frame is given."""
    family, guides = family_of(call.patcher), appended_guides(call)
    condition, mask = call.first(CONCATENATED), call.first("concat_mask")
    channels, length = call.video.shape[1], clip_length(call)
    has_control = condition is not None and _has_picture(condition[:, :-channels])
    if has_control or any(call.first(key) is not None for key in family.controls):
        return "a control video or a camera path"
    # Guides have the frames at which each of their tokens starts and ends.
    if guides and call.first("keyframe_idxs")[0, 0, :, 1].max() > 1:
        return "a guide after its first frame"
    opening = call.first(family.unpredicted)
    later = [
        mask is not None and (whole_frame_levels(mask)[1:] != 1).any(),
        mask is None and condition is not None and _has_picture(condition[:, :, 1:]),
        call.noise_mask is not None and (call.noise_mask[:, :, 1:length] < 1).any(),
        opening is not None and opening.shape[2] > 1,
        any(key["resolved_frame_index"] for key in call.first("minimax_keyframes") or ()),
    ]
    return "an end frame, or other given frames after its first" if any(later) else None


def _has_picture(latent: Tensor) -> bool:
    """What was not given is left flat."""
    return bool((latent != latent[..., :1, :1]).any())
