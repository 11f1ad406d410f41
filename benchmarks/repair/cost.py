"""The repair's time beside vid.stab's, and its memory."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import psutil
import torch
from torch import Tensor

from ...media.encoding import ENCODERS, encode
from ...motion.repair import RepairSettings, repair
from ...training.synthetic.faults import add_drift, to_bytes
from ..clips import load_clip
from ..printing import print_table
from ..profiling import peak_bytes, print_cpu_times
from . import files
from .locking import DRIFT_PERCENT, DRIFTS

FRAMES, FPS, HEIGHT, WIDTH = 81, 16, 480, 832
REPEATS = 3
POLL_SECONDS = 0.02
LOCK = RepairSettings(lock_camera=True)


def report_speed(folder: Path) -> None:
    frames = _clip()
    source = files.save(frames, FPS, folder / "clip.mp4")
    options = [word for name, value in ENCODERS[".mp4"][1].items() for word in (f"-{name}", value)]
    _, locked = repair(frames, FPS, LOCK)
    faster = RepairSettings(lock_camera=True, object_motion=locked.after.object_motion + 1)
    tasks: dict[str, Callable[[], object]] = {
        "vid.stab, file to file": partial(files.vidstab, source, *options, "stabilised.mp4"),
        "trim and lock, file to file": partial(files.run_repair, source, LOCK),
        "trim, lock and retime, file to file": partial(files.run_repair, source, faster),
        "vid.stab, with no file written": partial(files.vidstab, source, "-f", "null", "-"),
        "trim and lock, in memory": partial(repair, frames, FPS, LOCK),
    }
    title = f"{FRAMES} frames of {WIDTH}x{HEIGHT}"
    print_cpu_times(title, tasks, "vid.stab, file to file", REPEATS)


def report_memory(folder: Path) -> None:
    frames = _clip()
    settings = {"locking": LOCK, "at half speed": RepairSettings(lock_camera=True, object_motion=1)}
    ratios = [
        (name, peak_bytes(partial(repair, frames, FPS, asks)) / frames.nbytes)
        for name, asks in settings.items()
    ]
    print_table("The node's peak tensor memory, beside its input", ("", "times the input"), ratios)

    pixels, rows = to_bytes(frames).numpy(), []
    there_and_back = [*pixels, *pixels[::-1]]
    for length in (FRAMES, 10 * FRAMES):
        source = folder / f"{length}.mp4"
        encode(source, (there_and_back * 5)[:length], FPS)
        rows.append((length, round(_command_peak_bytes(source, folder / "new") / 2**20)))
    print_table("The command's peak resident memory", ("frames", "MiB"), rows)


def _clip() -> Tensor:
    """A squirrel in a fir tree, stretched to Wan's size, with a drift put in."""
    pixels = load_clip("video_ltx2_canny_to_video-1").pixels[:FRAMES].numpy()
    wide = [cv2.resize(frame, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC) for frame in pixels]
    frames = torch.from_numpy(np.stack(wide)) / 255
    return to_bytes(add_drift(frames, DRIFTS["zoom in and pan"], DRIFT_PERCENT)) / 255


def _command_peak_bytes(source: Path, output: Path) -> int:
    """Of `unfreeze repair`, started the way that this process was, since it may be a checkout."""
    unfreeze = [sys.executable, *sys.orig_argv[1 : sys.orig_argv.index("bench")]]
    command = [*unfreeze, "repair", str(source), "--lock-camera", "-o", str(output)]
    peak = 0
    with psutil.Popen(command, stdout=subprocess.PIPE) as child:
        while child.poll() is None:
            with suppress(psutil.Error):
                processes = [child, *child.children(recursive=True)]
                peak = max(peak, *(process.memory_info().rss for process in processes))
            time.sleep(POLL_SECONDS)
        if b"Locked the camera" not in child.stdout.read():
            raise ValueError("The command did not lock the clip, so its memory says nothing.")
    return peak
