"""The model's inputs with the start image filtered: new conds, or a change to the noisy latent."""

from functools import cached_property

import torch
from torch import Tensor

from ..families.start_image import FilterFunction, StartImage, filter_frames
from ..host.cfg import CFGRequest
from ..host.conds import Cond, with_model_inputs
from ..host.sampling import SamplerCall


class FilteredInputs:
    """A sampler's inputs under one filter, built on first use. With no filter: the sharp ones."""

    def __init__(
        self, call: SamplerCall, images: list[StartImage], low_pass: FilterFunction | None
    ) -> None:
        self.call, self.images, self.low_pass = call, images, low_pass
        self._encoded: dict[tuple[int, ...], tuple[Cond, Cond]] = {}

    def predict(
        self,
        request: CFGRequest,
        cond: list[Cond] | None,
        uncond: list[Cond] | None,
        *,
        separately: bool = False,
    ) -> list[Tensor]:
        """Both branches, in no larger a batch than stock would run. Several GPUs take both."""
        # Stock never batches a negative that lacks the image, and some models fail if it is.
        separately |= any(i.key and c.get(i.key) is None for i in self.images for c in uncond or ())
        if separately and cond and uncond and not request.has_several_gpus:
            return [self.predict(request, cond, None)[0], self.predict(request, None, uncond)[1]]
        x = request.x
        conds = [self._conds(cond, x, add_image=False), self._conds(uncond, x, add_image=True)]
        shift = self._latent_shift(request)
        if shift is None:
            return request.predict(conds, x)
        # The model predicts from the shifted latent, but the sampler steps from the real one. So
        # take the shift back out of the skip connection.
        skipped = shift * request.c_skip
        predictions = request.predict(conds, x + shift)
        return [p if c is None else p - skipped for p, c in zip(predictions, conds, strict=True)]

    def _conds(self, conds: list[Cond] | None, x: Tensor, *, add_image: bool) -> list[Cond] | None:
        """Copies of `conds` that see this version of the image.

        With `add_image`, conds that lack the image get the positive's. Otherwise CFG would
        multiply the whole effect of the image, and not just that of the prompt.
        """
        if conds is None:
            return None
        for image in self.images:
            conds = [self._with_image(cond, image, x, add_image) for cond in conds]
        return conds

    def _with_image(self, cond: Cond, image: StartImage, x: Tensor, add_image: bool) -> Cond:
        if image.key is None:
            return cond
        keys = (image.key, *image.related_keys)
        if cond.get(image.key) is None:
            if not add_image:
                return cond
            copied = {key: self.call.positive_value(key) for key in keys if cond.get(key) is None}
            cond = cond | {key: value for key, value in copied.items() if value is not None}
        elif self.low_pass is None:
            return cond
        # The positive and the negative usually share one image, so encode it once. The cond is
        # stored too, which keeps those ids from being reused.
        identity = tuple(id(cond.get(key)) for key in keys)
        if identity not in self._encoded:
            self._encoded[identity] = cond, self._encode(cond, image, x)
        return with_model_inputs(cond, self._encoded[identity][1])

    def _encode(self, cond: Cond, image: StartImage, x: Tensor) -> Cond:
        if self.low_pass is not None and image.key is not None:
            cond = cond | {image.key: image.apply_filter(cond[image.key], self.low_pass)}
        inputs = self.call.encode(cond, x)
        # Only the image's: the negative that the host adds for an area has the positive's text.
        return {name: inputs[name] for name in inputs if name in image.model_inputs}

    @cached_property
    def _latent_change(self) -> Tensor | None:
        """The filtered latent minus the sharp one, on the model's scale."""
        call, frames = self.call, [frame for image in self.images for frame in image.frames]
        if not frames or self.low_pass is None:
            return None
        sharp = call.latent_image
        filtered = call.with_video(sharp, filter_frames(call.video, frames, self.low_pass))
        to_model = call.patcher.model.process_latent_in
        change: Tensor = to_model(filtered.float()) - to_model(sharp.float())
        return change

    def _latent_shift(self, request: CFGRequest) -> Tensor | None:
        """What to add to the noisy latent so that the frames held in it are the filtered ones."""
        if self._latent_change is None or self.call.denoise_mask is None:
            return None
        x, mask = request.x, request.current_mask(self.call.denoise_mask, self.call.guider)
        changed = self.call.inpainted(self._latent_change.to(x), x, request.sigma, mask)
        unchanged = self.call.inpainted(torch.zeros_like(x), x, request.sigma, mask)
        return (1 - mask) * (changed - unchanged)
