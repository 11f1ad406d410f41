"""The meter on synthetic scenes and rooms, whose speeds are known exactly."""

import numpy as np
import torch.nn.functional as F
from scipy.stats import spearmanr
from torch import Tensor

from ...motion.meter import measure
from ...training.synthetic.rooms import MOVES, Room, render_room
from ...training.synthetic.scenes import KINDS, load_stills, random_scene, render
from ..tables import TOTAL, Row, Rows, by_axis

FPS = 16.0
FRAME_RATES = (8, 12, 16, 24, 30, 60)
ROOM_FPS = 8
BOX_SPEED = 0.8  # camera heights per second


def meter_scores(frames: Tensor, fps: float) -> tuple[float, float]:
    """The meter's object and camera motion."""
    motion = measure(frames, fps)
    return motion.object_motion, motion.camera_motion


def known_speeds(count: int, seed: int) -> Rows:
    stills, kinds, truth, found = load_stills(), KINDS * count, [], []
    for index, kind in enumerate(kinds):
        scene = random_scene(seed * len(kinds) + index, kind)
        motion = measure(render(scene, stills, fps=FPS), FPS)
        truth.append((scene.object_motion, scene.camera_motion))
        found.append((motion.object_motion, motion.camera_motion))
        errors = by_axis("mean error:", np.abs(np.subtract(found[-1], truth[-1])))
        called = {f"called {word}": motion.verdict == word for word in ("cut", "unreliable")}
        yield Row(kind, errors | called)
    correlations = map(spearmanr, np.transpose(truth), np.transpose(found))
    yield Row(TOTAL, by_axis("Spearman:", (each.statistic for each in correlations)))


def invariance(count: int, seed: int) -> Rows:
    """The same scene should score the same at any resolution and frame rate."""
    stills = load_stills()
    for index in range(count // 2):
        scene = random_scene(seed * count + index, "plain")
        large = render(scene, stills, frames=9, fps=8, size=(480, 832)).movedim(-1, 1)
        sizes = [meter_scores(F.avg_pool2d(large, n).movedim(1, -1), 8) for n in (1, 2, 4)]
        rates = [meter_scores(render(scene, stills, frames=n + 1, fps=n), n) for n in FRAME_RATES]
        for name, change in {
            "halving 480p, and again": np.abs(np.diff(sizes, axis=0)).max(),
            "8 to 60 fps": np.ptp(rates, axis=0).max(),
        }.items():
            yield Row(name, {"median change of a score": change, "most": change})


def parallax(count: int, seed: int) -> Rows:
    """Parallax should not read as object motion, and should not hide it."""
    stills = load_stills()
    for move in MOVES:
        for room_seed in range(seed * count, seed * count + count // 4):
            figures = {}
            for name, speed in {"at rest": 0.0, "as a box moves": BOX_SPEED}.items():
                frames = render_room(Room(move, walk=speed, seed=room_seed), stills, frames=5)
                figures[f"median object motion {name}"] = measure(frames, ROOM_FPS).object_motion
            yield Row(move, figures)
