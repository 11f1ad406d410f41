"""Locking and smoothing the camera, beside vid.stab."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
from torch import Tensor

from ...motion.repair import RepairSettings
from ...training.synthetic.camera import CameraDrift, add_drift
from ..clips import RealClip
from ..opencv import ByteFrames, find_backdrop
from ..tables import Row, Rows
from . import judge, methods
from .inputs import Inputs

LOCK_SIDE, SMOOTH_SIDE, SECONDS, FPS = 288, 256, 3, 15
# In percent of the short side:
DRIFT_PERCENT, MOVE_PERCENT = 7.0, 12.0  # from the first frame to the last
MAX_OWN_DRIFT = 4.0  # for a clip to have a drift put in
MIN_OWN_DRIFT = 1.0  # for a clip to be locked as it is
MAX_OWN_SHAKE = 0.1  # more would be taken out with the shake put in, and count as an error
MAX_WANDER = 0.3

MOVE_TOLERANCE = 0.1  # of the move
QUICK_ENCODING = ("-crf", 14, "-preset", "ultrafast")
DRIFTS = {
    "zoom in and pan": CameraDrift(zoom=1, pan=0.5),
    "zoom out and tilt": CameraDrift(zoom=-1, tilt=0.3),
    "pan and tilt, shaking": CameraDrift(pan=-1, tilt=0.5, shake=0.04, perspective=True),
    "zoom in and roll": CameraDrift(zoom=1, roll=0.5),
}
SHAKY_MOVES = (
    CameraDrift(pan=1, shake=0.05, perspective=True),
    CameraDrift(zoom=1, shake=0.02),
    CameraDrift(pan=-1, tilt=0.5, shake=0.03),
)


def lock(inputs: Inputs) -> Rows:
    clips = inputs.clips(LOCK_SIDE, SECONDS, has_rigid_backdrop, FPS)
    for clip, drift in zip(clips, cycle(DRIFTS)):
        frames = add_drift(clip.frames, DRIFTS[drift], DRIFT_PERCENT)
        yield from _wanders(clip, frames, inputs.work / f"{clip.name}, {drift}.mp4")


def own_drift(inputs: Inputs) -> Rows:
    clips = inputs.clips(LOCK_SIDE, SECONDS, lambda c: MIN_OWN_DRIFT < _own_drift(c) < np.inf, FPS)
    for clip in clips:
        yield from _wanders(clip, clip.frames, inputs.work / f"{clip.name}.mp4")


def smooth(inputs: Inputs) -> Rows:
    def is_smooth(clip: RealClip) -> bool:
        return judge.own_shake(clip.pixels.numpy(), clip.fps) < MAX_OWN_SHAKE

    for clip, move in zip(inputs.clips(SMOOTH_SIDE, SECONDS, is_smooth, FPS), cycle(SHAKY_MOVES)):
        frames = add_drift(clip.frames, move, MOVE_PERCENT)
        results = _stabilise(frames, clip.fps, inputs.work / f"{clip.name}.mp4", lock=False)
        tracks = {name: judge.added_camera(clip.pixels.numpy(), each) for name, each in results}
        shakes = {name: judge.shake(each, clip.fps).mean() for name, each in tracks.items()}
        for name, shake in shakes.items():
            kept = judge.share_of_move(tracks[name], tracks["before"])
            figures = {
                "median shake, % of the short side": shake,
                "under half of vid.stab's": shake < shakes["vid.stab"] / 2,
                f"move within {MOVE_TOLERANCE:.0%}": abs(kept - 1) <= MOVE_TOLERANCE,
            }
            yield Row(name, figures)


def has_rigid_backdrop(clip: RealClip) -> bool:
    return _own_drift(clip) < MAX_OWN_DRIFT


def _own_drift(clip: RealClip) -> float:
    """Infinite if OpenCV finds no rigid backdrop."""
    backdrop = find_backdrop(clip.pixels.numpy())
    return backdrop.wander() if backdrop.is_widespread else np.inf


def _wanders(clip: RealClip, drifting: Tensor, path: Path) -> Rows:
    original, results = clip.pixels.numpy(), _stabilise(drifting, clip.fps, path, lock=True)
    backdrop = find_backdrop(original)
    wanders = {name: backdrop.wander(judge.align(original, each)) for name, each in results}
    for name, wander in wanders.items():
        figures = {
            "median wander, % of the short side": wander,
            f"at most {MAX_WANDER}": wander <= MAX_WANDER,
            "made worse": wander > wanders["before"],
            "left as it was": wander == wanders["before"],
        }
        yield Row(name, figures, path.stem)


def _stabilise(
    frames: Tensor, fps: float, path: Path, *, lock: bool
) -> Iterator[tuple[str, ByteFrames]]:
    settings = RepairSettings(trim_frozen=False, lock_camera=lock, smooth_camera=not lock)
    yield "before", methods.read(methods.save(frames, fps, path))
    yield "ours", methods.read(methods.run_repair(path, settings)[0])
    yield "vid.stab", methods.read(methods.vidstab(path, *QUICK_ENCODING, tripod=lock))
