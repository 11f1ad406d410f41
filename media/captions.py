"""Clips laid out in a grid, each under its caption. Clips are (T, H, W, C) in 0..1."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn.functional import interpolate

from .fonts import Font, font_for

_BACKGROUND_LEVEL = 24  # of 255
_HEADING_RGB, _TEXT_RGB = (255, 255, 255), (200, 208, 216)
_GAP_PIXELS = 4
_MIN_FONT_PIXELS = 12
_MAX_LINES, _MAX_PARAGRAPH_CHARS = 8, 300  # of one caption
# Output pixels per input pixel. With its captions, a grid stays under 3 times its clips' memory.
_MAX_GROWTH = 1.9


class Tile(NamedTuple):
    frames: Tensor
    caption: str  # the first line is the heading


def caption_grid(rows: Sequence[Sequence[Tile]], *, min_side: int = 256) -> Tensor:
    """One RGB clip with even sides that plays all tiles at once.

    Tiles keep their aspect ratio and share one height, and small ones are enlarged to `min_side`
    so that the captions can be read. A short clip holds its last frame.
    """
    shapes = [tile.frames.shape for row in rows for tile in row]
    if not shapes or any(len(shape) != 4 or 0 in shape for shape in shapes):
        raise ValueError("Every clip in a grid needs at least one frame, shaped (T, H, W, C).")
    length = max(shape[0] for shape in shapes)
    height = _common_height(shapes, min_side)
    widths = [[round(height * t.frames.shape[2] / t.frames.shape[1]) for t in row] for row in rows]
    font_size = max(_MIN_FONT_PIXELS, min(height // 14, *(min(row) // 15 for row in widths)))

    placed, top, right = [], 0, 0
    for row, row_widths in zip(rows, widths, strict=True):
        bars = [_caption_bar(t.caption, w, font_size) for t, w in zip(row, row_widths, strict=True)]
        bar_height, left = max(len(bar) for bar in bars), 0
        for tile, bar in zip(row, bars, strict=True):
            placed.append((tile.frames, bar, top, top + bar_height, left))
            left += bar.shape[1] + _GAP_PIXELS
        top, right = top + bar_height + height, max(right, left - _GAP_PIXELS)

    grid = torch.full((length, top + top % 2, right + right % 2, 3), _BACKGROUND_LEVEL / 255)
    for frames, bar, bar_top, clip_top, left in placed:
        column = grid[:, :, left : left + bar.shape[1]]
        column[:, bar_top : bar_top + len(bar)] = bar
        window = column[:, clip_top : clip_top + height]
        for index, frame in enumerate(frames):
            window[index] = resize(frame, height, bar.shape[1])
        window[len(frames) :] = window[len(frames) - 1]
    return grid


def _common_height(shapes: Sequence[torch.Size], min_side: int) -> int:
    """The tallest clip's height that all tiles can be scaled to within `_MAX_GROWTH`."""
    length = max(t for t, _, _, _ in shapes)
    pixel_budget = _MAX_GROWTH * sum(t * h * w for t, h, w, _ in shapes)
    max_height = math.isqrt(int(pixel_budget / (length * sum(w / h for _, h, w, _ in shapes))))
    height = max((h for _, h, _, _ in shapes if h <= max_height), default=max_height)
    # A portrait tile needs more height, up to double, for its width to reach `min_side`.
    max_aspect = max(h / w for _, h, w, _ in shapes)
    return max(height, round(min_side * min(2, max(1, max_aspect))))


def resize(frame: Tensor, height: int, width: int) -> Tensor:
    """An (H, W, C) frame at another size, on the CPU and without its alpha."""
    frame = frame[..., :3].float().cpu()
    if frame.shape[:2] == (height, width):
        return frame
    planes = frame.movedim(-1, 0)[None]
    planes = interpolate(planes, (height, width), mode="bicubic", antialias=height < len(frame))
    return planes[0].movedim(0, -1).clamp(0, 1)


def _caption_bar(caption: str, width: int, font_size: int) -> Tensor:
    margin, line_height = font_size // 2, round(font_size * 1.3)
    lines = []
    for number, paragraph in enumerate(caption.splitlines()[:_MAX_LINES]):
        text = unicodedata.normalize("NFC", paragraph[:_MAX_PARAGRAPH_CHARS])
        font, colour = font_for(text, font_size), _TEXT_RGB if number else _HEADING_RGB
        lines += [(line, font, colour) for line in _wrap(text, font, width - 2 * margin)]
    lines = lines[:_MAX_LINES]
    bar = Image.new("RGB", (width, len(lines) * line_height + 2 * margin), (_BACKGROUND_LEVEL,) * 3)
    draw = ImageDraw.Draw(bar)
    for number, (line, font, colour) in enumerate(lines):
        draw.text((margin, margin + font_size + number * line_height), line, colour, font, "ls")
    return torch.from_numpy(np.array(bar)) / 255


def _wrap(text: str, font: Font, width: int) -> Iterator[str]:
    """Wrap to `width` pixels at spaces, or between any characters in text that has no spaces."""
    line = ""
    for char in " ".join(text.split()):
        line += char
        if len(line) > 1 and font.getlength(line) > width:
            full, line = line.rsplit(" ", 1) if " " in line else (line[:-1], char)
            yield full
    yield line
