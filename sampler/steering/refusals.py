"""What cannot be steered, found before the first pass."""

from torch import Tensor

from ..drafts.scout import KEY as SCOUT
from ..families import family_of
from ..families.concatenated import KEY as CONCATENATED
from ..families.held_frames import appended_guides
from ..families.start_image import whole_frame_levels
from ..host import SamplerCall
from ..intensity import asked_of
from ..schedule import LAST_SIGMA
from .ask import Ask

OWN_STEPS = ("dpm_fast", "dpm_adaptive")  # samplers that cannot stop at a given noise level
WAYS_OUT = "set both rules to any, or use the scout with KSampler"


def check_wiring(call: SamplerCall, ask: Ask) -> None:
    if SCOUT in call.options:
        raise ValueError("MotionStoneSampler makes its own drafts. Take the scout off its model.")
    if set(asked_of(call.positive)) - {(ask.object.value, ask.camera.value)}:
        raise ValueError(
            "The positive asks for other motion than this node's dials. Bypass Ask for Motion "
            "(MotionStoneIntensity): the dials reach an adapter too."
        )
    if len(call.sigmas) < 2 or call.sigmas[-1] > LAST_SIGMA:
        raise ValueError(
            "MotionStoneSampler measures the finished clip, so `sigmas` must run down to 0. Wire "
            "the whole schedule, and a second model to `low_noise_model`."
        )


def check_steerable(call: SamplerCall, sampler_name: str) -> None:
    if sampler_name in OWN_STEPS:
        raise ValueError(
            f"{sampler_name} chooses its own steps, so it cannot be steered between them. Choose "
            "another sampler_name, such as euler."
        )
    if len(call.sigmas) < 3:
        raise ValueError("Steering needs 2 steps or more, since the last runs free. Raise steps.")
    if given := _what_fixes_motion(call):
        raise ValueError(
            f"This clip has {given}, which a change of speed or of camera would miss. Give it a "
            f"start image alone, {WAYS_OUT}."
        )


def _what_fixes_motion(call: SamplerCall) -> str | None:
    family, guides = family_of(call.patcher), appended_guides(call)
    condition, mask = call.first(CONCATENATED), call.first("concat_mask")
    channels, length = call.video.shape[1], call.video.shape[2] - sum(map(len, guides))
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
