"""How well the clip that the miniature predicts at each noise level foretells the final one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from torch import Tensor
from tqdm import tqdm

from ...sampler.drafts.scout import FORETELLS
from .arms import Rig
from .protocol import AXES, Request

SHIFTS = (1, 5, 8)
LEVELS = (1, 0.97, 0.95, 0.9, FORETELLS, 0.8, 0.65)


def report_drafts(rig: Rig, requests: Sequence[Request]) -> Iterator[str]:
    predictions: list[tuple[float, Tensor]] = []

    def keep(step: dict[str, Any]) -> Any:
        clean = rig.model.model.process_latent_out(step["denoised"])
        predictions.append((float(step["sigma"]), clean))
        return step["denoised"]

    watched = rig.model.clone()
    watched.set_model_sampler_post_cfg_function(keep)
    yield f"The prediction at each noise level against the final clip, {len(requests)} runs"
    yield f"{'':22}" + "".join(f"{level:7.2f}" for level in LEVELS)
    for shift in SHIFTS:
        scores = []
        for request in tqdm(requests, f"shift {shift}", leave=False):
            predictions.clear()
            final = rig.sample(watched, replace(request, asked=None, shift=shift))
            sigmas = np.array([sigma for sigma, _ in predictions]).round(4)
            steps = [int((sigmas > level).sum()) for level in LEVELS]
            scores.append([*(rig.score(predictions[s][1]) for s in steps), rig.score(final)])

        yield f"{f'shift {shift}, step of {len(sigmas)}':22}" + "".join(f"{s + 1:7}" for s in steps)
        for axis, (*drafts, finals) in zip(AXES, np.array(scores).T, strict=True):
            ranks = [spearmanr(draft, finals).statistic for draft in drafts]
            yield f"{f'  {axis}, Spearman':22}" + "".join(f"{rank:7.2f}" for rank in ranks)
            offsets = [np.mean(draft - finals) for draft in drafts]
            yield f"{f'  {axis}, offset':22}" + "".join(f"{offset:+7.2f}" for offset in offsets)
