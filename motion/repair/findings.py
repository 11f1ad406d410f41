"""What came of each step, in an artist's words. Each is said of the result, not of the plan."""

from collections.abc import Iterator
from enum import Enum, auto
from operator import attrgetter
from typing import NamedTuple

from ..meter import Measurement, verdict
from ..meter.events.event import listed
from . import checks, trim
from .camera import CameraFix
from .flashes import HAS_SOUND as FLASH_HAS_SOUND
from .lock import ALREADY_FIXED
from .pace import NOTICEABLE_JUMP
from .plan import RepairPlan
from .retime import has_reached
from .smooth import ALREADY_SMOOTH

MIN_FILL_MENTIONED = 0.005  # share of a frame's area
LARGE_SPEED_CHANGE = 1.75  # a factor, either way
MAX_LIKELY_FACTOR = 2.5  # an `object_motion` up to this may have been meant as a `speed`
FROZEN_ADVICE = (
    "The whole clip is frozen, so there is no motion to repair. "
    "Generate it again with More Motion (ALG) between the model and the sampler."
)
CAMERA_ONLY_ADVICE = "Only the camera moves. To move the subject, generate the clip again with ALG."
CUT_SOUND_ADVICE = "To cut it all the same, turn on cut_sound."
SMOOTHING_ADVICE = "To take out the shake and keep the move, turn on smooth_camera."
REFUSED_LOCK_ADVICE = (
    "If the subject hides most of the backdrop, give a subject_mask. Otherwise generate the clip "
    "again: ask for a fixed camera in the prompt, or use Set the Motion with a camera motion of 1."
)


class Outcome(Enum):
    """In the order that the report gives them."""

    DONE = auto()
    MISSED = auto()  # asked for and not delivered, so the repair is not complete
    NOTE = auto()
    NOT_NEEDED = auto()  # its text is a clause, said only if there is nothing else to say


class Finding(NamedTuple):
    outcome: Outcome
    text: str


Findings = Iterator[Finding]


def list_findings(plan: RepairPlan, after: Measurement) -> list[Finding]:
    steps = [_trim, _flashes, _camera, _pace, _subject, _speed_and_rate]
    if plan.before.verdict == "frozen":
        steps = [_frozen_clip, _flashes, _speed_and_rate]
    found = [finding for step in steps for finding in step(plan, after)]
    found += [Finding(Outcome.NOTE, note) for note in plan.before.notes]
    return sorted(found, key=lambda finding: finding.outcome.value)


def _frozen_clip(plan: RepairPlan, _: Measurement) -> Findings:
    settings = plan.settings
    needs_motion = settings.trim_frozen or settings.lock_camera or settings.object_motion
    yield Finding(Outcome.MISSED if needs_motion else Outcome.NOTE, FROZEN_ADVICE)


def _trim(plan: RepairPlan, after: Measurement) -> Findings:
    for span in plan.cut:
        text = f"Closed the stall {_from_to(plan, span)}."
        if span.start == 0 or span.stop == plan.input_count:
            where = "start" if span.start == 0 else "end"
            text = f"Cut {len(span) / plan.fps:.1f} s from the frozen {where}."
        yield Finding(Outcome.DONE, text)
    for frames, reason in plan.holds:
        text = f"Kept the frozen part {_from_to(plan, frames)}: {reason}."
        is_heard = reason == trim.HAS_SOUND and len(frames) >= trim.MIN_CUT_SECONDS * plan.fps
        if is_heard:
            text += f" {CUT_SOUND_ADVICE}"
        is_fault = is_heard or reason == trim.WOULD_JUMP  # the others are brief, or may be meant
        yield Finding(Outcome.MISSED if is_fault else Outcome.NOTE, text)
    # Slow motion can pass for frozen.
    if plan.settings.trim_frozen and after.frozen and not plan.holds and plan.speed >= 1:
        start, end = after.frozen[0]
        text = f"The result still reads as frozen from {start:.1f} to {end:.1f} s."
        yield Finding(Outcome.MISSED, text)
    if plan.settings.trim_frozen:
        yield Finding(Outcome.NOT_NEEDED, "no stretch is frozen")


def _flashes(plan: RepairPlan, after: Measurement) -> Findings:
    flashes = plan.flashes
    remaining = listed([e.describe() for e in after.events if e.kind in ("flash", "join")])
    for event in sorted((mend.event for mend in flashes.mended), key=attrgetter("start")):
        is_cut_off = event.kind == "flash" and round(event.start * plan.fps) in plan.removed
        verb = "Cut off" if is_cut_off else "Mended"
        how = _how_joined(plan, round(event.start * plan.fps)) if event.kind == "join" else ""
        yield Finding(Outcome.DONE, f"{verb} the {event.describe()}{how}.")
    for event, reason in flashes.left:
        advice = f" {CUT_SOUND_ADVICE}" if reason == FLASH_HAS_SOUND else ""
        yield Finding(Outcome.MISSED, f"Left the {event.describe()}: {reason}.{advice}")
    if not plan.settings.fix_flashes:
        if remaining:
            yield Finding(Outcome.NOTE, f"Turn on fix_flashes to mend the {remaining}.")
    elif remaining and not flashes.left:
        yield Finding(Outcome.MISSED, f"The result still shows a {remaining}.")
    else:
        yield Finding(Outcome.NOT_NEEDED, "no flash or join shows")


def _how_joined(plan: RepairPlan, frame: int) -> str:
    """`frame` is the first after a join."""
    flashes, near = plan.flashes, {frame - 1, frame, frame + 1}
    mends = {
        "dropped a doubled frame": flashes.dropped,
        "matched the later colours to the earlier": flashes.curves,
        "eased a jump with a slight zoom": flashes.views,
    }
    return ": " + ", ".join(name for name, frames in mends.items() if near.intersection(frames))


def _camera(plan: RepairPlan, after: Measurement) -> Findings:
    for lock in plan.locks:
        yield from _lock(plan, lock, after)
    for smoothing in plan.smoothings:
        yield from _smoothing(plan, smoothing)
    if any(lock.reason not in (None, ALREADY_FIXED) for lock in plan.locks):
        if not plan.settings.smooth_camera:
            yield Finding(Outcome.NOTE, SMOOTHING_ADVICE)
        yield Finding(Outcome.NOTE, REFUSED_LOCK_ADVICE)
    if plan.settings.lock_camera:
        yield Finding(Outcome.NOT_NEEDED, "the camera is already fixed")
    elif plan.settings.smooth_camera:
        yield Finding(Outcome.NOT_NEEDED, "the camera does not shake")


def _smoothing(plan: RepairPlan, smoothing: CameraFix) -> Findings:
    camera = _camera_of(plan, smoothing.shot)
    if smoothing.reason is None:
        shake, crop = f"which shook by {smoothing.drift:.2f}%", _crop(smoothing.crop)
        yield Finding(Outcome.DONE, f"Smoothed {camera}, {shake}: {crop}.")
    elif smoothing.reason != ALREADY_SMOOTH:
        yield Finding(Outcome.MISSED, f"Could not smooth {camera}: {smoothing.reason}.")


def _lock(plan: RepairPlan, lock: CameraFix, after: Measurement) -> Findings:
    camera = _camera_of(plan, lock.shot)
    if lock.reason is None:
        crop = _crop(lock.crop)
        if lock.filled > MIN_FILL_MENTIONED:
            crop += ", with the border filled from earlier frames"
        _, score = checks.camera_scores(plan, lock.shot, after)
        still_moves = score >= verdict.DRIFT_INTENSITY
        verb = "Partly locked" if still_moves else "Locked"
        yield Finding(Outcome.DONE, f"{verb} {camera}, which drifted by {lock.drift:.1f}%: {crop}.")
        if still_moves:
            yield Finding(
                Outcome.MISSED,
                f"It still scores {score:.1f}. If it travels, no lock can hold it: use "
                "smooth_camera instead. If the subject fills the picture, give a subject_mask.",
            )
    elif lock.reason != ALREADY_FIXED:
        yield Finding(Outcome.MISSED, f"Could not lock {camera}: {lock.reason}.")


def _pace(plan: RepairPlan, _: Measurement) -> Findings:
    moments, before, after = plan.pace
    if moments is not None:
        yield Finding(Outcome.DONE, f"Evened the pace, which changed by {before:.1f} times.")
    if after >= NOTICEABLE_JUMP:
        yield Finding(Outcome.MISSED, f"The pace still changes by {after:.1f} times.")
    if plan.settings.even_pace:
        yield Finding(Outcome.NOT_NEEDED, "the pace is even")


def _subject(plan: RepairPlan, after: Measurement) -> Findings:
    wanted = plan.settings.object_motion
    if plan.before.verdict == "camera only" and not after.subject_moves:
        is_missed = wanted or plan.settings.lock_camera  # which leaves a still picture
        yield Finding(Outcome.MISSED if is_missed else Outcome.NOTE, CAMERA_ONLY_ADVICE)
        if wanted:
            yield Finding(Outcome.NOTE, "To play it faster or slower, set speed instead.")
    elif plan.unretimed:
        yield from _object_motion(plan, plan.unretimed, after)


def _object_motion(plan: RepairPlan, unretimed: Measurement, after: Measurement) -> Findings:
    wanted, speed = plan.settings.object_motion, plan.speed
    if speed != 1:
        text = f"Retimed to {speed:.2f} times the speed."
        if unretimed is not plan.before:  # other steps changed the score that "Before" gives
            text += f" Without that, object motion would be {unretimed.object_motion:.1f}."
        yield Finding(Outcome.DONE, text)
    if miss := _missed_object_motion(plan, unretimed, after):
        yield Finding(Outcome.MISSED, miss)

    if speed < 1 < wanted <= MAX_LIKELY_FACTOR:
        yield Finding(
            Outcome.NOTE,
            f"object_motion is a score from 1 to 10. To play {wanted:g} times as fast, "
            f"set speed to {wanted:g} instead.",
        )
    elif max(speed, 1 / speed) >= LARGE_SPEED_CHANGE:
        yield Finding(
            Outcome.NOTE, "That is a large change. To choose the factor, set speed instead."
        )
    elif miss:
        yield Finding(Outcome.NOTE, "To choose the factor yourself, set speed instead.")
    yield Finding(Outcome.NOT_NEEDED, f"object motion is already about {wanted:g}")


def _missed_object_motion(plan: RepairPlan, unretimed: Measurement, after: Measurement) -> str:
    """Empty if the result has the wanted score."""
    wanted = plan.settings.object_motion
    if unretimed.verdict == "unreliable":
        return "Left the speed as it is: the clip is too fast or too changeable to measure."
    if after.verdict == "unreliable":
        return f"The result is too fast to measure, so it may not have reached {wanted:g}."
    if has_reached(wanted, after):
        return ""
    miss = f"Object motion reached {after.object_motion:.1f}, not {wanted:g}"
    if plan.at_speed_limit:
        return f"{miss}, at the limit of speed."
    return f"{miss}: in this clip the score does not follow the speed that far."


def _speed_and_rate(plan: RepairPlan, _: Measurement) -> Findings:
    settings = plan.settings
    if settings.speed != 1:
        yield Finding(Outcome.DONE, f"Retimed to {settings.speed:g} times the speed.")
    if plan.new_rate:
        text = f"Changed the frame rate from {plan.fps:.5g} to {plan.output_fps:.5g}."
        yield Finding(Outcome.DONE, text)
    if settings.frame_rate:
        yield Finding(Outcome.NOT_NEEDED, f"the frame rate is already {plan.fps:.5g}")
    if not settings.has_steps:
        yield Finding(Outcome.NOT_NEEDED, "no repair is turned on")


def _crop(share: float) -> str:
    return f"cropped {max(share, 0.01):.0%}" if share else "no crop"


def _camera_of(plan: RepairPlan, shot: range) -> str:
    return f"the camera {_from_to(plan, shot)}" if len(plan.shots) > 1 else "the camera"


def _from_to(plan: RepairPlan, frames: range) -> str:
    return f"from {frames.start / plan.fps:.1f} to {frames.stop / plan.fps:.1f} s"
