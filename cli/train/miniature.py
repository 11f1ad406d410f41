"""`unfreeze train miniature`: the defaults are those of the bundled weights."""

import argparse
from pathlib import Path

from ...client.installation import import_host
from ...training.run import RunOptions
from ..numbers import positive_int
from .options import add_run_arguments, from_args


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--clips",
        type=Path,
        metavar="FOLDER",
        help="also write the captioned videos that its adapter is trained on",
    )
    parser.add_argument(
        "--clip-count", type=positive_int, default=2000, metavar="N", help="default: 2000"
    )
    add_run_arguments(parser, steps=9000, batch_size=32, learning_rate=0.007)


def run(args: argparse.Namespace) -> int:
    options = from_args(RunOptions, args)
    import_host()
    from ...training.miniature.bundle import train_miniature

    train_miniature(options, args.batch_size, args.learning_rate, args.clips, args.clip_count)
    return 0
