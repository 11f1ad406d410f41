"""MotionStone's protocol (supplement, Table 5): sweep one intensity while holding the other."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr
from tqdm import tqdm

from ...miniature.network import PROMPTS
from ..printing import AXES, print_table
from .arms import ArmFunction, Trial

SWEPT = range(1, 11)
HELD = (2, 6, 10)


@dataclass(frozen=True)
class Sweep:
    """Ten clips of one start image and seed, which differ only in the swept intensity."""

    held: int
    trials: tuple[Trial, ...]


@dataclass(frozen=True)
class SweepScores:
    m_srcc: float  # Spearman's correlation of asked and measured, averaged over the sweeps
    error: float  # motion strength error: the mean squared difference, in points
    crosstalk: float  # the range of the held axis's score in a sweep, averaged over the sweeps
    crosstalk_by_held: dict[int, float]  # the same for the mean sweep at each held intensity
    response: list[float]  # the mean score at each asked intensity
    passes: float  # of the model, per clip

    @property
    def mses(self) -> float:
        """1 minus the error over its worst value, 9 squared. The paper gives no formula."""
        return 1 - self.error / (SWEPT[-1] - SWEPT[0]) ** 2


def _sweeps(scenes: Iterable[int], axis: str) -> Iterator[Sweep]:
    """Any 18 consecutive scenes pair each prompt with each held intensity."""
    for scene in scenes:
        held = HELD[(scene + scene // len(PROMPTS)) % len(HELD)]
        seed = 2 * scene + AXES.index(axis)
        asks = [(level, held) if axis == "object" else (held, level) for level in SWEPT]
        yield Sweep(held, tuple(Trial(scene, seed, asked) for asked in asks))


def score_sweeps(arm: ArmFunction, scenes: Iterable[int], axis: str) -> SweepScores:
    """Sweep `axis` once in each scene."""
    sweeps = list(_sweeps(scenes, axis))
    outcomes = [[arm(t)[:3] for t in sweep.trials] for sweep in tqdm(sweeps, axis, leave=False)]
    objects, cameras, passes = np.moveaxis(np.array(outcomes, float), -1, 0)  # (sweeps, levels)
    swept, other = (objects, cameras) if axis == "object" else (cameras, objects)
    held = np.array([sweep.held for sweep in sweeps])
    # A constant row has no defined correlation, and counts as none.
    correlations = [spearmanr(SWEPT, row).statistic if np.ptp(row) else 0.0 for row in swept]
    return SweepScores(
        m_srcc=float(np.mean(correlations)),
        error=float(np.mean((swept - SWEPT) ** 2)),
        crosstalk=float(np.ptp(other, axis=1).mean()),
        crosstalk_by_held={int(h): np.ptp(other[held == h].mean(0)) for h in np.unique(held)},
        response=swept.mean(0).tolist(),
        passes=float(passes.mean()),
    )


def report_sweeps(arms: Mapping[str, ArmFunction], scenes: Sequence[int], cfg: float) -> None:
    clips = len(scenes) * len(AXES) * len(SWEPT)
    print(f"{len(scenes)} unseen scenes, {clips} clips per arm, cfg {cfg:g}")
    header = "swept", "M-SRCC", "MSES", "error", "passes", "other axis moves", "by held intensity"
    for name, arm in arms.items():
        rows, responses = [], []
        for axis in AXES:
            s = score_sweeps(arm, scenes, axis)
            by_held = ", ".join(f"{x:.2f} at {held}" for held, x in s.crosstalk_by_held.items())
            rows.append(
                (axis, f"{s.m_srcc:.3f}", f"{s.mses:.1%}", s.error, s.passes, s.crosstalk, by_held)
            )
            responses.append((axis, *s.response))
        print_table(name, header, rows)
        print_table(f"{name}: the mean score", ("asked", *SWEPT), responses)
