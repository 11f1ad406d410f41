"""The repair on real clips with known faults, judged without the meter."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ..printing import run_parts
from . import cost, flashes, holds, inputs, locking, pace, smoothing, timing


def run(
    only: Sequence[str],
    folder: Path | None,
    sounds: Path | None,
    clips: int,
    tuning: bool,
    keep: Path | None,
) -> None:
    real = inputs.Clips(folder, clips, tuning)

    def work(part: str) -> Path:
        path = (keep or Path(scratch)) / part
        path.mkdir(parents=True)
        return path

    def report_sync() -> None:
        from . import sync  # It runs the node, and so imports ComfyUI.

        sync.report_sync(real, work("sync"))

    parts = {
        "lock": lambda: locking.report_lock(real, work("lock")),
        "own-drift": lambda: locking.report_own_drift(real, work("own-drift")),
        "smooth": lambda: smoothing.report_smoothing(real, work("smooth")),
        "trim": lambda: timing.report_trim(real.previews()[:clips], work("trim")),
        "holds": lambda: holds.report_holds(real, sounds, work("holds")),
        "sync": report_sync,
        "retime": lambda: timing.report_retime(real, work("retime")),
        "pace": lambda: pace.report_pace(real, work("pace")),
        "flashes": lambda: flashes.report_flashes(real, work("flashes")),
        "between": lambda: timing.report_interpolation(real, work("between")),
        "speed": lambda: cost.report_speed(real, work("speed")),
        "memory": lambda: cost.report_memory(work("memory")),
    }
    with TemporaryDirectory() as scratch:
        run_parts(parts, only)
