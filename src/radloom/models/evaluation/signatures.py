"""What the search chooses within each feature set: its features, and how it does in training and held out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from radloom.models.evaluation.analysis import Analysis
from radloom.models.evaluation.performance import RocCurve
from radloom.models.outcomes import BinaryOutcome, FoldPredictions
from radloom.models.outcomes.base import average_by_case, average_over_trials
from radloom.models.search.searcher import compute_mean_score, fit_members
from radloom.models.stats.metrics import Estimate
from radloom.models.validation.site_heterogeneity import estimate_across_sites


@dataclass(frozen=True)
class Signature:
    feature_set: str
    features: list[str]
    training: float
    """The metric on the very patients that it was fitted to."""
    held_out: Estimate
    roc: np.ndarray | None


def build_set_signatures(analysis: Analysis, features: pd.DataFrame) -> list[Signature]:
    """`features` is the table that was analysed. A hold-out takes no part."""
    result = analysis.validation
    space = analysis.space
    values = features[analysis.columns].to_numpy(dtype=float)[analysis.order]
    values = analysis.adjuster(values, result.rows)[result.rows]
    held_out = average_over_trials(result.set_trials, lambda member: member.set_metrics)
    outcome = analysis.outcome.take_rows(result.rows)
    cases = result.search.outcome
    signatures = []
    for set_index, feature_set in enumerate(space.sets):
        fitted = list(
            fit_members(space, result.search.select_members(set_index).tolist(), values, outcome).values()
        )
        trials = [
            FoldPredictions(member.cases, member.set_scores[set_index], member.decision, weight=member.weight)
            for member in result.set_trials
        ]
        if result.within:
            raw = average_by_case(trials, [member.raw for member in trials])[1]
            estimate = estimate_across_sites(result.within, raw).mean
        else:
            estimate = cases.compute_resampled_estimate(float(held_out[set_index]), trials)
        signatures.append(
            Signature(
                feature_set.name,
                [
                    analysis.columns[index]
                    for index in np.unique(np.concatenate([member.used for member in fitted]))
                ],
                cases.compute_metric(compute_mean_score(fitted, values, outcome)),
                estimate,
                RocCurve.from_folds(cases.y, trials).heights if isinstance(cases, BinaryOutcome) else None,
            )
        )
    return signatures
