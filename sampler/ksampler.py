"""Sampling exactly as KSampler or SamplerCustomAdvanced does, for our nodes in their place."""

import copy
from dataclasses import dataclass
from typing import Any

import comfy.sample
import comfy.utils
import latent_preview
from comfy_extras.nodes_custom_sampler import SamplerCustomAdvanced
from torch import Tensor

Latent = dict[str, Any]

_RATIO_KEYS = ("downscale_ratio_spacial", "downscale_ratio_temporal")  # keys of an empty latent


def video_in(samples: Any) -> Tensor:
    """The video in a latent's `samples`, which may hold audio too."""
    video: Tensor = samples.unbind()[0] if samples.is_nested else samples
    return video


@dataclass(frozen=True, eq=False)
class KSamplerInputs:
    """The KSampler node's inputs but the model, under the same names."""

    positive: Any
    negative: Any
    latent_image: Latent
    seed: int
    steps: int
    cfg: float
    sampler_name: str
    scheduler: str

    def initial_samples(self, model: Any) -> Any:
        """The latent's samples. Empty ones are resized to the model's channels and VAE."""
        ratios = map(self.latent_image.get, _RATIO_KEYS)
        return comfy.sample.fix_empty_latent_channels(model, self.latent_image["samples"], *ratios)

    def run(self, model: Any, sigmas: Tensor | None, last_step: int | None = None) -> Latent:
        """Sample. `sigmas`, if given, replaces the steps and the scheduler."""
        start = self.initial_samples(model)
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
        kept = {key: value for key, value in self.latent_image.items() if key not in _RATIO_KEYS}
        return kept | {"samples": samples}


@dataclass(frozen=True, eq=False)
class CustomSamplerInputs:
    """The SamplerCustomAdvanced node's inputs, under the same names."""

    noise: Any
    guider: Any
    sampler: Any
    sigmas: Tensor
    latent_image: Latent

    def run(self, model: Any) -> Latent:
        """Sample with `model`, a clone of the guider's own, in its place."""
        guider = copy.copy(self.guider)  # The host caches the original.
        guider.model_patcher = model
        sigmas = self.sigmas.clone()  # uni_pc writes to it
        latent: Latent = SamplerCustomAdvanced.execute(
            self.noise, guider, self.sampler, sigmas, self.latent_image
        )[0]
        return latent
