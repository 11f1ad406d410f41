"""Running one sampler again and again, each time exactly as a plain run with that seed would."""

import random
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import comfy.model_management
import comfy.model_patcher
import comfy.nested_tensor
import comfy.sample
import comfy.utils
from comfy.patcher_extension import WrappersMP, add_wrapper_with_key
from torch import Size, Tensor

from ...filters.lowpass import LowPass
from ..alg.patch import KEY as ALG
from ..host import Callback

# Above this a seed would lose digits in a browser.
SEEDS = 2**48


def draft_seeds(first: int, count: int) -> list[int]:
    """The sampler's own seed, then others that it alone decides."""
    draw = random.Random(first)
    return [first, *(draw.randrange(SEEDS) for _ in range(count - 1))]


class _DraftDone(Exception):  # noqa: N818
    """Ends a run early. Cutting its sigmas short would change some samplers' first steps."""


@dataclass
class Attempts:
    executor: Any
    latent: Tensor
    sampler: Any
    sigmas: Tensor
    denoise_mask: Tensor | None
    latent_shapes: list[Size]
    later: dict[str, Any]
    passes: int = 0

    def noise(self, seed: int) -> Tensor:
        """What the host's samplers draw from this seed."""
        parts = comfy.utils.unpack_latents(self.latent, self.latent_shapes)
        noise: Tensor
        if len(parts) == 1:
            noise = comfy.sample.prepare_noise(self.latent, seed)
        else:
            nested = comfy.sample.prepare_noise(comfy.nested_tensor.NestedTensor(parts), seed)
            noise, _ = comfy.utils.pack_latents(nested.unbind())
        return noise

    def draft(self, seed: int, low_pass: LowPass | None, steps: int, callback: Callback) -> Tensor:
        """The video that the model predicts at the last of the first `steps` steps."""
        latest: list[Tensor] = []

        def on_step(step: int, denoised: Tensor, x: Tensor, total: int) -> None:
            latest[:] = [denoised]
            callback(step, denoised, x, total)
            if step + 1 >= steps:
                raise _DraftDone

        with suppress(_DraftDone):
            self.run(seed, low_pass, on_step, disable_pbar=True)
        if not latest:
            raise ValueError("This sampler shows no prediction while it runs. Choose a stock one.")
        video: Tensor = comfy.utils.unpack_latents(latest[0], self.latent_shapes)[0]
        return video

    def run(
        self, seed: int, low_pass: LowPass | None, callback: Callback, disable_pbar: bool
    ) -> Tensor:
        comfy.model_management.throw_exception_if_processing_interrupted()
        guider = self.executor.class_obj
        conds, options = guider.conds, guider.model_options
        # A run uses up its conds and its options, so each gets copies.
        guider.conds = {name: [cond.copy() for cond in each] for name, each in conds.items()}
        guider.model_options = own = comfy.model_patcher.create_model_options_clone(options)
        add_wrapper_with_key(WrappersMP.APPLY_MODEL, __name__, self._count, own, True)
        if low_pass is not None:
            own[ALG] = replace(own[ALG], filter=low_pass)
        arguments = (self.latent, self.sampler, self.sigmas, self.denoise_mask, callback)
        try:
            samples: Tensor = self.executor(
                self.noise(seed),
                *arguments,
                disable_pbar,
                seed,
                latent_shapes=self.latent_shapes,
                **self.later,
            )
        finally:
            guider.conds, guider.model_options = conds, options
        return samples

    def _count(self, executor: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        self.passes += len(x)
        return executor(x, *args, **kwargs)
