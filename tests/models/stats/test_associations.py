from itertools import permutations

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from radloom.models.stats.associations import Correction, Measurements, find_associations
from radloom.models.stats.rank_tests import RankTest, compare_pairs
from radloom.models.stats.tail_probabilities import compute_fisher_p_values, compute_spearman_p_values


def make_correlated_rows(rng, n_rows, n_patients=40):
    return rng.normal(size=(n_rows, n_patients)) + 1.5 * rng.normal(size=n_patients)


@pytest.mark.parametrize("seed", range(3))
def test_each_pair_gets_its_test_on_the_patients_that_it_has(seed):
    rng = np.random.default_rng(seed)
    features = make_correlated_rows(rng, 6, 80).round(1)
    features[5] = features[5] > 1
    variables = np.array([features[0] + 9 * rng.normal(size=80), features[1] > 0, rng.integers(3, size=80)])
    for values in (features, variables):
        values[rng.random(values.shape) < 0.1] = np.nan
    tests = compare_pairs(features, variables, np.array([0, 2, 3]))
    for (first, second), p in np.ndenumerate(tests.p):
        both = ~np.isnan(features[first] + variables[second])
        x = features[first, both]
        y = variables[second, both]
        if second == 0:
            expected = stats.spearmanr(x, y)
            assert tests.effect[first, second] == pytest.approx(expected.statistic)
            assert p == pytest.approx(expected.pvalue, abs=0.002)
        elif first == 5:
            levels = [1] if second == 1 else [0, 1, 2]
            class_p_values = [
                stats.fisher_exact(stats.contingency.crosstab(x, y == level).count).pvalue for level in levels
            ]
            assert p == pytest.approx(min(1, min(class_p_values) * len(class_p_values)))
        elif second == 1:
            assert p == pytest.approx(stats.mannwhitneyu(x[y == 1], x[y == 0]).pvalue)
        else:
            assert p == pytest.approx(stats.kruskal(*(x[y == level] for level in range(3))).pvalue)


def test_spearman_tail_follows_the_count_of_all_orders():
    squares = ((np.array(list(permutations(range(9)))) - np.arange(9)) ** 2).sum(axis=1)
    sizes = np.abs(1 - squares / 120).round(9)
    for size in (0.4, 0.6, 0.8, 0.9):
        # The curve runs between the steps of the exact distribution, which are 1/60 apart.
        assert (
            (sizes > size).mean()
            < compute_spearman_p_values(np.array([size]), 9)[0]
            < (sizes > size - 0.02).mean()
        )
    assert compute_spearman_p_values(np.array([-1.0]), 9)[0] >= (sizes == 1).mean()


def test_fisher_equals_scipy_for_any_margins():
    flags = np.random.default_rng(0).random((8, 30)) < np.linspace(0.1, 0.9, 8)[:, None]
    for (first, second), p in np.ndenumerate(compute_fisher_p_values(flags, flags)):
        counts = stats.contingency.crosstab(flags[first], flags[second]).count
        assert p == pytest.approx(stats.fisher_exact(counts).pvalue)


def test_one_shared_patient_does_not_make_a_sparse_feature_significant():
    feature, mutation = np.zeros((2, 1, 200))
    feature[0, :2] = (1, 2)
    mutation[0, 1:4] = 1
    unadjusted = compare_pairs(feature, mutation, np.array([2]))
    assert (unadjusted.method[0, 0], unadjusted.p[0, 0]) == (
        RankTest.FISHER,
        pytest.approx(1 - 197 * 196 / (200 * 199)),
    )
    assert compare_pairs(feature, mutation, np.array([2]), np.sin(np.arange(200.0))[None]).p[0, 0] > 0.03


def test_covariates_give_the_partial_correlation_of_least_squares():
    rng = np.random.default_rng(1)
    site = rng.random(300) < 0.5
    features = rng.normal(size=(5, 300)) + 2 * site
    variable = rng.normal(size=300) + 2 * site
    assert compare_pairs(features, variable[None], np.zeros(1)).p.max() < 1e-9
    tests = compare_pairs(features, variable[None], np.zeros(1), site[None].astype(float))
    for feature, effect, p in zip(features, tests.effect[:, 0], tests.p[:, 0], strict=True):
        fit = sm.OLS(stats.rankdata(feature), sm.add_constant(np.c_[stats.rankdata(variable), site])).fit()
        assert effect == pytest.approx(fit.tvalues[1] / np.sqrt(fit.tvalues[1] ** 2 + fit.df_resid))
        assert p == pytest.approx(fit.pvalues[1], abs=0.01)


def test_a_truncated_list_keeps_the_q_values_and_significance_of_all_pairs():
    rng = np.random.default_rng(2)
    features = make_correlated_rows(rng, 30)
    data = Measurements(features, np.r_[features[:2], rng.normal(size=(8, 40))], np.zeros(10))
    result = find_associations(data, Correction(most_rows=7))
    expected = stats.false_discovery_control(result.tests.p.ravel()).reshape(30, 10)
    np.testing.assert_allclose(result.adjusted["bh"], np.sort(expected, axis=None)[:7])
    np.testing.assert_allclose(result.adjusted["bh"], expected[result.listed])
    np.testing.assert_array_equal(result.is_significant, expected <= 0.05)
    assert result.null_share == pytest.approx(0.8, abs=0.06)
    storey = find_associations(data, Correction(correction="storey"))
    np.testing.assert_array_equal(storey.is_significant, expected * result.null_share <= 0.05)


def test_westfall_young_equals_a_plain_step_down_over_all_orders():
    rng = np.random.default_rng(3)
    variable = np.arange(6.0)
    features = variable + rng.normal(size=(4, 6)) * np.array([[0.5], [1.5], [3], [9]])
    ranks = stats.rankdata(features, axis=1) - 3.5
    sizes = np.abs(np.array(list(permutations(variable - 2.5))) @ ranks.T)
    sizes = sizes[:, np.argsort(-sizes[0])]
    expected = np.maximum.accumulate([(sizes[:, j:].max(axis=1) >= sizes[0, j]).mean() for j in range(4)])
    settings = Correction(correction="westfall-young", permutations=2000, most_rows=3)
    result = find_associations(Measurements(features, variable[None], np.zeros(1)), settings)
    np.testing.assert_allclose(result.adjusted["westfall-young"], expected[:3], atol=0.03)


@pytest.mark.parametrize("confounded", [False, True])
def test_every_correction_holds_its_rate_among_correlated_features(confounded):
    rng = np.random.default_rng(4)
    n_trials = 200
    level = 0.2
    errors = []
    for trial in range(n_trials):
        site = (rng.random((1, 40)) < 0.5) * 2.0 * confounded
        features = make_correlated_rows(rng, 20) + site
        levels = rng.normal(size=(3, 40)) + site / 2
        features[:5] = features[:5].clip(2)
        variables = np.array([levels[0], levels[1] > 1, np.digitize(levels[2], [0, 1])])
        data = Measurements(features, variables, np.array([0, 2, 3]), site if confounded else None)
        settings = Correction(correction="westfall-young", level=level, permutations=4, seed=trial)
        errors.append([q[0] <= level for q in find_associations(data, settings).adjusted.values()])
    rates = np.mean(errors, axis=0)
    margin = 2.5 * np.sqrt(level * (1 - level) / n_trials)
    assert rates.max() < level + margin
    assert rates[2] > level - margin
