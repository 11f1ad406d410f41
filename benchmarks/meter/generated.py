"""The meter on generated scenes and rooms, whose speeds are known exactly."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median

import torch.nn.functional as F
from scipy.stats import spearmanr
from torch import Tensor
from tqdm import tqdm

from ...motion.meter import Measurement, measure
from ...training.synthetic.rooms import MOVES, Room, render_room
from ...training.synthetic.scenes import KINDS, Scene, load_stills, random_scene, render

AXES = ("object_motion", "camera_motion")
FPS = 16.0


def known_speeds(count: int, seed: int) -> None:
    stills = load_stills()
    kinds = KINDS * count
    scenes = [random_scene(seed * len(kinds) + i, kind) for i, kind in enumerate(kinds)]
    results = [
        (scene, measure(render(scene, stills, fps=FPS), FPS))
        for scene in tqdm(scenes, unit="scene", leave=False)
    ]
    print(f"{'mean error':12}{'object':>8}{'camera':>8}")
    for index, kind in enumerate(KINDS):
        errors = [_mean_error(results[index :: len(KINDS)], axis) for axis in AXES]
        print(f"{kind:12}{errors[0]:8.2f}{errors[1]:8.2f}")
    for axis in AXES:
        true, found = zip(*((getattr(s, axis), getattr(m, axis)) for s, m in results), strict=True)
        leaks = [value for truth, value in zip(true, found, strict=True) if truth == 1]
        print(
            f"{axis}: Spearman {spearmanr(true, found).statistic:.3f} over {len(true)} scenes; in "
            f"the {len(leaks)} with none, median {median(leaks):.2f}, worst {max(leaks):.2f}"
        )
    cut = [m.verdict == "cut" for scene, m in results if scene.cut]
    uncut = [m.verdict in ("cut", "unreliable") for scene, m in results if not scene.cut]
    print(f"cuts found: {sum(cut)} of {len(cut)}; false alarms: {sum(uncut)} in {len(uncut)}")


def _mean_error(results: Sequence[tuple[Scene, Measurement]], axis: str) -> float:
    return fmean(abs(getattr(scene, axis) - getattr(found, axis)) for scene, found in results)


def invariance(count: int, seed: int) -> None:
    stills = load_stills()
    by_size, by_rate = [], []
    for index in tqdm(range(count // 2), unit="scene", leave=False):
        scene = random_scene(seed * count + index, "plain")
        large = render(scene, stills, frames=9, fps=8, size=(480, 832))
        sizes = [measure(resized(large, factor), 8) for factor in (1, 2, 4)]
        by_size.append(max(gap(a, b) for a, b in pairwise(sizes)))
        rates = [
            measure(render(scene, stills, frames=fps + 1, fps=fps), fps)
            for fps in (8, 12, 16, 24, 30, 60)
        ]
        by_rate.append(max(gap(a, b) for a in rates for b in rates))
    print_gaps("halving 480p, and again", by_size)
    print_gaps("8 to 60 fps", by_rate)


def print_gaps(change: str, gaps: Sequence[float]) -> None:
    print(f"{change}: a score moves by {median(gaps):.2f} in the median, {max(gaps):.2f} at most")


def resized(clip: Tensor, factor: int) -> Tensor:
    return F.avg_pool2d(clip.movedim(-1, 1), factor).movedim(1, -1)


def gap(a: Measurement, b: Measurement) -> float:
    return max(abs(a.object_motion - b.object_motion), abs(a.camera_motion - b.camera_motion))


def parallax(count: int, seed: int) -> None:
    stills = load_stills()
    seeds = range(seed * count, seed * count + count // 4)
    print(f"{'object motion':14}{'nothing moves':>15}{'worst':>7}{'a box moves':>13}  (medians)")
    for move in MOVES:
        still, walking = (
            [
                measure(render_room(Room(move, walk=walk, seed=room), stills, frames=5), 8)
                for room in seeds
            ]
            for walk in (0.0, 0.8)
        )
        leaks = [found.object_motion for found in still]
        moving = median(found.object_motion for found in walking)
        print(f"{move:14}{median(leaks):15.1f}{max(leaks):7.1f}{moving:13.1f}")
