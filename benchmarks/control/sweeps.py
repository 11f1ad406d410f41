"""MotionStone's protocol (supplement, Table 5): sweep one intensity while holding the other."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from scipy.stats import spearmanr

from ...miniature.network import PROMPTS
from ..tables import AXES, Row, Rows
from .arms import ArmFunction, Trial

SWEPT = range(1, 11)
HELD = (2, 6, 10)


def sweeps(arms: Mapping[str, ArmFunction], scenes: range) -> Rows:
    """A sweep is ten clips of one start image and seed, which differ only in one intensity."""
    for name, axis, scene in product(arms, AXES, scenes):
        # Any 18 consecutive scenes pair each prompt with each held intensity.
        held = HELD[(scene + scene // len(PROMPTS)) % len(HELD)]
        asks = [(level, held) if axis == "object" else (held, level) for level in SWEPT]
        trials = [Trial(scene, 2 * scene + AXES.index(axis), asked) for asked in asks]
        objects, cameras, passes = np.transpose([arms[name](trial)[:3] for trial in trials])
        swept, other = (objects, cameras) if axis == "object" else (cameras, objects)
        error = np.mean((swept - SWEPT) ** 2)
        figures = {
            # A constant row has no defined correlation, and counts as none.
            "mean SRCC": spearmanr(SWEPT, swept).statistic if np.ptp(swept) else 0.0,
            "mean squared error": error,
            # 1 minus the error over its worst value. The paper gives no formula.
            "mean MSES": 1 - error / (SWEPT[-1] - SWEPT[0]) ** 2,
            "mean range of the other score": np.ptp(other),
            "mean passes": passes.mean(),
        }
        yield Row(f"{name}, {axis}", figures)
