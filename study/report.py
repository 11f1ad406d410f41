"""report.html: one page that needs only the clips and images beside it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .advice import Advice
from .analysis import FAULTS, FIDELITY, METRICS, MIN_IMAGES, MOTION, Analysis, Interval
from .asks import is_hit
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


class _Measure(NamedTuple):
    """An option of the page's "Help means" menu, by which cases are sorted."""

    label: str
    digits: int = 0  # decimals shown; a change that rounds to 0 neither helps nor harms
    sign: int = 1  # -1 if less is better


_MEASURES = {
    "object_motion": _Measure("more object motion", 1),
    "usable": _Measure("a usable take"),
    "hits": _Measure("a hit"),
    "camera_motion": _Measure("more camera motion", 1),
    "dynamic": _Measure("a dynamic take"),
    "motion_smoothness": _Measure("smoother motion", 3),
    "identity_drift": _Measure("less identity drift", 2, -1),
    "colour_drift": _Measure("less colour drift", 1, -1),
}


def write_report(
    folder: StudyFolder,
    title: str,
    manifest: Manifest,
    analysis: Analysis,
    advice: Advice,
    bug_report: str,
) -> None:
    write_page(
        folder.root / "report.html",
        "study",
        title,
        _page_data(folder, analysis, advice),
        manifest=manifest,
        analysis=analysis,
        advice=advice,
        bug_report=bug_report,
        notes=_notes(folder, manifest, analysis),
        motion=MOTION,
        faults=FAULTS,
        fidelity=FIDELITY,
        plot=_plot(analysis),
    )


def _notes(folder: StudyFolder, manifest: Manifest, analysis: Analysis) -> list[str]:
    records, notes = analysis.table.records(), []
    if unfinished := sum(not record.scores for record in records):
        failed = sum(bool(record.error) for record in records)
        notes.append(
            f"Unfinished: {unfinished} of {len(records)} jobs ({failed} failed). "
            "Repeat the command that asked for them."
        )
    if len({tuple(done) for done in np.isnan(analysis.values["object_motion"]).T}) > 1:
        notes.append(
            "The arms don't all have the same cases. A share or a mean is over all of an arm's "
            f"takes, and a change is over the cases that it shares with {analysis.names[0]}."
        )
    if unlisted := len(folder.job_keys() - {k for b in manifest.blocks for k in b.jobs.values()}):
        notes.append(
            f"{unlisted} more jobs here are from commands that were not recorded. "
            "Repeat such a command to bring its takes back; none is run again."
        )
    if len(versions := dict.fromkeys(command["version"] for command in manifest.commands)) > 1:
        notes.append(
            f"Its takes may be from any of these versions of Unfreeze: {', '.join(versions)}."
        )
    if not analysis.by_image:
        notes.append(
            f"With fewer than {MIN_IMAGES} start images, the result holds for these images only."
        )
    if "seconds" not in analysis.estimates:
        notes.append(
            "No run times: each arm's first job on a server, which loads models, has none."
        )
    return notes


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
    label, spec, _ = METRICS[metric]
    scale, unit = (100, "%") if spec.endswith("%") else (1, "")
    ticks = {step * n: f"{step * n * scale:g}{unit}" for n in range(first, last + 1)}
    return _PlotAxis(label, ticks, start, end)


def _page_data(folder: StudyFolder, analysis: Analysis, advice: Advice) -> dict[str, Any]:
    """The JSON that study.js reads. What the page calls a case is one block."""
    names, goal = analysis.names, analysis.estimates[analysis.goal]
    leader = max(range(1, len(names)), key=lambda arm: goal[arm].change)
    measures = [name for name in _MEASURES if name in analysis.changes]
    return {
        "arms": names,
        "initialArm": (advice.recommended and names.index(advice.recommended)) or leader,
        "goal": analysis.goal,
        "measures": [{"name": name, **_MEASURES[name]._asdict()} for name in measures],
        "cases": [
            {
                "number": row.number,
                "image": row.image,
                "digest": row.digest if folder.start_image(row.digest).exists() else "",
                "prompt": row.prompt or "",
                "takes": list(map(_take_data, row.takes, analysis.table.arms)),
                "gains": {
                    name: [
                        None if np.isnan(change) else round(change * _MEASURES[name].sign, 4)
                        for change in analysis.changes[name][index].tolist()
                    ]
                    for name in measures
                },
            }
            for index, row in enumerate(analysis.table.rows)
        ],
    }


def _take_data(take: Take | None, arm: StoredArm) -> dict[str, Any] | None:
    if take is None:
        return None
    seed, scores = str(take.seed), take.record.scores  # JavaScript numbers can't hold 64 bits
    if not scores:
        text = take.record.error or "Not run yet"
        return {"seed": seed, "verdict": take.record.status, "text": text}
    text = "object {object_motion:.1f}, camera {camera_motion:.1f}".format(**scores)
    if arm.ask:
        text += ": a hit" if is_hit(arm.ask, scores) else ": a miss"
    return {
        "seed": seed,
        "key": take.key,
        "verdict": scores["verdict"],
        "usable": scores["passed"],
        "reason": scores["reason"],
        "text": text,
    }
