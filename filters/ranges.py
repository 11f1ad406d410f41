"""Checks of a user's settings. ComfyUI checks only what is typed, and never a wired value."""

from collections.abc import Collection


def check_range(name: str, value: float, low: float, high: float) -> None:
    """This also refuses NaN, which passes ComfyUI's own check."""
    if not low <= value <= high:
        raise ValueError(f"{name} is {value}. Set it to a number from {low:g} to {high:g}.")


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(
            f"{name} {value!r} is not a choice. Set it to one of {', '.join(choices)}."
        )
