"""The learned estimator beside the meter, on synthetic scenes and on real generations."""

from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor

from ..motion.estimator import BUNDLED, Estimator, load_estimator
from ..training.estimator.labels import describe_agreement
from ..training.synthetic.scenes import PHOTOS, load_stills, random_scene, render
from .clips import labelled_clips, ranking_accuracy
from .meter.synthetic import meter_scores
from .profiling import cpu_clock
from .tables import Row, Rows, by_axis, print_tables

UNSEEN_PHOTOS = ("brick", "coins", "grass", "hubble_deep_field")
FRAMES, FPS = 17, 16.0


def run(estimator: Path | None, scenes: int, skip_real: bool) -> None:
    model = load_estimator(estimator or BUNDLED)
    for name, photos in {"training": PHOTOS, "unseen": UNSEEN_PHOTOS}.items():
        rows = _on_scenes(model, scenes, load_stills(photos))
        print_tables(f"{scenes} held-out scenes of the {name} photos", rows)
    if not skip_real:
        print_tables("Real generations, model-labelled", _on_real_clips(model))


def _on_scenes(estimator: Estimator, count: int, stills: list[Tensor]) -> Rows:
    scenes = [random_scene(seed) for seed in range(count)]
    truth = torch.tensor([[scene.object_motion, scene.camera_motion] for scene in scenes])
    for name, score in {"estimator": estimator.score, "meter": meter_scores}.items():
        clips = (render(scene, stills, frames=FRAMES, fps=FPS) for scene in scenes)
        scores = torch.tensor([score(frames, FPS) for frames in clips])
        ranked = by_axis("pairs ranked right:", describe_agreement(scores, truth))
        yield Row(name, ranked | by_axis("mean error:", (scores - truth).abs().mean(0).tolist()))


def _on_real_clips(estimator: Estimator) -> Rows:
    clips = [clip for clip in labelled_clips("blind") if clip.has_both_levels]
    scores, seconds = defaultdict(list), defaultdict[str, float](float)
    for clip in clips:
        frames = clip.load_full_size().frames
        for name, score in {"estimator": estimator.score, "meter": meter_scores}.items():
            start = cpu_clock()
            scores[name].append(score(frames, clip.fps))
            seconds[name] += cpu_clock() - start
    for name in scores:
        cost = {"clips": len(clips), "CPU time, over the meter's": seconds[name] / seconds["meter"]}
        yield Row(name, ranking_accuracy(clips, scores[name]) | cost)
