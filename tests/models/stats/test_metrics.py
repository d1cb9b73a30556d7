import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from radloom.models.stats import metrics as statistics
from radloom.models.stats.bootstrap_auc import iter_bootstrap_aucs
from radloom.models.stats.metrics import REUSE, Difference, compute_auc, compute_score_interval


@given(st.lists(st.integers(0, 5), min_size=1), st.lists(st.integers(0, 5), min_size=1))
def test_auc_counts_ordered_pairs(positives, negatives):
    pairs = [(p > n) + (p == n) / 2 for p in positives for n in negatives]
    labels = np.repeat([1, 0], [len(positives), len(negatives)])
    assert compute_auc(labels, np.array(positives + negatives)) == pytest.approx(np.mean(pairs))


@pytest.fixture
def tied():
    labels = np.arange(40) % 2
    return labels, (np.random.default_rng(0).normal(size=(3, 40)) + labels).round()


def test_bootstrap_aucs_equal_those_of_the_drawn_rows(tied):
    labels, scores = tied
    counts = np.random.default_rng(1).integers(3, size=(5, 40))
    expected = [
        [metrics.roc_auc_score(labels, row, sample_weight=weights) for row in scores] for weights in counts
    ]
    np.testing.assert_allclose(list(iter_bootstrap_aucs(labels, scores, counts)), expected, atol=1e-6)


def test_delongs_variance_from_the_table_of_pairs(tied):
    labels, (scores, *_) = tied
    pairs = (np.sign(scores[labels == 1, None] - scores[labels == 0]) + 1) / 2
    expected = (pairs.mean(axis=0).var(ddof=1) + pairs.mean(axis=1).var(ddof=1)) / 20
    assert statistics.compute_delong_variance(labels, scores) == pytest.approx(expected)


def test_metrics_and_threshold_equal_the_librarys(tied):
    labels, (scores, *_) = tied
    predicted = scores >= statistics.find_youden_threshold(labels, scores)
    actual = statistics.compute_confusion_metrics(labels, predicted)
    false_alarms, hits, _ = metrics.roc_curve(labels, scores)
    assert actual["sensitivity"] + actual["specificity"] - 1 == pytest.approx((hits - false_alarms).max())
    assert actual["ppv"] == pytest.approx(metrics.precision_score(labels, predicted))
    assert actual["mcc"] == pytest.approx(metrics.matthews_corrcoef(labels, predicted))
    assert statistics.compute_average_precision(labels, scores) == pytest.approx(
        metrics.average_precision_score(labels, scores)
    )


def test_a_difference_by_hand():
    # t(0.975, 2) = 4.3027.
    actual = Difference.from_variance(0.43027, 0.01, 2)
    assert (actual.low, actual.high, actual.p) == pytest.approx((0, 0.86054, 0.05), abs=1e-4)


def test_holm_by_hand():
    np.testing.assert_allclose(statistics.adjust_holm(np.array([0.04, 0.01, 0.03])), [0.06, 0.03, 0.06])


def test_ten_perfectly_separated_patients_give_a_wide_interval():
    estimate = compute_score_interval(1, 5, 5, REUSE)
    assert estimate.value == estimate.high == 1
    assert 0.4 < estimate.low < 0.75


def test_resampling_gives_more_width_than_one_test_set_would():
    # Without signal, the AUC of one test set has the variance of Mann and Whitney's U.
    test_set_half_width = 1.96 * np.sqrt((200 + 300 + 1) / (12 * 200 * 300))
    assert compute_score_interval(0.5, 200, 300, REUSE).high - 0.5 == pytest.approx(
        2**0.5 * test_set_half_width, rel=0.02
    )


def test_rank_correlation_skips_missing_values():
    first, second = np.random.default_rng(0).integers(9, size=(2, 30)).astype(float)
    first[:4] = np.nan
    actual = statistics.compute_rank_correlations(np.column_stack([first, np.ones(30)]), second)
    assert actual[0] == pytest.approx(stats.spearmanr(first[4:], second[4:])[0])
    assert np.isnan(actual[1])
