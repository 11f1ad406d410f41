"""The third way: the repair's retime and lock, with its refusals, after the model's last step."""

from dataclasses import dataclass

import comfy.model_management
from torch import Tensor

from ...motion import scale
from ...motion.meter import Measurement
from ...motion.repair import RepairReport, RepairSettings, repair
from ...motion.repair.lock import ALREADY_FIXED
from ...motion.repair.retime import SLOWEST
from ...motion.target import has_valid_scores
from .goal import Goal, is_safe
from .limits import Limits

FASTEST = 2.0  # times the speed: one continuation has frames for no more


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
