"""Whether clips come out with the object and camera motion that was asked for."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import comfy.utils
import torch

from ...miniature.loader import WEIGHTS
from ..tables import print_tables
from . import cost, hits, plain_runs
from .arms import ARMS, Rig, adapter_arm
from .sweeps import sweeps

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
) -> None:
    comfy.utils.set_progress_bar_enabled(False)
    if replay:
        from .replay.trials import replay_folder  # here, since it needs OpenCV

        print_tables("The sampler on replayed footage", replay_folder(replay))
        return
    if report == "cost":
        rows = chain(cost.operations_of_wan(), cost.time_of_a_reference())
        print_tables(f"Wan 14B, {cost.FRAMES} frames of {cost.WIDTH}x{cost.HEIGHT}", rows)
        return

    rig = Rig(miniature or WEIGHTS, cfg)
    count = scenes or (SCENES_FOR_HITS if report == "hits" else SCENES)
    seeds = range(first_scene, first_scene + count)
    named = {n: ARMS[n](rig) if n in ARMS else adapter_arm(rig, Path(n)) for n in arms or ARMS}
    if report == "hits":
        print_tables(f"The judge's error on {count} rendered scenes", hits.judges_error(seeds))
        for title, trials in hits.conditions(rig, seeds):
            print_tables(title, hits.judge_arms(rig, named, trials))
    elif report == "alg":
        print_tables(f"{count} plain runs, and ALG on them", plain_runs.alg(rig, seeds))
    elif not report:
        print_tables(f"Sweeps in {count} unseen scenes at cfg {cfg:g}", sweeps(named, seeds))
    if report == "drafts" or not (report or arms):
        title = f"The prediction at each noise level against the final clip, {count} runs"
        print_tables(title, plain_runs.drafts(rig, seeds))
