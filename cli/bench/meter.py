"""`unfreeze bench meter`: the meter against known motion, real labelled clips and OpenCV."""

import argparse
from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import fmean, median

import torch
import torch.nn.functional as F
from kornia.metrics import ssim
from scipy.stats import spearmanr
from torch import Tensor
from tqdm import tqdm

from ...benchmarks.meter.cost import memory, speed
from ...benchmarks.meter.labelled import labelled_clips, pairs_ranked_right
from ...motion.frames import WORKING_SIDE, fit, shrink, thinned, with_times
from ...motion.meter import Measurement, measure
from ...training.synthetic.rooms import MOVES, Room, render_room
from ...training.synthetic.scenes import KINDS, Scene, load_stills, random_scene, render

AXES = ("object_motion", "camera_motion")
FPS = 16.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=list(PARTS), help="default: every part")
    parser.add_argument("--scenes", type=int, default=40, help="of each kind; default: 40")
    parser.add_argument("--seed", type=int, default=0, help="another seed draws other scenes")


def run(args: argparse.Namespace) -> int:
    if args.scenes < 4:
        raise ValueError("Give at least 4 --scenes.")
    for name in args.only or PARTS:
        print(f"\n{name}\n{'-' * len(name)}", flush=True)
        PARTS[name](args)
    return 0


def known_speeds(args: argparse.Namespace) -> None:
    stills = load_stills()
    kinds = KINDS * args.scenes
    scenes = [random_scene(args.seed * len(kinds) + i, kind) for i, kind in enumerate(kinds)]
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


def invariance(args: argparse.Namespace) -> None:
    stills = load_stills()
    by_size, by_rate = [], []
    for index in tqdm(range(args.scenes // 2), unit="scene", leave=False):
        scene = random_scene(args.seed * args.scenes + index, "plain")
        large = render(scene, stills, frames=9, fps=8, size=(480, 832))
        sizes = [measure(_resized(large, factor), 8) for factor in (1, 2, 4)]
        by_size.append(max(_gap(a, b) for a, b in pairwise(sizes)))
        rates = [
            measure(render(scene, stills, frames=fps + 1, fps=fps), fps)
            for fps in (8, 12, 16, 24, 30, 60)
        ]
        by_rate.append(max(_gap(a, b) for a in rates for b in rates))
    _print_gaps("halving 480p, and again", by_size)
    _print_gaps("8 to 60 fps", by_rate)


def _print_gaps(change: str, gaps: Sequence[float]) -> None:
    print(f"{change}: a score moves by {median(gaps):.2f} in the median, {max(gaps):.2f} at most")


def _resized(clip: Tensor, factor: int) -> Tensor:
    return F.avg_pool2d(clip.movedim(-1, 1), factor).movedim(1, -1)


def _gap(a: Measurement, b: Measurement) -> float:
    return max(abs(a.object_motion - b.object_motion), abs(a.camera_motion - b.camera_motion))


def parallax(args: argparse.Namespace) -> None:
    stills = load_stills()
    seeds = range(args.seed * args.scenes, args.seed * args.scenes + args.scenes // 4)
    print(f"{'object motion':14}{'nothing moves':>15}{'worst':>7}{'a box moves':>13}  (medians)")
    for move in MOVES:
        still, walking = (
            [
                measure(render_room(Room(move, walk=walk, seed=seed), stills, frames=5), 8)
                for seed in seeds
            ]
            for walk in (0.0, 0.8)
        )
        leaks = [found.object_motion for found in still]
        moving = median(found.object_motion for found in walking)
        print(f"{move:14}{median(leaks):15.1f}{max(leaks):7.1f}{moving:13.1f}")


def real_clips(_: argparse.Namespace) -> None:
    clips = labelled_clips()
    scores: dict[str, list[tuple[float, float]]] = {"meter": [], "SSIM": [], "frame difference": []}
    by_size = []
    print(f"{'object':>12}{'camera':>12}  (score and label, 0 to 2)")
    for clip in clips:
        frames = clip.frames()
        found = measure(frames, clip.fps)
        print(
            f"{found.object_motion:8.1f} ({clip.object_level}){found.camera_motion:8.1f} "
            f"({clip.camera_level})  {found.verdict:13}{clip.shows}"
        )
        by_size.append(_gap(found, measure(_resized(frames, 2), clip.fps)))
        kept = [frame for _, frame in thinned(with_times(frames, clip.fps))]
        small = torch.stack([shrink(frame, WORKING_SIDE, colour=False) for frame in kept])
        grey = fit(small, (0, 0), WORKING_SIDE)
        scores["meter"].append((found.object_motion, found.camera_motion))
        scores["SSIM"].append((1 - ssim(grey[:-1], grey[1:], 11).mean().item(),) * 2)
        scores["frame difference"].append((grey.diff(dim=0).abs().mean().item(),) * 2)
    print(f"{'pairs ranked right':20}{'object':>8}{'camera':>8}")
    for name, values in scores.items():
        subject = pairs_ranked_right([c.object_level for c in clips], [v[0] for v in values])
        camera = pairs_ranked_right([c.camera_level for c in clips], [v[1] for v in values])
        print(f"{name:20}{subject:8.1%}{camera:8.1%}")
    _print_gaps("halving the size", by_size)


def previews(_: argparse.Namespace) -> None:
    """The best that a latent preview can do: real clips, averaged over a latent's blocks."""
    clips = labelled_clips()
    cases = [(side, rate) for side in (16, 24, 32, 48, 64) for rate in (3, 4, 6)]
    rows = []
    for clip in tqdm(clips, unit="clip", leave=False):
        frames = clip.frames()
        found = [measure(frames, clip.fps)]
        for side, rate in cases:
            group = max(1, round(clip.fps / rate))
            size = [round(n * side / min(frames.shape[1:3])) for n in frames.shape[1:3]]
            small = F.interpolate(frames.movedim(-1, 1), size, mode="area").movedim(1, -1)
            blocks = small.unfold(0, group, group).mean(-1)
            found.append(measure(blocks, clip.fps / group))
        rows.append([[getattr(each, axis) for axis in AXES] for each in found])
    whole, *coarse = torch.tensor(rows).permute(1, 2, 0)
    print(f"{'side':>5}{'fps':>5}{'Spearman with the clip':>24}{'mean offset':>14}")
    for (side, rate), scores in zip(cases, coarse, strict=True):
        ranks = (spearmanr(*pair).statistic for pair in zip(whole, scores, strict=True))
        offsets = (scores - whole).mean(1).tolist()
        print("{:5}{:5}{:17.2f}{:7.2f}{:+7.1f}{:+7.1f}".format(side, rate, *ranks, *offsets))


PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    "scenes": known_speeds,
    "invariance": invariance,
    "parallax": parallax,
    "real": real_clips,
    "previews": previews,
    "speed": lambda _: speed(),
    "memory": lambda _: memory(),
}
