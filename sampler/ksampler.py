"""Sampling exactly as the KSampler node does, for our nodes that take its place."""

from dataclasses import dataclass
from typing import Any

import comfy.sample
import comfy.utils
import latent_preview
from torch import Tensor

Latent = dict[str, Any]

_RATIOS = ("downscale_ratio_spacial", "downscale_ratio_temporal")  # on an empty latent


def video_in(samples: Any) -> Tensor:
    """A latent's `samples` without their sound."""
    video: Tensor = samples.unbind()[0] if samples.is_nested else samples
    return video


@dataclass(frozen=True, eq=False)
class KSampler:
    """That node's inputs, under their names."""

    positive: Any
    negative: Any
    latent_image: Latent
    seed: int
    steps: int
    cfg: float
    sampler_name: str
    scheduler: str

    def start(self, model: Any) -> Any:
        """The latent's samples, in the model's own shape if they are empty."""
        ratios = map(self.latent_image.get, _RATIOS)
        return comfy.sample.fix_empty_latent_channels(model, self.latent_image["samples"], *ratios)

    def run(self, model: Any, sigmas: Tensor | None, last_step: int | None = None) -> Latent:
        """`sigmas` replaces the steps and the scheduler."""
        start = self.start(model)
        samples = comfy.sample.sample(
            model,
            noise=comfy.sample.prepare_noise(
                start, self.seed, self.latent_image.get("batch_index")
            ),
            steps=self.steps,
            cfg=self.cfg,
            sampler_name=self.sampler_name,
            scheduler=self.scheduler,
            positive=self.positive,
            negative=self.negative,
            latent_image=start,
            last_step=last_step,
            noise_mask=self.latent_image.get("noise_mask"),
            sigmas=None if sigmas is None else sigmas.clone(),  # uni_pc writes to it
            callback=latent_preview.prepare_callback(model, self.steps),
            disable_pbar=not comfy.utils.PROGRESS_BAR_ENABLED,
            seed=self.seed,
        )
        kept = {key: value for key, value in self.latent_image.items() if key not in _RATIOS}
        return kept | {"samples": samples}
