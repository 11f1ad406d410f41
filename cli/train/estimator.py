"""`unfreeze train estimator`: train the learned estimator on videos or generated scenes."""

import argparse
from pathlib import Path

from ...training.run import RunOptions
from ..numbers import positive_int
from .options import add_run_arguments, from_args


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("videos", nargs="*", type=Path, help="video files, or folders of them")
    parser.add_argument(
        "--pairs",
        type=Path,
        metavar="CSV",
        help="labelled pairs: columns first, second, object_motion and camera_motion (-2 to 2, "
        "positive if the first clip moves more), and optionally moving_object (1 or 0)",
    )
    parser.add_argument(
        "--scenes", type=positive_int, default=0, metavar="N", help="add N generated scenes"
    )
    parser.add_argument(
        "--hold-out",
        type=float,
        default=0.1,
        metavar="SHARE",
        help="share of 30 or more clips that is kept to test on (default: 0.1)",
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--start-from",
        type=_estimator_file,
        metavar="FILE",
        help='fine-tune this estimator, or the "bundled" one',
    )
    start.add_argument(
        "--width",
        type=positive_int,
        default=24,
        metavar="N",
        help="channels in a new network's first layer (default: %(default)s)",
    )
    add_run_arguments(parser, steps=3000, batch_size=8, learning_rate=0.005)


def _estimator_file(name: str) -> Path:
    from ...motion.estimator import BUNDLED

    return BUNDLED if name == "bundled" else Path(name)


def run(args: argparse.Namespace) -> int:
    from ...training.estimator.train import EstimatorRecipe, train_estimator

    train_estimator(from_args(RunOptions, args), from_args(EstimatorRecipe, args))
    return 0
