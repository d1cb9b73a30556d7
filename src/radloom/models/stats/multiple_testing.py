"""Corrections for making many tests at once."""

import numpy as np

_CHUNK_SIZE = 2**20
# At the usual 0.5, correlated tests make the estimate so noisy that the error rate is missed.
_STOREY_LAMBDA = 0.05


def compute_sorted_q_values(p_values: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjusted p-values, from the least. NaN is no test, and is dropped."""
    q_values = p_values[~np.isnan(p_values)]
    q_values.sort()
    # In place and in chunks, since there may be a hundred million.
    for start in range(0, len(q_values), _CHUNK_SIZE):
        chunk = q_values[start : start + _CHUNK_SIZE]
        chunk *= len(q_values) / np.arange(start + 1, start + len(chunk) + 1)
    np.minimum.accumulate(q_values[::-1], out=q_values[::-1])
    return q_values


def adjust_benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    """The lowest false discovery rate at which each test is significant. NaN stays, uncounted."""
    q_values = compute_sorted_q_values(p_values)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[np.argsort(p_values)[: len(q_values)]] = q_values
    return adjusted


def estimate_null_proportion(p_values: np.ndarray) -> float:
    """Storey's estimate of the proportion of true nulls. It scales Benjamini–Hochberg values to q."""
    n_tests = np.count_nonzero(p_values >= 0)
    expected = max(int(n_tests), 1) * (1 - _STOREY_LAMBDA)
    return min((int(np.count_nonzero(p_values > _STOREY_LAMBDA)) + 1) / expected, 1.0)
