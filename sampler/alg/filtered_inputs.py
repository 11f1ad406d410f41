"""The model's inputs with the start image filtered: new conds, or a change to the noisy latent."""

from functools import cached_property

import torch
from torch import Tensor

from ..families.start_image import Filter, StartImage, filter_frames
from ..host import Branches, Cond, SamplerCall, with_model_inputs


class FilteredInputs:
    """A sampler's inputs under one filter, built on first use. With no filter: the sharp ones."""

    def __init__(
        self, call: SamplerCall, images: list[StartImage], low_pass: Filter | None
    ) -> None:
        self.call, self.images, self.low_pass = call, images, low_pass
        self._built: dict[tuple[int, ...], tuple[Cond, Cond]] = {}

    def predict(
        self, branches: Branches, cond: list[Cond] | None, uncond: list[Cond] | None
    ) -> list[Tensor]:
        x = branches.x
        conds = [self._conds(cond, x, lend=False), self._conds(uncond, x, lend=True)]
        nudge = self._nudge(branches)
        if nudge is None:
            return branches.predict(conds, x)
        # The velocity is the filtered input's, but it must move the real one.
        echo = nudge * branches.weight(noisy=1)
        predictions = branches.predict(conds, x + nudge)
        return [p if c is None else p - echo for p, c in zip(predictions, conds, strict=True)]

    def _conds(self, conds: list[Cond] | None, x: Tensor, *, lend: bool) -> list[Cond] | None:
        """Copies of `conds` that see this version of the image.

        With `lend`, those without the image get the positive's. Against a bare negative the
        difference that steers would be the whole image, multiplied by cfg.
        """
        if conds is None:
            return None
        for image in self.images:
            conds = [self._with_image(cond, image, x, lend) for cond in conds]
        return conds

    def _with_image(self, cond: Cond, image: StartImage, x: Tensor, lend: bool) -> Cond:
        if image.key is None:
            return cond
        keys = (image.key, *image.companions)
        if cond.get(image.key) is None:
            if not lend:
                return cond
            lent = {key: self.call.first(key) for key in keys if cond.get(key) is None}
            cond = cond | {key: value for key, value in lent.items() if value is not None}
        elif self.low_pass is None:
            return cond
        # The positive and the negative usually share one image: build it once.
        identity = tuple(id(cond.get(key)) for key in keys)
        if identity not in self._built:
            self._built[identity] = cond, self._encode(cond, image, x)  # `cond` pins those ids.
        return with_model_inputs(cond, self._built[identity][1])

    def _encode(self, cond: Cond, image: StartImage, x: Tensor) -> Cond:
        if self.low_pass is not None and image.key is not None:
            cond = cond | {image.key: image.filtered(cond[image.key], self.low_pass)}
        # Only the image's inputs: a negative that mirrors an area carries the positive's text.
        return {name: v for name, v in self.call.encode(cond, x).items() if name in image.feeds}

    @cached_property
    def _latent_change(self) -> Tensor | None:
        call, frames = self.call, [frame for image in self.images for frame in image.frames]
        if not frames or self.low_pass is None:
            return None
        sharp = call.latent_image
        filtered = call.with_video(sharp, filter_frames(call.video, frames, self.low_pass))
        to_model = call.patcher.model.process_latent_in
        change: Tensor = to_model(filtered.float()) - to_model(sharp.float())
        return change

    def _nudge(self, branches: Branches) -> Tensor | None:
        """What to add to the noisy latent so that the frames held in it are the filtered ones."""
        if self._latent_change is None or self.call.denoise_mask is None:
            return None
        x, mask = branches.x, branches.mask_now(self.call.denoise_mask, self.call.guider)
        zero = torch.zeros_like(x)

        def put(latent: Tensor) -> Tensor:
            placed: Tensor = self.call.patcher.model.scale_latent_inpaint(
                x=x, sigma=branches.sigma, noise=zero, latent_image=latent, denoise_mask=mask
            )
            return placed

        return (1 - mask) * (put(self._latent_change.to(x)) - put(zero))
