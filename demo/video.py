"""The demo's scenes, one after another in one file."""

import tempfile
import textwrap
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path

from ..client.graph import Graph
from ..client.queue import Client
from ..client.replies import Result
from ..client.server import start_server
from ..media.folders import Log
from ..media.video import read_image, write_video
from .alg import alg_scene
from .layout import FPS
from .miniature import MiniatureScenes
from .repair import CREDIT, FAULTS, repair_scene


def write_demo(
    output: Path,
    picture: Path,
    address: str | None,
    seed: int | None,
    run: Callable[[Client, Graph], Result],
    log: Log,
) -> list[str]:
    """Returns a description of each scene. With no `address`, it starts a ComfyUI of its own."""
    scenes, descriptions = [], []
    log("Repairing a real generation...")
    try:
        frames, report = repair_scene()
    except ValueError as error:
        log(f"Left out of the demo. {error}")
    else:
        scenes.append(frames)
        details = "\n".join([CREDIT, FAULTS, report.text()])
        descriptions.append(
            "A real generation, before and after repair.\n" + textwrap.indent(details, "   ")
        )

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not address:
            log("Starting ComfyUI...")
            address = stack.enter_context(start_server(base_directory=scratch, cpu=True)).url
        client = Client(address)
        miniature = MiniatureScenes(client, partial(run, client), scratch, seed)
        first = alg_scene(read_image(picture), *miniature.alg_steps(picture))
        scenes = [first, *scenes, miniature.intensities()]
    write_video(output, chain(*scenes), FPS)
    return [
        f"{picture.name}, sharp and as ALG blurs it, with the steps that saw each.",
        *descriptions,
        "The miniature, a tiny bundled model, asked for low and high motion.",
    ]
