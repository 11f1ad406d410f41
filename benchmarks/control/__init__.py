"""Whether clips come out with the object and camera motion that was asked for."""

from collections.abc import Sequence
from pathlib import Path

import torch

from ...miniature.loader import WEIGHTS
from .arms import Rig, Trial, named_arms
from .cost import report_reference_cost, report_vae_cost
from .hits import report_hits
from .plain_runs import report_alg, report_drafts
from .sweeps import report_sweeps

SCENES = 30  # as in the MotionStone paper
SCENES_FOR_HITS = 60


@torch.inference_mode()
def run(
    arms: Sequence[str],
    report: str | None,
    scenes: int | None,
    first_scene: int,
    cfg: float,
    miniature: Path | None,
    replay: Path | None,
    asks: Sequence[str],
    steps: int,
    keep: Path | None,
) -> None:
    if replay:
        from .replay.report import report_replay  # Only this report needs OpenCV.

        report_replay(replay, asks, steps, keep)
        return
    if report == "cost":
        report_vae_cost()
        report_reference_cost()
        return
    rig = Rig(miniature or WEIGHTS, cfg)
    count = scenes or (SCENES_FOR_HITS if report == "hits" else SCENES)
    scene_seeds = range(first_scene, first_scene + count)
    plain_trials = [Trial(scene, seed=scene) for scene in scene_seeds]
    if report == "hits":
        report_hits(rig, named_arms(rig, arms), scene_seeds)
    elif report == "alg":
        report_alg(rig, plain_trials)
    elif report == "drafts":
        report_drafts(rig, plain_trials)
    else:
        report_sweeps(named_arms(rig, arms), scene_seeds, cfg)
        if not arms:
            report_drafts(rig, plain_trials)
