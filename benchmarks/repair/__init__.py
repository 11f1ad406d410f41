"""The repair on real clips with known faults, judged without the meter."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ..tables import Rows, print_tables
from . import camera, cost, flashes, holds, timing
from .inputs import Inputs


def _sync(inputs: Inputs) -> Rows:
    from .sync import sync  # here, since it runs the node, and so imports ComfyUI

    return sync(inputs)


PARTS = {
    "lock": camera.lock,
    "own-drift": camera.own_drift,
    "smooth": camera.smooth,
    "trim": holds.trim,
    "holds": holds.holds,
    "sync": _sync,
    "retime": timing.retime,
    "pace": timing.pace,
    "flashes": flashes.flashes,
    "between": timing.between,
    "speed": cost.speed,
    "memory": cost.memory,
}


def run(
    only: Sequence[str],
    folder: Path | None,
    sounds: Path | None,
    clips: int,
    tuning: bool,
    keep: Path | None,
) -> None:
    with TemporaryDirectory() as scratch:
        for name in only:
            work = (keep or Path(scratch)) / name
            work.mkdir(parents=True)
            print_tables(name, PARTS[name](Inputs(folder, sounds, clips, tuning, work)))
