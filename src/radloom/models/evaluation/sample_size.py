"""How many patients a model needs, by the criteria of Riley and colleagues (BMJ 2020;368:m441)."""

from itertools import combinations
from math import ceil, exp, log, log1p

import numpy as np
import pandas as pd

from radloom.models.outcomes import ContinuousOutcome, Outcome, SurvivalOutcome

SIGNALS = {"modest": 0.15, "strong": 0.5}
"""The assumed R², as a fraction of its maximum. A study's own estimate would make the check circular."""
_SHRINKAGE = 0.9
_MARGIN = 0.05
_Z = 1.96
_RESIDUAL_SD_PATIENT_COUNT = 234
"""With so many more patients than parameters, the residual SD is known to within 10%."""

RequiredSizes = dict[str, int]
"""The patients needed for little `shrinkage`, for little `optimism` of R², and for `precision`."""


def compute_binary_max_r2(prevalence: float) -> float:
    """The largest possible Cox–Snell R²."""
    return 1 - (prevalence**prevalence * (1 - prevalence) ** (1 - prevalence)) ** 2


def compute_survival_max_r2(event_fraction: float) -> float:
    return 1 - exp(2 * event_fraction * (log(event_fraction) - 1))


def _compute_overfitting_sizes(parameters: int, r2: float, max_r2: float) -> RequiredSizes:
    factors = {"shrinkage": _SHRINKAGE, "optimism": r2 / (r2 + _MARGIN * max_r2)}
    return {name: ceil(parameters / ((factor - 1) * log1p(-r2 / factor))) for name, factor in factors.items()}


def compute_binary_sizes(parameters: int, r2: float, prevalence: float) -> RequiredSizes:
    """`r2` is Cox and Snell's."""
    precision = ceil((_Z / _MARGIN) ** 2 * prevalence * (1 - prevalence))
    return _compute_overfitting_sizes(parameters, r2, compute_binary_max_r2(prevalence)) | {
        "precision": precision
    }


def compute_survival_sizes(
    parameters: int, r2: float, rate: float, follow_up: float, horizon: float
) -> RequiredSizes:
    """`rate` is of events in time, and `follow_up` is the mean. The hazard is taken for constant."""
    # Of the two ends of the rate's interval, the lower moves the risk more.
    half_width = rate + log(exp(-rate * horizon) + _MARGIN) / horizon
    precision = ceil((_Z / half_width) ** 2 * rate / follow_up)
    return _compute_overfitting_sizes(parameters, r2, compute_survival_max_r2(rate * follow_up)) | {
        "precision": precision
    }


def compute_continuous_sizes(parameters: int, r2: float) -> RequiredSizes:
    """Without the criterion for the mean, which depends on where the outcome's scale has its zero."""
    min_likelihood_ratio = (parameters - 2) / (1 - _SHRINKAGE)
    sizes = np.arange(parameters + 2, max(min_likelihood_ratio / -log1p(-r2), parameters) + 3)
    likelihood_ratios = -sizes * np.log((1 - r2) * (sizes - parameters - 1) / (sizes - 1))
    return {
        "shrinkage": int(sizes[likelihood_ratios < min_likelihood_ratio].max(initial=parameters + 1)) + 1,
        "optimism": ceil(round(1 + parameters * (1 - r2) / _MARGIN, 6)),
        "precision": _RESIDUAL_SD_PATIENT_COUNT + parameters,
    }


def compute_required_sizes(outcome: Outcome, parameters: int, signal: float) -> RequiredSizes:
    """For a multiclass outcome, take the maximum over pairs of classes, each divided by its proportion."""
    if isinstance(outcome, ContinuousOutcome):
        return compute_continuous_sizes(parameters, signal)
    if isinstance(outcome, SurvivalOutcome):
        event_fraction = float(outcome.events.mean())
        follow_up = float(outcome.times.mean())
        r2 = signal * compute_survival_max_r2(event_fraction)
        return compute_survival_sizes(parameters, r2, event_fraction / follow_up, follow_up, outcome.horizon)
    sizes: RequiredSizes = {}
    for first_count, second_count in combinations(filter(None, outcome.counts), 2):
        prevalence = first_count / (first_count + second_count)
        for name, n in compute_binary_sizes(
            parameters, signal * compute_binary_max_r2(prevalence), prevalence
        ).items():
            sizes[name] = max(
                sizes.get(name, 0), ceil(n * sum(outcome.counts) / (first_count + second_count))
            )
    return sizes


def tabulate_sample_sizes(outcome: Outcome, features: dict[str, int]) -> pd.DataFrame:
    """A row for each way of counting the features and each of `SIGNALS`.

    `n_events` is the smallest class, the events, or for a number the patients.
    """
    n_patients = len(np.unique(outcome.patients))
    n_events = min(filter(None, outcome.counts))
    rows = []
    for counted, n_features in features.items():
        for name, signal in SIGNALS.items():
            required_sizes = compute_required_sizes(outcome, max(n_features, 1), signal)
            rows.append(
                {
                    "features": counted,
                    "n_features": n_features,
                    "n_patients": n_patients,
                    "n_events": n_events,
                }
                | {"events_per_feature": n_events / max(n_features, 1), "signal": name, "r2_share": signal}
                | {f"n_for_{criterion}": n for criterion, n in required_sizes.items()}
                | {
                    "n_needed": max(required_sizes.values()),
                    "enough": n_patients >= max(required_sizes.values()),
                }
            )
    return pd.DataFrame(rows)
