"""The statistics that a study's key `describe` asks for: of features and of feature sets."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from radloom.core.errors import RadloomError, suggest_name
from radloom.features.catalogue import FAMILIES, find_feature
from radloom.models.evaluation.analysis import Analysis
from radloom.models.evaluation.signatures import Signature, build_set_signatures
from radloom.models.stats.correlation import (
    Correlations,
    compute_feature_correlations,
    count_correlated_features,
)
from radloom.models.stats.univariate import run_univariate_tests, summarise_univariate_tests
from radloom.study.config import Describe
from radloom.study.dataset import Dataset, StudyInputs
from radloom.tabular.feature_sets import get_filter_name

_FAMILY_GROUPS = {"shape": "Shape", "intensity": "Intensity", "directional": "Texture", "texture": "Texture"}
_FILTER_GROUPS = {"original": "Unfiltered", "wavelet": "Wavelet", "lbp": "LBP"}
_MAX_CORRELATED_FEATURES = 5000


@dataclass(frozen=True)
class Description:
    """Computed on the training patients only, so that a hold-out is scored only once."""

    univariate: pd.DataFrame | None
    """Each feature's test, for two classes."""
    by_set: pd.DataFrame | None
    correlated: pd.DataFrame | None
    correlations: dict[str, Correlations]
    signatures: list[Signature]
    chosen_counts: pd.DataFrame
    """Feature sets × families and filters."""


def check_description(config: Describe, sets: list[str], inputs: StudyInputs) -> None:
    """Refuse a misspelt name before the search, and not after it."""
    for name in set(config.correlate_with) - set(sets):
        raise RadloomError(
            f"describe.correlate_with: there is no feature set {name!r}. {suggest_name(name, sets)}"
        )
    for name in config.variables:
        inputs.outcomes.get_column(name, "a variable to describe")


def describe_study(config: Describe, analysis: Analysis, dataset: Dataset) -> Description:
    predictors = dataset.columns.predictors
    validation = analysis.validation
    rows = analysis.order[validation.rows]
    outcome = analysis.outcome.take_rows(validation.rows)
    table = predictors[analysis.columns].iloc[rows]
    # A test needs independent rows, which one patient's lesions are not.
    table = table.groupby(level=0).mean() if outcome.by_patient else table
    sets = {feature_set.name: table.iloc[:, feature_set.columns] for feature_set in analysis.space.sets}
    labels = outcome.to_case_level().y if outcome.kind == "binary" and outcome.by_patient else None
    signatures = build_set_signatures(analysis, predictors) if len(sets) > 1 else []
    names = list(sets)
    displayed_names = dict.fromkeys(
        [names[0], analysis.space[validation.choice.members[0]][0].name, names[-1]]
    )
    return Description(
        univariate=None
        if labels is None
        else run_univariate_tests(table, labels).sort_values("p").reset_index(),
        by_set=None if labels is None else summarise_univariate_tests(sets, labels),
        correlated=count_correlated_features(sets, config.correlate_with, config.threshold)
        if config.correlate_with
        else None,
        correlations={
            name: compute_feature_correlations(
                sets[name].iloc[:, :: -(-sets[name].shape[1] // _MAX_CORRELATED_FEATURES)], config.threshold
            )
            for name in displayed_names
        },
        signatures=signatures,
        chosen_counts=_count_selected_features(signatures),
    )


def _count_selected_features(signatures: list[Signature]) -> pd.DataFrame:
    def get_groups(column: str) -> tuple[str, str, str]:
        feature = find_feature(column)
        family = _FAMILY_GROUPS.get(FAMILIES[feature.family].kind, "") if feature else ""
        return family, _FILTER_GROUPS.get(get_filter_name(column), "Other filters"), "All"

    columns = [*dict.fromkeys(_FAMILY_GROUPS.values()), *_FILTER_GROUPS.values(), "Other filters", "All"]
    counts = [
        Counter(group for column in signature.features for group in get_groups(column))
        for signature in signatures
    ]
    rows = [[signature[name] for name in columns] for signature in counts]
    table = pd.DataFrame(rows, [signature.feature_set for signature in signatures], columns)
    # A group that holds none of the features, or all of them, is uninformative.
    is_informative = table.any() & table.ne(table["All"], axis=0).any()
    return table.loc[:, is_informative | (table.columns == "All")]
