"""unfreeze bench estimator"""

import argparse
from pathlib import Path

from ...benchmarks.estimator import Comparison, on_real_clips, on_scenes
from ...benchmarks.meter.labelled import labelled_clips
from ...motion.estimator import BUNDLED, load_estimator
from ..numbers import positive_int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "estimator", nargs="?", type=Path, default=BUNDLED, help="default: the bundled one"
    )
    parser.add_argument(
        "--scenes", type=positive_int, default=150, help="scenes in each set (default: 150)"
    )
    parser.add_argument("--skip-real", action="store_true", help="leave out the labelled clips")


def run(args: argparse.Namespace) -> int:
    estimator = load_estimator(args.estimator)
    real = [] if args.skip_real else labelled_clips("blind")
    for comparison in on_scenes(estimator, args.scenes):
        _print(comparison)
    if real:
        _print(on_real_clips(estimator, real))
    return 0


def _print(comparison: Comparison) -> None:
    print(comparison.title)
    for name, (subject, camera) in {
        "": ("object motion", "camera motion"),
        **comparison.rows,
    }.items():
        print(f"  {name:<34}{subject:>16}{camera:>16}")
    print(f"  The estimator took {comparison.time_ratio:.2f} of the meter's CPU time.\n")
