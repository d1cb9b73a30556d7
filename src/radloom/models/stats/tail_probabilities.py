"""P-values that are accurate far into the tail, as testing millions of pairs requires."""

from functools import lru_cache

import numpy as np
from scipy import special

_TABLE_STEP_COUNT = 2**14


def compute_spearman_p_values(correlations: np.ndarray, row_count: int) -> np.ndarray:
    """Two-sided p-values of rank correlations among `row_count`, which is at least 5."""
    log_p_values, slopes = _build_spearman_table(row_count)
    positions = np.abs(correlations) * _TABLE_STEP_COUNT
    steps = positions.astype(np.intp)
    return np.exp(log_p_values[steps] + (positions - steps) * slopes[steps])


@lru_cache(maxsize=256)
def _build_spearman_table(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Log p at even steps, from the symmetric beta curve with the exact variance and kurtosis.

    The usual t curve has too little kurtosis, and gives too many very small p-values.
    """
    excess = 3 * (25 * n**3 - 38 * n**2 - 35 * n + 72) / (25 * n * (n * n - 1)) - 3
    degrees_of_freedom = -6 / excess - 3
    quantiles = np.linspace(0, 1, _TABLE_STEP_COUNT + 1) ** 2 * (n - 1) / (degrees_of_freedom + 1)
    # No order is rarer than the perfect one and its reverse.
    min_p = max(2 * np.exp(-special.gammaln(n + 1)), 1e-300)
    log_p_values = np.log(special.betainc(degrees_of_freedom / 2, 0.5, (1 - quantiles).clip(0)).clip(min_p))
    return log_p_values, np.diff(log_p_values, append=log_p_values[-1])


def compute_fisher_p_values(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Fisher's exact two-sided p-value of each row of flags in `first` against each in `second`."""
    n = first.shape[1]
    overlaps = (first.astype(float) @ second.T.astype(float)).astype(np.intp)
    totals = first.sum(axis=1)
    other_totals, total_indices = np.unique(second.sum(axis=1), return_inverse=True)
    p_values = np.empty(overlaps.shape)
    for total in np.unique(totals).tolist():
        tables = np.array([_build_fisher_table(n, total, other) for other in other_totals.tolist()])
        p_values[totals == total] = tables[total_indices, overlaps[totals == total]]
    return p_values


@lru_cache(maxsize=2**14)
def _build_fisher_table(n: int, total: int, other: int) -> np.ndarray:
    """For each overlap from 0 to `total`, the chance of one that is no more likely."""
    both = np.arange(max(0, total + other - n), min(total, other) + 1)
    cells = np.array([both, total - both, other - both, n - total - other + both])
    probabilities = special.softmax(-special.gammaln(cells + 1).sum(axis=0))
    ascending = np.sort(probabilities)
    table = np.ones(total + 1)
    table[both] = ascending.cumsum()[ascending.searchsorted(probabilities * (1 + 1e-7), "right") - 1].clip(
        1e-300, 1
    )
    return table
