"""The repair's time beside vid.stab's, and its memory."""

import os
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

from ...media.encoding import ENCODERS, encode
from ...motion.repair import Asks, repair
from ..meter.clips import load_clip
from ..peak_memory import peak_bytes
from . import clips
from .faults import Frames, with_drift

FRAMES, FPS, SIZE = 81, 16, (832, 480)
REPEATS = 3
LOCK = Asks(lock_camera=True)


def _clip() -> Frames:
    """A squirrel in a fir tree, stretched to Wan's size, with a drift put in."""
    frames = load_clip("video_ltx2_canny_to_video-1").frames[:FRAMES].mul(255).byte().numpy()
    wide = [cv2.resize(frame, SIZE, interpolation=cv2.INTER_CUBIC) for frame in frames]
    return with_drift(np.stack(wide), "zoom in and pan")


def speed(folder: Path) -> None:
    frames = _clip()
    source, images = clips.saved(frames, FPS, folder / "clip.mp4"), torch.from_numpy(frames) / 255
    options = [word for name, value in ENCODERS[".mp4"][1].items() for word in (f"-{name}", value)]
    faster = Asks(
        lock_camera=True, object_motion=repair(images, FPS, LOCK)[1].after.object_motion + 1
    )
    arms: dict[str, Callable[[], object]] = {
        "vid.stab, file to file": partial(clips.vidstab, source, *options, "stabilised.mp4"),
        "trim and lock, file to file": partial(clips.repaired, source, LOCK),
        "trim, lock and retime, file to file": partial(clips.repaired, source, faster),
        "vid.stab, with no file written": partial(clips.vidstab, source, "-f", "null", "-"),
        "trim and lock, in memory": partial(repair, images, FPS, LOCK),
    }
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # Arms take turns, so that a drift in the machine's speed reaches all alike.
    best = np.min([[_cpu_seconds(arm) for arm in arms.values()] for _ in range(REPEATS)], 0)
    torch.set_num_threads(threads)
    print(f"{FRAMES} frames of {SIZE[0]}x{SIZE[1]}, CPU time, best of {REPEATS}")
    for name, seconds in zip(arms, best, strict=True):
        print(f"{name:38}{seconds:6.2f} s{seconds / best[0]:6.2f}")


def memory(folder: Path) -> None:
    frames = _clip()
    images = torch.from_numpy(frames) / 255
    for name, asks in (("locking", LOCK), ("at half speed", Asks(True, True, object_motion=1))):
        peak = peak_bytes(partial(repair, images, FPS, asks))
        print(f"The node, {name}: {peak / images.nbytes:.2f} times its input, beside that input")
    there_and_back = [*frames, *frames[::-1]]
    for length in (FRAMES, 10 * FRAMES):
        source = folder / f"{length}.mp4"
        encode(source, (there_and_back * 5)[:length], FPS)
        peak = _peak_of_command("repair", str(source), "--lock-camera", "-o", str(folder / "new"))
        print(f"The command, {length} frames: {peak / 2**20:.0f} MiB at the peak")


def _cpu_seconds(job: Callable[[], object]) -> float:
    """With that of child processes."""
    start = sum(os.times()[:4])
    job()
    return sum(os.times()[:4]) - start


def _peak_of_command(*words: str) -> int:
    """Start `unfreeze` as this process was started."""
    program = sys.orig_argv[1 : sys.orig_argv.index("bench")]
    peak = 0
    with psutil.Popen([sys.executable, *program, *words], stdout=subprocess.PIPE) as child:
        while child.poll() is None:
            with suppress(psutil.Error):
                family = [child, *child.children(recursive=True)]
                peak = max(peak, *(process.memory_info().rss for process in family))
            time.sleep(0.02)
        if b"Locked the camera" not in child.stdout.read():
            raise ValueError("The command did not lock the clip, so its memory says nothing.")
    return peak
