"""Where the marks go in the plot of motion against fidelity. The report's template draws them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .analysis import METRICS, Analysis, Interval

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 344, 12, 236  # in the template's view box


class Axis(NamedTuple):
    label: str
    ticks: dict[float, str]
    start: float
    end: float

    def at(self, value: float) -> float:
        share = (value - min(self.ticks)) / (max(self.ticks) - min(self.ticks))
        return round(self.start + share * (self.end - self.start), 1)


class Plot(NamedTuple):
    x: Axis
    y: Axis
    points: dict[int, tuple[Interval, Interval]]  # by arm


def plot(analysis: Analysis) -> Plot | None:
    drift = "identity_drift" if "identity_drift" in analysis.estimates else "colour_drift"
    pairs = zip(analysis.estimates[drift], analysis.estimates[analysis.goal], strict=True)
    points = {arm: (x.value, y.value) for arm, (x, y) in enumerate(pairs) if x.value and y.value}
    if not points:
        return None
    across, up = zip(*points.values(), strict=True)
    return Plot(
        _axis(drift, across, _LEFT, _RIGHT), _axis(analysis.goal, up, _BOTTOM, _TOP), points
    )


def _axis(metric: str, intervals: Sequence[Interval], start: float, end: float) -> Axis:
    """Round ticks that take in every interval."""
    values = [value for interval in intervals for value in interval[:3] if value is not None]
    low, high = min(values), max(values)
    span = max(high - low, 0.01)
    power = 10.0 ** math.floor(math.log10(span / 4))
    step = next(power * m for m in (1, 2, 5, 10) if power * m >= span / 4)
    first, last = math.floor(low / step - 0.2), math.ceil(high / step + 0.2)
    label, spec, _ = METRICS[metric]
    scale, unit = (100, "%") if spec.endswith("%") else (1, "")
    ticks = {step * n: f"{step * n * scale:g}{unit}" for n in range(max(first, 0), last + 1)}
    return Axis(label, ticks, start, end)
