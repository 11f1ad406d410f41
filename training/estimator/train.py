"""Train the estimator with MotionStone's loss, on pseudo-labels from the meter."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import torch
from torch import Tensor

from ...media.weights import checksum
from ...motion import estimator as estimator_format
from ...motion.estimator import MOMENTS, Estimator, moments
from ...motion.estimator.cues import stream_cues, turn
from ...motion.frames import WORKING_FPS, TimedFrame, with_times
from ..clips import Clip, Source, fingerprint, prepare_clips
from ..loop import Step, Trainer, warmup_cosine
from ..muon import Muon
from ..synthetic.rooms import MOVES, Room, render_room
from ..synthetic.scenes import load_stills, random_scene, render
from .labels import SLIGHTLY, LabelledPair, pseudo_labels

REGRESSION_WEIGHT = 0.1
FIRST_SCENE = 1_000_000  # seeds below this are never trained on, and are left to benchmarks


def estimator_loss(scores: Tensor, labels: Tensor, pseudo: Tensor) -> Tensor:
    """Per head, a hinge on each pair's order that counts double for a label of 2 or -2, plus 0.1
    times the squared error of each score, without which the scores would bunch.

    `scores` and `pseudo` are (pairs, 2 clips, 2 heads); `labels` is (pairs, 2 heads).
    """
    lead = labels.sign() * (scores[:, 0] - scores[:, 1])
    # Without a margin, the regression would pull a pair that overrules the meter back to a tie.
    ranking = (labels.abs() * torch.relu(SLIGHTLY - lead)).mean(0).sum()
    regression = (scores - pseudo).square().mean((0, 1)).sum()
    return ranking + REGRESSION_WEIGHT * regression


def scene_sources(count: int) -> list[Source]:
    """Generated scenes, each only as long as the network sees at once."""
    stills = load_stills() if count else []

    @lru_cache(maxsize=1)  # the meter and the cues each read it
    def film(seed: int) -> Tensor:
        draw = random.Random(-seed - 0.5)
        timing = {"frames": MOMENTS + 1, "fps": WORKING_FPS}
        if draw.random() < 0.1:  # with depth, so that it does not take parallax for an object
            pace = draw.choice([-1, 1]) * 2 ** draw.uniform(-4, 0.5)
            room = Room(draw.choice(MOVES), pace, draw.choice([0, draw.uniform(0, 2)]), seed)
            return render_room(room, stills, size=(96, 144), **timing)
        scene = random_scene(seed)
        late = draw.uniform(0, MOMENTS / WORKING_FPS) if draw.random() < 0.15 else 0.0
        scene = replace(scene, hold=max(1, scene.hold // 2), still_for=late)
        size = 128, draw.choice([128, 176, 224])
        return render(scene, stills, size=size, **timing)

    def frames(seed: int) -> Iterable[TimedFrame]:
        return with_times(film(seed), WORKING_FPS)

    seeds = range(FIRST_SCENE, FIRST_SCENE + count)
    return [Source(f"scene {n}", f"scene {n}", partial(frames, n)) for n in seeds]


def prepare_cues(trainer: Trainer, sources: Sequence[Source]) -> list[Clip]:
    def extract(frames: Iterable[TimedFrame]) -> dict[str, Tensor]:
        return {"cues": torch.cat(list(stream_cues(frames, trainer.device))).half()}

    return prepare_clips(trainer, sources, extract, {"cues": estimator_format.VERSION})


def intensities(clips: Sequence[Clip]) -> Tensor:
    return torch.tensor([[clip.object_motion, clip.camera_motion] for clip in clips])


def train_estimator(
    trainer: Trainer,
    estimator: Estimator,
    clips: Sequence[Clip],
    pairs: Sequence[LabelledPair],
    *,
    batch_size: int,
    learning_rate: float,
) -> None:
    """With labelled pairs, they fill half of each batch and are the only orders taught; the
    other half, drawn from all the clips, holds the scale."""
    place = {clip.name: index for index, clip in enumerate(clips)}
    rows = [[place[first], place[second], *labels] for first, second, *labels in pairs]
    table = torch.tensor(rows, dtype=torch.long).reshape(-1, 4)
    pseudo = intensities(clips)

    @lru_cache(maxsize=4096)
    def cues_of(index: int) -> Tensor:
        return clips[index].load()["cues"]

    def loss(step: Step) -> Tensor:
        chosen = torch.randint(len(clips), (batch_size, 2), generator=step.generator)
        labels = pseudo_labels(*pseudo[chosen].unbind(1))
        if pairs:
            half = (batch_size + 1) // 2
            drawn = table[torch.randint(len(table), (half,), generator=step.generator)]
            chosen[:half], labels[:half], labels[half:] = drawn[:, :2], drawn[:, 2:], 0
        views = [_view(cues_of(index), step.generator) for index in chosen.flatten().tolist()]
        scores = estimator.network(torch.stack(views).to(step.device))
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
            "pairs": checksum({"pairs": table}),
            "initial weights": checksum(estimator.state_dict()),
            "batch size": batch_size,
            "learning rate": learning_rate,
        },
        save=partial(estimator.save, trainer.run.output),
        schedule=warmup_cosine(),
    )


def _view(cues: Tensor, generator: torch.Generator) -> Tensor:
    """Random moments of a clip, turned and reordered in ways that change neither intensity."""
    chosen = moments(len(cues), torch.rand(MOMENTS, generator=generator))
    mirror, flip, transpose, reverse = (torch.rand(4, generator=generator) < 0.5).tolist()
    ordered = cues[chosen.flip(0) if reverse else chosen].float()
    return turn(ordered, mirror=mirror, flip=flip, transpose=transpose)
