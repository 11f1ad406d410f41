"""`unfreeze run`: a picture and a prompt in, an MP4 out, through ComfyUI's queue."""

import argparse
import textwrap
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from ..client.delivery import Order, deliver
from ..client.graph import Graph, title
from ..client.options import Options
from ..client.queue import Client, Progress
from ..client.replies import Result
from ..client.workflow import shipped_workflows
from .main import printable, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", type=Path, help="the start image")
    parser.add_argument("--prompt", metavar="TEXT", help="what should happen in the clip")
    parser.add_argument(
        "--workflow",
        required=True,
        metavar="NAME_OR_FILE",
        help=f"a file from ComfyUI's Export (API), or one of: {', '.join(shipped_workflows())}",
    )
    parser.add_argument(
        "--server", metavar="URL", help="a running ComfyUI (default: start one, and stop it after)"
    )
    parser.add_argument("--seed", type=int, help="default: the workflow's own")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NODE.INPUT=VALUE",
        help="change any input, as in ALGPatchModel.mode=fast; may be repeated",
    )
    parser.add_argument(
        "-o", "--output", type=Path, help="the MP4 to write (default: named after the image)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")


def run(args: argparse.Namespace) -> int:
    options = Options(args.prompt, args.seed, args.set)
    order = Order(args.image, args.workflow, options, args.server, args.output, args.overwrite)
    with closing(deliver(order, run_with_progress, say)) as saved:
        for path in saved:
            print(path, flush=True)
    return 0


def run_with_progress(client: Client, graph: Graph) -> Result:
    """Run a job under a progress bar, then print what its nodes reported."""
    with tqdm(desc="Waiting for ComfyUI", unit="step", leave=False, disable=None) as bar:
        last = Progress("", 0, 0)

        def show(progress: Progress) -> None:
            nonlocal last
            is_new = (progress.node, progress.total) != (last.node, last.total)
            if is_new and progress.total and bar.disable:  # a log gets no bar
                say(f"{progress.node}: {progress.total} steps")
            if is_new or progress.done < last.done:
                bar.set_description_str(printable(progress.node), refresh=False)
                bar.reset(progress.total)
            bar.update(progress.done - bar.n)
            last = progress

        result = client.run(graph, show)
    # Each text once, since a preview node may repeat another's.
    for text, node_id in {text: node_id for node_id, text in result.notes}.items():
        say(f"{title(graph[node_id]) if node_id in graph else node_id}:")
        say(textwrap.indent(text, "  "))
    return result
