"""Inputs that several nodes have."""

from typing import Any, TypeVar

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from ..filters.ranges import check_choice, widgets_of

T = TypeVar("T")

KEEP_BEST, BLOCK, ERROR = "keep best", "block", "error"
ON_FAIL = (KEEP_BEST, BLOCK, ERROR)
_MAX_FPS = 1000.0


def widget_input(settings: type, name: str, tooltip: str, **options: Any) -> io.Input:
    """The input for a `widget` field of a settings class. It is optional unless said otherwise."""
    declared = widgets_of(settings)[name]
    kinds = {"BOOLEAN": io.Boolean, "INT": io.Int, "FLOAT": io.Float, "COMBO": io.Combo}
    options = {"optional": True, "tooltip": tooltip} | declared.options | declared.display | options
    return kinds[declared.io_type].Input(name, **options)


def widget_inputs(settings: type, /, **tooltips: str) -> list[io.Input]:
    """The inputs for several such fields, in the order of their tooltips."""
    return [widget_input(settings, name, tooltip) for name, tooltip in tooltips.items()]


def whole_sigmas_input() -> io.Input:
    return io.Sigmas.Input(
        "sigmas",
        optional=True,
        tooltip="The whole schedule, before any split. Needed only when this node reports that "
        "the steps are estimated.",
    )


def fps_input(*, optional: bool = False) -> io.Input:
    """Its default is 0, which `validate_fps` refuses: a guessed rate would give wrong scores."""
    return io.Float.Input(
        "fps",
        default=0.0,
        min=0.0,
        max=_MAX_FPS,
        step=0.01,
        optional=optional,
        tooltip="The rate that the frames play at: 16 for Wan 14B, 24 or 25 for most others. "
        "Scores are speeds, so it must be set.",
    )


def validate_fps(fps: float | None) -> bool | str:
    """For `validate_inputs`, which runs before any sampling and sees None for a wired input."""
    if fps is None or 0 < fps <= _MAX_FPS:
        return True
    return (
        f"fps is {fps:g}. Set it to the rate that the clip plays at, such as 16 for Wan 14B or "
        "24 for most others, or wire it from Get Video Components."
    )


def mask_inputs() -> list[io.Input]:
    tooltips = {
        "subject_mask": "White on the subject. Object motion is read there, the camera elsewhere.",
        "ignore_mask": "White on what must not count, such as a logo, subtitles or water.",
    }
    return [
        io.Mask.Input(name, optional=True, tooltip=f"{tooltip} One mask, or one for each frame.")
        for name, tooltip in tooltips.items()
    ]


def on_fail_input(name: str = "on_fail") -> io.Input:
    return io.Combo.Input(
        name,
        options=list(ON_FAIL),
        default=KEEP_BEST,
        optional=True,
        tooltip="When no take passes: pass the best one on anyway, block the nodes that follow "
        "it, or stop the job with an error.",
    )


def apply_on_fail(take: T, *, passed: bool, on_fail: str, reason: str) -> T | ExecutionBlocker:
    """What a node outputs for its best take. `reason` is the message, if that is an error."""
    check_choice("on_fail", on_fail, ON_FAIL)
    if passed or on_fail == KEEP_BEST:
        return take
    if on_fail == BLOCK:
        return ExecutionBlocker(None)
    raise ValueError(reason)
