import numpy as np
import pandas as pd
import pytest
from scipy import stats

from radloom import RadloomError
from radloom.models.stats.correlation import (
    compute_feature_correlations,
    compute_matched_correlations,
    count_correlated_features,
)
from radloom.models.stats.group_comparison import compare_patients
from radloom.models.stats.univariate import run_univariate_tests, summarise_univariate_tests
from radloom.report.figures.correlation import plot_correlation_histogram, plot_correlation_matrix


def make_incomplete_table(seed: int, n_columns: int = 30) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(50, n_columns)) + 2 * rng.normal(size=(50, 1))).round(1)
    return pd.DataFrame(np.where(rng.random(values.shape) < 0.1, np.nan, values)).add_prefix("f")


@pytest.mark.parametrize("seed", range(3))
def test_p_values_equal_scipy_with_missing_values_and_ties(seed):
    features = make_incomplete_table(seed)
    labels = np.where(np.arange(50) < 3, np.nan, features["f0"].fillna(0) > 0.5)
    actual = run_univariate_tests(features.assign(flat=1.0, empty=np.nan), labels)
    assert actual.loc[["flat", "empty"], ["auc", "p", "q"]].isna().all(axis=None)
    for name, column in features.items():
        positive = column[labels == 1].dropna()
        negative = column[labels == 0].dropna()
        reference = stats.mannwhitneyu(positive, negative, method="asymptotic")
        expected = [
            len(positive) + len(negative),
            reference.statistic / len(positive) / len(negative),
            reference.pvalue,
        ]
        np.testing.assert_allclose(actual.loc[name, ["n", "auc", "p"]].tolist(), expected)
    np.testing.assert_allclose(actual["q"][:30], stats.false_discovery_control(actual["p"][:30]))


def test_summary_takes_each_auc_in_its_better_direction():
    labels = np.arange(20) >= 10
    features = pd.DataFrame({"up": np.arange(20), "down": -np.arange(20), "idle": np.arange(20) % 10})
    assert summarise_univariate_tests({"a": features}, labels).loc["a"].tolist() == [3, 2, 2, 1, 0]
    with pytest.raises(RadloomError, match="both classes"):
        run_univariate_tests(features, labels + 1)


def test_sets_are_matched_by_name_whatever_the_channel_and_order():
    first = make_incomplete_table(0)
    second = make_incomplete_table(0) + make_incomplete_table(1) * np.linspace(0, 1.5, 30)
    sets = {"PET": first.add_prefix("PET__"), "MR": second.add_prefix("MR__").iloc[::-1, ::-1]}
    reference = first.corrwith(second)
    np.testing.assert_allclose(compute_matched_correlations(*sets.values())[reference.index], reference)
    counts = count_correlated_features(sets | {"both": pd.concat(sets.values(), axis=1)}, ["PET"])
    assert counts["PET"].tolist() == [30, (reference.abs() > 0.8).sum(), pd.NA]


def test_map_and_histogram_equal_pandas():
    features = make_incomplete_table(2, 300) + 1e6
    actual = compute_feature_correlations(features.assign(flat=0.1))
    reference = features.corr()
    np.testing.assert_allclose(
        actual.matrix, reference.loc[actual.matrix.index, actual.matrix.columns], atol=1e-8
    )
    pairs = reference.to_numpy()[np.triu_indices(300, 1)]
    assert actual.counts.tolist() == np.histogram(pairs, actual.edges)[0].tolist()
    assert actual.share_above == pytest.approx((np.abs(pairs) > 0.8).mean())
    assert "300 features" in plot_correlation_matrix(actual).svg
    assert "Number of feature pairs" in plot_correlation_histogram(actual).svg


def test_training_and_test_patients_are_compared():
    table = pd.DataFrame(
        {
            "age": [10, 20, 30, 40, 50, np.nan, 60, 70, 80],
            "sex": ["f", "f", "f", "m", None, "f", "m", "m", "m"],
            "grade": [1, 1, 2, 2, 1, 2, 3, 3, 3],
        }
    )
    actual = compare_patients(table, np.arange(9) >= 6, ["grade"])
    assert actual["training"].tolist()[:3] == ["30 (20 to 40)", "4 (80%)", "1 (20%)"]
    assert actual["level"].tolist() == ["", "f", "m", "1", "2", "3"]
    # By counting: 2 of 56 orders, 8 of 56 draws, and 3 of 84 draws are as extreme.
    np.testing.assert_allclose(actual["p"].dropna(), [2 / 56, 8 / 56, 3 / 84], atol=0.005)
