"""Motion against fidelity, as inline SVG."""

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from .analysis import METRICS, Analysis, Interval

_WIDTH, _HEIGHT = 640, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 620, 16, 326


class _Axis(NamedTuple):
    ticks: list[float]
    start: float
    end: float

    def at(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def _axis(intervals: Sequence[Interval], start: float, end: float) -> _Axis:
    """Round ticks that take in every interval."""
    low, high = min(i.low for i in intervals), max(i.high for i in intervals)
    span = max(high - low, 0.01)
    power = 10.0 ** math.floor(math.log10(span / 5))
    step = next(power * m for m in (1, 2, 5, 10) if power * m >= span / 5)
    first, last = math.floor(low / step - 0.2), math.ceil(high / step + 0.2)
    return _Axis([step * n for n in range(max(first, 0), last + 1)], start, end)


def plot(analysis: Analysis, recommended: str | None) -> str:
    drift = "identity_drift" if "identity_drift" in analysis.estimates else "colour_drift"
    across, up = ([e.value for e in analysis.estimates[name]] for name in (drift, analysis.goal))
    x, y = _axis(across, _LEFT, _RIGHT), _axis(up, _BOTTOM, _TOP)
    x_label, y_label = METRICS[drift].label, METRICS[analysis.goal].label
    scale, unit = (100, "%") if METRICS[analysis.goal].spec.endswith("%") else (1, "")

    parts = [
        f'<path class="grid" d="M{x.at(tick)} {_TOP}V{_BOTTOM}"/>'
        f'<text x="{x.at(tick)}" y="{_BOTTOM + 18}">{tick:g}</text>'
        for tick in x.ticks
    ]
    parts += [
        f'<path class="grid" d="M{_LEFT} {y.at(tick)}H{_RIGHT}"/>'
        f'<text x="{_LEFT - 20}" y="{y.at(tick) + 4}">{tick * scale:g}{unit}</text>'
        for tick in y.ticks
    ]
    parts.append(
        f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 10}">'
        f"{x_label}: less is more faithful</text>"
        f'<text transform="translate(14 {(_TOP + _BOTTOM) / 2}) rotate(-90)">{y_label}</text>'
    )
    points = list(zip(analysis.arms, across, up, strict=True))
    parts += [
        f'<path class="bars" d="M{x.at(a.low)} {y.at(u.mean)}H{x.at(a.high)}'
        f'M{x.at(a.mean)} {y.at(u.low)}V{y.at(u.high)}"/>'
        for _, a, u in points
    ]
    for arm, (name, a, u) in enumerate(points):
        kind = "recommended" if name == recommended else "baseline" if arm == 0 else ""
        parts.append(
            f'<g class="arm {kind}" transform="translate({x.at(a.mean)} {y.at(u.mean)})">'
            f'<title>{escape(name)}</title><circle r="10"/><text y="4">{arm + 1}</text></g>'
        )
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="{y_label} against {x_label}">{"".join(parts)}</svg>'
    )
