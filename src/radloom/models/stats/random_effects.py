"""Intervals for a metric that varies between sites: for its mean, and for its value at a new site.

Sites' true values are normal on a transformed scale. With few sites their variance is barely known, so the
intervals average over its confidence distribution (the inverse of Cochran's generalised Q) instead of
plugging in an estimate. Without sampling error, they are Student's t intervals.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

from radloom.models.stats.metrics import LEVEL

_QUANTILE_COUNT = 1000
_BISECTION_STEPS = 50


@dataclass(frozen=True)
class RandomEffectsIntervals:
    """The limits of two 95% intervals, on the transformed scale."""

    mean: np.ndarray
    new_site: np.ndarray


def compute_random_effects_intervals(
    values: np.ndarray, variances: np.ndarray, inflated_variances: np.ndarray
) -> RandomEffectsIntervals:
    """`values` and their sampling `variances` are of two or more sites.

    `inflated_variances` are upper bounds that set the widths. In Q they would hide differences between sites.
    """
    between_site = _compute_between_site_quantiles(values, variances)
    weights = 1 / (variances + between_site[:, None])
    weights /= weights.sum(axis=1, keepdims=True)
    means = weights @ values
    mean_variances = (weights**2 * (inflated_variances + between_site[:, None])).sum(axis=1)
    return RandomEffectsIntervals(
        mean=_compute_mixture_limits(means, mean_variances),
        new_site=_compute_mixture_limits(means, mean_variances + between_site),
    )


def _compute_between_site_quantiles(values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The between-site variances at which Q equals evenly spaced quantiles of its χ² distribution."""
    probabilities = (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
    expected_q = stats.chi2.ppf(probabilities, len(values) - 1)
    lower = np.zeros(_QUANTILE_COUNT)
    # Q falls as the variance grows, and is at most the sum of squares over that variance.
    upper = len(values) * values.var() / expected_q
    for _ in range(_BISECTION_STEPS):
        middle = (lower + upper) / 2
        precisions = 1 / (variances + middle[:, None])
        means = precisions @ values / precisions.sum(axis=1)
        is_too_small = (precisions * (values - means[:, None]) ** 2).sum(axis=1) > expected_q
        lower = np.where(is_too_small, middle, lower)
        upper = np.where(is_too_small, upper, middle)
    return lower


def _compute_mixture_limits(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The central 95% of an equal mixture of normal distributions."""
    deviations = np.sqrt(variances)
    lowest = (means - 3 * deviations).min()
    highest = (means + 3 * deviations).max()

    def compute_excess(limit: float, probability: float) -> float:
        return float(special.ndtr((limit - means) / deviations).mean() - probability)

    probabilities = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
    return np.array(
        [
            optimize.brentq(compute_excess, lowest, highest, args=(probability,))
            for probability in probabilities
        ]
    )
