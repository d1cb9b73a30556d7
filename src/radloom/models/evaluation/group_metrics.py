"""The metric within subgroups and sites.

It is computed in each trial and then averaged, as the main estimate is, so a group of all patients gives that
estimate. Averaging each patient's scores first would evaluate an ensemble, which beats any one model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from radloom.models.outcomes import ContinuousOutcome, FoldPredictions, Outcome
from radloom.models.outcomes.base import average_by_case
from radloom.models.stats import metrics as statistics
from radloom.models.stats.clustering import has_repeated_patients
from radloom.models.stats.metrics import REUSE, Estimate
from radloom.models.validation.results import HeldOutResult
from radloom.models.validation.within_site import MIN_PATIENTS_FOR_R2, WithinSites

_UNDEFINED = Estimate(np.nan, np.nan, np.nan)


def tabulate_groups(result: HeldOutResult, labels: np.ndarray, *, are_sites: bool) -> pd.DataFrame:
    """A row for each distinct value of `labels`, which has one entry per case.

    With `are_sites`, the R² of a group ignores its mean error.
    """
    test_cases = np.unique(np.concatenate([trial.cases for trial in result.trials]))
    groups = WithinSites(result.outcome.take_rows(test_cases), labels[test_cases])
    resampling = _Resampling.from_trials(result) if result.strategy.is_resampled else None
    rows = []
    for name, part in zip(groups.groups, groups.parts, strict=True):
        cases = np.flatnonzero(labels == name)
        patient_count = len(np.unique(part.patients))
        is_too_small = isinstance(part, ContinuousOutcome) and patient_count < MIN_PATIENTS_FOR_R2
        if is_too_small or not part.site_weight:
            estimate = _UNDEFINED
        elif resampling:
            estimate = resampling.estimate_group(cases, is_site=are_sites)
        else:
            estimate = _estimate_by_test_set(result, cases, labels if are_sites else None)
        rows.append(
            (name, patient_count, part.describe_counts(), estimate.value, estimate.low, estimate.high)
        )
    table = pd.DataFrame(rows, columns=["site", "n_patients", "outcomes", "estimate", "low", "high"])
    weights = groups.weights * table["estimate"].notna() if resampling else groups.weights
    return table.assign(weight=weights / (weights.sum() or 1))


def estimate_within_sites(result: HeldOutResult, sites: np.ndarray, table: pd.DataFrame) -> Estimate:
    """The metric over pairs of the same site. `table` is that of `tabulate_groups` for `sites`."""
    if not result.strategy.is_resampled:
        return _estimate_by_test_set(result, np.arange(len(sites)), sites)
    defined = table[table["weight"] > 0]
    if defined.empty:
        return _UNDEFINED
    value = float(defined["weight"] @ defined["estimate"])
    groups = [np.flatnonzero(sites == name) for name in defined["site"]]
    if isinstance(result.outcome, ContinuousOutcome):
        return _build_within_site_r2_interval(value, result.outcome, result.trials, groups)
    resampling = _Resampling.from_trials(result)
    variances = [
        result.outcome.take_rows(cases).null_variance * resampling.compute_widening(cases) for cases in groups
    ]
    return statistics.compute_concordance_interval(
        value, float(defined["weight"] ** 2 @ np.array(variances)), REUSE
    )


def _estimate_by_test_set(result: HeldOutResult, cases: np.ndarray, sites: np.ndarray | None) -> Estimate:
    """For hold-outs, the mean over their repeats. Left-out sites together form one test set."""
    if result.within:
        raw = average_by_case(result.trials, [trial.raw for trial in result.trials])[1]
        return WithinSites(result.outcome.take_rows(cases), result.within.sites[cases]).estimate(
            raw[cases], REUSE
        )
    estimates = []
    weights = []
    for trial in result.trials:
        is_member = np.isin(trial.cases, cases)
        members = trial.cases[is_member]
        part = result.outcome.take_rows(members)
        if not len(members) or not part.site_weight:
            continue
        if sites is None:
            estimate = _estimate_test_set(part.as_test_set(), trial.raw[is_member])
        else:
            estimate = WithinSites(part, sites[members]).estimate(trial.raw[is_member], 1)
        if not np.isnan(estimate.value):
            estimates.append((estimate.value, estimate.low, estimate.high))
            weights.append(part.site_weight / result.outcome.take_rows(trial.cases).site_weight)
    return Estimate(*np.average(estimates, axis=0, weights=weights).tolist()) if weights else _UNDEFINED


def _estimate_test_set(part: Outcome, raw: np.ndarray) -> Estimate:
    if isinstance(part, ContinuousOutcome):
        return part.test_estimate(raw) if part.counts[0] >= MIN_PATIENTS_FOR_R2 else _UNDEFINED
    # Unlike DeLong's, the score interval holds its level in a small group.
    return statistics.compute_concordance_interval(part.compute_metric(raw), part.null_variance, 1)


@dataclass(frozen=True)
class _GroupTrial(FoldPredictions):
    patient_fraction: float
    """Of the other patients whom a patient meets in the whole trial, the fraction in the group."""


def _measure_part(part: Outcome, raw: np.ndarray, patient_fraction: float) -> tuple[float, float]:
    """The metric of one trial's cases in a group, and the fraction of their pairs' weight that it keeps.

    A group loses pairs of different patients but none of one patient's lesions, which are harder to order.
    Weighting the latter by `patient_fraction` restores the proportion that they have in the main estimate.
    """
    metric = part.compute_metric(raw)
    if part.kind not in ("binary", "survival") or not has_repeated_patients(part.patients):
        return metric, 1.0
    total = part.site_weight
    pair_count = total
    concordant_count = metric * total
    for patient in np.unique(part.patients):
        rows = np.flatnonzero(part.patients == patient)
        lesions = part.take_rows(rows)
        if lesions.can_evaluate:
            excess = (1 - patient_fraction) * lesions.site_weight
            pair_count -= excess
            concordant_count -= excess * lesions.compute_metric(raw[rows])
    return (concordant_count / pair_count, pair_count / total) if pair_count > 0 else (part.chance, 0.0)


@dataclass(frozen=True)
class _Resampling:
    """The trials of cross-validation or of a bootstrap."""

    result: HeldOutResult
    trial_sizes: np.ndarray
    """What each trial's metric is a mean over: its pairs, or for R² its cases."""

    @classmethod
    def from_trials(cls, result: HeldOutResult) -> _Resampling:
        sizes = [_count_terms(result.outcome.take_rows(trial.cases)) for trial in result.trials]
        return cls(result, np.array(sizes))

    def estimate_group(self, cases: np.ndarray, *, is_site: bool) -> Estimate:
        group = self.result.outcome.take_rows(cases).as_test_set()
        trials = self._restrict(cases)
        if not trials:
            return _UNDEFINED
        if is_site and isinstance(group, ContinuousOutcome):
            trials = _remove_mean_error(group, trials)
        metrics = []
        weights = []
        for trial in trials:
            metric, pair_fraction = _measure_part(
                group.take_rows(trial.cases), trial.raw, trial.patient_fraction
            )
            metrics.append(metric)
            weights.append(trial.weight * pair_fraction)
        if not any(weights):
            return _UNDEFINED
        value = float(np.average(metrics, weights=weights))
        value = self.result.blend_with_training(value, cases, is_site=is_site)
        return group.compute_resampled_estimate(value, trials, REUSE * self.compute_widening(cases))

    def compute_widening(self, cases: np.ndarray) -> float:
        """The variance that a group gains, beyond the cohort, because only pairs of one fold are compared.

        Bootstrap samples are so many that they compare every pair.
        """
        outcome = self.result.outcome
        if not self.result.strategy.has_outer_folds or isinstance(outcome, ContinuousOutcome):
            return 1.0
        excess = self._compute_variance_ratio(cases) - self._cohort_variance_ratio
        return 1 + max(excess, 0.0)

    @cached_property
    def _cohort_variance_ratio(self) -> float:
        return self._compute_variance_ratio(self.result.outcome.get_cases())

    def _compute_variance_ratio(self, cases: np.ndarray) -> float:
        group = self.result.outcome.take_rows(cases)
        trials = self._restrict(cases)
        weights = np.array([trial.weight for trial in trials])
        variances = [group.take_rows(trial.cases).null_variance for trial in trials]
        return float(weights**2 @ variances / weights.sum() ** 2 / group.null_variance)

    def _restrict(self, cases: np.ndarray) -> list[_GroupTrial]:
        """The trials on these `cases` alone and indexed by them, weighted by the fraction of terms kept."""
        outcome = self.result.outcome
        indices = np.full(len(outcome.y), -1)
        indices[cases] = np.arange(len(cases))
        restricted = []
        for trial, trial_size in zip(self.result.trials, self.trial_sizes, strict=True):
            is_member = indices[trial.cases] >= 0
            members = trial.cases[is_member]
            if len(members) and (size := _count_terms(outcome.take_rows(members))):
                group_partner_count = len(np.unique(outcome.patients[members])) - 1
                trial_partner_count = len(np.unique(outcome.patients[trial.cases])) - 1
                patient_fraction = group_partner_count / trial_partner_count if trial_partner_count else 1.0
                restricted.append(
                    _GroupTrial(
                        indices[members],
                        trial.raw[is_member],
                        trial.decision,
                        patient_fraction,
                        weight=size / trial_size,
                    )
                )
        return restricted


def _count_terms(outcome: Outcome) -> float:
    return len(outcome.y) if isinstance(outcome, ContinuousOutcome) else outcome.site_weight


def _remove_mean_error(group: ContinuousOutcome, trials: Sequence[_GroupTrial]) -> list[_GroupTrial]:
    offset = np.concatenate([trial.raw - group.y[trial.cases] for trial in trials]).mean()
    return [replace(trial, raw=trial.raw - offset) for trial in trials]


def _build_within_site_r2_interval(
    value: float, outcome: ContinuousOutcome, trials: Sequence[FoldPredictions], groups: list[np.ndarray]
) -> Estimate:
    """That of the ordinary R² after the outcomes and the errors are each centred within the site."""
    test_cases, mean_errors = average_by_case(
        trials, [trial.raw - outcome.y[trial.cases] for trial in trials]
    )
    errors = pd.Series(mean_errors, test_cases)
    centred = outcome.y.copy()
    offsets = np.zeros(len(centred))
    for cases in groups:
        centred[cases] -= outcome.y[cases].mean()
        offsets[cases] = outcome.y[cases].mean() + errors.reindex(cases).mean()
    included = np.concatenate(groups)
    shifted = []
    for trial in trials:
        is_included = np.isin(trial.cases, included)
        cases = trial.cases[is_included]
        shifted.append(FoldPredictions(cases, trial.raw[is_included] - offsets[cases], trial.decision))
    centred_outcome = replace(outcome, y=centred, spread=float(centred[included].var()))
    return centred_outcome.compute_resampled_estimate(value, shifted)
