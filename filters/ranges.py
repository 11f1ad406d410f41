"""The one check of a number that a user has set."""


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse NaN too, which ComfyUI's own range check lets through, as it does any wired value."""
    if not low <= value <= high:
        raise ValueError(f"{name} is {value}. Set it to a number from {low:g} to {high:g}.")
