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

_BACKGROUND = 24
_GAP = 4
_MOST_LINES = 8
_MOST_GROWTH = 1.9  # of the pixels given; with the captions, a grid stays under 3 times its clips


class Tile(NamedTuple):
    frames: Tensor
    caption: str  # the first line is the heading


def caption_grid(rows: Sequence[Sequence[Tile]], *, min_side: int = 256) -> Tensor:
    """One RGB clip with even sides that plays all tiles at once.

    Tiles keep their shape and share one height, and small ones are enlarged to `min_side` so that
    the captions can be read. A short clip holds its last frame.
    """
    shapes = [tile.frames.shape for row in rows for tile in row]
    if not shapes or any(len(shape) != 4 or 0 in shape for shape in shapes):
        raise ValueError("Every clip in a grid needs at least one frame, shaped (T, H, W, C).")
    length = max(shape[0] for shape in shapes)
    height = _common_height(shapes, min_side)
    widths = [[round(height * t.frames.shape[2] / t.frames.shape[1]) for t in row] for row in rows]
    font_size = max(12, min(height // 14, *(min(row) // 15 for row in widths)))

    placed, top, right = [], 0, 0
    for row, row_widths in zip(rows, widths, strict=True):
        bars = [_caption_bar(t.caption, w, font_size) for t, w in zip(row, row_widths, strict=True)]
        bar_height, left = max(len(bar) for bar in bars), 0
        for tile, bar in zip(row, bars, strict=True):
            placed.append((tile.frames, bar, top, top + bar_height, left))
            left += bar.shape[1] + _GAP
        top, right = top + bar_height + height, max(right, left - _GAP)

    grid = torch.full((length, top + top % 2, right + right % 2, 3), _BACKGROUND / 255)
    for frames, bar, bar_top, clip_top, left in placed:
        column = grid[:, :, left : left + bar.shape[1]]
        column[:, bar_top : bar_top + len(bar)] = bar
        window = column[:, clip_top : clip_top + height]
        for index, frame in enumerate(frames):
            window[index] = resize(frame, height, bar.shape[1])
        window[len(frames) :] = window[len(frames) - 1]
    return grid


def _common_height(shapes: Sequence[torch.Size], min_side: int) -> int:
    """That of the tallest clip to which all can be brought within `_MOST_GROWTH`."""
    length = max(t for t, _, _, _ in shapes)
    allowed = _MOST_GROWTH * sum(t * h * w for t, h, w, _ in shapes)
    most = math.isqrt(int(allowed / (length * sum(w / h for _, h, w, _ in shapes))))
    height = max((h for _, h, _, _ in shapes if h <= most), default=most)
    tallest_shape = max(h / w for _, h, w, _ in shapes)
    return max(height, round(min_side * min(2, max(1, tallest_shape))))


def resize(frame: Tensor, height: int, width: int) -> Tensor:
    """An (H, W, C) frame at another size, on the CPU and without its alpha."""
    frame = frame[..., :3].float().cpu()
    if frame.shape[:2] == (height, width):
        return frame
    planes = frame.movedim(-1, 0)[None]
    planes = interpolate(planes, (height, width), mode="bicubic", antialias=height < len(frame))
    return planes[0].movedim(0, -1).clamp(0, 1)


def _caption_bar(caption: str, width: int, font_size: int) -> Tensor:
    margin, leading = font_size // 2, round(font_size * 1.3)
    lines = []
    for number, paragraph in enumerate(caption.splitlines()[:_MOST_LINES]):
        text = unicodedata.normalize("NFC", paragraph[:300])
        font, colour = font_for(text, font_size), (200, 208, 216) if number else (255, 255, 255)
        lines += [(line, font, colour) for line in _wrap(text, font, width - 2 * margin)]
    lines = lines[:_MOST_LINES]
    bar = Image.new("RGB", (width, len(lines) * leading + 2 * margin), (_BACKGROUND,) * 3)
    draw = ImageDraw.Draw(bar)
    for number, (line, font, colour) in enumerate(lines):
        draw.text((margin, margin + font_size + number * leading), line, colour, font, "ls")
    return torch.from_numpy(np.array(bar)) / 255


def _wrap(text: str, font: Font, width: int) -> Iterator[str]:
    """Break at spaces, or anywhere in a run that has none, such as Chinese."""
    line = ""
    for letter in " ".join(text.split()):
        line += letter
        if len(line) > 1 and font.getlength(line) > width:
            full, line = line.rsplit(" ", 1) if " " in line else (line[:-1], letter)
            yield full
    yield line
