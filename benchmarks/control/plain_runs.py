"""Runs with no intensity asked for: their motion, ALG's effect, and how early the motion shows."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import Any

import nodes
import numpy as np
from scipy.stats import sem, spearmanr
from torch import Tensor
from tqdm import tqdm

from ...sampler.alg.patch import patch_model
from ...sampler.alg.settings import MODES, ALGSettings
from ...sampler.drafts.scout import MAX_READ_NOISE
from ..printing import AXES, print_table
from ..speed import DURATION
from .arms import Rig, Trial

PERCENTILES = (5, 25, 50, 75, 95)
SHIFTS = (1, 5, 8)
NOISE_LEVELS = (1.0, 0.97, 0.95, 0.9, MAX_READ_NOISE, 0.8, 0.65)


def report_alg(rig: Rig, trials: Sequence[Trial]) -> None:
    def scores(model: Any) -> Any:
        """(axes, trials)."""
        return np.transpose([rig.score(rig.sample(model, t)) for t in tqdm(trials, leave=False)])

    stock = scores(rig.model)
    spread = zip(AXES, *np.percentile(stock, PERCENTILES, axis=1), strict=True)
    print_table(f"Stock sampling of {len(trials)} scenes", ("percentile", *PERCENTILES), spread)

    rows = []
    for mode in MODES:
        changes = scores(patch_model(rig.model, ALGSettings(DURATION, mode=mode))) - stock
        rows.append((mode, *(f"{axis.mean():+.2f} ± {sem(axis):.2f}" for axis in changes)))
    title = f"ALG at duration {DURATION}: the change from stock, with its standard error"
    print_table(title, ("", *AXES), rows)

    def fast_median(steps: int, cfg: float) -> str:
        distances = (fast_mode_error(rig, replace(trial, steps=steps), cfg) for trial in trials)
        return f"{median(distances):.3f}"

    rows = [(f"{n} steps", fast_median(n, cfg=1.0), fast_median(n, cfg=2.0)) for n in (20, 50)]
    title = f"fast's distance from full as a share of stock's, the median of {len(trials)} seeds"
    print_table(title, ("", "cfg 1", "cfg 2"), rows)


def fast_mode_error(rig: Rig, trial: Trial, cfg: float) -> float:
    """The distance of `fast`'s final latent from `full`'s, over that of stock sampling's."""

    def sample(model: Any) -> Tensor:
        inputs = rig.inputs(model, trial) | {"cfg": cfg}
        samples: Tensor = nodes.KSampler().sample(**inputs)[0]["samples"]
        return samples

    # Restoring the first frame would add a difference that only stock sampling has.
    full, fast = (
        sample(patch_model(rig.model, ALGSettings(DURATION, mode=mode, restore_first_frame=False)))
        for mode in ("full", "fast")
    )
    return float((fast - full).norm() / (sample(rig.model) - full).norm())


def report_drafts(rig: Rig, trials: Sequence[Trial]) -> None:
    """How well the denoised prediction at each noise level scores like the finished clip."""
    sigmas: list[float] = []
    predictions: list[Tensor] = []

    def record_prediction(step: dict[str, Any]) -> Any:
        sigmas.append(float(step["sigma"]))
        predictions.append(rig.model.model.process_latent_out(step["denoised"]))
        return step["denoised"]

    model = rig.model.clone()
    model.set_model_sampler_post_cfg_function(record_prediction)
    rows: list[Sequence[object]] = []
    for shift in SHIFTS:
        scores = []
        for trial in tqdm(trials, f"shift {shift}", leave=False):
            sigmas.clear()
            predictions.clear()
            final = rig.sample(model, replace(trial, shift=shift))
            # The first step at or under each level.
            steps = [int((np.round(sigmas, 4) > level).sum()) for level in NOISE_LEVELS]
            scores.append([*(rig.score(predictions[step]) for step in steps), rig.score(final)])

        rows.append((f"shift {shift}, step of {len(sigmas)}", *(step + 1 for step in steps)))
        for axis, (*drafts, finals) in zip(AXES, np.transpose(scores), strict=True):
            rows.append((f"  {axis}, Spearman", *(spearmanr(d, finals).statistic for d in drafts)))
            rows.append((f"  {axis}, offset", *(f"{np.mean(d - finals):+.2f}" for d in drafts)))
    title = f"The prediction at each noise level against the final clip, {len(trials)} runs"
    print_table(title, ("noise level", *NOISE_LEVELS), rows)
