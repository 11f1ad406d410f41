"""The repair's time beside vid.stab's, and its memory."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import numpy.typing as npt
import psutil
import torch
from torch import Tensor

from ...media.encoding import ENCODERS, encode
from ...motion.repair import RepairSettings, repair
from ...training.synthetic.faults import add_drift, to_bytes
from ..clips import load_clip
from ..printing import count_true, print_table
from ..profiling import cpu_clock, peak_bytes
from . import files, vidstab
from .inputs import Clips
from .locking import DRIFT_PERCENT, DRIFTS, has_rigid_backdrop

FRAMES, FPS, HEIGHT, WIDTH = 81, 16, 480, 832
FOLDER_CLIPS = 10
POLL_SECONDS = 0.02
LOCK = RepairSettings(lock_camera=True)


def report_speed(clips: Clips, folder: Path) -> None:
    """The whole command, with its start-up, against a loop over vid.stab at its defaults."""
    takes = folder / "takes"
    takes.mkdir()
    chosen = islice(clips.load(HEIGHT, FRAMES / FPS, has_rigid_backdrop, FPS), FOLDER_CLIPS)
    sources, frame_count = [], 0
    for number, ((_, clip), drift) in enumerate(zip(chosen, cycle(DRIFTS.values()))):
        frames = add_drift(clip.frames, drift, DRIFT_PERCENT)
        sources.append(files.save(frames, clip.fps, takes / f"{number}.mp4"))
        frame_count += len(frames)

    start = _clocks()
    command = [*_lock_command(takes, folder / "locked"), "--format", "json"]
    reports = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["clips"]
    middle = _clocks()
    options = [word for name, value in ENCODERS[".mp4"][1].items() for word in (f"-{name}", value)]
    for source in sources:
        vidstab.stabilise(source, *options, tripod=True, thorough=False)
    ours, theirs = middle - start, _clocks() - middle

    print_table(
        f"Locking {len(sources)} clips of {HEIGHT}p, {frame_count} frames, at the same quality",
        ("", "wall seconds", "CPU seconds"),
        [("vid.stab", *theirs), ("ours", *ours), ("ratio", *ours / theirs)],
    )
    print("Locked:", count_true(any(s["locked"] for s in each["shots"]) for each in reports))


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


def _clocks() -> npt.NDArray[np.float64]:
    return np.array([time.perf_counter(), cpu_clock()])


def _lock_command(source: Path, output: Path) -> list[str]:
    """`unfreeze repair`, started the way that this process was, since it may be a checkout."""
    unfreeze = [sys.executable, *sys.orig_argv[1 : sys.orig_argv.index("bench")]]
    return [*unfreeze, "repair", str(source), "--lock-camera", "-o", str(output)]


def _command_peak_bytes(source: Path, output: Path) -> int:
    peak = 0
    with psutil.Popen(_lock_command(source, output), stdout=subprocess.PIPE) as child:
        while child.poll() is None:
            with suppress(psutil.Error):
                processes = [child, *child.children(recursive=True)]
                peak = max(peak, *(process.memory_info().rss for process in processes))
            time.sleep(POLL_SECONDS)
        if b"Locked the camera" not in child.stdout.read():
            raise ValueError("The command did not lock the clip, so its memory says nothing.")
    return peak
