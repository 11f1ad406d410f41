"""`unfreeze run`: a picture and a prompt in, an MP4 out, through ComfyUI's queue."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tqdm import tqdm

from ..client.queue import Client, JobError, Output, Progress, Result
from ..client.server import start_server
from ..client.workflow import (
    Graph,
    load_workflow,
    prompt_nodes,
    shipped_workflows,
    with_inputs,
    with_setting,
)
from ..media.pictures import check_picture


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
    # Everything that can be refused is refused before a server starts.
    check_picture(args.image)
    graph = load_workflow(args.workflow)
    if args.prompt is None and prompt_nodes(graph):
        raise ValueError("This workflow needs a prompt. Say what should happen, with --prompt.")
    graph = with_inputs(graph, image=args.image.name, prompt=args.prompt, seed=args.seed)
    for setting in args.set:
        target, equals, value = setting.partition("=")
        if not equals:
            raise ValueError(f"--set {setting} has no value. Write NODE.INPUT=VALUE.")
        graph = with_setting(graph, target.strip(), value.strip())
    output = args.output or Path(f"{args.image.stem}_{Path(args.workflow).stem}.mp4")
    check_output(output, (".mp4",), must_be_new=bool(args.output) and not args.overwrite)

    with _connect(args.server) as client:
        result = run_with_progress(client, with_inputs(graph, image=client.upload(args.image)))
        if not result.videos:
            raise JobError("The workflow ran, but saved no video. Add a Save Video node to it.")
        for number, video in enumerate(result.videos):
            path = output if args.output and args.overwrite and number == 0 else unused(output)
            _save_as_mp4(client, video, path)
            print(path)
    return 0


def run_with_progress(client: Client, graph: Graph) -> Result:
    """Run a job under a progress bar, then print what its nodes reported."""
    with tqdm(desc="In the queue", unit="step", leave=False) as bar:

        def show(progress: Progress) -> None:
            if not progress.total and not sys.stderr.isatty():
                return  # A log would keep an empty bar for every node.
            if (progress.node, progress.total) != (bar.desc, bar.total) or progress.done < bar.n:
                bar.desc = progress.node
                bar.reset(progress.total)
            bar.update(progress.done - bar.n)

        result = client.run(graph, show)
    for _, text in result.notes:
        print(text, file=sys.stderr)
    return result


def unused(path: Path) -> Path:
    """`path`, numbered if that is taken."""
    names = (path.with_stem(f"{path.stem}_{n}") if n > 1 else path for n in count(1))
    return next(name for name in names if not name.exists())


def check_output(path: Path, suffixes: tuple[str, ...], *, must_be_new: bool) -> None:
    if path.suffix.lower() not in suffixes or path.is_dir():
        endings = " or ".join(suffixes)
        raise ValueError(f"Cannot write {path}. Give --output a file name that ends in {endings}.")
    if must_be_new and path.exists():
        raise FileExistsError(f"{path} exists. Choose another --output, or add --overwrite.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise OSError(f"Cannot write {path} ({error.strerror}). Choose another --output.") from None


@contextmanager
def _connect(address: str | None) -> Iterator[Client]:
    if address:
        yield Client(address)
        return
    print("Starting ComfyUI...", file=sys.stderr)
    with start_server() as server:
        if server.on_cpu:
            print("No GPU was found, so it runs on the CPU.", file=sys.stderr)
        yield Client(server.url)


def _save_as_mp4(client: Client, video: Output, path: Path) -> None:
    suffix = Path(video.filename).suffix.lower()
    if suffix == ".mp4":
        client.download(video, path)
        return
    from ..media.video import convert_video  # needs torch, which is slow to import

    with tempfile.TemporaryDirectory() as folder:
        original = Path(folder, f"video{suffix}")
        client.download(video, original)
        convert_video(original, path)
