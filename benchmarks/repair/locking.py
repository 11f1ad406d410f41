"""How far the backdrop wanders after the camera is locked, beside vid.stab."""

from collections.abc import Iterable
from itertools import cycle
from pathlib import Path

import numpy as np

from ...motion.repair import RepairReport, RepairSettings
from ...training.synthetic.faults import CameraDrift, add_drift
from ..clips import RealClip
from ..printing import count_true, print_table
from . import files, judge, vidstab
from .inputs import Clips

SIDE, SECONDS, FPS = 288, 3, 15
# In percent of the short side:
DRIFT_PERCENT = 7.0  # from the first frame to the last
MAX_OWN_DRIFT = 4.0  # for a clip to have a drift put in
MIN_OWN_DRIFT = 1.0  # for a clip to be locked as it is
MAX_WANDER = 0.3

NAME_WIDTH = 40  # characters, in a table
QUICK_ENCODING = ("-crf", 14, "-preset", "ultrafast")
LOCK_ONLY = RepairSettings(trim_frozen=False, lock_camera=True)
DRIFTS = {
    "zoom in and pan": CameraDrift(zoom=1, pan=0.5),
    "zoom out and tilt": CameraDrift(zoom=-1, tilt=0.3),
    "pan and tilt, shaking": CameraDrift(pan=-1, tilt=0.5, shake=0.04, perspective=True),
    "zoom in and roll": CameraDrift(zoom=1, roll=0.5),
}


def has_rigid_backdrop(clip: RealClip) -> bool:
    return _own_drift(clip) < MAX_OWN_DRIFT


def report_lock(clips: Clips, folder: Path) -> None:
    chosen = clips.load(SIDE, SECONDS, has_rigid_backdrop, FPS)
    _compare(f"with a drift of {DRIFT_PERCENT:g} put in", chosen, cycle(DRIFTS), folder)


def report_own_drift(clips: Clips, folder: Path) -> None:
    chosen = clips.load(SIDE, SECONDS, lambda clip: MIN_OWN_DRIFT < _own_drift(clip) < np.inf, FPS)
    _compare("of clips as they were generated", chosen, cycle([""]), folder)


def _own_drift(clip: RealClip) -> float:
    """Infinite if OpenCV finds no rigid backdrop."""
    pixels = clip.pixels.numpy()
    backdrop, size = judge.find_backdrop(pixels), pixels.shape[1:3]
    if not judge.is_widespread(backdrop.corners, size):
        return np.inf
    return backdrop.wander([np.eye(3)] * len(backdrop.path), min(size))


def _compare(
    title: str, clips: Iterable[tuple[str, RealClip]], drifts: Iterable[str], folder: Path
) -> None:
    rows, figures = [], []
    for number, ((name, clip), drift) in enumerate(zip(clips, drifts, strict=False)):
        frames = add_drift(clip.frames, DRIFTS[drift], DRIFT_PERCENT) if drift else clip.frames
        source = files.save(frames, clip.fps, folder / f"{number} {name}.mp4")
        locked, report = files.run_repair(source, LOCK_ONLY)
        stabilised = vidstab.stabilise(source, *QUICK_ENCODING, tripod=True)

        original = clip.pixels.numpy()
        backdrop = judge.find_backdrop(original)
        wanders = [
            backdrop.wander(judge.align(original, files.read(path)), SIDE)
            for path in (source, locked, stabilised)
        ]
        crop, refusal = crop_and_refusal(report)
        figures.append([*wanders, crop])
        rows.append((name[-NAME_WIDTH:], drift, *wanders, f"{crop:.0%}", refusal))
    if not rows:
        raise ValueError("None of the clips has a backdrop that suits this part. Give others.")

    *wanders, crop = np.median(figures, axis=0).tolist()
    print_table(
        f"Wander in percent of the short side, {title}",
        ("clip", "drift", "before", "ours", "vid.stab", "crop", "not locked because"),
        [*rows, ("median", "", *wanders, f"{crop:.0%}", "")],
    )
    before, ours, theirs, _ = np.transpose(figures)
    print(f"Ours at most {MAX_WANDER}:", count_true(ours <= MAX_WANDER))
    print("Made worse by ours:", count_true(ours > before))
    print(f"vid.stab at most {MAX_WANDER}:", count_true(theirs <= MAX_WANDER))
    print("Ours less than vid.stab's:", count_true(ours < theirs))


def crop_and_refusal(report: RepairReport) -> tuple[float, str]:
    """The largest crop of any shot, and the start of the first reason for leaving one."""
    fixes = (*report.plan.locks, *report.plan.smoothings)
    refusal = next((fix.reason[:30] for fix in fixes if fix.reason), "")
    return max((fix.crop for fix in fixes), default=0.0), refusal
