"""Random-effects intervals from leave-one-site-out validation: for the mean over sites, and a new site."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from radloom.models.outcomes import ContinuousOutcome, Outcome
from radloom.models.stats import metrics as statistics
from radloom.models.stats.metrics import REUSE, Estimate
from radloom.models.stats.random_effects import compute_random_effects_intervals
from radloom.models.validation.within_site import MIN_PATIENTS_FOR_R2, WithinSites, compute_site_metric

_EPSILON = 1e-9
_MAX_LOG_ERROR = 50


@dataclass(frozen=True)
class SiteIntervals:
    mean: Estimate
    """The metric within sites, with the random-effects confidence interval of its mean over sites."""
    new_site: Estimate | None
    """The same value with a prediction interval. None if under two sites have a metric."""


@dataclass(frozen=True)
class _TransformedSites:
    """Metrics on the scale where sites are taken to be normally distributed."""

    values: np.ndarray
    variances: np.ndarray
    design_effects: np.ndarray | float
    invert: Callable[[np.ndarray], np.ndarray]


def estimate_across_sites(within: WithinSites, raw: np.ndarray) -> SiteIntervals:
    """`raw` has each case's score from the model that left out its site."""
    fixed = within.estimate(raw, REUSE)
    is_continuous = isinstance(within.outcome, ContinuousOutcome)
    min_patient_count = MIN_PATIENTS_FOR_R2 if is_continuous else 1
    patient_counts = np.array([len(np.unique(part.patients)) for part in within.parts])
    indices = np.flatnonzero((within.weights > 0) & (patient_counts >= min_patient_count))
    if len(indices) < 2:
        return SiteIntervals(fixed, None)
    groups = list(within.groups.values())
    parts = [within.parts[index] for index in indices]
    metrics = np.array([compute_site_metric(within.parts[index], raw[groups[index]]) for index in indices])
    if is_continuous:
        sites = _transform_r2(within, raw, parts, metrics)
    else:
        sites = _transform_concordance(within, raw, parts, metrics)
    inflated_variances = REUSE * sites.design_effects * sites.variances
    intervals = compute_random_effects_intervals(sites.values, sites.variances, inflated_variances)

    def build_interval(limits: np.ndarray) -> Estimate:
        # Variation between sites can only widen the interval that holds for these sites.
        low, high = sites.invert(limits).tolist()
        return Estimate(fixed.value, min(low, fixed.low), max(high, fixed.high))

    return SiteIntervals(build_interval(intervals.mean), build_interval(intervals.new_site))


def _transform_concordance(
    within: WithinSites, raw: np.ndarray, parts: list[Outcome], metrics: np.ndarray
) -> _TransformedSites:
    """To the logit scale. Every variance is taken at the pooled value, since a site's own is noisy."""
    pooled = _clip_concordance(within.compute_metric(raw), within.null_variance)

    def compute_logit_variance(null_variance: float) -> float:
        size = statistics.compute_equivalent_class_size(null_variance)
        return statistics.compute_auc_variance(pooled, size, size) / (pooled * (1 - pooled)) ** 2

    null_variances = [replace(part, patients=np.arange(len(part.y))).null_variance for part in parts]
    return _TransformedSites(
        values=special.logit(list(map(_clip_concordance, metrics, null_variances, strict=True))),
        variances=np.array([compute_logit_variance(variance) for variance in null_variances]),
        design_effects=np.array([part.null_variance for part in parts]) / null_variances,
        invert=special.expit,
    )


def _clip_concordance(value: float, null_variance: float) -> float:
    """Half an observation away from 0 and 1, for a proportion of the same variance."""
    margin = 0.5 / (0.25 / null_variance + 1)
    return float(np.clip(value, margin, 1 - margin))


def _transform_r2(
    within: WithinSites, raw: np.ndarray, parts: list[Outcome], metrics: np.ndarray
) -> _TransformedSites:
    """To −log(1 − R²). The jackknife's pooled variance is divided among the sites by their sizes."""
    unexplained = max(1 - within.compute_metric(raw), _EPSILON)
    influences = within.compute_influences(raw)
    pooled_variance = max(float(influences @ influences) / unexplained**2, _EPSILON)
    degrees_of_freedom = np.array([part.counts[0] - 1 for part in parts])
    return _TransformedSites(
        values=-np.log((1 - metrics).clip(min=_EPSILON)),
        variances=pooled_variance * degrees_of_freedom.sum() / degrees_of_freedom,
        design_effects=1.0,
        invert=lambda values: 1 - np.exp(-values.clip(min=-_MAX_LOG_ERROR)),
    )
