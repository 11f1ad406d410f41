"""Runs with no intensity asked for: their motion, ALG's effect, and how early the motion shows."""

from itertools import product
from typing import Any

import numpy as np
from scipy.stats import sem, spearmanr
from torch import Tensor

from ...sampler.alg.patch import patch_model
from ...sampler.alg.settings import MODES, ALGSettings
from ...sampler.drafts.scout import MAX_READ_NOISE
from ..speed import DURATION
from ..tables import AXES, Row, Rows, by_axis
from .arms import Rig, Trial

CENTILES = (5, 25, 50, 75, 95)
SHIFTS = (1, 5, 8)
NOISE_LEVELS = (1.0, 0.97, 0.95, 0.9, MAX_READ_NOISE, 0.8, 0.65)


def alg(rig: Rig, scenes: range) -> Rows:
    def scores(model: Any) -> Any:
        """(axes, scenes)."""
        return np.transpose([rig.score(rig.sample(model, Trial(n, seed=n))) for n in scenes])

    stock = scores(rig.model)
    for centile in CENTILES:
        yield Row(f"centile {centile}", by_axis("stock:", np.percentile(stock, centile, axis=1)))
    for mode in MODES:
        changes = scores(patch_model(rig.model, ALGSettings(DURATION, mode=mode))) - stock
        yield Row(mode, by_axis("change:", (f"{c.mean():+.2f} ± {sem(c):.2f}" for c in changes)))
    for steps, cfg, scene in product((20, 50), (1.0, 2.0), scenes):
        error = fast_mode_error(rig, Trial(scene, seed=scene, steps=steps, cfg=cfg))
        yield Row(f"{steps} steps at cfg {cfg:g}", {"median distance of fast from full": error})


def fast_mode_error(rig: Rig, trial: Trial) -> float:
    """The distance of `fast`'s final latent from `full`'s, over that of stock sampling's."""
    # Restoring the first frame would add a difference that only stock sampling has.
    settings = (ALGSettings(DURATION, mode=m, restore_first_frame=False) for m in ("full", "fast"))
    full, fast = (rig.sample(patch_model(rig.model, each), trial) for each in settings)
    return float((fast - full).norm() / (rig.sample(rig.model, trial) - full).norm())


def drafts(rig: Rig, scenes: range) -> Rows:
    """How well the denoised prediction at each noise level scores like the finished clip."""
    predictions: dict[float, Tensor] = {}  # by noise level

    def record_prediction(step: dict[str, Any]) -> Any:
        latent = rig.model.model.process_latent_out(step["denoised"])
        predictions[round(float(step["sigma"]), 4)] = latent
        return step["denoised"]

    model = rig.model.clone()
    model.set_model_sampler_post_cfg_function(record_prediction)
    for shift in SHIFTS:
        scores = []
        for scene in scenes:
            predictions.clear()
            final = rig.sample(model, Trial(scene, seed=scene, shift=shift))
            # The first step at or under each level.
            levels = [max(each for each in predictions if each <= level) for level in NOISE_LEVELS]
            scores.append([rig.score(final), *(rig.score(predictions[each]) for each in levels)])
        for axis, (finals, *early) in zip(AXES, np.transpose(scores), strict=True):
            by_level = dict(zip(map(str, NOISE_LEVELS), early, strict=True))
            ranks = {level: spearmanr(each, finals).statistic for level, each in by_level.items()}
            yield Row(f"{axis}, shift {shift}, Spearman", ranks)
            offsets = {level: np.mean(each - finals) for level, each in by_level.items()}
            yield Row(f"{axis}, shift {shift}, offset", offsets)
