"""What a node's schema says of its inputs, and turning typed text into a value for one."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .errors import WorkflowError

Schemas = Mapping[str, Any]  # by class, as /object_info gives them

_WIDGETS = ("STRING", "BOOLEAN", "INT", "FLOAT", "COMBO")
_TAKES_VALUES = rf"\b({'|'.join(_WIDGETS)}|NUMBER)\b|\*|MATCHTYPE"  # also "INT,FLOAT", or any type
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_LARGEST = 2**64 - 1  # a seed


class Declared(NamedTuple):
    kind: str
    options: Mapping[str, Any]

    @property
    def is_widget(self) -> bool:
        return self.kind in _WIDGETS


def declared_inputs(class_type: str, schemas: Schemas | None) -> dict[str, Declared]:
    groups = (schemas or {}).get(class_type, {}).get("input", {})
    declared = {}
    for name, (kind, *rest) in (groups.get("required", {}) | groups.get("optional", {})).items():
        options = rest[0] if rest and isinstance(rest[0], dict) else {}
        if isinstance(kind, list):  # the older way to list choices
            kind, options = "COMBO", options | {"options": kind}
        declared[name] = Declared(kind, options)
    return declared


def parse_value(target: str, text: str, current: object, declared: Declared | None) -> object:
    """`text` as the type that the input is declared with, or else as that of its current value."""
    if declared and isinstance(current, list) and not re.search(_TAKES_VALUES, declared.kind):
        raise WorkflowError(f"{target} takes a wire, not a value. Rewire it in ComfyUI.")
    if not (declared and declared.is_widget):
        # JSON writes 5.0 as 5, so any number may have a fraction.
        declared = Declared({str: "STRING", bool: "BOOLEAN"}.get(type(current), "FLOAT"), {})
    match declared.kind:
        case "STRING":
            return text
        case "BOOLEAN":
            if text.lower() not in ("true", "false"):
                raise WorkflowError(f"{target} takes true or false, not {_quoted(text)}.")
            return text.lower() == "true"
        case "COMBO":
            return _choice(target, text, declared.options.get("options", []))
    return _number(target, text, declared)


def _choice(target: str, text: str, choices: list[Any]) -> object:
    for spell in (str, str.casefold):
        for choice in choices:
            if spell(str(choice)) == spell(text):
                return choice
    if not choices or re.search(r"\.[A-Za-z]", text):
        return text  # a file, which the server may have unlisted, or can say where to get
    raise WorkflowError(f"{target} takes {', '.join(map(str, choices))}, not {_quoted(text)}.")


def _number(target: str, text: str, declared: Declared) -> float:
    low, high = declared.options.get("min", -_LARGEST), declared.options.get("max", _LARGEST)
    if not _NUMBER.fullmatch(text):
        raise WorkflowError(
            f"{target} takes a number, not {_quoted(text)}. Write 0.5, for example."
        )
    value = int(text) if re.fullmatch(r"[+-]?\d{1,30}", text) else float(text)
    if not low <= value <= high:
        raise WorkflowError(f"{target} takes a number from {low} to {high}, not {_quoted(text)}.")
    if declared.kind == "INT" and value != int(value):  # ComfyUI would drop the fraction
        raise WorkflowError(f"{target} takes a whole number, not {_quoted(text)}.")
    return value


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")
