"""Train the estimator with MotionStone's loss, on pseudo-labels from the meter."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import torch
from torch import Tensor

from ...media.weights import checksum
from ...motion.estimator import PAIRS_PER_VIEW, Estimator, load_estimator, spread_indices
from ...motion.estimator.cues import reorient
from ..clips import fingerprint, intensities, video_sources
from ..loop import Trainer, TrainingStep, training
from ..muon import Muon
from ..run import RunOptions
from .data import DataSplit, prepare_cues, scene_sources
from .labels import SLIGHT_GAP, pseudo_labels, read_pairs

REGRESSION_WEIGHT = 0.1  # relative to the ranking loss
CLIPS_IN_MEMORY = 4096


@dataclass(frozen=True)
class EstimatorRecipe:
    videos: Sequence[Path]
    pairs: Path | None
    scenes: int
    hold_out: float
    start_from: Path | None
    width: int  # of a new network
    batch_size: int
    learning_rate: float

    def __post_init__(self) -> None:
        if not self.videos and not self.scenes:
            raise ValueError(
                "There is nothing to train on. Name a folder of videos, or add --scenes."
            )
        if not 0 <= self.hold_out <= 0.5:
            raise ValueError(f"--hold-out is {self.hold_out}. Give a share from 0 to 0.5.")
        if self.width < 2:
            raise ValueError("--width must be at least 2.")


def train_estimator(run: RunOptions, recipe: EstimatorRecipe) -> None:
    """Train, write the estimator to `run.output`, and test it on the clips held out."""
    videos = video_sources(recipe.videos)
    pairs = read_pairs(recipe.pairs, [video.name for video in videos]) if recipe.pairs else []
    with training(run) as trainer:
        start = recipe.start_from
        estimator = load_estimator(start) if start else Estimator(recipe.width)
        clips = prepare_cues(trainer, [*videos, *scene_sources(recipe.scenes)])
        split = DataSplit(trainer, clips, pairs, recipe.hold_out)
        _fit(trainer, estimator, split, recipe)
        if trainer.is_main:
            for line in split.evaluate(estimator):
                trainer.log(line)
        trainer.log(f"Wrote {run.output}. Put it in ComfyUI's models/motionstone folder to use it.")


def estimator_loss(scores: Tensor, labels: Tensor, pseudo: Tensor) -> Tensor:
    """A pairwise hinge loss weighted by |label|, plus a regression onto the meter's scores.

    The regression keeps the scores spread over the scale. `scores` and the meter's `pseudo` are
    (pairs, 2 clips, 2 heads); `labels` is (pairs, 2 heads).
    """
    signed_gap = labels.sign() * (scores[:, 0] - scores[:, 1])
    # Without a margin, the regression would pull a pair labelled against the meter back to a tie.
    ranking = (labels.abs() * torch.relu(SLIGHT_GAP - signed_gap)).mean(0).sum()
    regression = (scores - pseudo).square().mean((0, 1)).sum()
    return ranking + REGRESSION_WEIGHT * regression


def _fit(trainer: Trainer, estimator: Estimator, split: DataSplit, recipe: EstimatorRecipe) -> None:
    """Labelled pairs, if any, fill half of each batch. The other half is then regression only."""
    clips, pairs = split.train_clips, split.train_pairs
    batch_size, learning_rate = recipe.batch_size, recipe.learning_rate
    index_of = {clip.name: index for index, clip in enumerate(clips)}
    rows = [[index_of[first], index_of[second], *labels] for first, second, *labels in pairs]
    pair_table = torch.tensor(rows, dtype=torch.long).reshape(-1, 4)
    pseudo = intensities(clips)

    @lru_cache(maxsize=CLIPS_IN_MEMORY)
    def cues_of(index: int) -> Tensor:
        return clips[index].load()["cues"]

    def loss(step: TrainingStep) -> Tensor:
        chosen = torch.randint(len(clips), (batch_size, 2), generator=step.generator)
        labels = pseudo_labels(*pseudo[chosen].unbind(1))
        if pairs:
            half = (batch_size + 1) // 2
            drawn = pair_table[torch.randint(len(pair_table), (half,), generator=step.generator)]
            chosen[:half], labels[:half], labels[half:] = drawn[:, :2], drawn[:, 2:], 0
        inputs = [_augment(cues_of(index), step.generator) for index in chosen.flatten().tolist()]
        scores = estimator.network(torch.stack(inputs).to(step.device))
        targets = labels.to(step.device), pseudo[chosen].to(step.device)
        return estimator_loss(scores.unflatten(0, (-1, 2)), *targets)

    kernels = [p for p in estimator.parameters() if p.ndim == 4]
    others = [p for p in estimator.parameters() if p.ndim != 4]
    trainer.fit(
        estimator,
        [
            Muon(kernels, lr=learning_rate, weight_decay=0.1),
            torch.optim.AdamW(others, learning_rate),
        ],
        loss,
        settings={
            "clips": fingerprint(clips),
            "meter": min(clip.meter for clip in clips),
            "pairs": checksum({"pairs": pair_table}),
            "initial weights": checksum(estimator.state_dict()),
            "batch size": batch_size,
            "learning rate": learning_rate,
        },
        save=partial(estimator.save, trainer.run.output),
    )


def _augment(cues: Tensor, generator: torch.Generator) -> Tensor:
    """Random time samples of a clip, with flips and time reversal, which keep both intensities."""
    chosen = spread_indices(len(cues), torch.rand(PAIRS_PER_VIEW, generator=generator))
    mirror, flip, transpose, reverse = (torch.rand(4, generator=generator) < 0.5).tolist()
    ordered = cues[chosen.flip(0) if reverse else chosen].float()
    return reorient(ordered, mirror=mirror, flip=flip, transpose=transpose)
