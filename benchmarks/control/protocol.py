"""MotionStone's benchmark (supplement, Table 5): turn one dial, hold the other, measure both."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from scipy.stats import spearmanr
from torch import Tensor
from tqdm import tqdm

from ...miniature.network import PROMPTS

AXES = ("object", "camera")
LEVELS = range(1, 11)
HELD = (2, 6, 10)


@dataclass(frozen=True)
class Request:
    scene: int
    seed: int
    asked: tuple[float, float] | None = None
    steps: int = 20
    shift: float = 1.0
    drafts: int | None = None  # in place of the node's default

    @property
    def prompt(self) -> str:
        return PROMPTS[self.scene % len(PROMPTS)]


class Outcome(NamedTuple):
    """What the meter found in a clip, and what making it cost."""

    object_motion: float
    camera_motion: float
    passes: int
    latent: Tensor
    decodes: int = 0  # before the one that every clip needs
    encodes: int = 0
    passed: bool | None = None  # by the arm's own account


Arm = Callable[[Request], Outcome]


@dataclass(frozen=True)
class Sweep:
    """Ten clips of one start image and seed, which differ only in the turned dial."""

    axis: str
    held: int
    requests: tuple[Request, ...]


@dataclass(frozen=True)
class Scores:
    """Of one turned dial."""

    m_srcc: float  # Spearman's correlation of asked and measured, averaged over the sweeps
    error: float  # motion strength error: the mean squared difference, in points
    drift: float  # the other axis's highest less its lowest in a sweep, averaged over the sweeps
    drift_by_held: dict[int, float]  # the same for the mean sweep at each held intensity
    curve: list[float]  # the mean that was measured for each asked level
    passes: float  # of the model, for a clip

    @property
    def mses(self) -> float:
        """1 less the error as a share of its worst, 9 squared. The paper gives no formula."""
        return 1 - self.error / (LEVELS[-1] - LEVELS[0]) ** 2


def sweeps(scenes: int, first: int) -> Iterator[Sweep]:
    """A sweep of each dial for each scene. 18 scenes pair each prompt with each held value."""
    for scene in range(first, first + scenes):
        held = HELD[(scene + scene // len(PROMPTS)) % len(HELD)]
        for index, axis in enumerate(AXES):
            seed = 2 * scene + index
            asked = [(level, held) if axis == "object" else (held, level) for level in LEVELS]
            yield Sweep(axis, held, tuple(Request(scene, seed, pair) for pair in asked))


def run_sweep(arm: Arm, sweep: Sweep) -> npt.NDArray[np.float64]:
    """(3, levels): the measured intensities of the turned axis and of the held one, and passes."""
    found = np.array([arm(request)[:3] for request in sweep.requests], dtype=float).T
    return found if sweep.axis == "object" else found[[1, 0, 2]]


def score(results: Sequence[tuple[Sweep, npt.NDArray[np.float64]]], axis: str) -> Scores:
    own = [found for sweep, found in results if sweep.axis == axis]
    turned, other, passes = np.stack(own, axis=1)
    held = np.array([sweep.held for sweep, _ in results if sweep.axis == axis])
    # A dial that changes nothing has no correlation.
    ranks = [spearmanr(LEVELS, row).statistic if np.ptp(row) else 0.0 for row in turned]
    return Scores(
        m_srcc=float(np.mean(ranks)),
        error=float(np.mean((turned - LEVELS) ** 2)),
        drift=float(np.ptp(other, axis=1).mean()),
        drift_by_held={int(h): float(np.ptp(other[held == h].mean(0))) for h in np.unique(held)},
        curve=turned.mean(0).tolist(),
        passes=float(passes.mean()),
    )


def report_sweeps(arms: dict[str, Arm], scenes: int, first: int, cfg: float) -> Iterator[str]:
    plan = list(sweeps(scenes, first))
    yield f"{scenes} unseen scenes, {len(plan) * len(LEVELS)} clips an arm, cfg {cfg:g}"
    for name, arm in arms.items():
        results = [(sweep, run_sweep(arm, sweep)) for sweep in tqdm(plan, name, leave=False)]
        yield from _table(name, {axis: score(results, axis) for axis in AXES})


def _table(name: str, scores: dict[str, Scores]) -> Iterator[str]:
    yield f"\n{name}"
    yield "  turned  M-SRCC    MSES  error  passes  other axis moves (mean sweep, by held value)"
    for axis, found in scores.items():
        held = ", ".join(f"{drift:.2f} at {value}" for value, drift in found.drift_by_held.items())
        yield (
            f"  {axis:7}{found.m_srcc:7.3f}{found.mses:8.1%}{found.error:7.2f}"
            f"{found.passes:8.1f}  {found.drift:.2f} ({held})"
        )
    yield "  asked  " + "".join(f"{level:5}" for level in LEVELS)
    for axis, found in scores.items():
        yield f"  {axis:7}" + "".join(f"{value:5.1f}" for value in found.curve)
