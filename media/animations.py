"""Animated pictures, through Pillow: FFmpeg cannot decode WebP, nor give each frame's delay."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageSequence, UnidentifiedImageError

from .pictures import as_shown, flatten, open_stored
from .video_limits import (
    MOST_ANIMATION_SECONDS,
    VideoError,
    check_animation,
    check_length,
    check_size,
)

_LONGEST_STEP = 0.125  # seconds; an animation's frame that is held for longer is repeated
_MERGING = ("GIF", "WEBP", "PNG")


def is_animation(path: Path) -> bool:
    """By content. A single frame counts, since an encoder merges a frozen clip into one."""
    try:
        with open_stored(path) as stored:
            is_animated = getattr(stored, "is_animated", False)
            if stored.format not in _MERGING and not (stored.format == "AVIF" and is_animated):
                raise VideoError(f"{path} is a still picture, not a video.")
            return True
    except UnidentifiedImageError:
        return False


def survey_animation(path: Path) -> list[float]:
    """How many seconds each frame is shown for."""
    delays, seconds = list[float](), 0.0
    with open_stored(path) as animation:
        count = getattr(animation, "n_frames", 1)
        check_animation(path, count, *animation.size)
        for frame in _played(animation):
            check_size(path, *frame.size)
            frame.load()  # WebP knows its delay only once decoded
            delay = frame.info.get("duration", 0)
            delays.append(delay / 1000 if delay > 10 else 0.1)  # as browsers play it
            check_length(path, count, seconds := seconds + delays[-1], MOST_ANIMATION_SECONDS)
        if animation.tell() < count - 1:
            raise EOFError
        if animation.format == "GIF" and _lacks_gif_trailer(path):
            raise EOFError
    return delays


def _played(animation: Image.Image) -> Iterator[Image.Image]:
    """An animated PNG may begin with a poster, for viewers that cannot play it."""
    posters = 1 if animation.info.get("default_image") else 0
    return islice(ImageSequence.Iterator(animation), posters, None)


def _lacks_gif_trailer(path: Path) -> bool:
    """A GIF states no length. Each frame ends in a 0, and the last is followed by a semicolon."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        tail = file.read()
    return tail.endswith(b"\0") and not tail.rstrip(b"\0").endswith(b"\0;")


def animation_pixels(path: Path) -> Iterator[tuple[float, npt.NDArray[np.uint8]]]:
    """Encoders merge equal frames into one long one, which is unfolded here."""
    delays, elapsed = survey_animation(path), 0.0
    with open_stored(path) as animation:
        for frame, delay in zip(_played(animation), delays, strict=True):
            pixels = np.asarray(flatten(as_shown(frame)))
            repeats = max(1, int(delay / _LONGEST_STEP))
            for repeat in range(repeats):
                yield elapsed + delay * repeat / repeats, pixels
            elapsed += delay
