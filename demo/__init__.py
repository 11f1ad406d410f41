"""The scenes of `unfreeze demo`, one after another in one file."""

from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from ..client.queue import Client
from ..client.server import start_server
from ..media.folders import Log
from ..media.video import read_image, write_video
from .alg import alg_scene
from .layout import FPS
from .miniature import alg_steps, miniature_scene
from .repair import repair_scene


def write_demo(
    output: Path, picture: Path, address: str | None, seed: int | None, log: Log
) -> None:
    """Says what each scene shows as it makes it. With no `address`, it starts its own ComfyUI."""
    with ExitStack() as stack:
        if not address:
            log("Starting ComfyUI...")
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            address = stack.enter_context(start_server(base_directory=scratch, cpu=True)).url
        client = Client(address)

        log(f"Scene 1: {picture.name}, sharp and as More Motion (ALG) blurs it for a model.")
        scenes = [alg_scene(read_image(picture), *alg_steps(client, picture, seed))]
        log("Scene 2: a real clip, given a frozen start and a drifting camera, beside its repair.")
        try:
            scenes.append(repair_scene())
        except FileNotFoundError as error:
            log(f"Scene 2 is left out. {error}")
        log("Scene 3: a tiny bundled model, asked for low and high motion.")
        log("It shows that the nodes work, not what they do for a real model.")
        scenes.append(miniature_scene(client, seed))
    write_video(output, chain(*scenes), FPS)
