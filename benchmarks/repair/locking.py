"""How far the backdrop wanders after the camera is locked, beside vid.stab."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ...motion.repair import RepairSettings
from ...training.synthetic.faults import CameraDrift, add_drift
from ..printing import count_true, print_table
from . import files, judge
from .inputs import load_opening

SIDE, FPS = 352, 15
DRIFT_PERCENT = 7.0  # of the short side, from the first frame to the last
MAX_WANDER = 0.3  # percent of the short side
LOCK_ONLY = RepairSettings(trim_frozen=False, lock_camera=True)
DRIFTS = {
    "zoom in and pan": CameraDrift(zoom=1, pan=0.5),
    "zoom out and tilt": CameraDrift(zoom=-1, tilt=0.3),
    "pan and tilt, shaking": CameraDrift(pan=-1, tilt=0.5, shake=0.04, perspective=True),
    "zoom in and roll": CameraDrift(zoom=1, roll=0.5),
}


def report_added_drift(names: Sequence[str], folder: Path) -> None:
    _compare(f"with a drift of {DRIFT_PERCENT:g} put in", names, cycle(DRIFTS), folder)


def report_own_drift(names: Sequence[str], folder: Path) -> None:
    _compare("of clips as they were generated", names, cycle([""]), folder)


def _compare(title: str, names: Sequence[str], drifts: Iterable[str], folder: Path) -> None:
    rows, figures = [], []
    for name, drift in zip(tqdm(names, unit="clip", leave=False), drifts, strict=False):
        clip = load_opening(name, SIDE, FPS)
        frames = add_drift(clip.frames, DRIFTS[drift], DRIFT_PERCENT) if drift else clip.frames
        source = files.save(frames, clip.fps, folder / f"{name}.mp4")
        locked, report = files.run_repair(source, LOCK_ONLY)
        stabilised = source.with_stem(f"vidstab {name}")
        files.vidstab(source, "-crf", 16, stabilised.name)

        original = clip.pixels.numpy()
        backdrop = judge.find_backdrop(original)
        wanders = [
            backdrop.wander(judge.align(original, files.read(path)), SIDE)
            for path in (source, locked, stabilised)
        ]
        crop = max((lock.crop for lock in report.plan.locks), default=0)
        refusal = next((lock.reason[:30] for lock in report.plan.locks if lock.reason), "")
        figures.append([*wanders, crop])
        rows.append((name, drift, *wanders, f"{crop:.0%}", refusal))

    *wanders, crop = np.median(figures, axis=0).tolist()
    print_table(
        f"Wander in percent of the short side, {title}",
        ("clip", "drift", "before", "ours", "vid.stab", "crop", "not locked because"),
        [*rows, ("median", "", *wanders, f"{crop:.0%}", "")],
    )
    _, ours, vidstab, _ = np.transpose(figures)
    print(f"Ours at most {MAX_WANDER}:", count_true(ours <= MAX_WANDER))
    print(f"vid.stab at most {MAX_WANDER}:", count_true(vidstab <= MAX_WANDER))
    print("Ours less than vid.stab's:", count_true(ours < vidstab))
