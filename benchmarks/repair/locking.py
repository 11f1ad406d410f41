"""How far the backdrop wanders after a lock, beside vid.stab."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np

from ...motion.repair import Asks
from . import clips, judge
from .faults import DRIFT, MOVES, with_drift

SIDE, FPS = 352, 15
TARGET = 0.3  # percent of the short side


def drift_put_in(names: Sequence[str], folder: Path) -> None:
    print(f"Wander in percent of the short side, with a drift of {DRIFT:g} put in")
    _compare(names, list(MOVES), folder)


def own_drift(names: Sequence[str], folder: Path) -> None:
    print("Wander in percent of the short side, of clips as they were generated")
    _compare(names, [""], folder)


def _compare(names: Sequence[str], moves: Sequence[str], folder: Path) -> None:
    print(f"{'clip':38}{'move':23}{'before':>7}{'ours':>7}{'vid.stab':>9}{'crop':>6}")
    rows = []
    for name, move in zip(names, cycle(moves), strict=False):
        original, fps = clips.load(name, SIDE, FPS)
        frames = with_drift(original, move) if move else original
        source = clips.saved(frames, fps, folder / f"{name}.mp4")
        ours, report = clips.repaired(source, Asks(trim_frozen=False, lock_camera=True))
        theirs = source.with_stem(f"vidstab {name}")
        clips.vidstab(source, "-crf", 16, theirs.name)

        backdrop, finder = judge.find_backdrop(original), judge.Finder(original)
        row = [backdrop.wander(finder.views(clips.read(p)), SIDE) for p in (source, ours, theirs)]
        locks = report.plan.locks
        crop = max((lock.crop for lock in locks), default=0)
        left = next((f"  left: {lock.reason[:30]}" for lock in locks if lock.reason), "")
        rows.append([*row, crop])
        print(
            f"{name:38}{move:23}{row[0]:7.2f}{row[1]:7.2f}{row[2]:9.2f}{crop:6.0%}{left}",
            flush=True,
        )
    before, after, beside, crops = np.array(rows).T
    middles = np.median([before, after, beside, crops], 1)
    print("{:61}{:7.2f}{:7.2f}{:9.2f}{:6.0%}".format("median", *middles))
    ours_within, theirs_within = (np.array([after, beside]) <= TARGET).sum(1)
    print(f"At most {TARGET}: {ours_within} of {len(rows)}, and vid.stab {theirs_within}")
    print(f"Less than vid.stab leaves: {(after < beside).sum()} of {len(rows)}")
