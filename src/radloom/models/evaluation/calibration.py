"""Calibration and decision curve analysis of held-out predictions."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from radloom.models.solvers.binary import solve_logistic, standardise_design
from radloom.models.stats.clustering import count_effective_patients
from radloom.models.stats.metrics import LEVEL, Difference, Estimate
from radloom.models.stats.survival import KaplanMeier
from radloom.models.validation.results import HeldOutResult

THRESHOLDS = np.arange(1, 100) / 100
"""The threshold probabilities of a decision curve."""
_CASES_PER_GROUP = 25
_UNDEFINED = Estimate(np.nan, np.nan, np.nan)


def choose_group_count(n_cases: float) -> int:
    return min(max(int(n_cases) // _CASES_PER_GROUP, 2), 10)


@dataclass(frozen=True)
class PooledPredictions:
    """Every held-out prediction. A mean over repeats would be an ensemble's, and better than any model's."""

    truth: np.ndarray
    scores: np.ndarray
    n_cases: int
    n_patients: float
    """The effective count, on which an interval rests however often each was tested."""
    reuse: float

    @classmethod
    def from_result(cls, result: HeldOutResult) -> PooledPredictions:
        cases = np.concatenate([trial.cases for trial in result.trials])
        return cls(
            result.outcome.y[cases],
            np.concatenate([trial.scores for trial in result.trials]),
            len(np.unique(result.interval_basis[0])),
            count_effective_patients(result.outcome.patients[result.interval_basis[0]]),
            result.reuse,
        )

    @property
    def inflation(self) -> float:
        """A variance, as a multiple of what it would be if the predictions were independent."""
        return self.reuse * len(self.truth) / self.n_patients


@dataclass(frozen=True)
class CalibrationLine:
    """Predictions that are right have a `slope` of 1 and an `offset` of 0."""

    slope: Estimate
    offset: Estimate
    """What must be added to every prediction, or its log-odds, for their mean to be right."""

    def to_summary(self) -> dict[str, Any]:
        return {"calibration_line": asdict(self)}


def _build_wald_estimate(value: float, variance: float) -> Estimate:
    difference = Difference.from_variance(value, variance)
    return Estimate(difference.value, difference.low, difference.high)


def fit_logistic_calibration(pooled: PooledPredictions) -> CalibrationLine:
    """Cox's recalibration, with Wald's intervals."""
    labels = pooled.truth.astype(float)
    logits = special.logit(pooled.scores.clip(1e-9, 1 - 1e-9))
    offset = optimize.brentq(lambda shift: (special.expit(logits + shift) - labels).sum(), -60, 60)
    probabilities = special.expit(logits + offset)
    offset_estimate = _build_wald_estimate(offset, pooled.inflation / (probabilities @ (1 - probabilities)))
    positive = logits[labels == 1]
    negative = logits[labels == 0]
    # Classes that do not overlap have no finite slope.
    if positive.min() >= negative.max() or negative.min() >= positive.max():
        return CalibrationLine(_UNDEFINED, offset_estimate)
    design, _, scales = standardise_design(logits[:, None])
    coef = np.zeros(2)
    solve_logistic(design, labels, np.ones(len(labels)), np.zeros(2), np.zeros(2), coef)
    probabilities = special.expit(coef @ design)
    variance = np.linalg.pinv((design * probabilities * (1 - probabilities)) @ design.T)[0, 0]
    return CalibrationLine(
        _build_wald_estimate(coef[0] * scales[0], pooled.inflation * variance * scales[0] ** 2),
        offset_estimate,
    )


def fit_linear_calibration(pooled: PooledPredictions) -> CalibrationLine:
    """The least-squares line of the observed numbers on the predicted."""
    errors = pooled.truth - pooled.scores
    centred = pooled.scores - pooled.scores.mean()
    offset_estimate = _build_wald_estimate(errors.mean(), pooled.inflation * errors.var(ddof=1) / len(errors))
    if not np.ptp(pooled.scores):
        return CalibrationLine(_UNDEFINED, offset_estimate)
    slope = centred @ pooled.truth / (centred @ centred)
    residual_variance = (pooled.truth - slope * centred).var(ddof=2)
    return CalibrationLine(
        _build_wald_estimate(slope, pooled.inflation * residual_variance / (centred @ centred)),
        offset_estimate,
    )


def compute_calibration_groups(
    labels: np.ndarray, probabilities: np.ndarray, n_patients: float
) -> pd.DataFrame:
    """Groups by `predicted` probability, and the `observed` proportion, with Wilson's interval."""
    edges = np.quantile(probabilities, np.linspace(0, 1, max(choose_group_count(n_patients), 3) + 1)[1:-1])
    groups = pd.DataFrame({"predicted": probabilities, "observed": labels}).groupby(
        edges.searchsorted(probabilities)
    )
    table = groups.mean()
    table.insert(0, "n", groups.size() * n_patients / len(labels))
    correction = special.ndtri((1 + LEVEL) / 2) ** 2 / table["n"]
    proportion = table["observed"]
    middle = proportion + correction / 2
    half_width = np.sqrt(correction * proportion * (1 - proportion) + correction**2 / 4)
    table["low"], table["high"] = (
        (middle - half_width) / (1 + correction),
        (middle + half_width) / (1 + correction),
    )
    return table.reset_index(drop=True)


def _build_net_benefit_table(treated: np.ndarray, risks: np.ndarray, overall: float) -> pd.DataFrame:
    """Return net benefits from the fraction `treated` at each threshold, and the `risks` among them."""
    odds = THRESHOLDS / (1 - THRESHOLDS)
    model = treated * (risks - (1 - risks) * odds)
    treat_all = overall - (1 - overall) * odds
    return pd.DataFrame({"threshold": THRESHOLDS, "model": model, "treat_all": treat_all})


def compute_net_benefits(labels: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    """Vickers and Elkin's decision curve, of the `model` and of `treat_all`."""
    treated, true_positives = (
        len(values) - np.sort(values).searchsorted(THRESHOLDS)
        for values in (probabilities, probabilities[labels == 1])
    )
    return _build_net_benefit_table(treated / len(labels), true_positives / treated.clip(1), labels.mean())


def compute_survival_net_benefits(
    events: np.ndarray, times: np.ndarray, risks: np.ndarray, horizon: float
) -> pd.DataFrame:
    """The same for an event by the horizon. NaN where none of the treated was followed so long."""

    def estimate_risk(treated: np.ndarray) -> float:
        if not treated.any():
            return 0.0
        curve = KaplanMeier.from_events(events[treated], times[treated])
        is_defined = curve.times[-1] >= horizon or not curve.survival[-1]
        return 1 - curve.survival[curve.find_indices(horizon)] if is_defined else np.nan

    treated = risks >= THRESHOLDS[:, None]
    overall = estimate_risk(np.ones(len(risks), dtype=bool))
    return _build_net_benefit_table(treated.mean(axis=1), np.array([*map(estimate_risk, treated)]), overall)
