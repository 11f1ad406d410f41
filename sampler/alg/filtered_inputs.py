"""The model's inputs with the start image filtered: new conds, or a change to the noisy latent."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import comfy.samplers
import comfy.utils
import torch
from torch import Tensor

from ..families.start_image import Cond, Filter, Inputs, StartImage, filter_frames


@dataclass(frozen=True)
class Run:
    """A sampler's arguments. With audio, its tensors are video and audio packed flat."""

    guider: Any
    inputs: Inputs
    images: list[StartImage]
    latent: Tensor
    denoise_mask: Tensor | None
    latent_shapes: list[torch.Size]
    seed: int | None


class SoftInputs:
    """A run's inputs under one filter, built on first use. With no filter: the sharp inputs."""

    def __init__(self, run: Run, low_pass: Filter | None) -> None:
        self.run = run
        self.low_pass = low_pass
        self._built: dict[tuple[int, ...], tuple[Cond, Cond]] = {}

    def conds(self, conds: list[Cond] | None, x: Tensor, *, lend: bool) -> list[Cond] | None:
        """Copies of `conds` that see this version of the image.

        With `lend`, those without the image get the positive's. Against a bare negative the
        difference that steers would be the whole image, multiplied by cfg.
        """
        if conds is None:
            return None
        for image in self.run.images:
            conds = [self._with_image(cond, image, x, lend) for cond in conds]
        return conds

    def _with_image(self, cond: Cond, image: StartImage, x: Tensor, lend: bool) -> Cond:
        if image.key is None:
            return cond
        keys = (image.key, *image.companions)
        if cond.get(image.key) is None:
            if not lend:
                return cond
            lent = {key: self.run.inputs.first(key) for key in keys if cond.get(key) is None}
            cond = cond | {key: value for key, value in lent.items() if value is not None}
        elif self.low_pass is None:
            return cond
        # The positive and the negative usually share one image: build it once.
        identity = tuple(id(cond.get(key)) for key in keys)
        if identity not in self._built:
            self._built[identity] = cond, self._encode(cond, image, x)  # `cond` pins those ids.
        return cond | {"model_conds": cond["model_conds"] | self._built[identity][1]}

    def _encode(self, cond: Cond, image: StartImage, x: Tensor) -> Cond:
        if self.low_pass is not None and image.key is not None:
            cond = cond | {image.key: image.soften(cond[image.key], self.low_pass)}
        (encoded,) = comfy.samplers.encode_model_conds(
            model_function=self.run.inputs.patcher.model.extra_conds,
            conds=[cond],
            noise=x,
            device=x.device,
            prompt_type="positive",
            latent_image=self.run.latent,
            denoise_mask=self.run.denoise_mask,
            seed=self.run.seed,
            latent_shapes=self.run.latent_shapes,
        )
        # Only the image's inputs: a negative that mirrors an area carries the positive's text.
        return {
            name: value for name, value in encoded["model_conds"].items() if name in image.feeds
        }

    @cached_property
    def _latent_change(self) -> Tensor | None:
        frames = [frame for image in self.run.images for frame in image.frames]
        if not frames or self.low_pass is None:
            return None
        video, *audio = comfy.utils.unpack_latents(self.run.latent, self.run.latent_shapes)
        soft = filter_frames(video, frames, self.low_pass)
        if audio:
            soft, _ = comfy.utils.pack_latents([soft, *audio])
        to_model = self.run.inputs.patcher.model.process_latent_in
        change: Tensor = to_model(soft.float()) - to_model(self.run.latent.float())
        return change

    def nudge(self, x: Tensor, sigma: Tensor, model_options: dict[str, Any]) -> Tensor | None:
        """What to add to `x` so that the frames held in it are the filtered ones."""
        mask, model = self.run.denoise_mask, self.run.inputs.patcher.model
        if self._latent_change is None or mask is None:
            return None
        if reshape_mask := model_options.get("denoise_mask_function"):
            sigmas = model_options["transformer_options"]["sample_sigmas"]
            context = {"model": self.run.guider, "sigmas": sigmas}
            mask = reshape_mask(sigma, mask, extra_options=context)
        zero = torch.zeros_like(x)

        def put(latent: Tensor) -> Tensor:
            placed: Tensor = model.scale_latent_inpaint(
                x=x, sigma=sigma, noise=zero, latent_image=latent, denoise_mask=mask
            )
            return placed

        return (1 - mask) * (put(self._latent_change.to(x)) - put(zero))
