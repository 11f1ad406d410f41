"""Paired statistics. Rows are independent units; each column is one quantity."""

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[np.float64]

LEVEL = 0.05
_RESAMPLES = 20_000
_CHUNK = 1_000


def bootstrap(values: Array) -> tuple[Array, Array]:
    """95% percentile interval of each column's mean. Rows are drawn whole, which pairs them."""
    random, units = np.random.default_rng(0), len(values)
    means = [
        random.multinomial(units, np.full(units, 1 / units), _CHUNK) @ values / units
        for _ in range(_RESAMPLES // 4 // _CHUNK)
    ]
    low, high = np.quantile(np.concatenate(means), [LEVEL / 2, 1 - LEVEL / 2], axis=0)
    return low, high


def sign_flip(differences: Array) -> Array:
    """Two-sided p-value of each column's mean: how often swapping arms at random does as well.

    Unlike the bootstrap, this keeps its error rate with few units and with yes-or-no scores.
    """
    observed = np.abs(differences.sum(axis=0)) - 1e-9
    as_large, tried = np.zeros(differences.shape[1]), 0
    for signs in _signs(len(differences)):
        as_large += (np.abs(signs @ differences) >= observed).sum(axis=0)
        tried += len(signs)
    return as_large / tried


def _signs(units: int) -> Iterator[Array]:
    """Every way to swap the arms if they are few, else the observed one and a random sample."""
    if 2**units <= _RESAMPLES:
        yield 1.0 - 2 * (np.arange(2**units)[:, None] >> np.arange(units) & 1)
        return
    yield np.ones((1, units))
    random = np.random.default_rng(0)
    for _ in range(_RESAMPLES // _CHUNK):
        yield np.where(random.random((_CHUNK, units)) < 0.5, -1.0, 1.0)


def holm(p_values: Array) -> Array:
    """Adjust p-values so that `LEVEL` bounds the chance of any false finding among them."""
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def fewest_units(comparisons: int) -> int:
    """Below this many units, even a difference in every one of them could be chance."""
    return int(np.log2(2 * comparisons / LEVEL)) + 1
