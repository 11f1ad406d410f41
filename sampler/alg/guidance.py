"""Adaptive Low-Pass Guidance: what happens at each call of the model during one run."""

from collections.abc import Callable

import torch
from torch import Tensor

from .. import host
from ..families.start_image import StartImage
from ..host import Branches, Cond, Options, Pass, SamplerCall
from ..schedule import Schedule
from .carry import Carry
from .filtered_inputs import FilteredInputs
from .window import Window

BYPASSED = (
    "ALG cannot work with {guider}: it, or the sampler, calls the model without ComfyUI's "
    "guidance hook. Use CFGGuider, BasicGuider or ALGGuider with a stock sampler, or take ALG off "
    "this model."
)


def guide(filtered_cond: Tensor, filtered_uncond: Tensor, grounding: Tensor) -> list[Tensor]:
    """Algorithm 1, line 6: the sharp image grounds the prediction, the filtered one steers it.

    With `grounding = sharp_uncond - filtered_uncond`, plain CFG on the returned pair is
    `sharp_uncond + cfg * (filtered_cond - filtered_uncond)`, so other CFG nodes compose with it.
    """
    return [filtered_cond + grounding, filtered_uncond + grounding]


class Guidance:
    """Makes both branches of each prediction in one run, and counts what really happened."""

    def __init__(
        self,
        call: SamplerCall,
        images: list[StartImage],
        schedule: Schedule,
        window: Window,
        mode: str,
    ) -> None:
        self.call, self.schedule, self.window, self.mode = call, schedule, window, mode
        self.carry = Carry(window.levels) if mode == "fast" else None
        self.sharp = self.filtered = FilteredInputs(call, images, None)
        self.was_asked = False
        self.filtered_steps: set[int] = set()
        self.extra_passes = 0

    def hook(self, options: Options) -> None:
        """Into one run's options. Set at node time, other nodes would overwrite these."""
        host.on_branches(options, self._branches)
        host.on_pass(options, __name__, self._before_pass)
        host.pause_lazycache(options, self._pauses_caches)
        host.on_prediction(options, __name__, self._check_it_counts)

    def check_was_asked(self) -> None:
        if not self.was_asked:
            raise ValueError(BYPASSED.format(guider=type(self.call.guider).__name__))

    def _branches(self, branches: Branches) -> list[Tensor]:
        if not self.was_asked:
            self._check_model_takes_image()
        self.was_asked = True
        step = self.schedule.step_at(branches.sigma)
        if (low_pass := self.window.filter_at(step)) is None:
            self.filtered = self.sharp  # Frees the filtered copies.
            return branches.predict(branches.conds, branches.x)

        if self.filtered.low_pass != low_pass:
            self.filtered = FilteredInputs(self.call, self.sharp.images, low_pass)
        self.filtered_steps.add(step)
        branches = branches.without_easycache()
        cond, uncond = branches.conds
        if self.mode == "filtered_only":
            return self.filtered.predict(branches, cond, uncond)

        step -= self.window.postponed
        if self.carry and not self.carry.is_due(step, at_cfg_1=uncond is None):
            pair = self.filtered.predict(branches, cond, uncond)
            return guide(pair[0], pair[1], self.carry.at(step) * branches.weight(output=1))
        if uncond is None:
            # At cfg 1 the host leaves the negative out, but the formula does not collapse there.
            uncond = self.call.encoded("negative")
            self.extra_passes += 1
            filtered_cond, filtered_uncond = self._predict_apart(branches, cond, uncond)
        else:
            filtered_cond, filtered_uncond = self.filtered.predict(branches, cond, uncond)
        # A call of its own: a batch of three costs memory, and breaks TeaCache and NAG.
        _, sharp_uncond = self.sharp.predict(branches, None, uncond)
        self.extra_passes += 1
        grounding = sharp_uncond - filtered_uncond
        if self.carry:
            self.carry.record(step, grounding / branches.weight(output=1))
        return guide(filtered_cond, filtered_uncond, grounding)

    def _predict_apart(
        self, branches: Branches, cond: list[Cond], uncond: list[Cond]
    ) -> list[Tensor]:
        """One at a time, so that no batch outgrows stock's; together where GPUs can share them."""
        if branches.has_several_gpus:
            return self.filtered.predict(branches, cond, uncond)
        filtered_cond, _ = self.filtered.predict(branches, cond, None)
        _, filtered_uncond = self.filtered.predict(branches, None, uncond)
        return [filtered_cond, filtered_uncond]

    def _check_it_counts(self, x: Tensor, sigma: Tensor, predict: Callable[[], Tensor]) -> Tensor:
        """Zero-init replaces a prediction with no velocity, or with an empty clip."""
        denoised, step = predict(), self.schedule.step_at(sigma)
        if self.window.filter_at(step) and (torch.equal(denoised, x) or not denoised.any()):
            self.filtered_steps.discard(step)
            self.window.discard(step)
        return denoised

    def _pauses_caches(self, sigma: Tensor) -> bool:
        """A cache that served the sharp pass from the filtered one would cancel ALG.

        One step past the window too, which replaces what a cache kept from inside it.
        """
        step = self.schedule.step_at(sigma)
        return bool(self.window.filter_at(step) or self.window.filter_at(step - 1))

    def _before_pass(self, batch: Pass) -> Tensor:
        self.check_was_asked()
        if self._pauses_caches(batch.sigma):
            batch.pause_teacache()
        return batch.run()

    def _check_model_takes_image(self) -> None:
        taken = {name for c in self.call.encoded("positive") for name in host.model_inputs(c)}
        for image in self.sharp.images:
            if not image.frames and image.feeds[0] not in taken:
                raise ValueError(
                    f"ALG found a {image.name}, but this model ignores it. Load the "
                    "image-to-video checkpoint that goes with this conditioning."
                )
