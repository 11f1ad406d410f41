"""The template browser's pictures: a diagram of the job, on a colour for the model.

None shows a model's output.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

SIDE = 800  # pixels, drawn at twice the saved size
ICE, WARM, GREY, WHITE = "#8fd0ff", "#ffaa3c", "#8894a0", "#ffffff"
BACKDROPS = {"Wan": "#2b2160", "LTX": "#0c4a44", "MiniMax": "#641c34", "miniature": "#0d4670"}
PLAIN_BACKDROP = "#2a3038"


class Trail(NamedTuple):
    """A ball's place in each frame, from 0 (left) to 1."""

    places: Sequence[float]
    colour: str = WARM
    leaps: int = 1
    marks: Sequence[float] = ()  # places with a frame drawn round them


_FROZEN = Trail([0, 0.02, 0.04], ICE, leaps=0)
_EVEN = [step / 6 for step in range(7)]
DIAGRAMS = {
    "Try it": [Trail(_EVEN, leaps=2)],
    "Repair a clip": [Trail([0, 0.02, 0.04, 0.1, 0.55, 0.62, 1], GREY, 0), Trail(_EVEN, leaps=0)],
    "More motion": [_FROZEN, Trail(_EVEN)],
    "Livelier or calmer": [Trail(_EVEN), Trail([0, 0.1, 0.2, 0.3, 0.4], ICE, leaps=0)],
    "Set the motion": [Trail(_EVEN[:5], marks=[_EVEN[4]])],
    "First and last frame": [Trail(_EVEN, marks=[0, 1])],
    "Keep good takes": [_FROZEN, Trail(_EVEN, leaps=0, marks=_EVEN), _FROZEN],
    "A longer shot": [Trail([step / 12 for step in range(13)], leaps=3, marks=[1 / 3, 2 / 3])],
    "With and without": [Trail([0, 0.03, 0.55, 0.7, 0.85, 1], marks=[0], leaps=0)],
}


def thumbnail(job: str, model: str) -> Image.Image:
    backdrop = next((BACKDROPS[name] for name in BACKDROPS if name in model), PLAIN_BACKDROP)
    card = Image.new("RGB", (SIDE, SIDE), backdrop)
    draw = ImageDraw.Draw(card)
    trails = DIAGRAMS[job]
    for row, trail in enumerate(trails):
        floor = 130 + 360 * (row + 1) / (len(trails) + 0.4)
        for place in trail.places:
            x, y = 100 + 600 * place, floor - 110 * abs(math.sin(math.pi * place * trail.leaps))
            draw.circle((x, y), 32, trail.colour, backdrop, 4)
            if place in trail.marks:
                draw.rounded_rectangle((x - 47, y - 47, x + 47, y + 47), 10, None, WHITE, 6)
    draw.text((48, 540), job, WHITE, ImageFont.load_default(76))
    draw.text((48, 645), model, ICE, ImageFont.load_default(58))
    return card.reduce(2)
