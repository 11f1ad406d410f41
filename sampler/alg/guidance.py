"""Adaptive Low-Pass Guidance: what happens at each call of the model during one run."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from ...filters.lowpass import ScaledFilter
from ..host import hooks
from ..host.cfg import CFGRequest, on_cfg
from ..host.hooks import ModelPass
from ..lever.window import Window
from .filtered_inputs import FilteredInputs
from .grounding_cache import GroundingCache
from .settings import ALGSettings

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


class ALGGuidance:
    """Computes both CFG branches of every prediction in one run, and counts its extra passes."""

    def __init__(self, window: Window, settings: ALGSettings, mode: str) -> None:
        self.call, self.window, self.settings, self.mode = window.call, window, settings, mode
        self.cache = GroundingCache(window.levels) if mode == "fast" else None
        self.sharp = self.filtered = FilteredInputs(self.call, window.images, None)
        self.hook_ran = False

    @contextmanager
    def hooked(self) -> Iterator[None]:
        """Guide the run in the block. Later nodes could overwrite hooks set on the model."""
        with self.call.temporary_options() as options:
            on_cfg(options, self._predict_branches)
            hooks.on_pass(options, __name__, self._before_pass)
            self.window.add_hooks(options)
            yield
        self._check_hook_ran()

    def _predict_branches(self, request: CFGRequest) -> list[Tensor]:
        self.hook_ran = True
        step = self.window.schedule.step_at(request.sigma)
        if not (level := self.window.level_at(step)):
            self.filtered = self.sharp  # Frees the filtered copies.
            return request.predict(request.conds, request.x)

        low_pass = ScaledFilter(self.settings.filter.at_level(level), self.settings.strength)
        if self.filtered.low_pass != low_pass:
            self.filtered = FilteredInputs(self.call, self.window.images, low_pass)
        self.window.acted.add(step)
        cond, uncond = request.conds
        if self.mode == "filtered_only":
            return self.filtered.predict(request, cond, uncond)

        step -= self.window.postponed
        if self.cache and not self.cache.is_stale(step, at_cfg_1=uncond is None):
            pair = self.filtered.predict(request, cond, uncond)
            return guide(pair[0], pair[1], self.cache.extrapolate(step) * request.c_out)
        if at_cfg_1 := uncond is None:
            # The host leaves the negative out, but ALG's formula still needs it.
            uncond = self.call.encoded_conds("negative")
            self.window.passes += 1
        filtered_cond, filtered_uncond = self.filtered.predict(
            request, cond, uncond, separately=at_cfg_1
        )
        # A call of its own: a batch of three costs memory, and breaks TeaCache and NAG.
        _, sharp_uncond = self.sharp.predict(request, None, uncond)
        self.window.passes += 1
        grounding = sharp_uncond - filtered_uncond
        if self.cache:
            self.cache.store(step, grounding / request.c_out)
        return guide(filtered_cond, filtered_uncond, grounding)

    def _before_pass(self, model_pass: ModelPass) -> Tensor:
        self._check_hook_ran()
        return model_pass.run()

    def _check_hook_ran(self) -> None:
        if not self.hook_ran:
            raise self.window.refusal(BYPASSED.format(guider=type(self.call.guider).__name__))
