"""Sampling exactly as KSampler or SamplerCustomAdvanced does, for our nodes in their place."""

import copy
from dataclasses import dataclass
from typing import Any

import comfy.samplers
from comfy_extras.nodes_custom_sampler import SamplerCustom, SamplerCustomAdvanced
from torch import Tensor

Latent = dict[str, Any]
MOST_STEPS = 10000  # KSampler's limit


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

    def run(self, model: Any, sigmas: Tensor | None, last_step: int | None = None) -> Latent:
        """Sample. `sigmas`, if given, replaces the steps and the scheduler."""
        stock = comfy.samplers.KSampler(model, self.steps, "cpu", self.sampler_name, self.scheduler)
        whole = stock.sigmas if sigmas is None else sigmas.clone()  # uni_pc writes to it
        latent: Latent = SamplerCustom.execute(
            model,
            add_noise=True,
            noise_seed=self.seed,
            cfg=self.cfg,
            positive=self.positive,
            negative=self.negative,
            sampler=comfy.samplers.sampler_object(stock.sampler),
            sigmas=whole if last_step is None else whole[: last_step + 1],
            latent_image=self.latent_image,
        )[0]
        return latent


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
