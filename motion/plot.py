"""Draw a measurement: the verdict, and both intensities over time."""

from collections.abc import Callable
from itertools import groupby

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from . import scale
from .meter import Measurement, verdict

WIDTH, HEIGHT = 960, 540
LEFT, TOP, RIGHT, BOTTOM = 64, 150, WIDTH - 32, HEIGHT - 52
PAPER, GRID, LOST, FAINT, INK = "#1b1d21", "#33363d", "#45362b", "#9aa3ad", "#f2f4f6"
OBJECT, CAMERA = "#ff5cc0", "#4cc3ff"
OVERSAMPLE = 2  # Pillow draws lines without antialiasing

Point = tuple[float, float]


def plot(motion: Measurement) -> Tensor:
    """A (1, H, W, 3) picture in 0..1."""
    chart = _Chart(motion.pairs[0].start, motion.pairs[-1].end)
    title = (
        "unreliable: too fast to follow" if motion.verdict == "unreliable" else motion.headline()
    )
    chart.text((LEFT, 44), title.capitalize(), INK, 38)
    chart.text((LEFT, 98), f"Object {motion.object_motion:.1f}", OBJECT, 28)
    camera = f"Camera {motion.camera_motion:.1f}, {motion.camera_move}"
    chart.text((LEFT + 190, 98), camera, CAMERA, 28)

    across_cuts = {pair for cut in verdict.find_cuts(motion.pairs) for pair in cut}
    for pair in motion.pairs:
        if pair not in across_cuts and (verdict.lost_picture(pair) or verdict.lost_object(pair)):
            chart.band(pair.start, pair.end)
    chart.axes()
    for cut in motion.cuts:
        chart.mark(cut, "cut")
    if motion.onset is not None:
        chart.mark(motion.onset, "starts")

    for broken, run in groupby(motion.pairs, lambda p: p in across_cuts or verdict.lost_picture(p)):
        if not broken:
            pairs = list(run)
            times = [pairs[0].start, *((p.start + p.end) / 2 for p in pairs), pairs[-1].end]
            pairs = [pairs[0], *pairs, pairs[-1]]
            chart.curve(times, [p.camera_speed for p in pairs], scale.camera_intensity, CAMERA, 7)
            chart.curve(times, [p.object_speed for p in pairs], scale.object_intensity, OBJECT, 4)
    return torch.from_numpy(np.array(chart.image.reduce(OVERSAMPLE)))[None] / 255


class _Chart:
    def __init__(self, start: float, end: float) -> None:
        self.start, self.end = start, end
        self.image = Image.new("RGB", (WIDTH * OVERSAMPLE, HEIGHT * OVERSAMPLE), PAPER)
        self.draw = ImageDraw.Draw(self.image)

    def x(self, seconds: float) -> float:
        return LEFT + (RIGHT - LEFT) * (seconds - self.start) / (self.end - self.start)

    def y(self, intensity: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (intensity - scale.LOWEST) / (scale.HIGHEST - scale.LOWEST)

    def text(self, at: Point, words: str, colour: str, size: int, anchor: str = "lm") -> None:
        font = ImageFont.load_default(size * OVERSAMPLE)
        self.draw.text(_enlarged([at])[0], words, colour, font, anchor)

    def line(self, points: list[Point], colour: str, width: int) -> None:
        self.draw.line(_enlarged(points), colour, width * OVERSAMPLE, joint="curve")

    def band(self, start: float, end: float) -> None:
        self.draw.rectangle(_enlarged([(self.x(start), TOP), (self.x(end), BOTTOM)]), LOST)

    def mark(self, seconds: float, label: str) -> None:
        self.line([(self.x(seconds), TOP), (self.x(seconds), BOTTOM)], INK, 2)
        self.text((self.x(seconds), TOP - 14), label, INK, 20, "mm")

    def curve(
        self,
        times: list[float],
        speeds: list[float],
        intensity: Callable[[float], float],
        colour: str,
        width: int,
    ) -> None:
        points = [(self.x(t), self.y(intensity(v))) for t, v in zip(times, speeds, strict=True)]
        self.line(points, colour, width)

    def axes(self) -> None:
        for intensity in (1, 4, 7, 10):
            self.line([(LEFT, self.y(intensity)), (RIGHT, self.y(intensity))], GRID, 1)
            self.text((LEFT - 14, self.y(intensity)), str(intensity), FAINT, 22, "rm")
        least = (self.end - self.start) / 8
        unit = 10 ** np.floor(np.log10(least))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)
        for tick in np.arange(np.ceil(self.start / step) * step, self.end + step / 1e3, step):
            self.line([(self.x(tick), TOP), (self.x(tick), BOTTOM)], GRID, 1)
            self.text((self.x(tick), BOTTOM + 26), f"{tick:g} s", FAINT, 22, "mm")


def _enlarged(points: list[Point]) -> list[Point]:
    return [(x * OVERSAMPLE, y * OVERSAMPLE) for x, y in points]
