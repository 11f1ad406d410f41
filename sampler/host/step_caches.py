"""Pausing the caches that skip model passes by reusing an earlier output."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from .hooks import ModelPass, Options, wrappers_in


def pause_easycache(model_pass: ModelPass) -> None:
    """EasyCache wraps the network, which finds its wrappers in the pass's options."""
    wrappers = {
        hook: {key: chain for key, chain in by_key.items() if key != "easycache"}
        for hook, by_key in model_pass.transformer_options.get("wrappers", {}).items()
    }
    model_pass.transformer_options = model_pass.transformer_options | {"wrappers": wrappers}


def pause_teacache(model_pass: ModelPass) -> None:
    """TeaCache sets this flag just before each pass, and reads it inside the network."""
    if "enable_teacache" in model_pass.transformer_options:
        model_pass.transformer_options["enable_teacache"] = False


def pause_lazycache(options: Options, is_paused: Callable[[Tensor], bool]) -> None:
    """Bypass LazyCache, which skips whole steps, at the sigmas where `is_paused`."""

    def gated(lazycache: Any, executor: Any, x: Tensor, sigma: Tensor, *rest: Any) -> Any:
        if is_paused(sigma):
            return executor(x, sigma, *rest)
        return lazycache(executor, x, sigma, *rest)

    by_key = wrappers_in(options).get("predict_noise", {})
    if "lazycache" in by_key:
        by_key["lazycache"] = [partial(gated, wrapper) for wrapper in by_key["lazycache"]]
