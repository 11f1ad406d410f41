"""The learned estimator beside the meter, on synthetic scenes and on real generations."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from ..motion.estimator import BUNDLED, Estimator, load_estimator
from ..motion.meter import measure
from ..training.estimator.labels import SLIGHT_GAP, describe_agreement
from ..training.synthetic.scenes import load_stills, random_scene, render
from .clips import labelled_clips, ranking_accuracy
from .printing import AXES, print_table
from .profiling import cpu_clock

UNSEEN_PHOTOS = ("brick", "coins", "grass", "hubble_deep_field")
FRAMES, FPS = 17, 16.0


def run(estimator: Path | None, scenes: int, skip_real: bool) -> None:
    model = load_estimator(estimator or BUNDLED)
    _on_scenes(model, scenes, "training", load_stills())
    _on_scenes(model, scenes, "unseen", load_stills(UNSEEN_PHOTOS))
    if not skip_real:
        _on_real_clips(model)


def _on_scenes(estimator: Estimator, count: int, photos: str, stills: list[Tensor]) -> None:
    scenes = [random_scene(seed) for seed in range(count)]
    truth = torch.tensor([[scene.object_motion, scene.camera_motion] for scene in scenes])
    clips = ((render(scene, stills, frames=FRAMES, fps=FPS), FPS) for scene in scenes)
    learned, measured, _ = _score_with_both(estimator, clips, count)
    print_table(
        f"{count} held-out scenes of the {photos} photos; pairs {SLIGHT_GAP} or more apart",
        ("", *AXES),
        [
            ("estimator, in the meter's order", *describe_agreement(learned, measured)),
            ("estimator, in the true order", *describe_agreement(learned, truth)),
            ("meter, in the true order", *describe_agreement(measured, truth)),
            ("estimator, mean absolute error", *(learned - truth).abs().mean(0).tolist()),
        ],
    )


def _on_real_clips(estimator: Estimator) -> None:
    labelled = [clip for clip in labelled_clips("blind") if clip.has_both_levels]
    clips = ((clip.load_full_size().frames, clip.fps) for clip in labelled)
    learned, measured, time_ratio = _score_with_both(estimator, clips, len(labelled))
    print_table(
        f"{len(labelled)} real generations, model-labelled; pairs whose labels differ",
        ("", *AXES),
        [
            ("estimator, in the labelled order", *ranking_accuracy(labelled, learned.tolist())),
            ("meter, in the labelled order", *ranking_accuracy(labelled, measured.tolist())),
        ],
    )
    print(f"The estimator took {time_ratio:.2f} of the meter's CPU time.")


def _score_with_both(
    estimator: Estimator, clips: Iterable[tuple[Tensor, float]], count: int
) -> tuple[Tensor, Tensor, float]:
    """The estimator's and the meter's (clips, 2) scores, and the ratio of their CPU times."""
    learned, measured = [], []
    estimator_seconds = meter_seconds = 0.0
    for frames, fps in tqdm(clips, total=count, unit="clip", leave=False):
        start = cpu_clock()
        learned.append(estimator.score(frames, fps))
        middle = cpu_clock()
        motion = measure(frames, fps)
        estimator_seconds += middle - start
        meter_seconds += cpu_clock() - middle
        measured.append((motion.object_motion, motion.camera_motion))
    return torch.tensor(learned), torch.tensor(measured), estimator_seconds / meter_seconds
