"""Each step's own measure, on the input and on the result."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Sequence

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
    time_map = plan.time_map
    kept = {time_map.kept[place] for place in _places_in(shot, time_map.kept)}
    made = _places_in(shot, time_map.nearest_inputs)
    travels = _travel(plan.before, kept, plan.fps), _travel(after, made, plan.output_fps)
    seconds = max(1, len(kept)) / plan.fps
    old, new = (scale.camera_intensity(travel / seconds) for travel in travels)
    return old, new


def checked_fixes(
    plan: RepairPlan, fixes: Iterable[CameraFix], after: Measurement
) -> tuple[CameraFix, ...]:
    """Locks or smoothings, with a refusal for each under which the camera moves more."""

    def checked(fix: CameraFix) -> CameraFix:
        old, new = camera_scores(plan, fix.shot, after)
        if new <= old + MAX_CAMERA_RISE:
            return fix
        reason = f"its score rose from {old:.1f} to {new:.1f}, so the change was undone"
        return CameraFix(fix.shot, fix.drift, reason)

    return tuple(fix if fix.reason else checked(fix) for fix in fixes)


def retime_did_harm(plan: RepairPlan, after: Measurement) -> bool:
    """Whether the speed found for an `object_motion` left the score further from it."""
    if plan.unretimed is None or plan.speed == 1:
        return False
    old, new = (abs(m.object_motion - plan.settings.object_motion) for m in (plan.unretimed, after))
    return new > old


def _places_in(shot: range, frames: Sequence[int]) -> range:
    """Where a shot's frames are among these rising ones."""
    return range(bisect_left(frames, shot.start), bisect_left(frames, shot.stop))


def _travel(motion: Measurement, frames: Container[int], fps: float) -> float:
    """How far the camera moves within these frames, in percent of the short side."""
    return sum(
        pair.camera_speed * pair.seconds
        for pair in motion.pairs
        if not pair.across_cut and all(round(t * fps) in frames for t in (pair.start, pair.end))
    )
