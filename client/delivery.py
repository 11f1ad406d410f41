"""From a picture to MP4 files on this computer, without ever losing the only copy of one."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from ..media.files import check_output, locked, reserved
from ..media.folders import Say
from ..media.pictures import check_picture
from .graph import Graph
from .options import Options
from .places import reads_mask
from .queue import Client
from .replies import Result
from .reports import with_report
from .server import start_server
from .workflow import load_workflow


@dataclass(frozen=True)
class Order:
    image: Path
    workflow: str  # a name or a file
    options: Options
    address: str | None = None  # None starts a ComfyUI, and stops it after
    output: Path | None = None  # None is a new name, after the image
    overwrite: bool = False


def deliver(
    order: Order, run: Callable[[Client, Graph], Result], say: Say
) -> Generator[Path, None, None]:
    """Have `run` queue the job, and yield each of its videos once it is saved."""
    # What can be refused without a server is refused before one starts.
    check_picture(order.image)
    workflow = load_workflow(order.workflow)
    unchecked = order.options.apply(workflow, "", None)
    output = order.output or Path(f"{order.image.stem}_{Path(order.workflow).stem}.mp4")
    check_output(output, (".mp4",), must_be_new=bool(order.output) and not order.overwrite)
    with (
        locked(output) if order.output else nullcontext(),
        _connect(order.address, say) as (client, fetched),
    ):
        schemas = client.schemas_for([unchecked])
        image = client.upload(order.image, as_mask=reads_mask(workflow))
        graph = with_report(order.options.apply(workflow, image, schemas), schemas)
        videos = run(client, graph).require_videos()
        fetched.update({video.place: False for video in videos})
        for number, video in enumerate(videos):
            owned = order.output and number == 0 and (order.overwrite or not output.exists())
            with nullcontext(output) if owned else reserved(output) as path:
                client.save_as_mp4(video, path)
            fetched[video.place] = True
            yield path


@contextmanager
def _connect(address: str | None, say: Say) -> Iterator[tuple[Client, dict[str, bool]]]:
    """Yield a client, and a dict to note in whether each video, by its place, has been fetched.

    However the block ends, a file that only the server has is kept, and its place is named.
    """
    server, fetched = None, dict[str, bool]()
    with ExitStack() as stack:
        if address:
            client = Client(address)
        else:
            say("Starting ComfyUI...")
            server = stack.enter_context(start_server())
            if server.on_cpu:
                say("No GPU was found, so it runs on the CPU.")
            client = server.client()
        try:
            yield client, fetched
        finally:
            for place in dict.fromkeys([*fetched, *(server.saved() if server else ())]):
                if not fetched.get(place):
                    where = server.keep(place) if server else f"{place} in ComfyUI at {client.url}"
                    say(f"Not fetched, but kept as {where}")
