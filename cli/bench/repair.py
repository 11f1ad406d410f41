"""`unfreeze bench repair`: the repair on real clips with known faults, judged by OpenCV."""

import argparse
from collections.abc import Iterable
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

PARTS = ("lock", "own-drift", "trim", "retime", "between", "speed", "memory")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=PARTS, help="default: every part")
    parser.add_argument("--clips", type=int, default=20, help="for each part; default: 20")
    parser.add_argument(
        "--tuning", action="store_true", help="use the clips for tuning, not those held out"
    )
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the videos")


def run(args: argparse.Namespace) -> int:
    if args.clips < 1:
        raise ValueError("Give at least 1 for --clips.")
    if not find_spec("cv2"):
        raise ValueError("This needs OpenCV. Run: pip install opencv-python-headless")
    from ...benchmarks.repair import clips, cost, locking, timing

    def chosen(names: Iterable[str]) -> list[str]:
        return list(islice((n for n in names if clips.is_for_tuning(n) == args.tuning), args.clips))

    parts = {
        "lock": lambda folder: locking.drift_put_in(chosen(clips.STEADY), folder),
        "own-drift": lambda folder: locking.own_drift(chosen(clips.DRIFTING), folder),
        "trim": lambda folder: timing.trim(chosen(clips.lively()), folder),
        "retime": lambda folder: timing.retime(chosen(clips.lively(least_fps=23)), folder),
        "between": lambda folder: timing.in_between(chosen(clips.lively(least_fps=23)), folder),
        "speed": cost.speed,
        "memory": cost.memory,
    }
    with TemporaryDirectory() as scratch:
        for name in args.only or PARTS:
            print(f"\n{name}\n{'-' * len(name)}", flush=True)
            folder = (args.keep or Path(scratch)) / name
            folder.mkdir(parents=True)
            parts[name](folder)
    return 0
