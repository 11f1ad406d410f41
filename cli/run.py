"""`unfreeze run`: a picture and a prompt in, an MP4 out, through ComfyUI's queue."""

import argparse
import sys
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from tqdm import tqdm

from ..client.graph import Graph, title
from ..client.options import Options
from ..client.queue import Client, JobError, Progress, Result
from ..client.reports import REPORT, with_report
from ..client.server import start_server
from ..client.workflow import load_workflow, reads_mask, shipped_workflows
from ..media.files import check_output, locked, reserved
from ..media.pictures import check_picture
from .main import printable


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
    # What can be refused without a server is refused before one starts.
    check_picture(args.image)
    workflow, options = load_workflow(args.workflow), Options(args.prompt, args.seed, args.set)
    classes = {node["class_type"] for node in options.apply(workflow, "", None).values()}
    output = args.output or Path(f"{args.image.stem}_{Path(args.workflow).stem}.mp4")
    check_output(output, (".mp4",), must_be_new=bool(args.output) and not args.overwrite)

    with ExitStack() as stack:
        if args.output:
            stack.enter_context(locked(output))
        client, fetched = stack.enter_context(_connect(args.server))
        schemas = client.node_schemas({*classes, REPORT})
        image = client.upload(args.image, as_mask=reads_mask(workflow))
        graph = with_report(options.apply(workflow, image, schemas), schemas)
        videos = run_with_progress(client, graph).videos
        if not videos:
            raise JobError("The workflow ran, but saved no video. Add a Save Video node to it.")
        fetched.update({video.place: False for video in videos})
        for number, video in enumerate(videos):
            owned = args.output and number == 0 and (args.overwrite or not output.exists())
            with nullcontext(output) if owned else reserved(output) as path:
                client.save_as_mp4(video, path)
            fetched[video.place] = True
            print(path, flush=True)
    return 0


def run_with_progress(client: Client, graph: Graph) -> Result:
    """Run a job under a progress bar, then print what its nodes reported."""
    with tqdm(desc="Waiting for ComfyUI", unit="step", leave=False) as bar:

        def show(progress: Progress) -> None:
            if not progress.total and not sys.stderr.isatty():
                return  # A log would keep an empty bar for every node.
            node = printable(progress.node)
            if (node, progress.total) != (bar.desc, bar.total) or progress.done < bar.n:
                bar.desc = node
                bar.reset(progress.total)
            bar.update(progress.done - bar.n)

        result = client.run(graph, show)
    # Each text once, since a preview node may repeat another's.
    for text, node_id in {text: node_id for node_id, text in result.notes}.items():
        _say(f"{title(graph[node_id]) if node_id in graph else node_id}:")
        _say(textwrap.indent(text, "  "))
    return result


@contextmanager
def _connect(address: str | None) -> Iterator[tuple[Client, dict[str, bool]]]:
    """Yield a client, and a dict to note in whether each video, by its place, has been fetched.

    However the block ends, a file that only the server has is kept, and its place is named.
    """
    server, fetched = None, dict[str, bool]()
    with ExitStack() as stack:
        if address:
            client = Client(address)
        else:
            _say("Starting ComfyUI...")
            server = stack.enter_context(start_server())
            if server.on_cpu:
                _say("No GPU was found, so it runs on the CPU.")
            client = Client(server.url, patience=5)  # there is no network to wait for
        try:
            yield client, fetched
        finally:
            for place in dict.fromkeys([*fetched, *(server.saved() if server else ())]):
                if not fetched.get(place):
                    where = server.keep(place) if server else f"{place} in ComfyUI at {client.url}"
                    _say(f"Not fetched, but kept as {where}")


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)
