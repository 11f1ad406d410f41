"""Cluster bootstrap intervals and paired permutation tests.

Arrays are (units, columns): each row is an independent unit, and each column one quantity. scipy
draws the resamples, and one matrix product applies them to all the columns.
"""

import numpy as np
import numpy.typing as npt
from scipy import stats

Array = npt.NDArray[np.float64]

SIGNIFICANCE_LEVEL = 0.05
_BOOTSTRAP_RESAMPLES = 5_000
_PERMUTATIONS = 20_000
_BATCH_SIZE = 500


def bootstrap(sums: Array, counts: Array) -> Array:
    """The 95% percentile bootstrap interval of each column's mean over clips, as (columns, 2).

    A unit has `counts` clips, whose values add up to `sums`. Fewer than 2 units give NaN.
    """
    bounds = np.full((sums.shape[1], 2), np.nan)
    # Columns with clips in the same units are resampled together.
    patterns, pattern_of = np.unique(counts.T > 0, axis=0, return_inverse=True)
    for index, units in enumerate(patterns):
        if units.sum() > 1:
            columns = pattern_of.ravel() == index
            bounds[columns] = _percentile_interval(
                sums[units][:, columns], counts[units][:, columns]
            )
    return bounds


def _percentile_interval(sums: Array, counts: Array) -> Array:
    def mean(drawn: npt.NDArray[np.int_], axis: int) -> Array:
        draw_counts = np.apply_along_axis(np.bincount, axis, drawn.astype(int), minlength=len(sums))
        return np.asarray((draw_counts @ sums) / (draw_counts @ counts)).T

    result = stats.bootstrap(
        [np.arange(len(sums))],
        mean,
        n_resamples=_BOOTSTRAP_RESAMPLES,
        batch=_BATCH_SIZE,
        confidence_level=1 - SIGNIFICANCE_LEVEL,
        method="percentile",
        random_state=np.random.default_rng(0),
    )
    return np.array(result.confidence_interval).T


def sign_flip(differences: Array) -> Array:
    """Two-sided p-value of each column's sum, by a paired sign-flip permutation test.

    Unlike the bootstrap, this keeps its false-positive rate with few units and with binary scores.
    """
    if len(differences) < 2:
        return np.ones(differences.shape[1])
    result = stats.permutation_test(
        [np.ones(len(differences))],
        lambda signs, axis: np.abs(signs @ differences).round(9),  # float error must not break ties
        permutation_type="samples",
        alternative="greater",
        n_resamples=_PERMUTATIONS,
        batch=_BATCH_SIZE,
        random_state=np.random.default_rng(0),
    )
    return np.asarray(result.pvalue)


def holm(p_values: Array) -> Array:
    """Holm-Bonferroni adjustment, which bounds the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def min_units(comparisons: int) -> int:
    """The fewest units for which `sign_flip` can give a significant p-value after `holm`."""
    return int(np.log2(2 * comparisons / SIGNIFICANCE_LEVEL)) + 1
