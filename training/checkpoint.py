"""Training checkpoints, as safetensors with JSON metadata. Nothing is pickled."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ..media.weights import WeightsError, load_weights, save_weights

KIND = "training checkpoint"
VERSION = 1
_REMEDY = "add --restart to discard it and train from the start"
_METER_DEPENDENT_SETTINGS = {"meter", "data", "clips", "pairs"}
FIRST_METER_VERSION = 1  # assumed for a file that records none


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    state: dict[str, Any]
    settings: dict[str, Any]

    @property
    def meter_version(self) -> int:
        """The version of the meter that scored this run's clips."""
        return int(self.settings.get("meter", FIRST_METER_VERSION))

    def meter_changed(self, settings: Mapping[str, Any]) -> bool:
        """Whether the run's cache was lost, and another meter version scored the clips again."""
        return bool(settings.get("meter", self.meter_version) != self.meter_version)

    def check_settings(self, settings: Mapping[str, Any]) -> None:
        """Refuse to resume with other settings than the run began with."""
        before, now = self.settings, json.loads(json.dumps(dict(settings)))
        unchecked = _METER_DEPENDENT_SETTINGS if self.meter_changed(now) else {"meter"}
        changes = [
            f"{key} was {before.get(key)} and is now {now.get(key)}"
            for key in sorted((before | now).keys() - unchecked)
            if before.get(key) != now.get(key)
        ]
        if changes:
            raise ValueError(
                f"{self.path} holds an unfinished run with other settings: {'; '.join(changes)}. "
                f"Repeat that run's command to finish it, choose another --output, or {_REMEDY}."
            )


def save_checkpoint(path: Path, state: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """`state` may nest dicts, lists, tensors and JSON values."""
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


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        saved = load_weights(path, kind=KIND, version=VERSION)
    except WeightsError as error:
        raise WeightsError(f"Cannot resume. {error} Or {_REMEDY}.") from error

    def unpack(value: Any) -> Any:
        match value:
            case {"tensor": name}:
                return saved.tensors[name]
            case {"pairs": pairs}:
                return {key: unpack(item) for key, item in pairs}
            case list():
                return [unpack(item) for item in value]
        return value

    return Checkpoint(path, unpack(saved.settings["state"]), saved.settings["run"])
