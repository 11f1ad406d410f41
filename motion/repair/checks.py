"""Each step's own measure, on the input and on the result."""

from collections.abc import Container
from dataclasses import replace

from .. import scale
from ..meter import Measurement
from .camera import CameraFix
from .plan import RepairPlan

MAX_CAMERA_RISE = 0.5  # points of camera motion: less is within the meter's own scatter


def follows_subject(motion: Measurement) -> bool:
    """Whether the subject moves, and the meter can follow it."""
    return motion.verdict not in ("frozen", "camera only", "unreliable")


def camera_scores(plan: RepairPlan, shot: range, after: Measurement) -> tuple[float, float]:
    """A shot's camera motion before and after, both as if it played at the input's speed."""
    kept = {index for index in plan.time_map.kept if index in shot}
    made = {index for index, source in enumerate(plan.time_map.nearest_inputs()) if source in shot}
    travels = _travel(plan.before, kept, plan.fps), _travel(after, made, plan.output_fps)
    old, new = (scale.camera_intensity(travel * plan.fps / len(kept)) for travel in travels)
    return old, new


def checked_lock(plan: RepairPlan, lock: CameraFix, after: Measurement) -> CameraFix:
    """`lock` itself, or a refusal if the camera moves more with it than without."""
    if lock.views is None:
        return lock
    old, new = camera_scores(plan, lock.shot, after)
    if new <= old + MAX_CAMERA_RISE:
        return lock
    reason = f"its score rose from {old:.1f} to {new:.1f}, so the lock was undone"
    return replace(lock, reason=reason, views=None, crop=0.0, filled=0.0)


def retime_did_harm(plan: RepairPlan, after: Measurement) -> bool:
    """Whether the speed found for an `object_motion` left the score further from it."""
    if plan.unretimed is None or plan.speed == 1:
        return False
    old, new = (abs(m.object_motion - plan.settings.object_motion) for m in (plan.unretimed, after))
    return new > old


def _travel(motion: Measurement, frames: Container[int], fps: float) -> float:
    """How far the camera moves within these frames, in percent of the short side."""
    return sum(
        pair.camera_speed * pair.seconds
        for pair in motion.pairs
        if not pair.across_cut and all(round(t * fps) in frames for t in (pair.start, pair.end))
    )
