"""`unfreeze run`: a picture and a prompt in, an MP4 out, through ComfyUI's queue."""

import argparse
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from tqdm import tqdm

from ..client.graph import Graph, reads_mask, title
from ..client.options import with_options
from ..client.queue import Client, Progress
from ..client.replies import Result
from ..client.server import start_server
from ..client.settings import split_setting
from ..client.workflow import load_workflow, shipped_workflows, with_report
from ..media.decoding import MOVIE_SUFFIXES
from ..media.files import check_output, locked, reserve_name
from ..media.pictures import check_picture
from .main import checking_options, log, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", type=Path, help="the start image")
    parser.add_argument("--prompt", metavar="TEXT", help="what should happen in the clip")
    add_workflow_arguments(parser, "change any input, as in ALGPatchModel.mode=fast")
    parser.add_argument(
        "--server", metavar="URL", help="a running ComfyUI (default: start one, and stop it after)"
    )
    parser.add_argument("--seed", type=int, help="default: the workflow's own")
    parser.add_argument(
        "-o", "--output", type=Path, help="the MP4 to write (default: named after the image)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")


def add_workflow_arguments(parser: argparse.ArgumentParser, set_help: str) -> None:
    parser.add_argument(
        "--workflow",
        required=True,
        metavar="NAME_OR_FILE",
        help=f"a file from ComfyUI's Export (API), or one of: {', '.join(shipped_workflows())}",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NODE.INPUT=VALUE",
        help=f"{set_help}; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    # Everything that can be checked without a server is checked before one starts.
    output = args.output or Path(f"{args.image.stem}_{Path(args.workflow).stem}.mp4")
    if args.image.suffix.lower() in MOVIE_SUFFIXES:
        raise ValueError(f"{args.image} is a video. Give a picture, or use unfreeze repair.")
    check_picture(args.image)
    workflow = load_workflow(args.workflow)
    with checking_options(args):
        for setting in args.set:
            split_setting(setting)
        given = Client(args.server) if args.server else None
        check_output(output, (".mp4",), must_be_new=bool(args.output) and not args.overwrite)
    unchecked = with_options(workflow, "", args.prompt, args.seed, args.set, schemas=None)
    with (
        locked(output) if args.output else nullcontext(),
        _connect(given) as (client, downloaded),
    ):
        schemas = client.schemas_for([unchecked])
        image = client.upload(args.image, as_mask=reads_mask(workflow))
        graph = with_options(workflow, image, args.prompt, args.seed, args.set, schemas)
        videos = run_with_progress(client, with_report(graph, schemas)).require_videos()
        downloaded.update({video.path: False for video in videos})
        for index, video in enumerate(videos):
            # Only the first video can take --output's exact name. The others get a free number.
            exact_name = args.output and index == 0 and (args.overwrite or not output.exists())
            with nullcontext(output) if exact_name else reserve_name(output) as path:
                client.save_as_mp4(video, path)
            downloaded[video.path] = True
            print(path, flush=True)
    return 0


@contextmanager
def _connect(client: Client | None) -> Iterator[tuple[Client, dict[str, bool]]]:
    """Yield a client, and a dict for the caller to fill: is each `Output.path` downloaded yet?

    On exit, also after an error, a file that only the server has is kept and its path is printed.
    """
    server, downloaded = None, dict[str, bool]()
    with ExitStack() as stack:
        if client is None:
            log("Starting ComfyUI...")
            server = stack.enter_context(start_server())
            if server.on_cpu:
                log("No GPU was found, so it runs on the CPU.")
            client = server.client
        try:
            yield client, downloaded
        finally:
            for path in dict.fromkeys([*downloaded, *(server.output_files() if server else ())]):
                if not downloaded.get(path):
                    where = server.keep(path) if server else f"{path} in ComfyUI at {client.url}"
                    log(f"Not fetched, but kept as {where}")


def run_with_progress(client: Client, graph: Graph) -> Result:
    """Run a job under a progress bar, then print what its nodes reported."""
    with tqdm(desc="Waiting for ComfyUI", unit="step", leave=False, disable=None) as bar:
        last = Progress("", 0, 0)

        def show(progress: Progress) -> None:
            nonlocal last
            is_new = (progress.node, progress.total) != (last.node, last.total)
            if is_new and progress.total and bar.disable:  # redirected output has no bar
                log(f"{progress.node}: {progress.total} steps")
            if is_new or progress.done < last.done:
                bar.set_description_str(printable(progress.node), refresh=False)
                bar.reset(progress.total)
            bar.update(progress.done - bar.n)
            last = progress

        result = client.run(graph, show)
    # Each text once, since a preview node may repeat another's.
    for text, node_id in {text: node_id for node_id, text in result.notes}.items():
        log(f"{title(graph[node_id]) if node_id in graph else node_id}:")
        log(textwrap.indent(text, "  "))
    return result
