"""Each arm's mean of each metric, and its paired difference from the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..motion.target import has_valid_scores
from .asks import Ask
from .results import ResultTable, Take
from .statistics import SIGNIFICANCE_LEVEL, Array, bootstrap, holm, sign_flip

# Clips from one start image are correlated, so the statistical unit is the image. With fewer images
# than this there are too few to resample, and the unit is the block.
MIN_IMAGES = 10
_MAX_PLAIN_SECONDS = 99.5  # a longer time is printed in minutes

# Each metric's label and format, in the report's three tables.
MOTION = {
    "object_motion": ("Object motion", ".2f"),
    "camera_motion": ("Camera motion", ".2f"),
    "usable": ("Usable", ".0%"),
    "hits": ("Hits", ".0%"),
    "dynamic": ("Dynamic Degree", ".0%"),
}
FAULTS = {
    "frozen": ("Frozen", ".0%"),
    "camera_only": ("Camera only", ".0%"),
    "starts_late": ("Starts late", ".0%"),
    "stalls": ("Stalls", ".0%"),
    "broken": ("Cut or unreliable", ".0%"),
    "failed": ("Failed jobs", ".0%"),
}
FIDELITY = {
    "subject_consistency": ("Subject Consistency", ".3f"),
    "i2v_subject_consistency": ("I2V Subject Consistency", ".3f"),
    "motion_smoothness": ("Motion Smoothness", ".3f"),
    "temporal_flickering": ("Temporal Flickering", ".3f"),
    "identity_drift": ("Identity drift", ".3f"),
    "colour_drift": ("Colour drift", ".1f"),
    "seconds": ("Run time (s)", ".2f"),
}
METRICS = MOTION | FAULTS | FIDELITY


def _take_metrics(take: Take, ask: Ask) -> dict[str, Any]:
    """A take's value of each metric that it has."""
    if not take.scores:
        return {"failed": True} if take.error else {}
    verdict = take.scores["verdict"]
    fault = verdict.replace(" ", "_") if has_valid_scores(verdict) else "broken"
    others = {"usable": take.scores["passed"], "hits": take.hits(ask), "seconds": take.seconds}
    return take.scores | {name: name == fault for name in FAULTS} | others


class Interval(NamedTuple):
    """A mean over `clips`, with its 95% confidence interval."""

    mean: float
    low: float | None  # None if there is only one unit
    high: float | None
    clips: int


@dataclass(frozen=True)
class ArmEstimate:
    """One metric of one arm."""

    value: Interval | None
    difference: Interval | None  # from the baseline, over the blocks that both have
    p: float  # of the difference, after Holm's adjustment

    @property
    def is_significant(self) -> bool:
        return self.p < SIGNIFICANCE_LEVEL

    @property
    def change(self) -> float:
        return self.difference.mean if self.difference else 0.0


@dataclass(frozen=True)
class Analysis:
    table: ResultTable
    goal: str  # the metric that decides the recommendation
    by_image: bool  # whether the statistical unit is the start image, rather than the block
    units: int  # the most that any arm shares with the baseline
    changes: dict[str, Array]  # (rows, arms) by metric, from the baseline; NaN where there is none
    estimates: dict[str, list[ArmEstimate]]  # by metric, then by arm

    def mean(self, metric: str, arm: int) -> float | None:
        """None if no take of the arm has that metric."""
        value = self.estimates[metric][arm].value if metric in self.estimates else None
        return value.mean if value else None

    def tally(self, arm: int) -> dict[str, Any]:
        """An arm's counts, as summary.json has them."""
        takes, ask = self.table.scored(arm), self.table.arms[arm].ask
        usable, seconds = self.mean("usable", arm), self.mean("seconds", arm)
        return {
            "takes": len(takes),
            "usable": sum(take.scores["passed"] for take in takes),
            "failed": sum(bool(row.takes[arm].error) for row in self.table.rows),
            "seconds_a_usable_take": seconds / usable if usable and seconds is not None else None,
            "hits": sum(bool(take.hits(ask)) for take in takes) if ask and takes else None,
        }

    def describe_arm(self, arm: int, metrics: Sequence[str] | None = None) -> str:
        """Its tally, then its means of `metrics`, by default of the goal."""
        takes, usable, failed, seconds, hits = self.tally(arm).values()
        parts = [
            f"{usable} of {takes} takes usable ({usable / takes:.0%})" if takes else "no takes yet"
        ]
        if seconds is not None:
            parts.append(f"{_format_duration(seconds)} for each usable take")
        if hits is not None:
            parts.append(f"{hits} of {takes} hit the asked motion")
        if failed:
            parts.append(f"{failed} {'job' if failed == 1 else 'jobs'} failed")
        for name in [self.goal] if metrics is None else metrics:
            if name not in ("usable", "hits") and (mean := self.mean(name, arm)) is not None:
                label, spec = METRICS[name]
                parts.append(f"{label.lower()} {mean:{spec}}")
        return ", ".join(parts)


def analyse(table: ResultTable, goal: str) -> Analysis:
    scored = [row for row in table.rows if any(take.scores for take in row.takes)]
    by_image = len({row.digest for row in scored}) >= MIN_IMAGES
    labels = [row.digest if by_image else str(row.number) for row in table.rows]
    unit_of_row = np.unique(labels, return_inverse=True)[1].tolist()

    values, changes = {}, {}
    for name, (own, baseline) in zip(METRICS, _paired_values(table), strict=True):
        if name == goal or not np.isnan(own).all():
            values[name], changes[name] = own, own - baseline

    # Each (metric, arm) is one column, so that all are resampled in one pass.
    arms = len(table.arms)
    means = _intervals(*_sum_by_unit(np.hstack([*values.values()]), unit_of_row))
    sums, counts = _sum_by_unit(np.hstack([*changes.values()]), unit_of_row)
    p_values = sign_flip(sums).reshape(-1, arms)
    compared = counts.any(axis=0).reshape(-1, arms) & (np.arange(arms) > 0)
    # The goal decides the recommendation, so its tests are one Holm family and the rest another.
    is_goal = np.array([[name == goal] for name in values])
    for family in (compared & is_goal, compared & ~is_goal):
        p_values[family] = holm(p_values[family])

    flat = list(map(ArmEstimate, means, _intervals(sums, counts), p_values.ravel().tolist()))
    estimates = {name: flat[n * arms : (n + 1) * arms] for n, name in enumerate(values)}
    _, pairs = _sum_by_unit(changes[goal][:, 1:], unit_of_row)
    units = int((pairs > 0).sum(axis=0).max())
    return Analysis(table, goal, by_image, units, changes, estimates)


def _sum_by_unit(values: Array, unit_of_row: list[int]) -> tuple[Array, Array]:
    """(rows, columns) to each unit's sums and its counts of values, both (units, columns)."""
    sums, counts = np.zeros((2, max(unit_of_row) + 1, values.shape[1]))
    np.add.at(sums, unit_of_row, np.nan_to_num(values))
    np.add.at(counts, unit_of_row, ~np.isnan(values))
    return sums, counts


def _paired_values(table: ResultTable) -> Array:
    """Each take's values and the baseline's to compare them with, as (metrics, 2, rows, arms)."""
    values = np.empty((len(METRICS), 2, len(table.rows), len(table.arms)))
    for row, block in enumerate(table.rows):
        baseline = block.takes[0]
        for column, (take, arm) in enumerate(zip(block.takes, table.arms, strict=True)):
            own = _take_metrics(take, arm.ask)
            # A baseline that asks for nothing shows how often the arm's ask is hit by chance.
            other = _take_metrics(baseline, table.arms[0].ask or arm.ask)
            if take.server != baseline.server:
                other["seconds"] = None  # run times compare only on one server
            values[:, :, row, column] = [(own.get(name), other.get(name)) for name in METRICS]
    return values


def _intervals(sums: Array, counts: Array) -> list[Interval | None]:
    totals, clips = sums.sum(axis=0).tolist(), counts.sum(axis=0).astype(int).tolist()
    bounds = [
        [None if np.isnan(b) else b for b in pair] for pair in bootstrap(sums, counts).tolist()
    ]
    return [
        Interval(total / n, low, high, n) if n else None
        for total, (low, high), n in zip(totals, bounds, clips, strict=True)
    ]


def _format_duration(seconds: float) -> str:
    if seconds < _MAX_PLAIN_SECONDS:
        return f"{seconds:.2g} s"
    return "{} min {} s".format(*divmod(round(seconds), 60))
