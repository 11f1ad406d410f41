"""The private keys of a cond, which is one entry of a conditioning as a sampler holds it."""

from collections.abc import Callable
from typing import Any

import comfy.conds
from torch import Tensor

Cond = dict[str, Any]

ID_KEY = "uuid"  # caches tell conds apart by it
# The keys that say where in the picture, and during which steps, a cond applies.
EXTENT_KEYS = (
    *("area", "mask", "mask_strength", "set_area_to_bounds", "strength", "default"),
    *("start_percent", "end_percent"),
)


def model_inputs(cond: Cond) -> dict[str, Any]:
    """The keyword arguments that the host has made of this cond for the network."""
    inputs: dict[str, Any] = cond["model_conds"]
    return inputs


def with_model_inputs(cond: Cond, inputs: dict[str, Any]) -> Cond:
    """A copy of a cond. Tensors among `inputs` are batched, and reach `ModelPass.inputs`."""
    batched = {
        name: comfy.conds.CONDRegular(value) if isinstance(value, Tensor) else value
        for name, value in inputs.items()
    }
    return cond | {"model_conds": model_inputs(cond) | batched}


class _CheckedInputs(dict[str, Any]):
    check: Callable[[], None]

    def copy(self) -> dict[str, Any]:
        self.check()
        return dict(self)


def checked_by_samplers(conditioning: Any, check: Callable[[], None]) -> Any:
    """A copy of a node's conditioning that calls `check` in every sampler, before the first pass.

    The host copies a cond's model inputs then. A `comfy.hooks.Hook` would be called as well, but
    any hook makes the host load the model a second time, without its dynamic memory management.
    """
    checked = []
    for text, values in conditioning:
        inputs = _CheckedInputs(values.get("model_conds", {}))
        inputs.check = check
        checked.append([text, values | {"model_conds": inputs}])
    return checked
