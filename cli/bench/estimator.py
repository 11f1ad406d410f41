"""unfreeze bench estimator"""

import argparse
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from ...benchmarks.meter.labelled import labelled_clips, pairs_ranked_right
from ...motion.estimator import BUNDLED, Estimator, load_estimator
from ...motion.meter import measure
from ...training.estimator.labels import SLIGHTLY, describe_agreement
from ...training.synthetic.scenes import load_stills, random_scene, render
from ..train.options import positive_int

UNSEEN_PHOTOS = ("brick", "coins", "grass", "hubble_deep_field")
FPS = 16.0
FRAMES = 17


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "estimator", nargs="?", type=Path, default=BUNDLED, help="default: the bundled one"
    )
    parser.add_argument(
        "--scenes", type=positive_int, default=150, help="scenes in each set (default: 150)"
    )
    parser.add_argument("--skip-real", action="store_true", help="leave out the labelled clips")


def run(args: argparse.Namespace) -> int:
    estimator = load_estimator(args.estimator)
    real = [] if args.skip_real else labelled_clips()
    for title, stills in (("training", load_stills()), ("unseen", _unseen_stills())):
        scenes = [random_scene(seed) for seed in range(args.scenes)]
        clips = ((render(scene, stills, frames=FRAMES, fps=FPS), FPS) for scene in scenes)
        learned, metered, _ = _score(estimator, clips, len(scenes))
        truth = torch.tensor([[scene.object_motion, scene.camera_motion] for scene in scenes])
        error = (learned - truth).abs().mean(0).tolist()
        _table(
            f"{len(scenes)} held-out scenes of the {title} photos; pairs {SLIGHTLY} or more apart",
            ("estimator, in the meter's order", describe_agreement(learned, metered)),
            ("estimator, in the true order", describe_agreement(learned, truth)),
            ("meter, in the true order", describe_agreement(metered, truth)),
            ("estimator, mean absolute error", [f"{value:.2f}" for value in error]),
        )
    if real:
        learned, metered, ratio = _score(estimator, ((c.frames(), c.fps) for c in real), len(real))
        levels = [clip.object_level for clip in real], [clip.camera_level for clip in real]

        def right(scores: Tensor) -> list[str]:
            axes = zip(levels, scores.T.tolist(), strict=True)
            return [f"{pairs_ranked_right(*axis):.1%}" for axis in axes]

        _table(
            f"{len(real)} real generations, model-labelled; pairs whose labels differ",
            ("estimator, in the labelled order", right(learned)),
            ("meter, in the labelled order", right(metered)),
        )
        print(f"On these the estimator took {ratio:.2f} of the meter's CPU time.")
    return 0


def _unseen_stills() -> list[Tensor]:
    from skimage import data

    photos = (torch.tensor(getattr(data, name)()) / 255 for name in UNSEEN_PHOTOS)
    return [torch.atleast_3d(photo).expand(-1, -1, 3) for photo in photos]


def _score(
    estimator: Estimator, clips: Iterable[tuple[Tensor, float]], count: int
) -> tuple[Tensor, Tensor, float]:
    """The estimator's and the meter's (clips, 2) scores, and the ratio of their CPU times."""
    learned, metered, ours, theirs = [], [], 0.0, 0.0
    for frames, fps in tqdm(clips, "Scoring clips", count, leave=False):
        start = time.process_time()
        learned.append(estimator.score(frames, fps))
        between = time.process_time()
        measured = measure(frames, fps)
        ours, theirs = ours + between - start, theirs + time.process_time() - between
        metered.append((measured.object_motion, measured.camera_motion))
    return torch.tensor(learned), torch.tensor(metered), ours / theirs


def _table(title: str, *rows: tuple[str, Sequence[str]]) -> None:
    print(title)
    for name, (subject, camera) in (("", ("object motion", "camera motion")), *rows):
        print(f"  {name:<34}{subject:>16}{camera:>16}")
    print()
