"""Pearson's correlation between features, within a set and between sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from radloom.models.stats.univariate import to_column_rows

MAX_HEAT_MAP_FEATURES = 1000
_MIN_ROW_COUNT = 3
_BIN_COUNT = 40


@dataclass(frozen=True)
class Correlations:
    matrix: pd.DataFrame
    """Features × features, in cluster order. Above `MAX_HEAT_MAP_FEATURES`, an evenly spaced sample."""
    edges: np.ndarray
    counts: np.ndarray
    """The histogram of all pairs of different features, each pair once."""
    threshold: float
    share_above: float
    """The fraction of those pairs whose correlation exceeds the threshold in size."""


def to_z_scores(values: np.ndarray) -> np.ndarray:
    """Each row less its mean, over its standard deviation. A constant row becomes NaN."""
    rows = pd.DataFrame(values.T)
    return ((rows - rows.mean()) / rows.std().where(rows.max() > rows.min())).to_numpy().T


def compute_cluster_order(rows: np.ndarray) -> np.ndarray:
    """An order that puts similar rows together, by Ward's linkage. NaN counts as 0."""
    if len(rows) < 3:
        return np.arange(len(rows))
    return hierarchy.leaves_list(hierarchy.linkage(np.nan_to_num(rows), "ward"))


def _compute_pearson(first_scores: np.ndarray, second_scores: np.ndarray, subscripts: str) -> np.ndarray:
    """Correlations of z-scored rows, over the patients that both have. `subscripts` says which rows meet."""
    is_present = (~np.isnan(first_scores)).astype(float)
    other_is_present = (~np.isnan(second_scores)).astype(float)
    x = np.nan_to_num(first_scores)
    y = np.nan_to_num(second_scores)
    factors = (
        (is_present, other_is_present),
        (x, other_is_present),
        (is_present, y),
        (x * x, other_is_present),
        (is_present, y * y),
        (x, y),
    )
    n, sx, sy, sxx, syy, sxy = (np.einsum(subscripts, *pair, optimize=True) for pair in factors)
    spread = n * sxx - sx**2
    other_spread = n * syy - sy**2
    defined = (n >= _MIN_ROW_COUNT) & (spread > 1e-12 * n * sxx) & (other_spread > 1e-12 * n * syy)
    return ((n * sxy - sx * sy) / np.sqrt(np.where(defined, spread * other_spread, np.nan))).clip(-1, 1)


def compute_matched_correlations(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    """Each feature's correlation with its namesake in another table of the same rows.

    What stands in front of every name of a table, as `PET__`, is ignored.
    """
    first, second = _strip_channel_prefix(first).align(_strip_channel_prefix(second), join="inner")
    first_scores = to_z_scores(to_column_rows(first))
    second_scores = to_z_scores(to_column_rows(second))
    return pd.Series(
        _compute_pearson(first_scores, second_scores, "ij,ij->i"), first.columns, name="correlation"
    )


def _strip_channel_prefix(table: pd.DataFrame) -> pd.DataFrame:
    prefixes = zip(*(name.split("__")[:-1] for name in table.columns), strict=False)
    prefix_length = len(list(takewhile(lambda parts: len(set(parts)) == 1, prefixes)))
    return table.rename(columns=lambda name: name.split("__", prefix_length)[-1])


def count_correlated_features(
    sets: Mapping[str, pd.DataFrame], references: Sequence[str], threshold: float = 0.8
) -> pd.DataFrame:
    """Sets × references: how many features correlate with their namesakes by over `threshold` in size.

    A set that shares no name with a reference, as a concatenation, has a missing value.
    """

    def count_matches(features: pd.DataFrame, reference: str) -> int | None:
        correlations = compute_matched_correlations(features, sets[reference])
        return int((correlations.abs() > threshold).sum()) if len(correlations) else None

    counts = {name: [count_matches(features, name) for features in sets.values()] for name in references}
    return pd.DataFrame(counts, pd.Index(list(sets), name="feature_set"), dtype="Int64")


def compute_feature_correlations(features: pd.DataFrame, threshold: float = 0.8) -> Correlations:
    """What the heat map and the histogram of correlations show. Constant features are left out."""
    scores = to_z_scores(to_column_rows(features))
    varying = ~np.isnan(scores).all(axis=1)
    scores = scores[varying]
    names = features.columns[varying]
    edges = np.linspace(-1, 1, _BIN_COUNT + 1)
    counts = np.zeros(_BIN_COUNT, dtype=int)
    above_count = 0
    for start in range(0, len(scores), 256):
        block = _compute_pearson(scores[start : start + 256], scores[start:], "ij,kj->ik")
        pairs = block[np.triu(~np.isnan(block), 1)]
        counts += np.histogram(pairs, _BIN_COUNT, (-1, 1))[0]
        above_count += int((np.abs(pairs) > threshold).sum())
    displayed = np.linspace(0, len(scores) - 1, min(len(scores), MAX_HEAT_MAP_FEATURES)).round().astype(int)
    displayed = displayed[compute_cluster_order(scores[displayed])]
    matrix = pd.DataFrame(
        _compute_pearson(scores[displayed], scores[displayed], "ij,kj->ik"),
        names[displayed],
        names[displayed],
    )
    return Correlations(
        matrix, edges, counts, threshold, above_count / counts.sum() if counts.any() else np.nan
    )
