"""Keeping step caches out of the window.

A cache that serves the sharp pass from the filtered one cancels ALG, and one that serves a later
step from the window lets the blur linger. Outside the window they all work as usual.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from comfy.patcher_extension import WrappersMP
from torch import Tensor

Options = dict[str, Any]


def without_easycache(model_options: Options) -> Options:
    """A copy of one call's options that EasyCache is no part of."""
    transformer_options = model_options["transformer_options"]
    wrappers = {
        kind: {key: chain for key, chain in keyed.items() if key != "easycache"}
        for kind, keyed in transformer_options["wrappers"].items()
    }
    return model_options | {"transformer_options": transformer_options | {"wrappers": wrappers}}


def pause_lazycache(model_options: Options, is_paused: Callable[[Tensor], bool]) -> None:
    """LazyCache skips whole steps before our hook is reached, so gate it in the run's options."""

    def gated(lazycache: Any, executor: Any, x: Tensor, sigma: Tensor, *rest: Any) -> Any:
        if is_paused(sigma):
            return executor(x, sigma, *rest)
        return lazycache(executor, x, sigma, *rest)

    keyed = model_options["transformer_options"]["wrappers"].get(WrappersMP.PREDICT_NOISE, {})
    if "lazycache" in keyed:
        keyed["lazycache"] = [partial(gated, wrapper) for wrapper in keyed["lazycache"]]


def pause_teacache(transformer_options: Options) -> None:
    """TeaCache sets its switch just before each pass, and its model code reads it just after."""
    if "enable_teacache" in transformer_options:
        transformer_options["enable_teacache"] = False
