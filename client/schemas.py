"""Reading node schemas from /object_info: which nodes execute, and which values an input takes."""

import re
import reprlib
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from .errors import WorkflowError
from .graph import Graph, upstream

Schemas = Mapping[str, Any]  # by node class

_WIDGETS = ("STRING", "BOOLEAN", "INT", "FLOAT", "COMBO")
# Types that accept a literal in place of a wire: widgets, unions such as "INT,FLOAT", wildcards.
_LITERAL_TYPES = rf"\b({'|'.join(_WIDGETS)}|NUMBER)\b|\*|MATCHTYPE"
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_MAX_NUMBER = 2**64 - 1  # ComfyUI's largest seed; the limit for an input that declares none


class InputSpec(NamedTuple):
    kind: str  # such as "FLOAT" or "MODEL"
    options: Mapping[str, Any]  # such as "min", "max" and "lazy"

    @property
    def is_widget(self) -> bool:
        return self.kind in _WIDGETS


def input_specs(class_type: str, schemas: Schemas | None) -> dict[str, InputSpec]:
    groups = (schemas or {}).get(class_type, {}).get("input", {})
    specs = {}
    for name, (kind, *rest) in (groups.get("required", {}) | groups.get("optional", {})).items():
        options = rest[0] if rest and isinstance(rest[0], dict) else {}
        if isinstance(kind, list):  # ComfyUI's older form of a COMBO
            kind, options = "COMBO", options | {"options": kind}
        specs[name] = InputSpec(kind, options)
    return specs


def executed_nodes(graph: Graph, schemas: Schemas, *, skip_lazy: bool = False) -> set[str]:
    """The output nodes and their ancestors. With `skip_lazy`, not those behind a lazy input."""
    if skip_lazy:
        graph = deepcopy(graph)
        for node in graph.values():
            for name, spec in input_specs(node["class_type"], schemas).items():
                if spec.options.get("lazy"):
                    node["inputs"].pop(name, None)
    outputs = [
        key
        for key, node in graph.items()
        # An unknown class counts as an output, so the user gets the server's missing-node error.
        if schemas.get(node["class_type"], {}).get("output_node", node["class_type"] not in schemas)
    ]
    return set(upstream(graph, outputs))


def parse_value(target: str, text: str, current: object, spec: InputSpec | None) -> object:
    """Parse `text` as the type in `spec`, or else as that of `current`. `target` is for errors."""
    if spec and isinstance(current, list) and not re.search(_LITERAL_TYPES, spec.kind):
        raise WorkflowError(f"{target} takes a wire, not a value. Rewire it in ComfyUI.")
    if not (spec and spec.is_widget):
        # JSON writes 5.0 as 5, so any number may have a fraction.
        spec = InputSpec({str: "STRING", bool: "BOOLEAN"}.get(type(current), "FLOAT"), {})
    match spec.kind:
        case "STRING":
            return text
        case "BOOLEAN":
            if text.lower() not in ("true", "false"):
                raise WorkflowError(f"{target} takes true or false, not {reprlib.repr(text)}.")
            return text.lower() == "true"
        case "COMBO":
            return _parse_choice(target, text, spec.options.get("options", []))
    return _parse_number(target, text, spec)


def _parse_choice(target: str, text: str, choices: list[Any]) -> object:
    for normalise in (str, str.casefold):  # an exact match first
        for choice in choices:
            if normalise(str(choice)) == normalise(text):
                return choice
    if not choices or re.search(r"\.[A-Za-z]", text):
        return text  # a file name: if it is missing, the server's refusal says so
    raise WorkflowError(f"{target} takes {', '.join(map(str, choices))}, not {reprlib.repr(text)}.")


def _parse_number(target: str, text: str, spec: InputSpec) -> float:
    low, high = spec.options.get("min", -_MAX_NUMBER), spec.options.get("max", _MAX_NUMBER)
    if not _NUMBER.fullmatch(text):
        raise WorkflowError(
            f"{target} takes a number, not {reprlib.repr(text)}. Write 0.5, for example."
        )
    value = int(text) if re.fullmatch(r"[+-]?\d{1,30}", text) else float(text)
    if not low <= value <= high:
        limits = " to ".join(str(limit).removesuffix(".0") for limit in (low, high))
        raise WorkflowError(f"{target} takes a number from {limits}, not {reprlib.repr(text)}.")
    if spec.kind == "INT" and value != int(value):  # ComfyUI would drop the fraction
        raise WorkflowError(f"{target} takes a whole number, not {reprlib.repr(text)}.")
    return value
