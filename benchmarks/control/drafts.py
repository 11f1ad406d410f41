"""How well the video that the miniature predicts at each step foretells the final clip."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from torch import Tensor
from tqdm import tqdm

from .arms import STEPS, Rig
from .protocol import AXES, Request

SHOWN_STEPS = (1, 2, 3, 4, 5, 6, 8, 10, 14)


def report_drafts(rig: Rig, requests: Sequence[Request]) -> Iterator[str]:
    predictions: list[Tensor] = []

    def keep(step: dict[str, Any]) -> Any:
        predictions.append(rig.model.model.process_latent_out(step["denoised"]))
        return step["denoised"]

    watched = rig.model.clone()
    watched.set_model_sampler_post_cfg_function(keep)
    scores = []
    for request in tqdm(requests, "drafts", leave=False):
        predictions.clear()
        final = rig.sample(watched, request)
        latents = [*(predictions[step - 1] for step in SHOWN_STEPS), final]
        scores.append([rig.score(latent) for latent in latents])

    yield f"The prediction at each of {STEPS} steps against the final clip, over {len(scores)} runs"
    yield f"{'  step':20}" + "".join(f"{step:7}" for step in SHOWN_STEPS)
    for axis, (*drafts, finals) in zip(AXES, np.array(scores).T, strict=True):
        ranks = [spearmanr(draft, finals).statistic for draft in drafts]
        yield f"{f'  {axis}, Spearman':20}" + "".join(f"{rank:7.2f}" for rank in ranks)
        offsets = [np.mean(draft - finals) for draft in drafts]
        yield f"{f'  {axis}, offset':20}" + "".join(f"{offset:+7.2f}" for offset in offsets)
