"""`unfreeze train miniature`: the defaults are those of the bundled weights."""

import argparse
from pathlib import Path

from ...client.installation import import_host
from ...training.miniature.bundle import train_miniature, write_clips
from .options import add_run_arguments, positive_int, run_from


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
    settings = run_from(args)
    settings.refuse_overwrite()
    import_host()
    if args.clips:
        write_clips(args.clips, args.clip_count)
    train_miniature(settings, batch_size=args.batch_size, learning_rate=args.learning_rate)
    print(f"Wrote {settings.output}.")
    return 0
