"""Lays out one frame of the demo at a time, so that no whole scene is held in memory."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from ..media.captions import Tile, caption_grid, resize
from ..media.fonts import font_for

WIDTH, HEIGHT, FPS = 644, 640, 16
GAP = 4  # pixels between pictures
HALF = (WIDTH - GAP) // 2  # the side of each of two pictures in a row
BACKGROUND = 24 / 255  # grey level


def row(tiles: Sequence[tuple[Tensor, str]], side: int) -> Tensor:
    """Square (H, W, C) pictures side by side, each under its caption."""
    sized = [Tile(resize(picture, side, side)[None], caption) for picture, caption in tiles]
    return caption_grid([sized], min_side=side)[0]


def blank(height: int) -> Image.Image:
    return Image.new("RGB", (WIDTH, height), (round(255 * BACKGROUND),) * 3)


def as_frame(picture: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(picture)) / 255


def heading(title: str, *lines: str) -> Tensor:
    picture = blank(36 + 17 * len(lines))
    draw = ImageDraw.Draw(picture)
    draw.text((8, 6), title, "white", font_for(title, 20))
    for number, line in enumerate(lines):
        draw.text((8, 33 + 17 * number), line, "#c8d0d8", font_for(line, 13))
    return as_frame(picture)


def page(title: Tensor, *rows: Tensor) -> Tensor:
    """One (HEIGHT, WIDTH, 3) frame: a heading, and rows centred in the space under it."""
    centred = [F.pad(r, (0, 0, *_margins(WIDTH - r.shape[1])), value=BACKGROUND) for r in rows]
    body = torch.cat(centred)
    padding = _margins(HEIGHT - len(title) - len(body))
    return torch.cat([title, F.pad(body, (0, 0, 0, 0, *padding), value=BACKGROUND)])


def _margins(length: int) -> tuple[int, int]:
    return length // 2, length - length // 2
