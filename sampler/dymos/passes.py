"""Biasing the self-attention of the positive's passes, in the steps of the window."""

import re
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ..families import family_of
from ..families.tokens import FirstFrameTokens
from ..host import hooks
from ..host.attention import AttentionCall, on_attention, uncompiled
from ..host.hooks import ModelPass, Options
from ..lever.window import Window
from .attention import biased_attention

NEVER_ACTED = (
    "DyMoS could not act on {family}: another node computes this model's attention itself, or "
    "skips its layers, as sparse attention and some caches do. Make that node start after "
    "DyMoS's `duration`, or bypass one of the two."
)
UNKNOWN_TOKENS = (
    "DyMoS cannot find the first frame, since this {family} model is also given other pictures, "
    "such as references. Take DyMoS off this sampler's model."
)
NO_MASKS = "another node's attention cannot apply DyMoS, so ComfyUI's own ran in those steps"
_PROBE_QUERIES, _PROBE_BIAS = 8, -20.0  # enough to change any output


class BiasedRun:
    """The hooks of one run of a sampler."""

    def __init__(self, window: Window, gamma: float) -> None:
        self.call, self.window, self.gamma = window.call, window, gamma
        self.family = family_of(self.call.patcher)
        assert self.family.attention is not None
        self.sites = self.family.attention
        self._override_takes_masks: bool | None = None

    def add_hooks(self, options: Options) -> None:
        hooks.on_prediction(options, __name__, self._predict)
        hooks.on_pass(options, __name__, self._run_pass)

    def _predict(self, x: Tensor, sigma: Tensor, predict: Callable[[], Tensor]) -> Tensor:
        with uncompiled() if self.window.holds(sigma) else nullcontext():
            return predict()

    def _run_pass(self, model_pass: ModelPass) -> Tensor:
        first = model_pass.first_frame_index
        if first is None or not self.window.holds(model_pass.sigma):
            return model_pass.run()
        is_biased = self._biased_chunks(model_pass)
        if not any(is_biased):
            return model_pass.run()

        layers = [
            module
            for name, module in model_pass.network.named_modules()
            if re.fullmatch(self.sites.modules, name.replace("_orig_mod.", ""))  # if compiled
        ]
        cursor, biased_layers = _LayerCursor(), set()
        locate = cache(lambda count: self._locate(model_pass, first, count))

        def attend(call: AttentionCall) -> Tensor:
            if cursor.layer is None:
                return call.run()
            biased_layers.add(cursor.layer)
            tokens = locate(call.key_count)
            return self._attend(call, tokens, is_biased, cursor.take(call.query_count))

        with on_attention(model_pass, attend), ExitStack() as registered:
            for layer in layers:
                registered.enter_context(layer.register_forward_pre_hook(cursor.enter))
                registered.enter_context(layer.register_forward_hook(cursor.leave))
            denoised = model_pass.run()
        if not biased_layers:
            raise self.window.refusal(NEVER_ACTED.format(family=self.family.name))
        if missed := len(layers) - len(biased_layers):
            self.window.notes.append(
                f"another node skipped or replaced {missed} of {len(layers)} layers"
            )
        self.window.acted.add(self.window.schedule.step_at(model_pass.sigma))
        self.window.passes += sum(is_biased)
        return denoised

    def _biased_chunks(self, model_pass: ModelPass) -> list[bool]:
        """The batch is one equal chunk for each cond. The positive's are biased, if at frame 0."""
        positive = self.call.positive_chunks(model_pass)
        later = model_pass.chunks_that_start_later(self.call.encoded_conds("positive"))
        return [biased and not is_later for biased, is_later in zip(positive, later, strict=True)]

    def _locate(self, model_pass: ModelPass, first: int, count: int) -> FirstFrameTokens:
        if (tokens := self.sites.locate(self.call, model_pass, first, count)) is None:
            raise self.window.refusal(UNKNOWN_TOKENS.format(family=self.family.name))
        return tokens

    def _attend(
        self,
        call: AttentionCall,
        tokens: FirstFrameTokens,
        is_biased: list[bool],
        first_query: int,
    ) -> Tensor:
        outputs, size = [], len(call.q) // len(is_biased)
        for index, biased in enumerate(is_biased):
            chunk = call.for_clips(slice(index * size, (index + 1) * size))
            if biased:
                chunk = self._taking_masks(chunk)
                outputs.append(biased_attention(chunk, tokens, self.gamma, first_query))
            else:
                outputs.append(chunk.run())
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs)

    def _taking_masks(self, call: AttentionCall) -> AttentionCall:
        if call.override and self._override_takes_masks is None:
            self._override_takes_masks = _takes_masks(call)
            if not self._override_takes_masks:
                self.window.notes.append(NO_MASKS)
        return call if self._override_takes_masks else replace(call, override=None)


def _takes_masks(call: AttentionCall) -> bool:
    """Some packs' overrides drop a mask, and some fail on one. A few queries show it."""
    probe, bias = call.for_queries(slice(_PROBE_QUERIES)), call.q.new_zeros(call.key_count)
    try:
        plain = probe.with_bias(bias).run()
        bias[::2] = _PROBE_BIAS
        return not torch.equal(probe.with_bias(bias).run(), plain)
    except (AssertionError, RuntimeError, TypeError, ValueError):
        return False


class _LayerCursor:
    """The self-attention layer that is running. LTX calls attention for its queries in parts."""

    def __init__(self) -> None:
        self.layer: torch.nn.Module | None = None
        self._queries_done = 0

    def enter(self, layer: torch.nn.Module, *_: Any) -> None:
        self.layer, self._queries_done = layer, 0

    def leave(self, *_: Any) -> None:
        self.layer = None

    def take(self, count: int) -> int:
        """The index of the first of the next `count` queries."""
        self._queries_done += count
        return self._queries_done - count
