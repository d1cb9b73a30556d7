"""Permutation p-values, their lower limit, and how any p-value is written."""

import math

import numpy as np

_MIN_DISPLAYED_P = 0.001


def compute_permutation_p(observed: float, permuted: np.ndarray) -> float | None:
    """The one-sided p-value of `observed` among the `permuted` statistics, or None if there are none."""
    if not len(permuted):
        return None
    return float((1 + (permuted >= observed).sum()) / (1 + len(permuted)))


def is_at_floor(p_value: float | None, resample_count: int) -> bool:
    """Whether no resample reached the observed statistic, so that `p_value` is only an upper bound."""
    return p_value is not None and resample_count > 0 and bool(p_value * (resample_count + 1) < 1.5)


def format_p_value(p_value: float | None, is_bound: bool = False) -> str:
    """A table cell, such as `0.031`, `< 0.001`, or `≤ 0.020` for an upper bound."""
    if p_value is None or math.isnan(p_value):
        return "–"
    if p_value < _MIN_DISPLAYED_P:
        return f"< {_MIN_DISPLAYED_P}"
    digits = 2 if p_value >= 0.1 else 3
    if not is_bound:
        return f"{p_value:.{digits}f}"
    # An upper bound is rounded up, so that it stays true.
    rounded = math.ceil(round(p_value * 10**digits, 9)) / 10**digits
    return f"≤ {rounded:.{digits}f}"


def format_p_relation(p_value: float, is_bound: bool = False) -> str:
    """For a sentence: `p = 0.031`, `p < 0.001` or `p ≤ 0.020`."""
    text = format_p_value(p_value, is_bound)
    return f"p = {text}" if text[0].isdigit() else f"p {text}"
