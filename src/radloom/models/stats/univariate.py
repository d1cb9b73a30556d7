"""Each feature alone against an outcome of two classes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from radloom.core.errors import RadloomError, format_list
from radloom.models.stats.multiple_testing import adjust_benjamini_hochberg
from radloom.models.stats.rank_tests import RankTest, compare_pairs


def to_column_rows(table: pd.DataFrame) -> np.ndarray:
    """A table's numbers with one column a row. Infinities become NaN."""
    values = np.array(table.to_numpy(dtype=float, na_value=np.nan).T, order="C")
    values[np.isinf(values)] = np.nan
    return values


def run_univariate_tests(features: pd.DataFrame, labels: ArrayLike) -> pd.DataFrame:
    """For each feature: `n`, `auc`, `p`, Benjamini and Hochberg's `q`, and the `test`.

    Each row of `features` is one patient, whose label, in the same order, is 1, 0 or NaN. An AUC over 0.5
    means higher values in positives. The test is Mann and Whitney's, or Fisher's where one value fills over
    half of a feature. A feature that is constant, or is known for under 5 patients, gets NaN.
    """
    classes = np.array(labels, dtype=float)
    distinct_labels = np.unique(classes[~np.isnan(classes)]).tolist()
    if classes.shape != (len(features),) or distinct_labels != [0, 1]:
        raise RadloomError(
            f"Give a label of 1, 0 or NaN for each of the {len(features)} rows, with both classes. "
            f"Got {classes.size} labels, with the values {format_list(distinct_labels)}."
        )
    values = to_column_rows(features)
    tests = compare_pairs(values, classes[None], np.array([2]))
    columns = {
        "n": (~np.isnan(values + classes)).sum(axis=1),
        "auc": (tests.effect[:, 0] + 1) / 2,
        "p": tests.p[:, 0],
        "q": adjust_benjamini_hochberg(tests.p[:, 0]),
        "test": [RankTest(method).title for method in tests.method[:, 0]],
    }
    return pd.DataFrame(columns, index=features.columns.rename("feature"))


def summarise_univariate_tests(
    sets: Mapping[str, pd.DataFrame], labels: ArrayLike, level: float = 0.05
) -> pd.DataFrame:
    """For each feature set, how many features have p < `level`, and how many q ≤ `level` within the set.

    `auc_mean` and `auc_sd` describe the former, each AUC being taken in its better direction. As those
    features were picked by the same data, that mean is optimistic.
    """
    rows = {}
    for name, features in sets.items():
        tests = run_univariate_tests(features, labels)
        areas = (tests["auc"][tests["p"] < level] - 0.5).abs() + 0.5
        rows[name] = {
            "n_features": len(tests),
            "n_significant": len(areas),
            "n_discoveries": int((tests["q"] <= level).sum()),
            "auc_mean": areas.mean(),
            "auc_sd": areas.std(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("feature_set")
