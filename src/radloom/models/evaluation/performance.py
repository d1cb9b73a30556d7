"""The performance measures that are specific to each outcome kind."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from radloom.models.evaluation.calibration import (
    CalibrationLine,
    PooledPredictions,
    choose_group_count,
    compute_calibration_groups,
    compute_net_benefits,
    compute_survival_net_benefits,
    fit_linear_calibration,
    fit_logistic_calibration,
)
from radloom.models.outcomes import BinaryOutcome, FoldPredictions, MulticlassOutcome, SurvivalOutcome
from radloom.models.outcomes.base import average_by_case, average_over_trials
from radloom.models.outcomes.survival import compute_mean_concordance
from radloom.models.stats import metrics, survival
from radloom.models.stats.clustering import count_effective_patients
from radloom.models.stats.metrics import Difference, Estimate
from radloom.models.stats.p_values import is_at_floor
from radloom.models.stats.survival import HazardRatio, KaplanMeier
from radloom.models.validation.results import HeldOutResult, ValidationResult

RATES = np.linspace(0, 1, 201)
"""The false-positive rates of ROC curves, and the recalls of precision-recall curves."""


@dataclass(frozen=True)
class RocCurve:
    """A ROC curve's height at `RATES`."""

    heights: np.ndarray
    area: float

    @classmethod
    def from_folds(cls, labels: np.ndarray, trials: Sequence[FoldPredictions]) -> RocCurve:
        """The mean of the trials that hold both classes."""
        if not (two_class_trials := [trial for trial in trials if np.ptp(labels[trial.cases])]):
            return cls(np.full(len(RATES), np.nan), np.nan)
        heights = average_over_trials(
            two_class_trials,
            lambda trial: metrics.compute_sensitivities(labels[trial.cases], trial.raw, RATES),
        )
        return cls(
            heights,
            float(
                average_over_trials(
                    two_class_trials, lambda trial: metrics.compute_auc(labels[trial.cases], trial.raw)
                )
            ),
        )


def _get_first_predictions(result: HeldOutResult) -> pd.DataFrame:
    """Each case's `outcome`, and its `score` when first held out. A mean score would scatter less."""
    cases, indices = np.unique(np.concatenate([trial.cases for trial in result.trials]), return_index=True)
    scores = np.concatenate([trial.scores for trial in result.trials])
    return pd.DataFrame({"outcome": result.outcome.y[cases], "score": scores[indices]})


class PerformanceReport:
    def to_summary(self) -> dict[str, Any]:
        """Plain data for `summary.json`."""
        return {}


@dataclass(frozen=True)
class BinaryPerformance(PerformanceReport):
    rocs: dict[str, RocCurve]
    """The final model in `training` and out-of-fold in the `search`, the `test` trials, and `volume`."""
    precisions: np.ndarray
    prevalence: float
    threshold: float
    confusion: np.ndarray
    """True × predicted class, the negative class first: cases, as a mean over the repeats."""
    calibration: pd.DataFrame
    line: CalibrationLine
    benefits: pd.DataFrame
    """The decision curve."""
    first_predictions: pd.DataFrame

    @classmethod
    def from_result(cls, result: HeldOutResult, volume: HeldOutResult | None) -> BinaryPerformance:
        labels = result.outcome.y
        decision = result.trials[0].decision
        rocs = {}
        if isinstance(result, ValidationResult):
            search_result = result.search
            decision = result.choice.decision
            for name, raw in (("training", result.training_scores), ("search", result.choice.scores)):
                rocs[name] = RocCurve.from_folds(
                    search_result.outcome.y, [FoldPredictions(search_result.cases, raw, decision)]
                )
        rocs |= {
            name: RocCurve.from_folds(labels, source.trials)
            for name, source in (("test", result), ("volume", volume))
            if source
        }
        precisions = average_over_trials(
            result.trials, lambda source: metrics.compute_precisions(labels[source.cases], source.raw, RATES)
        )
        mean_prevalence = average_over_trials(result.trials, lambda source: labels[source.cases].mean())
        pooled = PooledPredictions.from_result(result)
        is_positive = np.concatenate([source.scores >= source.decision.threshold for source in result.trials])
        counts = np.bincount(2 * pooled.truth + is_positive, minlength=4).reshape(2, 2)
        benefits = compute_net_benefits(pooled.truth, pooled.scores)
        if volume:
            volume_pooled = PooledPredictions.from_result(volume)
            benefits["volume"] = compute_net_benefits(volume_pooled.truth, volume_pooled.scores)["model"]
        return cls(
            rocs=rocs,
            precisions=precisions,
            prevalence=float(mean_prevalence if result.within else labels.mean()),
            threshold=decision.threshold,
            confusion=counts * pooled.n_cases / counts.sum(),
            calibration=compute_calibration_groups(pooled.truth, pooled.scores, pooled.n_patients),
            line=fit_logistic_calibration(pooled),
            benefits=benefits,
            first_predictions=_get_first_predictions(result),
        )

    def to_summary(self) -> dict[str, Any]:
        return {"threshold": self.threshold} | self.line.to_summary()


@dataclass(frozen=True)
class ContinuousPerformance(PerformanceReport):
    line: CalibrationLine
    first_predictions: pd.DataFrame

    def to_summary(self) -> dict[str, Any]:
        return self.line.to_summary()


@dataclass(frozen=True)
class MulticlassPerformance(PerformanceReport):
    rocs: dict[str, RocCurve]
    """Each class against the rest."""
    confusion: np.ndarray
    """True × predicted class: cases, as a mean over the repeats."""
    by_class: list[dict[str, Any]]
    calibration: pd.DataFrame
    """Of each `class` against the rest."""

    @classmethod
    def from_result(cls, outcome: MulticlassOutcome, result: HeldOutResult) -> MulticlassPerformance:
        counts = outcome.compute_confusion_matrix(result.trials)
        test_cases, inflation = result.interval_basis
        rocs = {}
        rows = []
        for label, name in enumerate(outcome.classes):
            trials = [
                FoldPredictions(trial.cases, trial.raw[:, label], None, weight=trial.weight)
                for trial in result.trials
            ]
            rocs[name] = RocCurve.from_folds((outcome.y == label).astype(int), trials)
            one_class = BinaryOutcome((outcome.y == label).astype(int), outcome.patients, by_patient=False)
            auc = one_class.take_rows(test_cases).build_score_interval(rocs[name].area, inflation)
            correct_count = counts[label, label]
            true_count = counts[label].sum()
            predicted_count = counts[:, label].sum()
            rows.append(
                {
                    "class": name,
                    "n_patients": outcome.counts[label],
                    "auc": auc.value,
                    "low": auc.low,
                    "high": auc.high,
                    "sensitivity": correct_count / true_count if true_count else np.nan,
                    "specificity": 1 - (predicted_count - correct_count) / (counts.sum() - true_count),
                    "ppv": correct_count / predicted_count if predicted_count else np.nan,
                }
            )
        pooled = PooledPredictions.from_result(result)
        groups = {
            name: compute_calibration_groups(
                pooled.truth == label, pooled.scores[:, label], pooled.n_patients
            )
            for label, name in enumerate(outcome.classes)
        }
        calibration = pd.concat(groups, names=["class"]).reset_index("class").reset_index(drop=True)
        return cls(rocs, counts * pooled.n_cases / counts.sum(), rows, calibration)

    def to_summary(self) -> dict[str, Any]:
        return {"classes": self.by_class}


@dataclass(frozen=True)
class SurvivalPerformance(PerformanceReport):
    horizon: float
    intervals: dict[str, Estimate]
    null_briers: dict[str, float]
    """The Brier scores of giving everyone the cohort's Kaplan–Meier curve."""
    groups: dict[str, SurvivalOutcome]
    """A row for each held-out prediction of `low` and of `high` risk. A group may be absent."""
    predictions_per_case: float
    """Over 1 where repeats or bootstrap samples are pooled."""
    curves: dict[str, KaplanMeier]
    log_rank_p: float | None
    by_permutation: bool
    log_rank_p_is_bound: bool
    ratios: dict[str, HazardRatio]
    """Of the `high_risk` group to the low, and `per_sd` of the held-out score."""
    calibration: pd.DataFrame
    """Groups by `predicted` survival at the horizon, and what was `observed`, from `low` to `high`."""
    aucs: pd.DataFrame
    """The `value`, `low` and `high` of the AUC at several times."""
    benefits: pd.DataFrame
    """The decision curve of an event by the horizon."""

    @classmethod
    def from_result(cls, outcome: SurvivalOutcome, result: HeldOutResult) -> SurvivalPerformance:
        is_hold_out = result.strategy.is_hold_out
        test_cases, inflation = result.interval_basis
        # Of several hold-outs, only the first is independent of the saved model.
        trials = result.trials[:1] if is_hold_out else result.trials
        # Every prediction is a row. A case's mean would be that of an ensemble, which beats any one model.
        cases = np.concatenate([trial.cases for trial in trials])
        margins = np.concatenate(
            [(trial.raw - trial.decision.centre) / trial.training_sd for trial in trials]
        )
        predicted = np.concatenate(
            [trial.decision.predict_survival(trial.raw, [outcome.horizon])[:, 0] for trial in trials]
        )
        predictions_per_case = len(cases) / len(np.unique(cases))
        pooled_outcome = outcome.take_rows(cases)
        events = pooled_outcome.events
        times = pooled_outcome.times
        is_high = margins > 0
        masks = {name: mask for name, mask in (("low", ~is_high), ("high", is_high)) if mask.any()}
        # The usual test does not hold where patients also trained the models. Both tests are one-sided.
        p = (
            survival.compute_log_rank_p(events, times, is_high, pooled_outcome.patients)
            if is_hold_out
            else None
        )
        variables = {"high_risk": is_high.astype(float), "per_sd": margins / (margins.std() or 1)}
        return cls(
            horizon=outcome.horizon,
            intervals=_compute_survival_intervals(outcome, result),
            null_briers=_compute_null_brier_scores(outcome, result),
            groups={name: pooled_outcome.take_rows(mask) for name, mask in masks.items()},
            predictions_per_case=predictions_per_case,
            curves={
                name: _fit_pooled_curve(outcome, cases[mask], predictions_per_case)
                for name, mask in masks.items()
            },
            log_rank_p=result.separation_p if p is None else p,
            by_permutation=p is None,
            log_rank_p_is_bound=p is None
            and is_at_floor(result.separation_p, result.config.permutations or 0),
            ratios={
                name: HazardRatio.fit(
                    events, times, values, inflation, pooled_outcome.patients, predictions_per_case
                )
                for name, values in variables.items()
            },
            calibration=_build_survival_calibration(outcome, cases, predicted, predictions_per_case),
            aucs=_compute_time_dependent_aucs(outcome, result.trials, test_cases, result.interval_basis[1]),
            benefits=compute_survival_net_benefits(events, times, 1 - predicted, outcome.horizon),
        )

    def to_summary(self) -> dict[str, Any]:
        return {
            "horizon": self.horizon,
            "intervals": {name: [estimate.low, estimate.high] for name, estimate in self.intervals.items()},
            "without_features": self.null_briers,
            "log_rank_p": self.log_rank_p,
            "log_rank_p_is_bound": self.log_rank_p_is_bound,
            "hazard_ratios": {name: asdict(estimate) for name, estimate in self.ratios.items()},
            "calibration": self.calibration.to_dict("records"),
        }


def _compute_survival_intervals(outcome: SurvivalOutcome, result: HeldOutResult) -> dict[str, Estimate]:
    trials = result.trials
    test_cases, inflation = result.interval_basis
    estimates = {}
    for name, pairs in outcome.get_pairs_by_metric().items():
        estimates[name] = outcome.take_rows(test_cases).compute_interval(
            compute_mean_concordance(pairs, trials), pairs.take_cases(test_cases), inflation
        )
    if result.within:
        estimates[outcome.metric] = result.estimate
    for name, errors in outcome.compute_brier_errors(trials).items():
        variance = average_by_case(trials, errors)[1].var(ddof=1) / count_effective_patients(
            outcome.patients[test_cases]
        )
        mean = Difference.from_variance(np.concatenate(errors).mean(), inflation * variance)
        estimates[name] = Estimate(mean.value, max(mean.low, 0), mean.high)
    return estimates


def _compute_null_brier_scores(outcome: SurvivalOutcome, result: HeldOutResult) -> dict[str, float]:
    curve = KaplanMeier.from_events(outcome.events, outcome.times)
    errors = outcome.compute_brier_errors(
        [
            FoldPredictions(trial_errors.cases, trial_errors.raw, _NullSurvivalModel(curve))
            for trial_errors in result.trials
        ]
    )
    return {name: float(np.concatenate(trial_errors).mean()) for name, trial_errors in errors.items()}


@dataclass(frozen=True)
class _NullSurvivalModel:
    curve: KaplanMeier

    def predict_survival(self, raw: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.curve.survival[self.curve.find_indices(times)]


def _fit_pooled_curve(
    outcome: SurvivalOutcome, cases: np.ndarray, predictions_per_case: float
) -> KaplanMeier:
    """Of `cases`, which lists a case once for each prediction. Its band is that of one repeat's patients."""
    distinct = np.unique(cases)
    design_effect = len(distinct) / count_effective_patients(outcome.patients[distinct])
    return KaplanMeier.from_events(
        outcome.events[cases], outcome.times[cases], predictions_per_case * design_effect
    )


def _build_survival_calibration(
    outcome: SurvivalOutcome, cases: np.ndarray, predicted: np.ndarray, predictions_per_case: float
) -> pd.DataFrame:
    """`predicted` has the survival at the horizon for each entry of `cases`."""
    rows = []
    group_count = choose_group_count(len(np.unique(outcome.patients[cases])))
    for indices in np.array_split(np.argsort(predicted, kind="stable"), group_count):
        curve = _fit_pooled_curve(outcome, cases[indices], predictions_per_case)
        step = curve.find_indices(outcome.horizon)
        if curve.times[-1] >= outcome.horizon or not curve.survival[-1]:
            size = round(len(indices) / predictions_per_case)
            rows.append(
                (size, predicted[indices].mean(), curve.survival[step], curve.low[step], curve.high[step])
            )
    return pd.DataFrame(rows, columns=["n", "predicted", "observed", "low", "high"])


def _compute_time_dependent_aucs(
    outcome: SurvivalOutcome, trials: Sequence[FoldPredictions], test_cases: np.ndarray, inflation: float
) -> pd.DataFrame:
    weights = survival.compute_event_weights(outcome.events, outcome.times)
    estimates = {}
    for time in np.quantile(outcome.times[outcome.events], np.arange(1, 10) / 10):
        pairs = survival.build_horizon_pairs(outcome.times, weights, time)
        estimates[time] = asdict(
            outcome.take_rows(test_cases).compute_interval(
                compute_mean_concordance(pairs, trials), pairs.take_cases(test_cases), inflation
            )
        )
    return pd.DataFrame.from_dict(estimates, orient="index").dropna()


def compute_feature_hazard_ratios(features: pd.DataFrame, outcome: SurvivalOutcome) -> pd.DataFrame:
    """The hazard ratio of one standard deviation of each column alone."""
    rows = []
    for values in features.to_numpy(dtype=float).T:
        finite_values = values[np.abs(values) < 1e100]
        units = np.where(np.abs(values) < 1e100, values, np.nan) / (
            (finite_values.std() if len(finite_values) else 0) or 1
        )
        rows.append(asdict(HazardRatio.fit(outcome.events, outcome.times, units, patients=outcome.patients)))
    names = {"value": "hazard_ratio", "low": "hazard_ratio_low", "high": "hazard_ratio_high"}
    return pd.DataFrame(rows).rename(columns=names)


def build_performance_report(result: HeldOutResult, volume: HeldOutResult | None) -> PerformanceReport:
    match result.outcome:
        case BinaryOutcome():
            return BinaryPerformance.from_result(result, volume)
        case MulticlassOutcome() as outcome:
            return MulticlassPerformance.from_result(outcome, result)
        case SurvivalOutcome() as outcome:
            return SurvivalPerformance.from_result(outcome, result)
    return ContinuousPerformance(
        fit_linear_calibration(PooledPredictions.from_result(result)), _get_first_predictions(result)
    )
