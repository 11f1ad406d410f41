"""Clips laid out in a grid, each under its caption. Clips are (T, H, W, C) in 0..1."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn.functional import interpolate

_BACKGROUND = 24
_GAP = 4
_MOST_LINES = 8


class Tile(NamedTuple):
    frames: Tensor
    caption: str  # the first line is the heading


def caption_grid(rows: Sequence[Sequence[Tile]], *, min_side: int = 256) -> Tensor:
    """One RGB clip with even sides that plays all tiles at once.

    Tiles keep their shape and share one height, enlarged until no side is under `min_side`, so
    that the captions can be read. A short clip holds its last frame.
    """
    shapes = [tile.frames.shape for row in rows for tile in row]
    if not shapes or any(len(shape) != 4 or 0 in shape for shape in shapes):
        raise ValueError("Every clip in a grid needs at least one frame, shaped (T, H, W, C).")
    length = max(shape[0] for shape in shapes)
    height = max(max(h, min_side, round(min_side * h / w)) for _, h, w, _ in shapes)
    widths = [[round(height * t.frames.shape[2] / t.frames.shape[1]) for t in row] for row in rows]
    font_size = max(11, min(height, *(min(row) for row in widths)) // 19)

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
        for index in range(length):
            frame = frames[min(index, len(frames) - 1)]
            column[index, clip_top : clip_top + height] = _resize(frame, height, bar.shape[1])
    return grid


def _resize(frame: Tensor, height: int, width: int) -> Tensor:
    frame = frame[..., :3].float().cpu()
    if frame.shape[:2] == (height, width):
        return frame
    planes = interpolate(frame.movedim(-1, 0)[None], (height, width), mode="bicubic")
    return planes[0].movedim(0, -1).clamp(0, 1)


def _caption_bar(caption: str, width: int, font_size: int) -> Tensor:
    # Pillow's own font has no accents, and a bare letter reads better than a box.
    caption = "".join(filterfalse(unicodedata.combining, unicodedata.normalize("NFKD", caption)))
    font = ImageFont.load_default(font_size)
    margin, leading = font_size // 2, round(font_size * 1.3)
    lines = [
        (line, (255, 255, 255) if number == 0 else (185, 195, 205))
        for number, paragraph in enumerate(caption.splitlines()[:_MOST_LINES])
        for line in _wrap(paragraph[:300], font, width - 2 * margin)
    ][:_MOST_LINES]
    bar = Image.new("RGB", (width, len(lines) * leading + 2 * margin), (_BACKGROUND,) * 3)
    draw = ImageDraw.Draw(bar)
    for number, (line, colour) in enumerate(lines):
        draw.text((margin, margin + number * leading), line, fill=colour, font=font)
    return torch.from_numpy(np.array(bar)) / 255


def _wrap(
    text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int
) -> Iterator[str]:
    line = ""
    for word in text.split():
        if line and font.getlength(f"{line} {word}") > width:
            yield line
            line = word
        else:
            line = f"{line} {word}".lstrip()
    yield line
