"""A study of associations: its tables, its summary and the data of its heat maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from radloom import __version__
from radloom.core.repr_html import render_notebook_html
from radloom.io.problems import DiagnosticLog
from radloom.models.stats.associations import Associations, Measurements, find_associations
from radloom.models.stats.correlation import MAX_HEAT_MAP_FEATURES, compute_cluster_order, to_z_scores
from radloom.models.stats.rank_tests import RankTest
from radloom.runtime.context import RunContext
from radloom.study.associations.inputs import AssociationConfig, AssociationData

_MAX_EFFECT_MAP_SIZE = 40
_MAX_HEAT_MAP_PATIENTS = 2000
_ADJUSTED_COLUMNS = {"bh": "q_bh", "storey": "q_storey", "westfall-young": "p_westfall_young"}
_ERROR_RATE_DESCRIPTIONS = {
    "bh": "false-discovery rate of {level} (Benjamini–Hochberg)",
    "storey": "false-discovery rate of {level} (Storey)",
    "westfall-young": "family-wise error rate of {level} (Westfall–Young)",
}


@dataclass(frozen=True, repr=False)
class AssociationResult:
    associations: pd.DataFrame
    """The top pairs, in ascending order of p-value."""
    features: pd.DataFrame
    variables: pd.DataFrame
    """Every column: whether it was tested, why not, and its number of findings."""
    problems: pd.DataFrame
    summary: dict[str, Any]
    cautions: list[str]
    feature_map: pd.DataFrame
    """Z-scores of features × patients, both clustered."""
    effect_map: pd.DataFrame
    """The effects among the features and the variables with the least p, both clustered."""
    significance_map: np.ndarray

    def _repr_html_(self) -> str:
        return render_notebook_html(self.sentence, {"associations": self.associations}, self.cautions)

    @property
    def adjusted_column(self) -> str:
        """The column of `associations` that decides statistical significance."""
        return _ADJUSTED_COLUMNS[self.summary["options"]["correction"]]

    @property
    def sentence(self) -> str:
        options = self.summary["options"]
        significant_count = self.summary["n_findings"]
        error_rate = _ERROR_RATE_DESCRIPTIONS[options["correction"]].format(
            level=f"{100 * options['level']:g}%"
        )
        count = f"{significant_count:,}" if significant_count else "None"
        verb = "are" if significant_count > 1 else "is"
        return f"{count} of {self.summary['n_tests']:,} pairs {verb} associated, at a {error_rate}."

    def __repr__(self) -> str:
        return f"<AssociationResult: {self.sentence}>"


def run_associations(
    data: AssociationData,
    config: AssociationConfig,
    diagnostics: DiagnosticLog,
    context: RunContext,
) -> AssociationResult:
    measurements = data.measurements
    result = find_associations(measurements, config, context)
    features = data.features.columns
    variables = data.variables.values.columns
    pairs = _build_pair_table(result, data, measurements)
    significant_count = int(result.is_significant.sum())
    if len(pairs) < result.n_tests and pairs["finding"].all():
        diagnostics.add_warning(
            f"All {len(pairs):,} listed pairs are findings. Raise --most-rows to see any others."
        )
    min_p_values = [np.fmin.reduce(result.tests.p, axis=axis) for axis in (1, 0)]
    rows, columns = (
        np.argsort(p, kind="stable")[: min(_MAX_EFFECT_MAP_SIZE, (p >= 0).sum())] for p in min_p_values
    )
    effects = result.tests.effect[np.ix_(rows, columns)]
    rows = rows[compute_cluster_order(effects)]
    columns = columns[compute_cluster_order(effects.T)]
    summary = {
        "radloom": __version__,
        "files": data.files,
        "n_patients": len(data.features),
        "n_features": len(features),
        "n_variables": len(variables),
        "n_tests": result.n_tests,
        "n_findings": significant_count,
        "null_share": result.null_share,
        "tests": {
            method.title: count
            for method in RankTest
            if method and (count := int(np.count_nonzero(result.tests.method == method.value)))
        },
        "options": config.model_dump(mode="json"),
    }
    variable_table = _build_column_table(
        "variable", variables, min_p_values[1], result.is_significant.sum(0), data.variables.left_out
    )
    classes = {name: "; ".join(data.variables.classes.get(name, ())) for name in variables}
    return AssociationResult(
        pairs,
        _build_column_table(
            "feature", features, min_p_values[0], result.is_significant.sum(1), data.features_left_out
        ),
        variable_table.assign(classes=[classes.get(name, "") for name in variable_table["variable"]]),
        diagnostics.problems,
        summary,
        diagnostics.warnings,
        _build_feature_map(data.features, measurements, min_p_values[0]),
        pd.DataFrame(result.tests.effect[np.ix_(rows, columns)], features[rows], variables[columns]),
        result.is_significant[np.ix_(rows, columns)],
    )


def _build_pair_table(
    result: Associations, data: AssociationData, measurements: Measurements
) -> pd.DataFrame:
    feature_indices, variable_indices = listed = result.listed
    effects = result.tests.effect[listed]
    names = data.variables.values.columns[variable_indices]
    is_binary = measurements.n_classes[variable_indices] == 2
    is_unadjusted = data.covariates is None
    feature_bits, variable_bits = (
        np.packbits(~np.isnan(values), axis=1) for values in (measurements.features, measurements.variables)
    )
    titles = np.array([method.title for method in RankTest], dtype=object)
    if not is_unadjusted:
        titles = np.array([f"{title}, adjusted" for title in titles], dtype=object)
    higher_classes = [
        data.variables.classes[name][int(effect > 0)] if has_two_classes and effect else ""
        for name, effect, has_two_classes in zip(names, effects, is_binary, strict=True)
    ]
    columns = {
        "feature": data.features.columns[feature_indices],
        "variable": names,
        "n": np.bitwise_count(feature_bits[feature_indices] & variable_bits[variable_indices]).sum(
            axis=1, dtype=int
        ),
        "test": titles[result.tests.method[listed]],
        "effect": effects,
        "auc": np.where(is_binary & is_unadjusted, (effects + 1) / 2, np.nan),
        "higher_in": higher_classes,
        "p": result.tests.p[listed],
        **{_ADJUSTED_COLUMNS[name]: values for name, values in result.adjusted.items()},
        "finding": result.is_significant[listed],
    }
    return pd.DataFrame(columns)


def _build_column_table(
    role: str,
    names: pd.Index,
    min_p_values: np.ndarray,
    significant_count: np.ndarray,
    exclusion_reasons: dict[str, str],
) -> pd.DataFrame:
    notes = np.where(np.isnan(min_p_values), "too few patients, or no variation left", "")
    candidates = pd.DataFrame(
        {
            role: names,
            "tested": min_p_values >= 0,
            "note": notes,
            "n_findings": significant_count,
            "least_p": min_p_values,
        }
    )
    candidates = candidates.sort_values(["n_findings", "least_p"], ascending=[False, True], ignore_index=True)
    excluded_rows = [(name, False, reason, 0, np.nan) for name, reason in exclusion_reasons.items()]
    return pd.DataFrame([*candidates.itertuples(index=False), *excluded_rows], columns=candidates.columns)


def _build_feature_map(
    features: pd.DataFrame, measurements: Measurements, min_p_values: np.ndarray
) -> pd.DataFrame:
    top_indices = np.argsort(min_p_values, kind="stable")[:MAX_HEAT_MAP_FEATURES]
    stride = -(-len(features) // _MAX_HEAT_MAP_PATIENTS)
    scores = pd.DataFrame(
        to_z_scores(measurements.features[top_indices]), features.columns[top_indices], features.index
    ).iloc[:, ::stride]
    # One outlier would otherwise make a cluster of its own.
    clipped = scores.to_numpy().clip(-3, 3)
    return scores.iloc[compute_cluster_order(clipped), compute_cluster_order(clipped.T)]
