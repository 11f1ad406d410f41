"""Validating an arm's settings: against a table of our nodes' inputs, or a server's schemas."""

from typing import Any

from ..client.errors import WorkflowError
from ..client.graph import ALG_NODES, Graph, InputId
from ..client.schemas import Schemas, input_specs, parse_value
from ..client.workflow import split_setting
from ..filters.lowpass import MAX_FACTOR
from ..motion.scale import HIGHEST, LOWEST
from ..motion.target import RULES
from ..sampler.alg.settings import MAX_STRENGTH, MODES, SHAPES
from .edits import AXES, REPAIR, SAMPLER


def _number(low: float, high: float, kind: str = "FLOAT") -> list[Any]:
    return [kind, {"min": low, "max": high}]


_ALG_INPUTS = {
    "strength": _number(0, MAX_STRENGTH),
    "duration": _number(0, 1),
    "delay": _number(0, 1),
    "mode": [list(MODES)],
    "shape": [list(SHAPES)],
    "restore_first_frame": ["BOOLEAN"],
}
_OUR_INPUTS = dict.fromkeys(ALG_NODES, _ALG_INPUTS) | {
    "ALGFilterDownUp": {"factor": _number(1, MAX_FACTOR)},
    SAMPLER: {f"{axis}_motion": _number(LOWEST, HIGHEST) for axis in AXES}
    | {f"{axis}_rule": [list(RULES)] for axis in AXES}
    | {"drafts": _number(1, 256, "INT")},
    REPAIR: {
        "trim_frozen": ["BOOLEAN"],
        "lock_camera": ["BOOLEAN"],
        "object_motion": _number(0, HIGHEST),
    },
}
# In the form of /object_info. An arm is built with no server, and may set an input that the
# workflow's file lacks.
OUR_SCHEMAS = {name: {"input": {"optional": inputs}} for name, inputs in _OUR_INPUTS.items()}
OUR_INPUT_NAMES = {name for inputs in _OUR_INPUTS.values() for name in inputs}
ALG_INPUT_NAMES = {*_ALG_INPUTS, "factor"}


def input_name(setting: str) -> str:
    """The INPUT of NODE.INPUT=VALUE, in lower case."""
    return split_setting(setting)[0].rpartition(".")[2].casefold()


def needs_server(graph: Graph, settings: dict[InputId, str]) -> bool:
    """Whether any of these inputs is missing from our table, so only a server can check it."""
    return any(
        key and name not in _OUR_INPUTS.get(graph[key]["class_type"], ()) for key, name in settings
    )


def check_values(graph: Graph, settings: dict[InputId, str], schemas: Schemas) -> None:
    """Refuse a value that the server would refuse, or would convert to a different one."""
    for (key, name), setting in settings.items():
        if key and (spec := input_specs(graph[key]["class_type"], schemas).get(name)):
            (target, text), value = split_setting(setting), graph[key]["inputs"][name]
            if not spec.is_widget and spec.kind.isidentifier():
                raise WorkflowError(f"{target} takes a wire, not a value. Rewire it in ComfyUI.")
            if (parsed := parse_value(target, text, value, spec)) != value:
                raise WorkflowError(f"ComfyUI would not take {setting}. Write {target}={parsed}.")
