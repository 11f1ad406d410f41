"""What the miniature does when nothing is asked of it: with plain CFG, and with ALG's modes."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import sem
from tqdm import tqdm

from ...sampler.alg.patch import patch_model
from ...sampler.alg.settings import MODES, Settings
from .arms import Rig
from .fast import DURATION, report_fast
from .protocol import AXES, Request


def report_alg(rig: Rig, requests: Sequence[Request]) -> Iterator[str]:
    models = {"stock": rig.model} | {
        mode: patch_model(rig.model, Settings(duration=DURATION, mode=mode)) for mode in MODES
    }
    motion = {
        name: np.array([rig.score(rig.sample(model, request)) for request in requests])
        for name, model in tqdm(models.items(), leave=False)
    }

    yield f"Stock sampling of {len(requests)} scenes, at centiles 5, 25, 50, 75 and 95:"
    for axis, values in zip(AXES, motion["stock"].T, strict=True):
        yield f"  {axis:8}" + "".join(
            f"{v:6.1f}" for v in np.percentile(values, (5, 25, 50, 75, 95))
        )
    yield f"ALG at duration {DURATION}: the change from stock, with its standard error."
    yield f"{'':16}{'object':>15}{'camera':>15}"
    for name in models:
        changes = (motion[name] - motion["stock"]).T
        cells = "".join(f"{f'{row.mean():+.2f} ± {sem(row):.2f}':>15}" for row in changes)
        yield f"{name:16}{cells}"
    yield from report_fast(rig.model, rig.vae, [request.scene for request in requests])
