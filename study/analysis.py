"""From the jobs' records to each arm's means, and their differences from the baseline."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .folder import Record
from .inference import LEVEL, Array, bootstrap, holm, sign_flip
from .plan import Block

# With fewer start images than this, resampling images says little, so blocks are the units.
FEWEST_IMAGES = 10


class Metric(NamedTuple):
    label: str
    spec: str  # how to print it
    read: Callable[[Record], float | None]


def _score(name: str) -> Callable[[Record], float | None]:
    return lambda record: record.scores[name]


def _share(*verdicts: str) -> Callable[[Record], float]:
    return lambda record: record.scores["verdict"] in verdicts


METRICS = {
    "object_motion": Metric("Object motion", ".2f", _score("object_motion")),
    "camera_motion": Metric("Camera motion", ".2f", _score("camera_motion")),
    "dynamic": Metric("Dynamic Degree", ".0%", _score("dynamic")),
    "frozen": Metric("Frozen", ".0%", _share("frozen")),
    "camera_only": Metric("Camera only", ".0%", _share("camera only")),
    "broken": Metric("Cut or unreliable", ".0%", _share("cut", "unreliable")),
    "subject_consistency": Metric("Subject Consistency", ".3f", _score("subject_consistency")),
    "i2v_subject_consistency": Metric(
        "I2V Subject Consistency", ".3f", _score("i2v_subject_consistency")
    ),
    "temporal_flickering": Metric("Temporal Flickering", ".3f", _score("temporal_flickering")),
    "identity_drift": Metric("Identity drift", ".3f", _score("identity_drift")),
    "colour_drift": Metric("Colour drift", ".1f", _score("colour_drift")),
    "seconds": Metric("Run time (s)", ".2f", lambda record: record.seconds),
}


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    value: Interval
    difference: Interval  # from the baseline
    p: float  # of the difference, adjusted for the number of comparisons

    @property
    def differs(self) -> bool:
        return self.p < LEVEL


@dataclass(frozen=True)
class Analysis:
    arms: list[str]  # the baseline first
    goal: str
    blocks: int  # those done in every arm; no others count
    by_image: bool  # whether a unit is a start image, or a block
    units: dict[str, Array]  # (units, arms) by metric
    estimates: dict[str, list[Estimate]]  # one an arm, by metric
    inert: list[str]  # arms whose every clip is the baseline's


def analyse(blocks: Sequence[Block], records: Mapping[str, Record], goal: str) -> Analysis | None:
    """None until some block is done in every arm."""
    whole = [block for block in blocks if all(records[job.key].scores for job in block)]
    if not whole:
        return None
    # Clips from one start image are alike, so they are not separate evidence about images at large.
    by_image = len({block[0].case.digest for block in whole}) >= FEWEST_IMAGES
    labels = [block[0].case.digest if by_image else block[0].key for block in whole]
    rows = [[records[job.key] for job in block] for block in whole]
    units = {name: _units(name, labels, rows) for name in METRICS}
    units = {name: values for name, values in units.items() if len(values)}

    # The goal decides the recommendation, so its tests are one family and the rest another.
    raw = {name: sign_flip(values[:, 1:] - values[:, :1]) for name, values in units.items()}
    others = [name for name in raw if name != goal]
    adjusted = holm(np.concatenate([raw[name] for name in others])).reshape(len(others), -1)
    p_values = dict(zip(others, adjusted, strict=True)) | {goal: holm(raw[goal])}

    arms = [job.arm.name for job in whole[0]]
    inert = [
        name
        for arm, name in enumerate(arms)
        if arm and all(row[arm].pixels == row[0].pixels for row in rows)
    ]
    estimates = {name: _estimates(values, p_values[name]) for name, values in units.items()}
    return Analysis(arms, goal, len(whole), by_image, units, estimates, inert)


def _units(name: str, labels: Sequence[Hashable], rows: Sequence[Sequence[Record]]) -> Array:
    groups = defaultdict(list)
    for label, row in zip(labels, rows, strict=True):
        values = [METRICS[name].read(record) for record in row]
        times_from_two_machines = name == "seconds" and len({r.server for r in row}) > 1
        if None not in values and not times_from_two_machines:
            groups[label].append(values)
    return np.array([np.array(group, dtype=float).mean(axis=0) for group in groups.values()])


def _estimates(values: Array, p_values: Array) -> list[Estimate]:
    columns = np.hstack([values, values - values[:, :1]])
    bounds = np.stack([columns.mean(axis=0), *bootstrap(columns)], axis=1)
    intervals = [Interval(*column) for column in bounds.tolist()]
    arms = values.shape[1]
    return [
        Estimate(intervals[arm], intervals[arms + arm], p)
        for arm, p in enumerate([1.0, *p_values.tolist()])
    ]
