"""The learned estimator beside the meter, on generated scenes and on real generations."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from tqdm import tqdm

from ..motion.estimator import Estimator
from ..motion.meter import measure
from ..training.estimator.labels import SLIGHTLY, describe_agreement
from ..training.synthetic.scenes import load_stills, random_scene, render
from .meter.labelled import LabelledClip, pairs_ranked_right

UNSEEN_PHOTOS = ("brick", "coins", "grass", "hubble_deep_field")
FPS = 16.0
FRAMES = 17


@dataclass(frozen=True)
class Comparison:
    title: str
    rows: dict[str, Sequence[str]]  # a figure for object motion, and one for camera motion
    time_ratio: float  # the estimator's CPU time over the meter's


def on_scenes(estimator: Estimator, count: int) -> Iterator[Comparison]:
    """Held-out scenes, made of the photos that the bundled estimator trained on, then of others."""
    scenes = [random_scene(seed) for seed in range(count)]
    truth = torch.tensor([[scene.object_motion, scene.camera_motion] for scene in scenes])
    for photos, stills in (("training", load_stills()), ("unseen", load_stills(UNSEEN_PHOTOS))):
        clips = ((render(scene, stills, frames=FRAMES, fps=FPS), FPS) for scene in scenes)
        learned, metered, ratio = _score(estimator, clips, count)
        error = (learned - truth).abs().mean(0).tolist()
        yield Comparison(
            f"{count} held-out scenes of the {photos} photos; pairs {SLIGHTLY} or more apart",
            {
                "estimator, in the meter's order": describe_agreement(learned, metered),
                "estimator, in the true order": describe_agreement(learned, truth),
                "meter, in the true order": describe_agreement(metered, truth),
                "estimator, mean absolute error": [f"{value:.2f}" for value in error],
            },
            ratio,
        )


def on_real_clips(estimator: Estimator, clips: Sequence[LabelledClip]) -> Comparison:
    learned, metered, ratio = _score(estimator, ((c.frames(), c.fps) for c in clips), len(clips))
    levels = [clip.object_level for clip in clips], [clip.camera_level for clip in clips]

    def right(scores: Tensor) -> list[str]:
        axes = zip(levels, scores.T.tolist(), strict=True)
        return [f"{pairs_ranked_right(*axis):.1%}" for axis in axes]

    return Comparison(
        f"{len(clips)} real generations, model-labelled; pairs whose labels differ",
        {
            "estimator, in the labelled order": right(learned),
            "meter, in the labelled order": right(metered),
        },
        ratio,
    )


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
