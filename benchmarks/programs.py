"""Running FFmpeg, and the `unfreeze` command."""

import os
import subprocess
import sys
from pathlib import Path


def ffmpeg(folder: Path, *arguments: object, stdin: bytes = b"") -> bytes:
    """Runs in `folder`, since a filter's options cannot hold every path."""
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, cwd=folder, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stderr", b"").decode(errors="replace").strip() or error
        raise ValueError(f"This needs the ffmpeg command, built with vid.stab: {cause}") from error
    return done.stdout


def unfreeze_command(*arguments: object) -> list[str]:
    """It starts the way that this process did, since that may be from a checkout."""
    return [sys.executable, *sys.orig_argv[1 : sys.orig_argv.index("bench")], *map(str, arguments)]


def unfreeze(*arguments: object, **variables: str) -> bytes:
    """The command's output. It uses every core, unless `variables` say otherwise."""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    return subprocess.check_output(unfreeze_command(*arguments), env=environment | variables)
