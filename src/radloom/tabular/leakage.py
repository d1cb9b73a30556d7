"""Detecting target leakage: predictors that follow the outcome too closely to be measurements."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from radloom.core.errors import RadloomError, format_list
from radloom.features.naming import is_feature_name
from radloom.models.outcomes import Outcome
from radloom.models.stats.metrics import compute_rank_correlations
from radloom.tabular.targets import TargetConfig


def check_target_leakage(
    predictors: pd.DataFrame, outcome: Outcome, config: TargetConfig, path: Path
) -> None:
    """Raise if a column of `predictors` that is not in `config.trust` leaks the outcome."""
    if leaking := [name for name in find_leaking_columns(predictors, outcome) if name not in config.trust]:
        time_clause = " or its time" if config.time else ""
        raise RadloomError(
            f"The target {config.target!r}{time_clause} is all but copied by {format_list(leaking)} "
            f"(target leakage), so a model of {path} "
            "would only read the answer. Leave such a column out with --ignore or, if it truly was measured "
            "before the outcome, keep it with --trust (`ignore` and `trust` in a study file)."
        )


def find_leaking_columns(predictors: pd.DataFrame, outcome: Outcome) -> list[str]:
    """Return the columns that are almost perfectly associated with the target, a class or the time."""
    values = predictors.to_numpy(dtype=float)
    values = np.where(np.isfinite(values), values, np.nan)
    targets = outcome.training_targets
    is_feature = np.array([is_feature_name(name) for name in predictors.columns])
    is_leaking = np.zeros(values.shape[1], dtype=bool)
    for labels in targets.binary_targets if targets.n_classes > 1 else ():
        is_leaking |= _flag_leakage(*_compute_class_association(values, labels), values, is_feature)
    if len(targets.response):
        correlation = np.abs(compute_rank_correlations(values, targets.response))
        is_leaking |= _flag_leakage(correlation, np.zeros(len(is_leaking)), values, is_feature)
    return list(predictors.columns[is_leaking])


def _compute_class_association(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's absolute correlation with the labels, and its AUC in the better direction."""
    is_finite = np.isfinite(values)
    row_counts = is_finite.sum(axis=0)
    positive_counts = labels @ is_finite
    pair_counts = positive_counts * (row_counts - positive_counts)
    with np.errstate(all="ignore"):
        centred = np.nan_to_num(values - np.nansum(values, axis=0) / row_counts)
        correlation = np.abs(labels @ centred) / np.sqrt((centred**2).sum(axis=0) * pair_counts / row_counts)
        rank_sum = labels @ pd.DataFrame(values).rank().fillna(0).to_numpy()
        separation = (
            np.abs((rank_sum - positive_counts * (positive_counts + 1) / 2) / pair_counts - 0.5) + 0.5
        )
    return np.where(pair_counts > 0, correlation, np.nan), separation


def _flag_leakage(
    correlation: np.ndarray, separation: np.ndarray, values: np.ndarray, is_feature: np.ndarray
) -> np.ndarray:
    row_counts = np.isfinite(values).sum(axis=0)
    correlation = np.minimum(correlation, 1)
    with np.errstate(all="ignore"):
        t_statistic = correlation * np.sqrt((row_counts - 2) / (1 - correlation**2))
    # Among many columns and few patients, one will follow the target by chance.
    is_significant = (2 * stats.t.sf(t_statistic, row_counts - 2) * values.shape[1] < 0.001) & (
        row_counts >= 10
    )
    # A real feature may separate the classes, but not by taking one value in each.
    return is_significant & np.where(
        is_feature, correlation >= 0.99, (correlation >= 0.9) | (separation >= 0.99)
    )
