"""How often a clip comes within 1 point of its target on both axes, by the independent judge."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice, product

import numpy as np
import torch

from ...miniature.network import SIZE
from ...miniature.scenes import draw_scenes, render
from ..tables import TOTAL, Row, Rows, by_axis
from .arms import ArmFunction, Rig, Trial
from .judge import judge

ASKED = range(1, 10)
HIT_TOLERANCE = 1.0  # points
SPEED_UP = 2.0  # points of object motion above the plain run's


def judges_error(scenes: range) -> Rows:
    drawn = draw_scenes(len(scenes), torch.Generator().manual_seed(scenes.start))
    truths = torch.stack([drawn.object_motion, drawn.camera_motion], 1).numpy()
    for clip, truth in zip(map(judge, render(drawn, SIZE).movedim(2, -1)), truths, strict=True):
        errors = np.abs((clip.object_motion, clip.camera_motion) - truth)
        yield Row(TOTAL, by_axis("mean", errors) | by_axis("most", errors))


def conditions(rig: Rig, scenes: range) -> Iterator[tuple[str, list[Trial]]]:
    asks = list(product(ASKED, ASKED))
    random.Random(scenes.start).shuffle(asks)
    varied = [Trial(scene, seed=scene, asked=asks[scene % len(asks)]) for scene in scenes]
    for steps, shift in ((20, 1), (20, 5), (4, 5)):
        trials = [replace(trial, steps=steps, shift=shift) for trial in varied]
        yield f"Asks from 1 to 9, {steps} steps, shift {shift}", trials
    yield "Subject 7 with camera 1", [replace(trial, asked=(7, 1)) for trial in varied]
    faster = islice(_faster_trials(rig, scenes.start), len(scenes))
    yield "2 points faster than the plain run, with one draft", list(faster)


def _faster_trials(rig: Rig, first_scene: int) -> Iterator[Trial]:
    """Keep the plain run's camera. Scenes whose ask would be above 9 are skipped."""
    for scene in count(first_scene):
        trial = Trial(scene, seed=scene, drafts=1)
        plain = judge(rig.decode(rig.plain(trial).latent))
        if plain.object_motion + SPEED_UP <= ASKED[-1]:
            camera = min(plain.camera_motion, ASKED[-1])
            yield replace(trial, asked=(plain.object_motion + SPEED_UP, camera))


def judge_arms(rig: Rig, arms: Mapping[str, ArmFunction], trials: Sequence[Trial]) -> Rows:
    for name, trial in product(arms, trials):
        assert trial.asked
        outcome = arms[name](trial)
        clip = judge(rig.decode(outcome.latent))
        # Not the product's own check of an ask, so that an error in that would show here.
        errors = np.subtract((clip.object_motion, clip.camera_motion), trial.asked)
        is_hit = (np.abs(errors) <= HIT_TOLERANCE).all()
        costs = {
            "mean passes": outcome.passes,
            "median decodes": outcome.decodes,
            "median encodes": outcome.encodes,
        }
        is_false_pass = not is_hit if outcome.passed else None
        yield Row(name, {"hits": is_hit, **costs, "passed, but no hit": is_false_pass})
        picture = {
            "one ball": clip.one_ball,
            "median out of round": clip.out_of_round,
            "p90 out of round": clip.out_of_round,
            "median sharpness": clip.sharpness,
            "median seam": clip.seam,
        }
        yield Row(name, picture)
