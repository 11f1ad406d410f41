"""`unfreeze demo`: what ALG shows a model, a real repair and the miniature, in one video."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from ..media.files import check_output, locked, reserve_name
from ..media.pictures import check_picture
from .main import checking_options, log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--image", type=Path, help="a picture of your own, to queue with ALG on")
    parser.add_argument("--seed", type=int, help="default: the workflows' own")
    parser.add_argument("--server", metavar="URL", help="a running ComfyUI (default: start one)")
    parser.add_argument(
        "-o", "--output", type=Path, help="an MP4, GIF or WebP file (default: output/demo.mp4)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")


def run(args: argparse.Namespace) -> int:
    # Here, since they load torch and --help should be quick.
    from ..demo import write_demo
    from ..demo.miniature import SAMPLE

    picture = args.image or SAMPLE
    check_picture(picture)
    with ExitStack() as stack:
        if output := args.output:
            stack.enter_context(locked(output))
        else:
            output = stack.enter_context(reserve_name(Path("output", "demo.mp4")))
        with checking_options(args):
            check_output(output, (".mp4", ".gif", ".webp"), must_be_new=not args.overwrite)
        write_demo(output, picture, args.server, args.seed, log)
    print(f"Wrote {output}")
    return 0
