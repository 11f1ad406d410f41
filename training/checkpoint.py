"""Everything that a killed run needs to go on, in safetensors and JSON: nothing is pickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from ..media.weights import WeightsError, load_weights, save_weights

KIND = "training checkpoint"
VERSION = 1


def save_checkpoint(path: Path, state: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """`state` is any nest of dicts, lists, tensors and JSON values."""
    tensors: dict[str, Tensor] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, Tensor):
            name = str(len(tensors))
            tensors[name] = value
            return {"tensor": name}
        if isinstance(value, Mapping):  # as pairs, because an optimiser's keys are integers
            return {"pairs": [[key, pack(item)] for key, item in value.items()]}
        return [pack(item) for item in value] if isinstance(value, list | tuple) else value

    contents = {"state": pack(state), "run": dict(settings)}
    save_weights(path, tensors, kind=KIND, version=VERSION, settings=contents)


def load_checkpoint(path: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The saved state, provided that it was saved with these `settings`."""
    remedy = "add --restart to discard it and train from the start"
    try:
        saved = load_weights(path, kind=KIND, version=VERSION)
    except WeightsError as error:
        raise WeightsError(f"Cannot resume. {error} Or {remedy}.") from error

    before, now = saved.settings["run"], json.loads(json.dumps(dict(settings)))
    changes = [
        f"{key} was {before.get(key)} and is now {now.get(key)}"
        for key in sorted(before | now)
        if before.get(key) != now.get(key)
    ]
    if changes:
        raise ValueError(
            f"{path} holds an unfinished run with other settings: {'; '.join(changes)}. "
            f"Repeat that run's command to finish it, choose another --output, or {remedy}."
        )

    def unpack(value: Any) -> Any:
        match value:
            case {"tensor": name}:
                return saved.tensors[name]
            case {"pairs": pairs}:
                return {key: unpack(item) for key, item in pairs}
            case list():
                return [unpack(item) for item in value]
        return value

    return dict(unpack(saved.settings["state"]))
