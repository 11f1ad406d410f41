"""A setting, NODE.INPUT=VALUE: which inputs it names, and what /object_info lets them take."""

import re
import reprlib
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from .errors import WorkflowError
from .graph import Graph, InputId, Node, alias, title

Schemas = Mapping[str, Any]  # by node class

_WIDGETS = ("STRING", "BOOLEAN", "INT", "FLOAT", "COMBO")
# Types that accept a literal in place of a wire: widgets, unions such as "INT,FLOAT", wildcards.
_LITERAL_TYPES = rf"\b({'|'.join(_WIDGETS)}|NUMBER)\b|\*|MATCHTYPE"
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_MAX_NUMBER = 2**64 - 1  # ComfyUI's largest seed; the limit for an input that declares none
_TYPO_SIMILARITY = 0.75  # difflib's ratio, 0 to 1, from which a name is suggested


class InputSpec(NamedTuple):
    kind: str  # such as "FLOAT" or "MODEL"
    options: Mapping[str, Any]  # such as "min", "max" and "lazy"

    @property
    def is_widget(self) -> bool:
        return self.kind in _WIDGETS


def input_specs(node: Node, schemas: Schemas | None) -> dict[str, InputSpec]:
    groups = (schemas or {}).get(node["class_type"], {}).get("input", {})
    specs = {}
    for name, (kind, *rest) in (groups.get("required", {}) | groups.get("optional", {})).items():
        options = rest[0] if rest and isinstance(rest[0], dict) else {}
        if isinstance(kind, list):  # ComfyUI's older form of a COMBO
            kind, options = "COMBO", options | {"options": kind}
        specs[name] = InputSpec(kind, options)
    return specs


def split_setting(setting: str) -> tuple[str, str]:
    """`NODE.INPUT=VALUE` as the `target` and `text` of `with_setting`."""
    target, equals, text = setting.partition("=")
    if not equals:
        raise WorkflowError(f"The setting {setting!r} has no value. Write NODE.INPUT=VALUE.")
    return target.strip(), text.strip()


def find_inputs(graph: Graph, target: str, schemas: Schemas | None = None) -> list[InputId]:
    """The inputs that match `NODE.INPUT`, or a bare `INPUT` on any node, ignoring case."""
    return [
        (node_id, name)
        for node_id, node in graph.items()
        for name in _input_names(node, schemas)
        for prefix in {"", *_prefixes(node_id, node)}
        if target.casefold() == prefix + name.casefold()
    ]


def suggest_inputs(graph: Graph, target: str, schemas: Schemas | None) -> str:
    """A hint for the error message when `target` matches no input."""
    for node_id, node in graph.items():
        if target.casefold().startswith(_prefixes(node_id, node)):
            return f"{title(node)} has: {', '.join(_input_names(node, schemas))}."
    names = [(n["class_type"], name) for n in graph.values() for name in _input_names(n, schemas)]
    typed = target.rpartition(".")[2].casefold()
    if closest := get_close_matches(typed, [name for _, name in names], 1, _TYPO_SIMILARITY):
        options = dict.fromkeys(f"{kind}.{name}" for kind, name in names if name in closest)
        return f"Did you mean {' or '.join(options)}?"
    classes = ", ".join(sorted({node["class_type"] for node in graph.values()}))
    return f"Write NODE.INPUT, where NODE is an id, a title or one of: {classes}."


def _prefixes(node_id: str, node: Node) -> tuple[str, ...]:
    """Each `NODE.` that refers to this node, in lower case."""
    names = (node_id, title(node), node["class_type"], alias(node))
    return tuple(f"{name.casefold()}." for name in names)


def _input_names(node: Node, schemas: Schemas | None) -> list[str]:
    """The inputs in the file, then the optional widgets that only the schema lists."""
    widgets = [name for name, spec in input_specs(node, schemas).items() if spec.is_widget]
    return list(dict.fromkeys([*node["inputs"], *widgets]))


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
