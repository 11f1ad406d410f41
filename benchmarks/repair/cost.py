"""The repair's time beside vid.stab's, and its memory."""

import subprocess
import time
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import psutil

from ...media.encoding import ENCODERS, encode
from ...motion.repair import RepairSettings, repair
from ...training.synthetic.camera import add_drift
from ...training.synthetic.faults import resize, to_bytes
from ..clips import load_clip
from ..profiling import Task, compare_times, peak_bytes
from ..programs import unfreeze, unfreeze_command
from ..tables import Row, Rows
from .camera import DRIFT_PERCENT, DRIFTS, has_rigid_backdrop
from .inputs import Inputs
from .methods import save, vidstab

FRAMES, FPS, HEIGHT, WIDTH = 81, 16, 480, 832
FOLDER_CLIPS = 10
SQUIRREL = "video_ltx2_canny_to_video-1"  # in a fir tree, under a fixed camera
POLL_SECONDS = 0.02


def speed(inputs: Inputs) -> Rows:
    """The whole command, with its start-up, against a loop over vid.stab at the same quality."""
    clips = islice(inputs.clips(HEIGHT, FRAMES / FPS, has_rigid_backdrop, FPS), FOLDER_CLIPS)
    files, locked = [], inputs.work / "locked"
    for clip, drift in zip(clips, cycle(DRIFTS.values())):
        frames = add_drift(clip.frames, drift, DRIFT_PERCENT)
        files.append(save(frames, clip.fps, inputs.work / f"{clip.name}.mp4"))
    options = [word for name, value in ENCODERS[".mp4"][1].items() for word in (f"-{name}", value)]
    tasks: dict[str, Task] = {
        "vid.stab": lambda: [vidstab(f, *options, tripod=True, thorough=False) for f in files],
        "ours": partial(unfreeze, "repair", *files, "--lock-camera", "-o", locked),
    }
    if files:
        yield from compare_times(tasks)
    for file in files:  # A clip that is refused is only copied, which is quick.
        yield Row("ours", {"locked": (locked / file.name).read_bytes() != file.read_bytes()})


def memory(inputs: Inputs) -> Rows:
    frames = resize(load_clip(SQUIRREL).frames[:FRAMES], (HEIGHT, WIDTH))
    frames = add_drift(frames, DRIFTS["zoom in and pan"], DRIFT_PERCENT).contiguous()
    for name, settings in {
        "locking": RepairSettings(lock_camera=True),
        "at half speed": RepairSettings(lock_camera=True, object_motion=1),
    }.items():
        peak = peak_bytes(partial(repair, frames, FPS, settings))
        yield Row(name, {"the node's peak tensor memory, over its input": peak / frames.nbytes})

    pixels = to_bytes(frames).numpy()
    for length in (FRAMES, 10 * FRAMES):
        source = inputs.work / f"{length}.mp4"
        encode(source, islice(cycle([*pixels, *pixels[::-1]]), length), FPS)
        peak = _command_peak_bytes(source, inputs.work / "locked")
        yield Row(f"{length} frames", {"the command's peak resident MiB": peak // 2**20})


def _command_peak_bytes(source: Path, output: Path) -> int:
    peak, command = 0, unfreeze_command("repair", source, "--lock-camera", "-o", output)
    with psutil.Popen(command, stdout=subprocess.PIPE) as child:
        while child.poll() is None:
            with suppress(psutil.Error):
                processes = [child, *child.children(recursive=True)]
                peak = max(peak, *(process.memory_info().rss for process in processes))
            time.sleep(POLL_SECONDS)
        if b"Locked the camera" not in child.stdout.read():
            raise ValueError("The command did not lock the clip, so its memory says nothing.")
    return peak
