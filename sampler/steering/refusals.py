"""What cannot be steered, found before the first pass."""

from ...motion.target import Dials
from ..drafts.scout import KEY as SCOUT
from ..families.given import what_fixes_motion
from ..host import SamplerCall
from ..intensity import asked_of
from ..schedule import LAST_SIGMA

OWN_STEPS = ("dpm_fast", "dpm_adaptive")  # samplers that cannot stop at a given noise level


def check_wiring(call: SamplerCall, ask: Dials) -> None:
    if SCOUT in call.options:
        raise ValueError("This sampler makes its own drafts. Take the scout off its model.")
    if set(asked_of(call.positive)) - {(ask.object.value, ask.camera.value)}:
        raise ValueError(
            "The positive asks for other motion than this node's dials. Bypass Ask for Motion "
            "(MotionStoneIntensity): the dials reach an adapter too."
        )
    if len(call.sigmas) < 2 or call.sigmas[-1] > LAST_SIGMA:
        raise ValueError(
            "This sampler measures the finished clip, so `sigmas` must run down to 0. Wire "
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
    if given := what_fixes_motion(call):
        raise ValueError(
            f"This clip has {given}, which a change of speed or of camera would miss. Give it a "
            "start image alone, set both rules to any, or use the scout with KSampler."
        )
