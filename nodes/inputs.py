"""Inputs that several nodes have."""

from comfy_api.latest import io


def fps_input() -> io.Input:
    return io.Float.Input(
        "fps",
        default=16.0,
        min=0.1,
        max=1000.0,
        step=0.01,
        tooltip="The rate that the frames play at: 16 for Wan 14B, 24 or 25 for most others. "
        "Scores are speeds, so it matters.",
    )
