"""Each arm's means over all its takes, and its differences from the baseline where they pair."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .asks import Ask, is_hit
from .folder import Record
from .inference import LEVEL, Array, bootstrap, holm, sign_flip
from .results import Results, Take

# With fewer start images than this, resampling images says little, so blocks are the units.
FEWEST_IMAGES = 10

Reader = Callable[[Record, Ask], float | None]


class Metric(NamedTuple):
    label: str
    spec: str  # how to print it
    read: Reader  # None where a take has no such figure


def _score(name: str) -> Reader:
    return lambda record, _: record.scores.get(name)


def _share(*verdicts: str) -> Reader:
    return lambda record, _: record.scores["verdict"] in verdicts if record.scores else None


def _hit(record: Record, ask: Ask) -> float | None:
    return is_hit(ask, record.scores) if ask and record.scores else None


def _failed(record: Record, _: Ask) -> float | None:
    return bool(record.error) if record.error or record.scores else None


MOTION = {
    "object_motion": Metric("Object motion", ".2f", _score("object_motion")),
    "camera_motion": Metric("Camera motion", ".2f", _score("camera_motion")),
    "usable": Metric("Usable", ".0%", _score("passed")),
    "hits": Metric("Hits", ".0%", _hit),
    "dynamic": Metric("Dynamic Degree", ".0%", _score("dynamic")),
}
FAULTS = {
    "frozen": Metric("Frozen", ".0%", _share("frozen")),
    "camera_only": Metric("Camera only", ".0%", _share("camera only")),
    "starts_late": Metric("Starts late", ".0%", _share("starts late")),
    "stalls": Metric("Stalls", ".0%", _share("stalls")),
    "broken": Metric("Cut or unreliable", ".0%", _share("cut", "unreliable")),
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
    mean: float
    low: float | None  # None if there is only one unit
    high: float | None
    clips: int


@dataclass(frozen=True)
class Estimate:
    value: Interval | None
    difference: Interval | None  # from the baseline, over the blocks that both have
    p: float  # of the difference, adjusted for the number of comparisons

    @property
    def differs(self) -> bool:
        return self.p < LEVEL

    @property
    def change(self) -> float:
        return self.difference.mean if self.difference else 0.0


@dataclass(frozen=True)
class Analysis:
    results: Results
    goal: str
    by_image: bool  # whether a unit is a start image, or a block
    unit_of: list[int]  # each row's
    values: dict[str, Array]  # (rows, arms) by metric; NaN where there is none
    changes: dict[str, Array]  # the same, less the baseline's
    estimates: dict[str, list[Estimate]]  # one an arm, by metric

    def mean(self, metric: str, arm: int) -> float | None:
        """None if no take of the arm has that figure."""
        value = self.estimates[metric][arm].value if metric in self.estimates else None
        return value.mean if value else None

    def figure(self, metric: str, arm: int) -> str | None:
        """Such as "object motion 5.20"."""
        (label, spec, _), mean = METRICS[metric], self.mean(metric, arm)
        return None if mean is None else f"{label.lower()} {mean:{spec}}"

    @property
    def names(self) -> list[str]:
        return [arm.name for arm in self.results.arms]


def analyse(results: Results, goal: str) -> Analysis:
    done = [row for row in results.rows if any(t and t.record.scores for t in row.takes)]
    # Clips from one start image are alike, so they are not separate evidence about images at large.
    by_image = len({row.digest for row in done}) >= FEWEST_IMAGES
    labels = [row.digest if by_image else str(row.number) for row in results.rows]
    unit_of = np.unique(labels, return_inverse=True)[1].tolist()

    values, changes = {}, {}
    for name in METRICS:
        own, baseline = _read(results, name)
        if name == goal or not np.isnan(own).all():
            values[name], changes[name] = own, own - baseline

    arms = len(results.arms)
    sums, counts = by_unit(np.hstack([*values.values(), *changes.values()]), unit_of)
    intervals = _intervals(sums, counts)
    half = len(intervals) // 2
    p_values = sign_flip(sums[:, half:]).reshape(-1, arms)
    compared = counts[:, half:].any(axis=0).reshape(-1, arms) & (np.arange(arms) > 0)
    # The goal decides the recommendation, so its tests are one family and the rest another.
    is_goal = np.array([[name == goal] for name in values])
    for family in (compared & is_goal, compared & ~is_goal):
        p_values[family] = holm(p_values[family])

    flat = list(map(Estimate, intervals[:half], intervals[half:], p_values.ravel().tolist()))
    estimates = {name: flat[n * arms : (n + 1) * arms] for n, name in enumerate(values)}
    return Analysis(results, goal, by_image, unit_of, values, changes, estimates)


def by_unit(table: Array, unit_of: list[int]) -> tuple[Array, Array]:
    """Each unit's sums of the columns, and how many clips are in each."""
    sums, counts = np.zeros((2, max(unit_of) + 1, table.shape[1]))
    np.add.at(sums, unit_of, np.nan_to_num(table))
    np.add.at(counts, unit_of, ~np.isnan(table))
    return sums, counts


def _read(results: Results, metric: str) -> tuple[Array, Array]:
    """Each take's figure, and the baseline's that it is compared with."""

    def pair(take: Take | None, baseline: Take | None, ask: Ask) -> list[float | None]:
        read = METRICS[metric].read
        if take and baseline and metric == "seconds":
            baseline = baseline if baseline.record.server == take.record.server else None
        # A baseline that asks for nothing shows how often the arm's ask is hit by chance.
        against = read(baseline.record, results.arms[0].ask or ask) if baseline else None
        return [read(take.record, ask) if take else None, against]

    table = [
        [
            pair(take, row.takes[0], arm.ask)
            for take, arm in zip(row.takes, results.arms, strict=True)
        ]
        for row in results.rows
    ]
    own, baseline = np.moveaxis(np.array(table, dtype=float), -1, 0)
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
