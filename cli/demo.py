"""`unfreeze demo`: a real generation repaired, then the miniature's dials, in one video."""

import argparse
import sys
import tempfile
import textwrap
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path

from ..client.queue import Client
from ..client.server import start_server
from ..demo import generation
from ..demo.layout import FPS
from ..demo.miniature import SAMPLE, Miniature
from ..media.files import check_output, locked, reserved
from ..media.pictures import check_picture
from ..media.video import write_video
from .run import run_with_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--image", type=Path, help="a picture of your own, to animate with ALG")
    parser.add_argument("--seed", type=int, help="default: the workflows' own")
    parser.add_argument("--server", metavar="URL", help="a running ComfyUI (default: start one)")
    parser.add_argument(
        "-o", "--output", type=Path, help="an MP4, GIF or WebP file (default: output/demo.mp4)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")


def run(args: argparse.Namespace) -> int:
    picture = args.image or SAMPLE
    check_picture(picture)
    with ExitStack() as stack:
        if output := args.output:
            stack.enter_context(locked(output))
        else:
            output = stack.enter_context(reserved(Path("output", "demo.mp4")))
        check_output(output, (".mp4", ".gif", ".webp"), must_be_new=not args.overwrite)

        scenes, shown = [], []
        print("Repairing a real generation...", file=sys.stderr)
        try:
            frames, report = generation.scene()
        except ValueError as error:
            print(f"Left out of the demo. {error}", file=sys.stderr)
        else:
            scenes.append(frames)
            details = "\n".join([generation.CREDIT, generation.FAULTS, report.text()])
            shown.append(
                f"A real generation, before and after repair.\n{textwrap.indent(details, '   ')}"
            )

        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not (address := args.server):
            print("Starting ComfyUI...", file=sys.stderr)
            address = stack.enter_context(start_server(base_directory=scratch, cpu=True)).url
        client = Client(address)
        miniature = Miniature(client, partial(run_with_progress, client), scratch, args.seed)
        scenes.append(miniature.dials())
        shown.append("The miniature, a tiny bundled model, asked for low and high motion.")
        scenes.append(miniature.with_alg(picture))
        shown.append(f"The miniature on {picture.name}, without and with ALG.")
        write_video(output, chain(*scenes), FPS)

    print(f"\nWrote {output}", *(f"{n}. {text}" for n, text in enumerate(shown, 1)), sep="\n")
    print("The miniature shows that the nodes work, not what they do for a real model.")
    return 0
