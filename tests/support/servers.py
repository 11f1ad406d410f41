"""Real ComfyUI servers for tests, each in a folder of its own."""

import atexit
import shutil
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import stand_ins

from unfreeze.client.installation import find_host
from unfreeze.client.server import start_server
from unfreeze.media.video import read_image, write_video

BLOCKED = ("accelerate", "cv2", "diffusers", "skimage")


def isolated_server(folder, *arguments):
    """A context manager for a server on the CPU that sees only `folder` (models/, input/, ...).

    It yields a `Server` with `.url`, `.process` and `.log()`.
    """
    return start_server(base_directory=folder, cpu=True, arguments=arguments)


@cache
def shared_server():
    """One server for a whole test run, with the stand-ins and without our optional packages."""
    stack = ExitStack()
    atexit.register(stack.close)
    base = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    stand_ins.install(base)
    blocker = f"import sys; sys.modules.update(dict.fromkeys({BLOCKED}))"
    (base / "custom_nodes/stand_ins/prestartup_script.py").write_text(blocker)
    (base / "input").mkdir()
    shutil.copy(find_host() / "input/example.png", base / "input")
    picture = read_image(base / "input/example.png")[::4, ::4]
    pan = [picture[:96, x : x + 128] for x in range(0, 48, 2)]
    write_video(base / "input/example.mp4", pan, 16)
    return stack.enter_context(isolated_server(base))
