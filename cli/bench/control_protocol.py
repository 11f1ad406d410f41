"""MotionStone's benchmark (supplement, Table 5): turn one dial, hold the other, measure both."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
from scipy.stats import spearmanr
from torch import Tensor

from ...miniature.network import FPS, PROMPTS
from ...miniature.scenes import start_image
from ...motion.meter import measure

AXES = ("object", "camera")
LEVELS = range(1, 11)
HELD = (2, 6, 10)


@dataclass(frozen=True)
class Request:
    start_image: Tensor  # (1, H, W, 3)
    prompt: str
    seed: int
    object_motion: float
    camera_motion: float


# One way of making a (T, H, W, 3) clip.
Arm = Callable[[Request], Tensor]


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

    @property
    def mses(self) -> float:
        """1 less the error as a share of its worst, 9 squared. The paper gives no formula."""
        return 1 - self.error / (LEVELS[-1] - LEVELS[0]) ** 2


def sweeps(scenes: int, first: int) -> Iterator[Sweep]:
    """A sweep of each dial for each scene. Every 18 scenes pair each prompt with each held value."""
    for number in range(scenes):
        image, prompt = start_image(first + number), PROMPTS[number % len(PROMPTS)]
        held = HELD[(number + number // len(PROMPTS)) % len(HELD)]
        for index, axis in enumerate(AXES):
            seed = 2 * (first + number) + index
            asked = [(level, held) if axis == "object" else (held, level) for level in LEVELS]
            yield Sweep(axis, held, tuple(Request(image, prompt, seed, *pair) for pair in asked))


def run_sweep(arm: Arm, sweep: Sweep) -> npt.NDArray[np.float64]:
    """(2, levels): the measured intensities of the turned axis, then of the held one."""
    found = [measure(arm(request), FPS) for request in sweep.requests]
    both = np.array([[m.object_motion for m in found], [m.camera_motion for m in found]])
    return both if sweep.axis == "object" else both[::-1]


def score(results: Sequence[tuple[Sweep, npt.NDArray[np.float64]]], axis: str) -> Scores:
    turned, other = np.stack([found for sweep, found in results if sweep.axis == axis], axis=1)
    held = np.array([sweep.held for sweep, _ in results if sweep.axis == axis])
    # A dial that changes nothing has no correlation.
    ranks = [spearmanr(LEVELS, row).statistic if np.ptp(row) else 0.0 for row in turned]
    return Scores(
        m_srcc=float(np.mean(ranks)),
        error=float(np.mean((turned - LEVELS) ** 2)),
        drift=float(np.ptp(other, axis=1).mean()),
        drift_by_held={int(h): float(np.ptp(other[held == h].mean(0))) for h in np.unique(held)},
        curve=turned.mean(0).tolist(),
    )
