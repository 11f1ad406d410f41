"""What a user's settings may be. ComfyUI checks only what is typed, and never a wired value."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

T = TypeVar("T", bool, int, float, str)


def check_range(name: str, value: float, low: float, high: float) -> None:
    """This also refuses NaN, which passes ComfyUI's own check."""
    if not low <= value <= high:
        raise ValueError(f"{name} is {value}. Set it to a number from {low:g} to {high:g}.")


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(
            f"{name} {value!r} is not a choice. Set it to one of {', '.join(choices)}."
        )


@dataclass(frozen=True)
class Widget:
    """What one input of a node takes. Its type is that of its default."""

    default: bool | int | float | str
    limits: tuple[float, float] | None  # of a number
    choices: tuple[str, ...]  # of a string
    display: dict[str, Any]  # more of ComfyUI's options, such as `step` and `advanced`

    @property
    def io_type(self) -> str:
        return {bool: "BOOLEAN", int: "INT", float: "FLOAT", str: "COMBO"}[type(self.default)]

    @property
    def options(self) -> dict[str, Any]:
        """Under ComfyUI's names."""
        options: dict[str, Any] = {"default": self.default}
        if self.limits:
            options["min"], options["max"] = self.limits
        if self.choices:
            options["options"] = list(self.choices)
        return options


def widget(
    default: T,
    limits: tuple[float, float] | None = None,
    choices: Collection[str] = (),
    **display: Any,
) -> T:
    """A dataclass field that is also a node's input.

    The node's schema, the check of its value and a study's offline checks all read it from here.
    """
    declared = Widget(default, limits, tuple(choices), display)
    return field(default=default, metadata={"widget": declared})


def widgets_of(settings: Any) -> dict[str, Widget]:
    """The widgets of a dataclass or of its instance, by name."""
    return {f.name: f.metadata["widget"] for f in fields(settings) if "widget" in f.metadata}


def check_widgets(settings: Any) -> None:
    for name, declared in widgets_of(settings).items():
        if declared.limits:
            check_range(name, getattr(settings, name), *declared.limits)
        if declared.choices:
            check_choice(name, getattr(settings, name), declared.choices)
