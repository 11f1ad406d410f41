"""The ways of acting that a job rules out, each with its reason."""

from ..drafts.reader import LatentReader
from ..drafts.segments import SegmentedRun, noise_follows_seed
from ..dymos.patch import KEY as DYMOS
from ..dymos.patch import check_supported
from ..families import find_start_images
from ..families.given import has_given_sound, what_fixes_motion
from ..host.sampling import SamplerCall
from .reference import noise_limits, reference_steps

PURE_NOISE = 0.98  # a schedule that starts under this keeps some of the latent that it was given


class Limits:
    """Why each way cannot act. Empty if it can. The names are the keys of `ruled_out`."""

    def __init__(self, run: SegmentedRun, reader: LatentReader) -> None:
        call = run.call
        given = what_fixes_motion(call)
        fixed = f"this clip has {given}" if given else ""
        given_sound = "it must keep time with its given sound" if has_given_sound(call) else ""
        sound = "it must keep time with its sound" if call.has_sound else ""
        other_noise = "the noise does not come from the seed alone"

        self.other_seeds = "" if noise_follows_seed(call) else other_noise
        self.dymos = _why_no_dymos(call)
        self.reference = fixed or _why_no_reference(run, reader)
        self.retimed_reference = fixed or given_sound
        self.retime = fixed or given_sound or sound
        self.continuation = self.retime or _why_no_continuation(run)
        self.lock = fixed or _why_no_lock(call, reader)


def _why_no_dymos(call: SamplerCall) -> str:
    if DYMOS in call.options and not call.options[DYMOS].duration:
        return "the DyMoS node's duration is 0"
    try:
        check_supported(call)
    except ValueError as error:
        return first_sentence(error)
    return ""


def _why_no_reference(run: SegmentedRun, reader: LatentReader) -> str:
    if reader.family.refusal:
        return f"{reader.family.name} is not supported"
    if not run.call.adds_noise:
        return "this sampler adds no noise"
    if not run.call.can_resume:
        return "this sampler cannot start between two steps, as euler can"
    if not reference_steps(run, reader):
        entry, _ = noise_limits(reader.values)
        return (
            f"no step but the first starts at noise {entry:.2f} or more, which takes more steps "
            "or a higher shift"
        )
    return ""


def _why_no_continuation(run: SegmentedRun) -> str:
    if run.noise_levels[0] < PURE_NOISE or not run.call.adds_noise:
        return "this sampler does not start from pure noise"
    try:
        find_start_images(run.call, "The continuation")
    except ValueError as error:
        return first_sentence(error)
    return ""


def _why_no_lock(call: SamplerCall, reader: LatentReader) -> str:
    if call.positive_value(reader.family.unpredicted) is None:
        return ""
    return "this model's first frame is replaced after sampling, and would not be cropped"


def first_sentence(error: Exception) -> str:
    """An error's cause. Its remedy is for a job that the error stops."""
    return str(error).split(". ")[0].rstrip(".")
