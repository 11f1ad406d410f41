"""Draw a measurement: the verdict, the events, and both intensities over time.

It is shown about 380 pixels wide, so no text is smaller than 1/30 of the width.
"""

from itertools import groupby

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from . import scale
from .meter import Measurement
from .meter.pairs import Pair

WIDTH, HEIGHT = 760, 440
LEFT, TOP, RIGHT, BOTTOM = 60, 150, WIDTH - 36, HEIGHT - 52
TITLE, LEGEND, LABEL = 36, 30, 26  # font sizes
BACKGROUND, GRID, AXIS_TEXT, INK = "#1b1d21", "#3d414a", "#aab2bb", "#f2f4f6"
LOST, FROZEN = "#45362b", "#27364a"
EVENT_BANDS = {"flash": "#6b6027", "dissolve": "#565b66"}  # the others are lines, or frozen
OBJECT, CAMERA = "#ff5cc0", "#4cc3ff"
MAX_TIME_TICKS = 6
LABEL_GAP, MIN_BAND = 6, 6  # pixels
OVERSAMPLE = 2  # Pillow draws lines without antialiasing

Point = tuple[float, float]


def plot(motion: Measurement, title: str | None = None) -> Tensor:
    """A (1, H, W, 3) picture in 0..1, under `title` or else the verdict."""
    chart = _Chart(motion.pairs[0].start, motion.pairs[-1].end)
    fits = _width(motion.headline(), TITLE) < RIGHT - LEFT
    title = title or (motion.headline() if fits else motion.verdict)
    chart.text((LEFT, 36), title.capitalize(), INK, TITLE)
    chart.text((LEFT, 84), f"Object {motion.object_motion:.1f}", OBJECT, LEGEND)
    chart.text((LEFT + 200, 84), f"Camera {motion.camera_motion:.1f}", CAMERA, LEGEND)

    for start, end in motion.frozen:
        chart.band(start, end, FROZEN, "frozen")
    for too_fast, run in groupby(motion.pairs, _is_too_fast):
        if too_fast:
            pairs = list(run)
            chart.band(pairs[0].start, pairs[-1].end, LOST, "too fast")
    for kind, start, end in motion.events:
        if kind in EVENT_BANDS:
            chart.band(start, end, EVENT_BANDS[kind], kind)
    chart.axes()
    for kind, start, end in motion.events:
        if start == end:
            chart.line([(chart.x(start), TOP), (chart.x(start), BOTTOM)], INK, 3)
            chart.label(start, kind)

    for points in intensity_curves(motion):
        chart.curve([(seconds, camera) for seconds, _, camera in points], CAMERA, 9)
        chart.curve([(seconds, subject) for seconds, subject, _ in points], OBJECT, 5)
    return torch.from_numpy(np.array(chart.image.reduce(OVERSAMPLE)))[None] / 255


def intensity_curves(motion: Measurement) -> list[list[tuple[float, float, float]]]:
    """Each unbroken run of pairs, as points (seconds, object intensity, camera intensity)."""
    curves = []
    for is_tracked, run in groupby(motion.pairs, lambda pair: pair.is_tracked):
        if is_tracked:
            pairs = list(run)
            times = [pairs[0].start, *((p.start + p.end) / 2 for p in pairs), pairs[-1].end]
            pairs = [pairs[0], *pairs, pairs[-1]]
            subject = [scale.object_intensity(pair.object_speed) for pair in pairs]
            camera = [scale.camera_intensity(pair.camera_speed) for pair in pairs]
            curves.append(list(zip(times, subject, camera, strict=True)))
    return curves


def _is_too_fast(pair: Pair) -> bool:
    return not pair.across_cut and (pair.lost_picture or pair.lost_object)


class _Chart:
    def __init__(self, start: float, end: float) -> None:
        self.start, self.end = start, end
        self.image = Image.new("RGB", (WIDTH * OVERSAMPLE, HEIGHT * OVERSAMPLE), BACKGROUND)
        self.draw = ImageDraw.Draw(self.image)
        self.labelled: list[tuple[float, float]] = []  # the middle and half the width of each label

    def x(self, seconds: float) -> float:
        return LEFT + (RIGHT - LEFT) * (seconds - self.start) / (self.end - self.start)

    def y(self, intensity: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (intensity - scale.LOWEST) / (scale.HIGHEST - scale.LOWEST)

    def text(self, at: Point, words: str, colour: str, size: int, anchor: str = "lm") -> None:
        font = ImageFont.load_default(size * OVERSAMPLE)
        self.draw.text(_oversampled([at])[0], words, colour, font, anchor)

    def line(self, points: list[Point], colour: str, width: int) -> None:
        self.draw.line(_oversampled(points), colour, width * OVERSAMPLE, joint="curve")

    def band(self, start: float, end: float, colour: str, words: str) -> None:
        right = min(max(self.x(end), self.x(start) + MIN_BAND), RIGHT)
        left = min(self.x(start), right - MIN_BAND)
        self.draw.rectangle(_oversampled([(left, TOP), (right, BOTTOM)]), colour)
        self.label((start + end) / 2, words)

    def label(self, seconds: float, words: str) -> None:
        """Draw a label above the plot, unless it would overlap an earlier one."""
        half_width = _width(words, LABEL) / 2 + LABEL_GAP
        middle = min(max(self.x(seconds), LEFT + half_width - LABEL_GAP), WIDTH - half_width)
        if all(abs(middle - x) > half_width + half for x, half in self.labelled):
            self.labelled.append((middle, half_width))
            self.text((middle, TOP - 20), words, INK, LABEL, "mm")

    def curve(self, points: list[Point], colour: str, width: int) -> None:
        """Through points (seconds, intensity)."""
        self.line([(self.x(seconds), self.y(level)) for seconds, level in points], colour, width)

    def axes(self) -> None:
        for intensity in (1, 4, 7, 10):
            self.line([(LEFT, self.y(intensity)), (RIGHT, self.y(intensity))], GRID, 2)
            self.text((LEFT - 14, self.y(intensity)), str(intensity), AXIS_TEXT, LABEL, "rm")
        min_step = (self.end - self.start) / MAX_TIME_TICKS
        unit = 10 ** np.floor(np.log10(min_step))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= min_step)
        for tick in np.arange(np.ceil(self.start / step) * step, self.end + step / 1e3, step):
            self.line([(self.x(tick), TOP), (self.x(tick), BOTTOM)], GRID, 2)
            self.text((self.x(tick), BOTTOM + 28), f"{tick:g} s", AXIS_TEXT, LABEL, "mm")


def _width(words: str, size: int) -> float:
    return ImageFont.load_default(size).getlength(words)


def _oversampled(points: list[Point]) -> list[Point]:
    return [(x * OVERSAMPLE, y * OVERSAMPLE) for x, y in points]
