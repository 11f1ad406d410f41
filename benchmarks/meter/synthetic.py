"""The meter on synthetic scenes and rooms, whose speeds are known exactly."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median

import numpy as np
import torch.nn.functional as F
from scipy.stats import spearmanr
from torch import Tensor
from tqdm import tqdm

from ...motion.meter import Measurement, measure
from ...training.synthetic.rooms import MOVES, Room, render_room
from ...training.synthetic.scenes import KINDS, load_stills, random_scene, render
from ..printing import AXES, count_true, print_table

FPS = 16.0
FRAME_RATES = (8, 12, 16, 24, 30, 60)
BOX_SPEED = 0.8  # camera heights per second


def report_known_speeds(count: int, seed: int) -> None:
    stills, kinds = load_stills(), KINDS * count
    scenes = [random_scene(seed * len(kinds) + i, kind) for i, kind in enumerate(kinds)]
    found = [
        measure(render(scene, stills, fps=FPS), FPS)
        for scene in tqdm(scenes, unit="scene", leave=False)
    ]
    truth = np.array([(scene.object_motion, scene.camera_motion) for scene in scenes])
    scores = np.array([(motion.object_motion, motion.camera_motion) for motion in found])
    errors = np.abs(scores - truth).reshape(count, len(KINDS), len(AXES)).mean(0)
    print_table("Mean error in points", ("", *AXES), zip(KINDS, *errors.T, strict=True))

    rows = []
    for axis, true, measured in zip(AXES, truth.T, scores.T, strict=True):
        at_rest = measured[true == 1]
        rank_correlation = f"{spearmanr(true, measured).statistic:.3f}"
        rows.append((axis, rank_correlation, len(at_rest), np.median(at_rest), at_rest.max()))
    header = "", "Spearman", "scenes at rest", "their median", "their worst"
    print_table(f"Scores over {len(scenes)} scenes", header, rows)

    verdicts = [(scene.cut, motion.verdict) for scene, motion in zip(scenes, found, strict=True)]
    print("Cuts found:", count_true(verdict == "cut" for cut, verdict in verdicts if cut))
    alarms = (verdict in ("cut", "unreliable") for cut, verdict in verdicts if not cut)
    print("False alarms:", count_true(alarms))


def report_invariance(count: int, seed: int) -> None:
    """The same scene should score the same at any resolution and frame rate."""
    stills = load_stills()
    by_size, by_rate = [], []
    for index in tqdm(range(count // 2), unit="scene", leave=False):
        scene = random_scene(seed * count + index, "plain")
        large = render(scene, stills, frames=9, fps=8, size=(480, 832))
        sizes = [measure(downsample(large, factor), 8) for factor in (1, 2, 4)]
        by_size.append(max(score_difference(a, b) for a, b in pairwise(sizes)))
        rates = [measure(render(scene, stills, frames=n + 1, fps=n), n) for n in FRAME_RATES]
        by_rate.append(max(score_difference(a, b) for a in rates for b in rates))
    print_differences({"halving 480p, and again": by_size, "8 to 60 fps": by_rate})


def downsample(frames: Tensor, factor: int) -> Tensor:
    return F.avg_pool2d(frames.movedim(-1, 1), factor).movedim(1, -1)


def score_difference(a: Measurement, b: Measurement) -> float:
    return max(abs(a.object_motion - b.object_motion), abs(a.camera_motion - b.camera_motion))


def print_differences(by_change: Mapping[str, Sequence[float]]) -> None:
    rows = [(change, median(points), max(points)) for change, points in by_change.items()]
    print_table("How far a score moves, in points", ("", "median", "worst"), rows)


def report_parallax(count: int, seed: int) -> None:
    """Parallax should not read as object motion, and should not hide it."""
    stills = load_stills()

    def object_scores(move: str, box_speed: float) -> list[float]:
        seeds = range(seed * count, seed * count + count // 4)
        rooms = (Room(move, walk=box_speed, seed=room_seed) for room_seed in seeds)
        return [measure(render_room(room, stills, frames=5), 8).object_motion for room in rooms]

    rows = []
    for move in MOVES:
        at_rest, moving = object_scores(move, 0.0), object_scores(move, BOX_SPEED)
        rows.append((move, median(at_rest), max(at_rest), median(moving)))
    header = "camera", "nothing moves: median", "worst", "a box moves: median"
    print_table("Object motion in 3D rooms", header, rows)
