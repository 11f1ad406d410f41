"""How long and how large a video may be, and the error for one that cannot be used."""

from pathlib import Path

MOST_PIXELS = 40_000_000  # in a frame; 8K has 35 million
MOST_FRAMES = 216_000
MOST_SECONDS = 3600
# An animation's length shows only as it is decoded, and a few bytes can hold a frame for any time.
MOST_ANIMATION_SECONDS = 600
MOST_ANIMATION_PIXELS = 10_000_000_000  # in all its frames


class VideoError(ValueError):
    """A file that cannot be read or written as a video. The message names it."""


def check_length(path: Path, frames: float, seconds: float, most: int = MOST_SECONDS) -> None:
    if seconds > most:
        raise VideoError(
            f"{path} lasts {seconds / 60:,.1f} minutes, over the limit of {most // 60}. "
            "Cut it into shorter clips."
        )
    if frames > MOST_FRAMES:
        raise VideoError(
            f"{path} has over {MOST_FRAMES:,} frames, which is the limit. "
            "Cut it into shorter clips."
        )


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise too_large(path)


def check_animation(path: Path, frames: int, width: int, height: int) -> None:
    check_size(path, width, height)
    check_length(path, frames, 0)
    if frames * width * height > MOST_ANIMATION_PIXELS:
        raise VideoError(
            f"{path} has {frames:,} frames of {width}x{height}, over an animation's limit of "
            f"{MOST_ANIMATION_PIXELS // 10**9} billion pixels. Save it as MP4."
        )


def too_large(path: Path) -> VideoError:
    return VideoError(
        f"{path} has frames over the limit of {MOST_PIXELS // 10**6} megapixels. "
        "Save it at 8K or less."
    )
