"""Each arm's mean of each metric, and its paired difference from the baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .asks import Ask, is_hit
from .folder import JobRecord
from .results import ResultTable, Take
from .statistics import SIGNIFICANCE_LEVEL, Array, bootstrap, holm, sign_flip

# Clips from one start image are correlated, so the statistical unit is the image. With fewer images
# than this there are too few to resample, and the unit is the block.
MIN_IMAGES = 10
_MAX_PLAIN_SECONDS = 99.5  # a longer time is printed in minutes

ReadMetric = Callable[[JobRecord, Ask], float | None]  # None if the take has no such value


class Metric(NamedTuple):
    label: str
    spec: str  # a format specification
    read: ReadMetric


def _score(name: str) -> ReadMetric:
    return lambda record, _: record.scores.get(name)


def _verdict_in(*verdicts: str) -> ReadMetric:
    return lambda record, _: record.scores["verdict"] in verdicts if record.scores else None


def _hit(record: JobRecord, ask: Ask) -> float | None:
    return is_hit(ask, record.scores) if ask and record.scores else None


def _failed(record: JobRecord, _: Ask) -> float | None:
    return bool(record.error) if record.error or record.scores else None


MOTION = {
    "object_motion": Metric("Object motion", ".2f", _score("object_motion")),
    "camera_motion": Metric("Camera motion", ".2f", _score("camera_motion")),
    "usable": Metric("Usable", ".0%", _score("passed")),
    "hits": Metric("Hits", ".0%", _hit),
    "dynamic": Metric("Dynamic Degree", ".0%", _score("dynamic")),
}
FAULTS = {
    "frozen": Metric("Frozen", ".0%", _verdict_in("frozen")),
    "camera_only": Metric("Camera only", ".0%", _verdict_in("camera only")),
    "starts_late": Metric("Starts late", ".0%", _verdict_in("starts late")),
    "stalls": Metric("Stalls", ".0%", _verdict_in("stalls")),
    "broken": Metric("Cut or unreliable", ".0%", _verdict_in("cut", "unreliable")),
    "failed": Metric("Failed jobs", ".0%", _failed),
}
FIDELITY = {
    "subject_consistency": Metric("Subject Consistency", ".3f", _score("subject_consistency")),
    "i2v_subject_consistency": Metric(
        "I2V Subject Consistency", ".3f", _score("i2v_subject_consistency")
    ),
    "motion_smoothness": Metric("Motion Smoothness", ".3f", _score("motion_smoothness")),
    "temporal_flickering": Metric("Temporal Flickering", ".3f", _score("temporal_flickering")),
    "identity_drift": Metric("Identity drift", ".3f", _score("identity_drift")),
    "colour_drift": Metric("Colour drift", ".1f", _score("colour_drift")),
    "seconds": Metric("Run time (s)", ".2f", lambda r, _: r.seconds if r.scores else None),
}
METRICS = MOTION | FAULTS | FIDELITY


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
class Tally:
    """One arm's counts. The fields are keys of summary.json."""

    takes: int
    usable: int  # takes that pass the gate
    failed: int  # jobs that gave no clip to score
    seconds_a_usable_take: float | None  # the mean run time over the usable share
    hits: int | None  # None if the arm asks for no intensity

    def describe(self) -> str:
        parts = ["no takes yet"]
        if self.takes:
            parts = [f"{self.usable} of {self.takes} takes usable ({self.usable / self.takes:.0%})"]
        if self.seconds_a_usable_take is not None:
            parts.append(f"{_format_duration(self.seconds_a_usable_take)} for each usable take")
        if self.hits is not None:
            parts.append(f"{self.hits} of {self.takes} hit the asked motion")
        if self.failed:
            parts.append(f"{self.failed} {'job' if self.failed == 1 else 'jobs'} failed")
        return ", ".join(parts)


@dataclass(frozen=True)
class Analysis:
    table: ResultTable
    goal: str  # the metric that decides the recommendation
    by_image: bool  # whether the statistical unit is the start image, rather than the block
    unit_of_row: list[int]
    values: dict[str, Array]  # (rows, arms) by metric; NaN where there is none
    changes: dict[str, Array]  # the same, minus the baseline's value
    estimates: dict[str, list[ArmEstimate]]  # by metric, then by arm

    @property
    def names(self) -> list[str]:
        return [arm.name for arm in self.table.arms]

    def mean(self, metric: str, arm: int) -> float | None:
        """None if no take of the arm has that metric."""
        value = self.estimates[metric][arm].value if metric in self.estimates else None
        return value.mean if value else None

    def tally(self, arm: int) -> Tally:
        records = self.table.records(arm)
        takes = sum(bool(record.scores) for record in records)
        usable, seconds, hits = (self.mean(name, arm) for name in ("usable", "seconds", "hits"))
        return Tally(
            takes=takes,
            usable=round((usable or 0) * takes),
            failed=sum(bool(record.error) for record in records),
            seconds_a_usable_take=seconds / usable if usable and seconds is not None else None,
            hits=None if hits is None else round(hits * takes),
        )

    def describe_means(self, arm: int, metrics: Sequence[str]) -> list[str]:
        """A phrase such as "object motion 5.20" for each of `metrics` that the arm has."""
        return [
            f"{METRICS[name].label.lower()} {mean:{METRICS[name].spec}}"
            for name in metrics
            if (mean := self.mean(name, arm)) is not None
        ]

    def describe_arm(self, arm: int) -> str:
        """Its tally, then its mean of the goal unless the tally has that."""
        goal = [] if self.goal in ("usable", "hits") else [self.goal]
        return ", ".join([self.tally(arm).describe(), *self.describe_means(arm, goal)])


def analyse(table: ResultTable, goal: str) -> Analysis:
    scored = [row for row in table.rows if any(t and t.record.scores for t in row.takes)]
    by_image = len({row.digest for row in scored}) >= MIN_IMAGES
    labels = [row.digest if by_image else str(row.number) for row in table.rows]
    unit_of_row = np.unique(labels, return_inverse=True)[1].tolist()

    values, changes = {}, {}
    for name in METRICS:
        own, baseline = _paired_values(table, name)
        if name == goal or not np.isnan(own).all():
            values[name], changes[name] = own, own - baseline

    # Each (metric, arm) is one column, so that all are resampled in one pass.
    arms = len(table.arms)
    means = _intervals(*sum_by_unit(np.hstack([*values.values()]), unit_of_row))
    sums, counts = sum_by_unit(np.hstack([*changes.values()]), unit_of_row)
    p_values = sign_flip(sums).reshape(-1, arms)
    compared = counts.any(axis=0).reshape(-1, arms) & (np.arange(arms) > 0)
    # The goal decides the recommendation, so its tests are one Holm family and the rest another.
    is_goal = np.array([[name == goal] for name in values])
    for family in (compared & is_goal, compared & ~is_goal):
        p_values[family] = holm(p_values[family])

    flat = list(map(ArmEstimate, means, _intervals(sums, counts), p_values.ravel().tolist()))
    estimates = {name: flat[n * arms : (n + 1) * arms] for n, name in enumerate(values)}
    return Analysis(table, goal, by_image, unit_of_row, values, changes, estimates)


def sum_by_unit(values: Array, unit_of_row: list[int]) -> tuple[Array, Array]:
    """(rows, columns) to each unit's sums and its counts of values, both (units, columns)."""
    sums, counts = np.zeros((2, max(unit_of_row) + 1, values.shape[1]))
    np.add.at(sums, unit_of_row, np.nan_to_num(values))
    np.add.at(counts, unit_of_row, ~np.isnan(values))
    return sums, counts


def _paired_values(table: ResultTable, metric: str) -> tuple[Array, Array]:
    """Each take's value and the baseline's value to compare it with, both (rows, arms)."""
    read = METRICS[metric].read

    def pair(take: Take | None, baseline: Take | None, ask: Ask) -> list[float | None]:
        if metric == "seconds" and take and baseline:  # comparable only on one server
            baseline = baseline if baseline.record.server == take.record.server else None
        # A baseline that asks for nothing shows how often the arm's ask is hit by chance.
        reference = read(baseline.record, table.arms[0].ask or ask) if baseline else None
        return [read(take.record, ask) if take else None, reference]

    pairs = [
        [pair(take, row.takes[0], arm.ask) for take, arm in zip(row.takes, table.arms, strict=True)]
        for row in table.rows
    ]
    own, baseline = np.moveaxis(np.array(pairs, dtype=float), -1, 0)
    return own, baseline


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
