"""Putting a lever on a model: a wrapper around each run of a sampler."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor

from .. import reporting
from ..host.graph import running_node
from ..host.hooks import Options
from ..host.sampling import SamplerCall, wrap_sampler
from .report import ReplacedReport
from .settings import LeverSettings

_NODES = "unfreeze_lever_nodes"  # for each lever's key, its nodes on this model's wire


def add_lever(
    model: Any,
    key: str,
    name: str,
    settings: LeverSettings,
    sample: Callable[[SamplerCall, str | None], Tensor],
) -> Any:
    """A clone of the model patcher whose samplers run `sample(call, the lever's node)`.

    It replaces any lever under the same `key`, and keeps `settings` under it in the options.
    """
    by_key = model.model_options.get(_NODES, {})
    *replaced, node = nodes = (*by_key.get(key, ()), running_node())

    def wrapper(call: SamplerCall) -> Tensor:
        for other in replaced:
            reporting.add(ReplacedReport(name), other, early=True)
        return sample(call, node)

    patched = wrap_sampler(model, key, reporting.recorded(wrapper, node))
    patched.model_options |= {key: settings, _NODES: by_key | {key: nodes}}
    return patched


def give_whole_schedule(options: Options, sigmas: Tensor) -> None:
    """In one run's options: tell each lever which schedule the run is a segment of."""
    for key in options.get(_NODES, ()):
        if options[key].sigmas is None:
            options[key] = replace(options[key], sigmas=sigmas)
