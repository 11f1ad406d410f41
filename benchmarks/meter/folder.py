"""`unfreeze measure` on a folder of 480p clips, beside FFmpeg's freezedetect and scdet filters."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from ...media.decoding import VideoFile, check_video
from ..clips import videos_in_turn
from ..printing import print_table
from ..profiling import cpu_clock

CLIPS = 60
SHORT_SIDE = 480  # pixels
BASELINE = "ffmpeg freezedetect,scdet on each file"


def report_folder_speed(folder: Path, count: int = CLIPS) -> None:
    """Each command runs as a user would run it, with its start-up. Wall time needs an idle CPU."""
    if not shutil.which("ffmpeg"):
        raise ValueError("This needs the ffmpeg program. Install it, or put it on the PATH.")
    sources = list(islice(filter(_is_480p, videos_in_turn(folder)), count))
    if not sources:
        raise ValueError(f"{folder} holds no clip of {SHORT_SIDE}p. Give another --folder.")
    with TemporaryDirectory() as night:
        files = [
            Path(shutil.copyfile(source, Path(night, f"{number}{source.suffix}")))
            for number, source in enumerate(islice(cycle(sources), count))
        ]
        tasks: dict[str, Callable[[], object]] = {
            BASELINE: lambda: list(map(_run_ffmpeg, files)),
            "unfreeze measure": lambda: _run_measure(night),
            "unfreeze measure, on one thread": lambda: _run_measure(night, OMP_NUM_THREADS="1"),
            "decoding alone, a file at a time": lambda: list(map(check_video, files)),
        }
        times = {name: _wall_and_cpu_seconds(task) for name, task in tasks.items()}
    rows = [(name, wall, cpu, wall / times[BASELINE][0]) for name, (wall, cpu) in times.items()]
    title = f"{count} clips of {SHORT_SIDE}p, {len(sources)} of them distinct"
    print_table(title, ("", "wall seconds", "CPU seconds", "wall, over ffmpeg's"), rows)


def _is_480p(path: Path) -> bool:
    return bool(min(next(VideoFile.open(path).pixels()).shape[:2]) == SHORT_SIDE)


def _run_ffmpeg(file: Path) -> None:
    options = ["-nostdin", "-v", "error", "-i", str(file), "-an", "-vf", "freezedetect,scdet"]
    subprocess.run(["ffmpeg", *options, "-f", "null", "-"], check=True)


def _run_measure(folder: str, **variables: str) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    command = [sys.executable, "-m", "unfreeze.cli", "measure", folder]
    subprocess.run(command, env=environment | variables, stdout=subprocess.DEVNULL, check=True)


def _wall_and_cpu_seconds(task: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), cpu_clock()
    task()
    return time.perf_counter() - wall, cpu_clock() - cpu
