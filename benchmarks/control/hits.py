"""How often a clip comes within 1 point of the ask on both axes, by the independent judge."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice, product

import numpy as np
import torch
from tqdm import tqdm

from ...miniature.network import SIZE
from ...miniature.scenes import draw_scenes, render
from ..printing import AXES, count_true, print_table
from .arms import ArmFunction, Rig, Trial
from .judge import JudgedClip, judge

ASKED = range(1, 10)
HIT_TOLERANCE = 1.0  # points
SPEED_UP = 2.0  # points of object motion above the plain run's


def report_hits(rig: Rig, arms: Mapping[str, ArmFunction], scenes: range) -> None:
    _report_judges_error(scenes)
    print("\nPasses are means and the rest medians, with the worst tenth's limit in brackets.")
    for title, trials in _conditions(rig, scenes):
        summaries = {name: summarise_arm(rig, arm, trials) for name, arm in arms.items()}
        header = "", *next(iter(summaries.values()))
        print_table(title, header, [(name, *row.values()) for name, row in summaries.items()])


def _report_judges_error(scenes: range) -> None:
    drawn = draw_scenes(len(scenes), torch.Generator().manual_seed(scenes.start))
    judged = [judge(clip) for clip in render(drawn, SIZE).movedim(2, -1)]
    truth = torch.stack([drawn.object_motion, drawn.camera_motion], 1).numpy()
    errors = np.abs([(clip.object_motion, clip.camera_motion) for clip in judged] - truth)
    rows = ("mean", *errors.mean(0)), ("worst", *errors.max(0))
    print_table(f"The judge's error on {len(scenes)} rendered scenes", ("", *AXES), rows)


def _conditions(rig: Rig, scenes: range) -> Iterator[tuple[str, list[Trial]]]:
    asks = list(product(ASKED, ASKED))
    random.Random(scenes.start).shuffle(asks)
    varied = [Trial(scene, seed=scene, asked=asks[scene % len(asks)]) for scene in scenes]
    for steps, shift in ((20, 1), (20, 5), (4, 5)):
        trials = [replace(trial, steps=steps, shift=shift) for trial in varied]
        yield f"Asks from 1 to 9, {steps} steps, shift {shift}", trials
    for shift in (1, 5):
        trials = [replace(trial, asked=(7, 1), shift=shift) for trial in varied]
        yield f"Subject 7 with camera 1, 20 steps, shift {shift}", trials
        trials = list(islice(_faster_trials(rig, scenes.start, shift), len(scenes)))
        yield f"2 points faster than the plain run, one draft, 20 steps, shift {shift}", trials


def _faster_trials(rig: Rig, first_scene: int, shift: float) -> Iterator[Trial]:
    """Keep the plain run's camera. Scenes whose ask would be above 9 are skipped."""
    for scene in count(first_scene):
        trial = Trial(scene, seed=scene, shift=shift, drafts=1)
        plain = judge(rig.decode(rig.plain(trial).latent))
        if plain.object_motion + SPEED_UP <= ASKED[-1]:
            camera = min(plain.camera_motion, ASKED[-1])
            yield replace(trial, asked=(plain.object_motion + SPEED_UP, camera))


def is_hit(clip: JudgedClip, trial: Trial) -> bool:
    """Not the product's own check of an ask, so that an error in that would show here."""
    assert trial.asked
    errors = np.subtract((clip.object_motion, clip.camera_motion), trial.asked)
    return bool((np.abs(errors) <= HIT_TOLERANCE).all())


def summarise_arm(rig: Rig, arm: ArmFunction, trials: Sequence[Trial]) -> dict[str, str]:
    outcomes = [arm(trial) for trial in tqdm(trials, unit="clip", leave=False)]
    judged = [judge(rig.decode(outcome.latent)) for outcome in outcomes]
    hits = list(map(is_hit, judged, trials))
    claimed_hits = [hit for hit, outcome in zip(hits, outcomes, strict=True) if outcome.passed]
    return {
        "hits": f"{np.mean(hits):.0%}",
        "passes": f"{np.mean([outcome.passes for outcome in outcomes]):.1f}",
        "decodes": f"{np.median([outcome.decodes for outcome in outcomes]):g}",
        "encodes": f"{np.median([outcome.encodes for outcome in outcomes]):g}",
        "one ball": f"{np.mean([clip.one_ball for clip in judged]):.0%}",
        "out of round": _median_and_percentile((clip.out_of_round for clip in judged), 90),
        "sharpness": _median_and_percentile((clip.sharpness for clip in judged), 10),
        "seam": _median_and_percentile((clip.seam for clip in judged), 90),
        "passed but missed": count_true(not hit for hit in claimed_hits),
    }


def _median_and_percentile(values: Iterable[float], percentile: int) -> str:
    median, tail = np.nanpercentile(list(values), (50, percentile))
    return f"{median:.3f} ({tail:.3f})"
