"""The third way: the repair's retime and lock, with its refusals, after the model's last step.

Playing faster needs more frames, which the model makes by going on from the take's last frame.
"""

from dataclasses import dataclass, replace

import comfy.model_management
import torch
from torch import Tensor

from ...motion import scale
from ...motion.meter import Measurement
from ...motion.repair import RepairReport, RepairSettings, repair
from ...motion.repair.lock import ALREADY_FIXED
from ...motion.repair.retime import SLOWEST
from ...motion.target import has_valid_scores
from ..drafts.reader import LatentReader
from ..drafts.segments import SamplingState, SegmentedRun
from ..families.restart import restarted_from
from .goal import Goal, is_safe
from .limits import Limits

FASTEST = 2.0  # times the speed: one continuation has frames for no more
# The mean difference, in 0..1, over which a continuation does not open on the frame it was given.
MAX_JOIN_DIFFERENCE = 0.08
MAX_CONTRAST = 1.25  # the most by which contrast is changed, either way, to match colours


@dataclass(frozen=True)
class Finish:
    """What the repair would be asked to do to a take."""

    tempo: float  # expected; the repair searches for the true one
    locks: bool

    @classmethod
    def plan(
        cls, goal: Goal, motion: Measurement, limits: Limits, *, can_continue: bool
    ) -> "Finish | None":
        """None if neither a retime nor a lock could help."""
        if not has_valid_scores(motion.verdict):
            return None
        tempo = 1.0
        if not (limits.retime or is_safe(goal.dials.object, motion.object_motion)):
            fastest = FASTEST if can_continue and goal.subject_gap(motion) else 1.0
            tempo = min(fastest, max(SLOWEST, goal.tempo(motion)))
        allows_fixed = goal.dials.target.min_camera <= scale.LOWEST and not goal.camera_move
        needs_lock = allows_fixed and not is_safe(goal.dials.camera, motion.camera_motion)
        locks = needs_lock and not limits.lock
        return cls(tempo, locks) if tempo != 1 or locks else None

    def may_meet(self, goal: Goal, motion: Measurement) -> bool:
        """Whether the result would pass, if scores follow the speed and the lock isn't refused."""
        subject = scale.object_intensity(motion.object_speed * self.tempo)
        camera = scale.camera_intensity(0 if self.locks else motion.camera_speed * self.tempo)
        return (
            is_safe(goal.dials.object, subject)
            and is_safe(goal.dials.camera, camera)
            and not goal.goes_wrong_way(motion)
        )

    def apply(
        self, goal: Goal, frames: Tensor, fps: float, length: int
    ) -> tuple[Tensor, RepairReport]:
        """The first `length` frames of the repaired clip."""
        aim = goal.dials.object.aim if self.tempo != 1 else 0.0
        return repair(
            frames,
            fps,
            RepairSettings(trim_frozen=False, lock_camera=self.locks, object_motion=aim),
            progress=lambda *_: comfy.model_management.throw_exception_if_processing_interrupted(),
            length=length,
            device=comfy.model_management.get_torch_device(),
        )


def describe_repair(report: RepairReport) -> str:
    """What the repair did, and what it refused."""
    plan = report.plan
    parts = []
    if plan.settings.object_motion:
        retimed = f"played at {plan.speed:.2f} times the speed"
        parts.append(retimed if plan.speed != 1 else "no speed that it could play at scores nearer")
    if plan.settings.lock_camera and not plan.locks:
        parts.append("no lock, since the whole clip is frozen")
    for lock in plan.locks:
        if not lock.reason:
            parts.append(f"camera locked, with a crop of {lock.crop:.0%}")
        else:
            whose = "the repair finds that " if lock.reason == ALREADY_FIXED else ""
            parts.append(f"no lock of the camera, since {whose}{lock.reason}")
    return "; ".join(parts)


def continue_take(
    run: SegmentedRun, reader: LatentReader, take: SamplingState, last_frame: Tensor
) -> Tensor:
    """The frames of a run that has `last_frame` as its start image, and the levers of `take`."""
    restart = restarted_from(run.call, last_frame, reader.encode)
    state = run.start(take.seed, take.alg_strength, take.dymos_strength)
    state = run.advance(replace(state, edit_call=restart), run.steps)
    return reader.decode(state.samples, restart(run.call))


def why_no_join(last_frame: Tensor, continuation: Tensor, motion: Measurement) -> str:
    """Why a continuation would spoil the take. Empty if it goes on from it."""
    if motion.verdict not in ("moving", "stalls"):
        return f"not used ({motion.headline()})"
    opening = _matched_to(last_frame, continuation[:1], continuation[0])[0]
    if (opening - last_frame).abs().mean() > MAX_JOIN_DIFFERENCE:
        return "not used, since they do not start from the take's last frame"
    return ""


def join(frames: Tensor, continuation: Tensor) -> Tensor:
    """One (2T - 1, H, W, 3) clip. The continuation's first frame is a double, and is dropped."""
    later = _matched_to(frames[-1], continuation[1:], continuation[0])
    # Colours can also shift after that frame. The median leaves out the pixels that moved.
    later += (frames[-1] - later[0]).flatten(0, 1).median(0).values
    return torch.cat([frames, later.clamp_(0, 1)])


def _matched_to(picture: Tensor, frames: Tensor, double: Tensor) -> Tensor:
    """`frames` under the gain and offset that give `double` the colours of `picture`."""
    (spread, mean), (wanted_spread, wanted_mean) = (
        torch.std_mean(frame.float(), (0, 1)) for frame in (double, picture)
    )
    gain = ((wanted_spread + 1e-6) / (spread + 1e-6)).clamp(1 / MAX_CONTRAST, MAX_CONTRAST)
    return torch.addcmul(wanted_mean - gain * mean, frames, gain).to(frames.dtype)
