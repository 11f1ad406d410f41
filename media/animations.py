"""Read animated GIF, WebP, PNG and AVIF with Pillow, since FFmpeg cannot decode animated WebP."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageSequence

from .pictures import open_lazily, over_black, to_upright_rgb

# Browsers play a frame with a delay of 10 ms or less for 100 ms.
_MIN_DELAY_MS, _DEFAULT_DELAY_MS = 10, 100
_GIF_TAIL_BYTES = 4096  # searched for the trailer, which may be followed by padding


def is_animation(image: Image.Image) -> bool:
    """A GIF, WebP or PNG of one frame counts, since encoders merge a frozen clip into one frame."""
    if image.format == "AVIF":
        return getattr(image, "is_animated", False)
    return image.format in ("GIF", "WEBP", "PNG")


def frame_delays(path: Path, check_size: Callable[[int, int], None]) -> Iterator[float]:
    """Yield each frame's duration in seconds. Raises EOFError if the file is truncated."""
    with open_lazily(path) as animation:
        for frame in _frames(animation):
            check_size(*frame.size)  # a GIF's frame can be larger than its header says
            frame.load()  # a WebP frame's delay is known only once it is decoded
            delay = frame.info.get("duration", 0)
            yield (delay if delay > _MIN_DELAY_MS else _DEFAULT_DELAY_MS) / 1000
        if animation.tell() < getattr(animation, "n_frames", 1) - 1:
            raise EOFError
        if animation.format == "GIF" and _lacks_gif_trailer(path):
            raise EOFError


def animation_pixels(path: Path) -> Iterator[npt.NDArray[np.uint8]]:
    """Each stored frame once, as (H, W, 3) RGB."""
    with open_lazily(path) as animation:
        for frame in _frames(animation):
            yield np.asarray(over_black(to_upright_rgb(frame)))


def has_transparency(path: Path) -> bool:
    with open_lazily(path) as animation:
        return animation.convert("RGBA").getchannel("A").getextrema() != (255, 255)


def workflow_tags(path: Path) -> dict[str, str]:
    """ComfyUI's JSON, which it stores as "name:JSON" in a WebP's EXIF and a PNG's comf chunks."""
    with open_lazily(path) as animation:
        animation.seek(getattr(animation, "n_frames", 1) - 1)  # the chunks follow the last frame
        animation.load()
        texts = [text for text in animation.getexif().values() if isinstance(text, str)]
        for kind, data, *_ in getattr(animation, "private_chunks", ()):
            if kind == b"comf":
                texts.append(data.decode("latin-1").replace("\0", ":", 1))
    pairs = (text.partition(":") for text in texts)
    return {name: value for name, _, value in pairs if value.startswith("{")}


def _frames(animation: Image.Image) -> Iterator[Image.Image]:
    """Skips an animated PNG's default image, which is only for viewers that cannot play it."""
    first = 1 if animation.info.get("default_image") else 0
    return islice(ImageSequence.Iterator(animation), first, None)


def _lacks_gif_trailer(path: Path) -> bool:
    """A GIF states no length. Each frame ends in a 0, and the last is followed by a semicolon."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _GIF_TAIL_BYTES))
        tail = file.read()
    return tail.endswith(b"\0") and not tail.rstrip(b"\0").endswith(b"\0;")
