"""report.html: one page that needs only the clips and images beside it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .advice import Advice
from .analysis import FAULTS, FIDELITY, METRICS, MIN_IMAGES, MOTION, Analysis, Interval
from .folder import StudyFolder
from .manifest import Manifest, StoredArm
from .page import write_page
from .results import Take

_PLOT_LEFT, _PLOT_RIGHT, _PLOT_TOP, _PLOT_BOTTOM = 56, 344, 12, 236  # in the SVG's view box
_PLOT_STEPS = 4  # about this many gaps between an axis's ticks
_PLOT_MARGIN = 0.2  # at least this share of a gap lies beyond the data
_MIN_PLOT_SPAN = 0.01  # in the metric's units


class _PlotAxis(NamedTuple):
    label: str
    ticks: dict[float, str]  # each tick's value and text
    start: float  # in the SVG's view box
    end: float

    def position(self, value: float) -> float:
        share = (value - min(self.ticks)) / (max(self.ticks) - min(self.ticks))
        return round(self.start + share * (self.end - self.start), 1)


# The page's "Help means" menu: each metric's label, its decimals, and -1 if less is better. A
# change that rounds to 0 neither helps nor harms.
_MEASURES = {
    "object_motion": ("more object motion", 1, 1),
    "usable": ("a usable take", 0, 1),
    "hits": ("a hit", 0, 1),
    "camera_motion": ("more camera motion", 1, 1),
    "dynamic": ("a dynamic take", 0, 1),
    "motion_smoothness": ("smoother motion", 3, 1),
    "identity_drift": ("less identity drift", 2, -1),
    "colour_drift": ("less colour drift", 1, -1),
}


def write_report(
    folder: StudyFolder,
    title: str,
    manifest: Manifest,
    analysis: Analysis,
    advice: Advice,
    bug_report: str,
) -> None:
    is_unequal = (len({bool(take.scores) for take in row.takes}) > 1 for row in analysis.table.rows)
    write_page(
        folder.root / "report.html",
        "study",
        title,
        _page_data(folder, analysis, advice),
        names=analysis.table.names,
        manifest=manifest,
        analysis=analysis,
        advice=advice,
        bug_report=bug_report,
        has_unequal_cases=any(is_unequal),
        min_images=MIN_IMAGES,
        motion=MOTION,
        faults=FAULTS,
        fidelity=FIDELITY,
        plot=_plot(analysis),
    )


def _plot(analysis: Analysis) -> dict[str, Any] | None:
    """The axes and each arm's point, for the scatter plot of the goal against drift."""
    drift = "identity_drift" if "identity_drift" in analysis.estimates else "colour_drift"
    pairs = zip(analysis.estimates[drift], analysis.estimates[analysis.goal], strict=True)
    points = {arm: (x.value, y.value) for arm, (x, y) in enumerate(pairs) if x.value and y.value}
    if not points:
        return None
    xs, ys = zip(*points.values(), strict=True)
    return {
        "x": _plot_axis(drift, xs, _PLOT_LEFT, _PLOT_RIGHT),
        "y": _plot_axis(analysis.goal, ys, _PLOT_BOTTOM, _PLOT_TOP),
        "points": points,
    }


def _plot_axis(metric: str, intervals: Sequence[Interval], start: float, end: float) -> _PlotAxis:
    """An axis that covers every interval, with ticks at 1, 2 or 5 times a power of ten."""
    values = [v for mean, low, high, _ in intervals for v in (mean, low, high) if v is not None]
    min_step = max(max(values) - min(values), _MIN_PLOT_SPAN) / _PLOT_STEPS
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(power * m for m in (1, 2, 5, 10) if power * m >= min_step)
    first = max(math.floor(min(values) / step - _PLOT_MARGIN), 0)
    last = math.ceil(max(values) / step + _PLOT_MARGIN)
    label, spec = METRICS[metric]
    scale, unit = (100, "%") if spec.endswith("%") else (1, "")
    ticks = {step * n: f"{step * n * scale:g}{unit}" for n in range(first, last + 1)}
    return _PlotAxis(label, ticks, start, end)


def _page_data(folder: StudyFolder, analysis: Analysis, advice: Advice) -> dict[str, Any]:
    """The JSON that study.js reads. What the page calls a case is one block."""
    names, goal = analysis.table.names, analysis.estimates[analysis.goal]
    leader = max(range(1, len(names)), key=lambda arm: goal[arm].change)
    measures = {name: measure for name, measure in _MEASURES.items() if name in analysis.changes}
    return {
        "arms": names,
        "initialArm": (advice.recommended and names.index(advice.recommended)) or leader,
        "goal": analysis.goal,
        "measures": measures,
        "cases": [
            {
                "number": row.number,
                "image": row.image,
                "digest": row.digest if folder.start_image(row.digest).exists() else "",
                "prompt": row.prompt or "",
                "takes": list(map(_take_data, row.takes, analysis.table.arms)),
                "gains": {
                    name: [
                        None if np.isnan(change) else round(change * sign, 4)
                        for change in analysis.changes[name][index].tolist()
                    ]
                    for name, (_, _, sign) in measures.items()
                },
            }
            for index, row in enumerate(analysis.table.rows)
        ],
    }


def _take_data(take: Take, arm: StoredArm) -> dict[str, Any] | None:
    if not take.key:
        return None
    seed, scores = str(take.seed), take.scores  # JavaScript numbers can't hold 64 bits
    if not scores:
        text = take.error or "Not run yet"
        return {"seed": seed, "verdict": take.status, "text": text}
    text = "object {object_motion:.1f}, camera {camera_motion:.1f}".format(**scores)
    if arm.ask:
        text += ": a hit" if take.hits(arm.ask) else ": a miss"
    return {
        "seed": seed,
        "key": take.key,
        "verdict": scores["verdict"],
        "usable": scores["passed"],
        "reason": scores["reason"],
        "text": text,
    }
