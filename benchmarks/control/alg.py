"""What the miniature does when nothing is asked of it: with plain CFG, and with ALG's modes."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.stats import sem
from tqdm import tqdm

from ...sampler.alg.patch import patch_model
from ...sampler.alg.settings import MODES, Settings
from .arms import Rig
from .protocol import AXES, Request

DURATION = 0.2  # the paper's for Wan 2.1


def report_alg(rig: Rig, requests: Sequence[Request]) -> Iterator[str]:
    models = {"stock": rig.model} | {
        mode: patch_model(rig.model, Settings(duration=DURATION, mode=mode)) for mode in MODES
    }
    latents, motion = {}, {}
    for name, model in tqdm(models.items(), leave=False):
        latents[name] = torch.stack([rig.sample(model, request) for request in requests])
        motion[name] = np.array([rig.score(latent) for latent in latents[name]])

    yield f"Stock sampling of {len(requests)} scenes, at centiles 5, 25, 50, 75 and 95:"
    for axis, values in zip(AXES, motion["stock"].T, strict=True):
        yield f"  {axis:8}" + "".join(
            f"{v:6.1f}" for v in np.percentile(values, (5, 25, 50, 75, 95))
        )
    yield f"ALG at duration {DURATION}: the change from stock, with its standard error."
    yield f"{'':16}{'object':>15}{'camera':>15}{'latent RMS from full':>23}"
    for name, latent in latents.items():
        changes = (motion[name] - motion["stock"]).T
        cells = "".join(f"{f'{row.mean():+.2f} ± {sem(row):.2f}':>15}" for row in changes)
        distance = (latent - latents["full"]).square().flatten(1).mean(1).sqrt().mean()
        yield f"{name:16}{cells}{distance:23.4f}"
