"""Pictures and text pasted over a clip, or behind it. Frames are (T, H, W, 3) in 0..1."""

import random

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from .camera import centre_crop
from .faults import resize
from .scenes import pixel_positions


def inset(
    frames: Tensor, backdrop: Tensor, size: tuple[int, int], share: float, rng: random.Random
) -> Tensor:
    """The clip as a square, `share` of the height, somewhere on a still picture of `size`."""
    side = round(share * size[0])
    top, left = (round((length - side) * rng.uniform(0.25, 0.75)) for length in size)
    canvas = _fill(backdrop, size).repeat(len(frames), 1, 1, 1)
    canvas[:, top : top + side, left : left + side] = resize(frames, (side, side))
    return canvas


def close_up(frames: Tensor, backdrop: Tensor, rng: random.Random) -> Tensor:
    """An oval of the clip, placed like a head and shoulders, before a blurred still picture."""
    size = frames.shape[1:3]
    detail = rng.choice([32, 64, 256])  # pixels that the backdrop is reduced to
    blurred = resize(_fill(backdrop, (detail, detail)), size)
    offset = pixel_positions(*size) - 0.15j
    radius = torch.hypot(offset.real / 0.34, offset.imag / 0.55)  # 1 on the oval's edge
    return blurred.lerp(frames, ((1 - radius) * 50).clamp(0, 1)[..., None])


def add_panel(frames: Tensor, picture: Tensor, rng: random.Random) -> Tensor:
    """Cover 15% to 30% of the clip, along its top or left edge, with a still picture."""
    height, width = frames.shape[1:3]
    share = rng.uniform(0.15, 0.3)
    size = rng.choice([(round(share * height), width), (height, round(share * width))])
    covered = frames.clone()
    covered[:, : size[0], : size[1]] = _fill(picture, size)
    return covered


def add_logo(frames: Tensor, rng: random.Random) -> Tensor:
    """In a corner, on a clear, translucent or opaque plate."""
    height, width = frames.shape[1:3]
    unit = min(height, width) / 100
    x, y = rng.choice([4 * unit, width - 46 * unit]), rng.choice([4 * unit, height - 16 * unit])
    plate = 0, 0, 0, rng.choice([0, 90, 255])
    layer = Image.new("RGBA", (width, height))
    pen = ImageDraw.Draw(layer)
    pen.rounded_rectangle((x, y, x + 42 * unit, y + 12 * unit), 6 * unit, plate)
    pen.ellipse((x, y, x + 12 * unit, y + 12 * unit), "white")
    pen.regular_polygon((x + 6 * unit, y + 6 * unit, 4 * unit), 3, fill="navy")
    pen.text((x + 14 * unit, y + 2 * unit), "Studio 7", "white", ImageFont.load_default(7 * unit))
    return _composite(frames, layer)


def add_subtitle(frames: Tensor) -> Tensor:
    height, width = frames.shape[1:3]
    unit = min(height, width) / 100
    layer = Image.new("RGBA", (width, height))
    ImageDraw.Draw(layer).text(
        (width / 2, height - 5 * unit),
        "We should have left\nbefore the tide came in.",
        font=ImageFont.load_default(7 * unit),
        fill="white",
        anchor="md",
        align="center",
        stroke_width=1,
        stroke_fill="black",
    )
    return _composite(frames, layer)


def _composite(frames: Tensor, layer: Image.Image) -> Tensor:
    rgba = torch.from_numpy(np.array(layer)) / 255
    return frames.lerp(rgba[..., :3], rgba[..., 3:])


def _fill(picture: Tensor, size: tuple[int, int]) -> Tensor:
    """(1, h, w, 3): an (H, W, 3) picture, made square and cropped to `size`."""
    return centre_crop(resize(picture[None], (max(size),) * 2), size)
