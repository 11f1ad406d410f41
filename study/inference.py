"""Paired statistics. Rows are independent units; each column is one quantity.

scipy draws the resamples. Each serves all the columns at once, as a product of matrices.
"""

import numpy as np
import numpy.typing as npt
from scipy import stats

Array = npt.NDArray[np.float64]

LEVEL = 0.05
_RESAMPLES = 5_000
_FLIPS = 20_000
_BATCH = 500


def bootstrap(sums: Array, counts: Array) -> Array:
    """The 95% percentile interval of each column's mean over clips, as (columns, 2).

    A unit has `counts` clips, whose values add up to `sums`. Under 2 units give NaN.
    """
    bounds = np.full((sums.shape[1], 2), np.nan)
    patterns, pattern_of = np.unique(counts.T > 0, axis=0, return_inverse=True)
    for index, units in enumerate(patterns):
        if units.sum() > 1:
            columns = pattern_of.ravel() == index
            bounds[columns] = _interval(sums[units][:, columns], counts[units][:, columns])
    return bounds


def _interval(sums: Array, counts: Array) -> Array:
    def mean(drawn: npt.NDArray[np.int_], axis: int) -> Array:
        times = np.apply_along_axis(np.bincount, axis, drawn.astype(int), minlength=len(sums))
        return np.asarray((times @ sums) / (times @ counts)).T

    result = stats.bootstrap(
        [np.arange(len(sums))],
        mean,
        n_resamples=_RESAMPLES,
        batch=_BATCH,
        confidence_level=1 - LEVEL,
        method="percentile",
        random_state=np.random.default_rng(0),
    )
    return np.array(result.confidence_interval).T


def sign_flip(differences: Array) -> Array:
    """Two-sided p-value of each column's sum: how often swapping arms at random does as well.

    Unlike the bootstrap, this keeps its error rate with few units and with yes-or-no scores.
    """
    if len(differences) < 2:
        return np.ones(differences.shape[1])
    result = stats.permutation_test(
        [np.ones(len(differences))],
        lambda signs, axis: np.abs(signs @ differences).round(9),  # so that ties stay ties
        permutation_type="samples",
        alternative="greater",
        n_resamples=_FLIPS,
        batch=_BATCH,
        random_state=np.random.default_rng(0),
    )
    return np.asarray(result.pvalue)


def holm(p_values: Array) -> Array:
    """Adjust p-values so that `LEVEL` bounds the chance of any false finding among them."""
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def fewest_units(comparisons: int) -> int:
    """Below this many units, even a difference in every one of them could be chance."""
    return int(np.log2(2 * comparisons / LEVEL)) + 1
