"""One table and one outcome to a validated model, a volume baseline and the figures that describe them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from radloom.models.evaluation import tables
from radloom.models.evaluation.baselines import (
    AddedValue,
    BaselineComparison,
    SiteResults,
    compute_added_value,
    validate_site_baseline,
)
from radloom.models.evaluation.performance import (
    PerformanceReport,
    build_performance_report,
    compute_feature_hazard_ratios,
)
from radloom.models.evaluation.permutation_importance import (
    compute_permutation_importances,
    group_correlated_features,
)
from radloom.models.outcomes import BinaryOutcome, Outcome, SurvivalOutcome
from radloom.models.search.grid import SearchGrid
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.models.stats.metrics import Difference
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.fold_preprocessing import FoldPreprocessor, RowMetadata
from radloom.models.validation.results import ValidationResult
from radloom.models.validation.validator import validate_search
from radloom.models.validation.within_site import get_case_sites
from radloom.runtime.context import RunContext

NamedSets = Mapping[str, tuple[Collection[str], int]]
"""Each feature set's columns, and its number of channels."""


@dataclass(frozen=True)
class Baseline(BaselineComparison):
    """A linear model of volume alone, validated on the model's own splits."""

    gain: Difference
    column: str


@dataclass(frozen=True)
class Analysis:
    columns: list[str]
    """The table that the search saw, in order."""
    ids: np.ndarray
    """The patient of each of its rows."""
    order: np.ndarray
    """The index of each of its rows in the input table."""
    outcome: Outcome
    space: SearchSpace
    validation: ValidationResult
    metrics: pd.DataFrame
    """Each metric's `value` on held-out cases, and its `sd` over repeats."""
    performance: PerformanceReport
    baseline: Baseline | None
    added_value: AddedValue | None
    sites: SiteResults | None
    adjuster: FoldPreprocessor
    leaderboard: pd.DataFrame
    heat_map: pd.DataFrame
    feature_sets: pd.DataFrame
    comparisons: pd.DataFrame
    by_count: pd.DataFrame
    chosen: pd.DataFrame
    """The saved model's features by falling importance, and then those that only folds used."""
    predictions: pd.DataFrame


def run_analysis(
    features: pd.DataFrame,
    volumes: pd.DataFrame,
    labels: np.ndarray,
    grid: SearchGrid,
    plan: ValidationConfig,
    *,
    outcome_of: Callable[[np.ndarray, np.ndarray], Outcome] = BinaryOutcome.from_labels,
    sets: NamedSets | None = None,
    relearn: Callable[[np.ndarray], pd.DataFrame] | None = None,
    metadata: RowMetadata | None = None,
    seed: int = 0,
    context: RunContext | None = None,
) -> Analysis:
    """`features` and `volumes` have the same rows, indexed by patient id. `volumes` may have no column.

    `outcome_of` makes the outcome from rows of `labels` and their ids.
    `relearn` gives `features` again, with the image steps learned from the patients of these ids alone.
    """
    # One order of rows and columns, so that the order in the file cannot change the result.
    features = features.sort_index(axis=1)
    volumes = volumes.sort_index(axis=1)
    content = pd.util.hash_array(features.to_numpy(dtype=float).ravel()).reshape(features.shape).sum(axis=1)
    order = np.lexsort((content, *np.atleast_2d(labels.T), features.index.to_numpy(dtype=str)))
    features = features.iloc[order]
    volumes = volumes.iloc[order]
    ids = features.index.to_numpy(dtype=str)
    values = _to_array(features)
    outcome = outcome_of(labels[order], ids)
    grid = grid.resolve_for_outcome(outcome.kind)

    named_sets = sets or {"all": (features.columns, 1)}
    space = SearchSpace.from_grid(
        grid,
        [
            FeatureSet(name, np.flatnonzero(features.columns.isin(set_columns)), channel_count)
            for name, (set_columns, channel_count) in named_sets.items()
        ],
    )
    plan = plan.with_defaults(grid.size * len(space.sets), outcome.kind)
    metadata = metadata or RowMetadata()
    context = context or RunContext()
    test_ids = plan.test_ids or metadata.test_ids
    test_rows = np.flatnonzero(np.isin(ids, test_ids)) if test_ids else None
    adjuster = FoldPreprocessor(metadata, features.columns, ids, order)
    sites = adjuster.sites
    baseline_config = plan.model_copy(update={"permutations": 0})
    split_options: dict[str, Any] = {"test_rows": test_rows, "sites": sites, "seed": seed}

    table_cache: dict[bytes, np.ndarray] = {}

    def provide_table(rows: np.ndarray) -> np.ndarray:
        # The baselines and the permutation importances reuse the same folds.
        if relearn and rows.tobytes() not in table_cache:
            table_cache[rows.tobytes()] = _to_array(relearn(ids[rows])[features.columns].iloc[order])
        return table_cache.get(rows.tobytes(), values)

    def validate_baseline(name: str, baseline_space: SearchSpace) -> ValidationResult:
        baseline_context = context.with_message_prefix(f"{name}. ")
        if np.isin(baseline_space.sets[0].columns, clinical).all():
            return validate_search(
                values, outcome, baseline_space, baseline_config, context=baseline_context, **split_options
            )
        return validate_search(
            provide_table,
            outcome,
            baseline_space,
            baseline_config,
            adjust=adjuster,
            context=baseline_context,
            **split_options,
        )

    clinical = np.flatnonzero(features.columns.isin(metadata.clinical))
    result = validate_search(
        provide_table, outcome, space, plan, adjust=adjuster, context=context, **split_options
    )
    volume_result = (
        _validate_volume_baseline(volumes, outcome, baseline_config, split_options)
        if volumes.shape[1]
        else None
    )
    baseline = (
        None
        if volume_result is None
        else Baseline(
            volume_result.estimate,
            result.compute_gain_over(volume_result),
            volumes.columns[volume_result.final[0].columns[0]],
        )
    )
    volume = volumes[baseline.column].to_numpy() if baseline else np.full(len(ids), np.nan)
    comparisons = tables.build_comparison_table(space, result)
    leaderboard = tables.build_leaderboard(space, result)
    chosen = tables.build_selection_table(features, outcome, volume, result)
    # Not by how often they were chosen: pruning always keeps a feature that is like no other, even noise.
    used = chosen[chosen["in_model"]].sort_values(
        "outcome_correlation", key=abs, ascending=False, kind="stable"
    )
    groups = group_correlated_features(features.iloc[result.rows], list(used["feature"]))
    chosen = chosen.join(
        compute_permutation_importances(groups, provide_table, adjuster, outcome, space, result, seed),
        on="feature",
    )
    chosen = chosen.sort_values(["in_model", "importance"], ascending=False, kind="stable", ignore_index=True)
    if isinstance(outcome, SurvivalOutcome):
        rows = result.rows
        chosen = chosen.join(
            compute_feature_hazard_ratios(features[chosen["feature"]].iloc[rows], outcome.take_rows(rows))
        )
    return Analysis(
        columns=list(features.columns),
        ids=ids,
        order=order,
        outcome=outcome,
        space=space,
        validation=result,
        metrics=tables.build_metrics_table(result),
        performance=build_performance_report(result, volume_result),
        baseline=baseline,
        added_value=compute_added_value(result, space, grid, clinical, validate_baseline)
        if len(clinical)
        else None,
        sites=_build_site_results(result, outcome, sites, test_rows, seed),
        adjuster=adjuster,
        leaderboard=leaderboard,
        heat_map=tables.build_heat_map_table(leaderboard, outcome.metric),
        feature_sets=tables.build_feature_set_table(space, result, comparisons),
        comparisons=comparisons,
        by_count=tables.build_feature_count_table(space, result),
        chosen=chosen,
        predictions=tables.build_prediction_table(np.unique(ids) if outcome.by_patient else ids, result),
    )


def _to_array(table: pd.DataFrame) -> np.ndarray:
    return np.array(table.to_numpy(dtype=float), order="C")


def _validate_volume_baseline(
    volumes: pd.DataFrame, outcome: Outcome, plan: ValidationConfig, split_options: dict[str, Any]
) -> ValidationResult:
    """Among several volumes, each fold takes the one with the best metric in its training patients."""
    # Volumes are skewed, so their largest few would decide a selector's statistic, or a fit to z-scores.
    steps = {"normalise": ["robust", "zscore"], "select": "none"}
    grid = SearchGrid.parse(steps, "The volume's grid").resolve_for_outcome(outcome.kind)
    space = SearchSpace.from_grid(
        grid, [FeatureSet(name, np.array([index])) for index, name in enumerate(volumes.columns)]
    )
    return validate_search(
        _to_array(volumes), outcome, space, plan, context=RunContext(jobs=1), **split_options
    )


def _build_site_results(
    result: ValidationResult,
    outcome: Outcome,
    sites: np.ndarray | None,
    test_rows: np.ndarray | None,
    seed: int,
) -> SiteResults | None:
    if sites is None:
        return None
    test_cases = np.concatenate([trial.cases for trial in result.trials])
    if len(np.unique(get_case_sites(outcome, sites)[test_cases])) < 2:
        return None
    # A model of the site alone cannot score an unseen site, so this baseline uses ordinary folds.
    plan = ValidationConfig(method="nested", folds=result.config.folds) if result.within else result.config
    site_result = validate_site_baseline(outcome, sites, plan, test_rows, seed)
    comparison = BaselineComparison(
        site_result.estimate, None if result.within else result.compute_gain_over(site_result)
    )
    return SiteResults.from_result(result, get_case_sites(outcome, sites), comparison)
