"""Permutation importance: the drop in the metric when a feature is permuted among held-out patients."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd

from radloom.models.base import to_unit_columns
from radloom.models.outcomes import Outcome
from radloom.models.search.fitting import FittedPipeline
from radloom.models.search.fold_tables import Adjust
from radloom.models.search.searcher import fit_members
from radloom.models.search.space import SearchSpace
from radloom.models.validation.results import ValidationResult
from radloom.models.validation.within_site import compute_site_metric

CORRELATION_THRESHOLD = 0.8
_MAX_FEATURE_GROUPS = 15
_MAX_FOLDS = 10
_TARGET_PERMUTED_ROWS = 600
"""A small cohort is permuted several times, until about this many rows have been scored."""


def group_correlated_features(table: pd.DataFrame, features: list[str]) -> dict[str, np.ndarray]:
    """Return the leading `features`, each with the indices of all the columns rank-correlated with it.

    Permuted alone, a feature with near duplicates would seem unimportant. If there are many features, one
    represents each group.
    """
    ranks = table.rank(pct=True)
    units = to_unit_columns(ranks.fillna(ranks.mean()).fillna(0).to_numpy())
    groups = dict[str, np.ndarray]()
    covered = np.zeros(table.shape[1], dtype=bool)
    for name, index in zip(features, table.columns.get_indexer(pd.Index(features)), strict=True):
        if len(features) <= _MAX_FEATURE_GROUPS or not (covered[index] or len(groups) == _MAX_FEATURE_GROUPS):
            groups[name] = np.union1d(
                np.flatnonzero(np.abs(units[:, index] @ units) >= CORRELATION_THRESHOLD), index
            )
            covered[groups[name]] = True
    return groups


def compute_permutation_importances(
    groups: dict[str, np.ndarray],
    provide: Callable[[np.ndarray], np.ndarray],
    adjust: Adjust,
    outcome: Outcome,
    space: SearchSpace,
    result: ValidationResult,
    seed: int,
) -> pd.DataFrame:
    """By feature: its group's mean `importance`, the `importance_sd` over folds, and its `n_alike`."""
    random = np.random.default_rng(seed)
    score_drops = []
    weights = []
    permutation_count = int(np.clip(_TARGET_PERMUTED_ROWS // len(result.rows), 1, 10))
    for train, test, provider_rows, members, weight in _iter_folds(outcome, result, random):
        values = adjust(provide(provider_rows), train)
        test_outcome = outcome.take_rows(test)
        fitted = list(fit_members(space, members.tolist(), values[train], outcome.take_rows(train)).values())
        compute_metric = compute_site_metric if result.within else type(outcome).compute_metric
        score_drops.append(
            _compute_score_drops(
                fitted, values[test], test_outcome, compute_metric, groups.values(), permutation_count, random
            )
        )
        weights.append(weight)
    mean = np.average(score_drops, axis=0, weights=weights)
    spread = np.sqrt(np.average((score_drops - mean) ** 2, axis=0, weights=weights))
    correlated_counts = pd.array([len(group) - 1 for group in groups.values()], dtype="Int64")
    return pd.DataFrame(
        {"importance": mean, "importance_sd": spread, "n_alike": correlated_counts}, list(groups)
    ).round(6)


def _iter_folds(
    outcome: Outcome, result: ValidationResult, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]]:
    """Yield each fold's training rows, test rows, rows for fitting image steps, candidates and weight."""
    rows = result.rows
    plan = result.config
    if not result.strategy.has_outer_folds:
        # These have no outer folds, or a hold-out that is to be scored only once.
        for train, test in outcome.take_rows(rows).make_splits(plan.inner_folds, random):
            yield rows[train], rows[test], rows, result.choice.members, 1.0
        return
    trials = [trial for trial in result.trials if trial.weight]
    for trial in sorted(trials, key=lambda trial: -trial.weight)[:_MAX_FOLDS]:
        held_out = np.isin(outcome.patients if outcome.by_patient else rows, trial.cases)
        yield rows[~held_out], rows[held_out], rows[~held_out], trial.members, trial.weight


def _compute_score_drops(
    fitted: list[FittedPipeline],
    values: np.ndarray,
    outcome: Outcome,
    compute_metric: Callable[[Outcome, np.ndarray], float],
    groups: Iterable[np.ndarray],
    permutation_count: int,
    random: np.random.Generator,
) -> np.ndarray:
    cases = outcome.to_case_level()
    copies = np.tile(values, (permutation_count, 1))
    used = [member.used for member in fitted]
    original_scores = [outcome.extract_scores(member.apply(copies)) for member in fitted]

    def compute_mean_metric(scores: list[np.ndarray]) -> float:
        permutations = np.split(np.mean(scores, axis=0), permutation_count)
        return float(
            np.mean([compute_metric(cases, outcome.pool_rows(row_scores)) for row_scores in permutations])
        )

    original_metric = compute_mean_metric(original_scores)
    score_drops = []
    for columns in groups:
        copies[:, columns] = np.concatenate(
            [random.permutation(values[:, columns]) for _ in range(permutation_count)]
        )
        scores = [
            outcome.extract_scores(member.apply(copies))
            if np.isin(columns, used_columns).any()
            else unchanged
            for member, used_columns, unchanged in zip(fitted, used, original_scores, strict=True)
        ]
        score_drops.append(original_metric - compute_mean_metric(scores))
        copies[:, columns] = np.tile(values[:, columns], (permutation_count, 1))
    return np.array(score_drops)
