"""How near ALG's `fast` mode ends to `full`, on the miniature's trained weights."""

from collections.abc import Iterator, Sequence
from itertools import product
from statistics import median
from typing import Any

import nodes
from comfy_extras.nodes_wan import WanImageToVideo
from torch import Tensor

from ...miniature.loader import conditioning
from ...miniature.network import FRAMES, PROMPTS, SIZE
from ...miniature.scenes import start_image
from ...sampler.alg.patch import patch_model
from ...sampler.alg.settings import Settings

DURATION = 0.2  # the paper's for Wan 2.1


def distance_from_full(model: Any, vae: Any, scene: int, steps: int, cfg: float) -> float:
    """`fast`'s, as a share of stock sampling's. The first frame is left as sampled."""
    inputs = WanImageToVideo.execute(
        *(conditioning(PROMPTS[scene % len(PROMPTS)]), conditioning("")),
        *(vae, SIZE, SIZE, FRAMES, 1, start_image(scene)),
    ).result

    def sample(mode: str | None) -> Tensor:
        settings = Settings(DURATION, mode=mode or "full", restore_first_frame=False)
        patched = patch_model(model, settings) if mode else model
        (latent,) = nodes.KSampler().sample(patched, scene, steps, cfg, "euler", "simple", *inputs)
        samples: Tensor = latent["samples"]
        return samples

    full = sample("full")
    return float((sample("fast") - full).norm() / (sample(None) - full).norm())


def report_fast(model: Any, vae: Any, scenes: Sequence[int]) -> Iterator[str]:
    yield f"fast's distance from full as a share of stock's, the median of {len(scenes)} seeds:"
    for steps, cfg in product((20, 50), (1.0, 2.0)):
        share = median(distance_from_full(model, vae, scene, steps, cfg) for scene in scenes)
        yield f"  {steps} steps, cfg {cfg:g}: {share:.3f}"
