"""Survival learners and statistics against scikit-survival and statsmodels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale
from sksurv import metrics
from sksurv.compare import compare_survival
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator, nelson_aalen_estimator
from sksurv.tree import SurvivalTree
from statsmodels.duration.hazard_regression import PHReg
from survival_cohorts import compute_null_score_tests, make_survival_cohort, make_survival_outcome
from synthetic_tables import FEATURES, make_synthetic_outcome, make_synthetic_table

import radloom
from radloom.models import learners
from radloom.models.learners.trees import sort_columns
from radloom.models.outcomes import FoldPredictions, SurvivalOutcome
from radloom.models.solvers.classification_tree import average_leaves
from radloom.models.solvers.losses import CoxLoss
from radloom.models.solvers.regression_tree import grow_regression_trees
from radloom.models.stats import survival


@pytest.mark.parametrize(("n_columns", "penalty"), [(6, 0), (6, 0.2), (60, 0.5)])
def test_cox_coefficients_equal_the_oracles(n_columns, penalty):
    values, y = make_survival_cohort(0, 50, n_columns)
    model = learners.RidgeCox(penalty) if penalty else learners.Cox()
    reference = CoxPHSurvivalAnalysis(alpha=50 * penalty, tol=1e-14).fit(values, y)
    np.testing.assert_allclose(model.fit(values, y).coef_, reference.coef_, atol=1e-6)


@pytest.mark.parametrize("n_columns", [6, 300])
@pytest.mark.parametrize(
    ("model", "l1_ratio"), [(learners.LassoCox(0.1), 1.0), (learners.ElasticCox(0.1, 0.6), 0.6)]
)
def test_sparse_cox_coefficients_equal_the_oracles(model, l1_ratio, n_columns):
    values, y = make_survival_cohort(1, 100, n_columns)
    reference = CoxnetSurvivalAnalysis(alphas=[0.4, 0.2, 0.1], l1_ratio=l1_ratio, tol=1e-18).fit(values, y)
    assert 0 < np.count_nonzero(model.fit(values, y).coef_) < n_columns
    np.testing.assert_allclose(model.coef_, reference.coef_[:, -1], atol=1e-5)


def assert_cox_of(components, model, values, y):
    expected = CoxPHSurvivalAnalysis(tol=1e-14).fit(components, y).predict(components)
    np.testing.assert_allclose(model.fit(values, y).predict(values), expected, atol=1e-5)


def test_pls_cox_is_cox_on_the_components_of_the_deviance_residuals():
    values, y = make_survival_cohort(3, n_columns=20)
    times, hazards = nelson_aalen_estimator(y["event"], y["time"])
    expected = hazards[times.searchsorted(y["time"])]
    excess = y["event"] - expected
    deviance = np.sign(excess) * np.sqrt(-2 * (excess + np.log(np.where(y["event"], expected, 1))))
    assert_cox_of(PLSRegression(3).fit(values, deviance).transform(values), learners.PlsCox(3), values, y)


def test_superpc_is_cox_on_the_principal_components_of_the_best_features():
    values, y = make_survival_cohort(4, n_columns=20)
    slopes, variances = compute_null_score_tests(scale(values), y)
    best = np.argsort(-np.abs(slopes) / (variances**0.5 + np.median(variances**0.5)))[:7]
    assert_cox_of(PCA(2).fit_transform(scale(values)[:, best]), learners.SuperPc(7, 2), values, y)


@pytest.mark.parametrize("seed", range(3))
def test_tree_splits_equal_the_oracles(seed):
    values, y = make_survival_cohort(seed)
    values = values[y["time"].argsort()]
    y = y[y["time"].argsort()]
    loss = CoxLoss(y["event"], y["time"])
    tree = grow_regression_trees(
        *sort_columns(values), loss.events, loss.risk_set_counts, np.ones((1, 100)), 6, 2, 10, 0
    )
    expected = SurvivalTree(max_depth=2, min_samples_leaf=10).fit(values, y).predict(values)
    np.testing.assert_allclose(average_leaves(values, *tree)[:, 0] * len(loss.times), expected)


@pytest.mark.parametrize(
    ("model", "reference"),
    [
        (learners.SurvivalForest(100, leaf=5), RandomSurvivalForest(100, min_samples_leaf=5, random_state=0)),
        (
            learners.BoostedCox(50),
            GradientBoostingSurvivalAnalysis(
                n_estimators=50, max_depth=2, min_samples_leaf=5, random_state=0
            ),
        ),
    ],
)
def test_ensembles_rank_new_patients_as_the_oracles_do(model, reference):
    differences = []
    for seed in range(4):
        values, y = make_survival_cohort(seed, 400)
        fitted = [estimator.fit(values[:120], y[:120]) for estimator in (model, reference)]
        assert (
            np.corrcoef([estimator.predict(values[120:]).argsort().argsort() for estimator in fitted])[0, 1]
            > 0.95
        )
        differences.append(np.subtract(*[estimator.score(values[120:], y[120:]) for estimator in fitted]))
    assert abs(np.mean(differences)) < 0.01


@given(st.integers(0, 10**6))
def test_metrics_equal_the_oracles(seed):
    values, y = make_survival_cohort(seed, 60)
    outcome = make_survival_outcome(y)
    risk = values[:, 0].round(1)
    decision = outcome.fit_calibrator(risk)
    horizon = outcome.horizon
    # The oracle refuses a time outside the test set's follow-up, and censoring that ends at an event.
    y["time"][[0, 1]], y["event"][[0, 1]] = (0, y["time"].max() + 1), False
    outcome = SurvivalOutcome.from_labels(make_survival_outcome(y).y, np.arange(60), horizon)
    test = np.arange(45)
    grid = np.linspace(0, horizon, 51)
    curves = decision.predict_survival(risk[test], grid)
    expected = {
        "c_index": metrics.concordance_index_censored(y["event"][test], y["time"][test], risk[test])[0],
        "uno_c": metrics.concordance_index_ipcw(y, y[test], risk[test], horizon)[0],
        "auc_at_horizon": metrics.cumulative_dynamic_auc(y, y[test], risk[test], horizon)[1],
        "brier_at_horizon": metrics.brier_score(y, y[test], curves, grid)[1][-1],
        "integrated_brier": metrics.integrated_brier_score(y, y[test], curves, grid),
    }
    assert outcome.compute_metrics([FoldPredictions(test, risk[test], decision)]) == pytest.approx(
        expected, abs=1e-12
    )


def test_bootstrap_counts_equal_repeating_the_patients():
    values, y = make_survival_cohort(6, 40)
    outcome = make_survival_outcome(y)
    scores = values.T.round()
    draws = np.random.default_rng(0).integers(40, size=(3, 40))
    counts = np.array([np.bincount(rows, minlength=40) for rows in draws])
    expected = [
        [
            metrics.concordance_index_censored(y["event"][rows], y["time"][rows], row[rows])[0]
            for row in scores
        ]
        for rows in draws
    ]
    np.testing.assert_allclose(list(outcome.iter_bootstrap_metrics(scores, counts)), expected)


def test_survival_probabilities_equal_breslows():
    values, y = make_survival_cohort(7)
    risk = values[:, 0]
    times = [5, 20, 60]
    units = scale(risk)[:, None]
    curves = CoxPHSurvivalAnalysis(alpha=1, tol=1e-14).fit(units, y).predict_survival_function(units)
    np.testing.assert_allclose(
        make_survival_outcome(y).fit_calibrator(risk).predict_survival(risk, times),
        [curve(times) for curve in curves],
        atol=1e-6,
    )


def test_curves_log_rank_and_hazard_ratios_equal_the_oracles():
    values, y = make_survival_cohort(8)
    events = y["event"]
    times = y["time"]
    group = values[:, 0] > 3
    curve = survival.KaplanMeier.from_events(events, times)
    steps, heights, band = kaplan_meier_estimator(events, times, conf_type="log-log")
    np.testing.assert_allclose(
        np.array([curve.survival, curve.low, curve.high])[:, curve.find_indices(steps)], [heights, *band]
    )
    assert survival.compute_log_rank_z(events, times, group) == pytest.approx(
        compare_survival(y, group)[0] ** 0.5
    )
    ratio = survival.HazardRatio.fit(events, times, values[:, 0])
    fitted = PHReg(times, values[:, :1], events).fit()
    np.testing.assert_allclose(
        np.log([ratio.value, ratio.low, ratio.high]), [*fitted.params, *fitted.conf_int()[0]], atol=1e-6
    )


@pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
def test_a_scikit_survival_estimator_can_join_a_grid():
    table = make_synthetic_table(80)
    signal = table[FEATURES[0]].to_numpy() - 1
    table = table.assign(**make_synthetic_outcome("survival", signal, np.random.default_rng(1)))
    result = radloom.model(
        table,
        "outcome",
        time="days",
        grid={"keep": [1], "classify": [CoxPHSurvivalAnalysis()]},
        validation={"method": "bbc", "draws": 10, "inner_folds": 2, "permutations": 0},
        jobs=1,
    )
    assert result.summary["low"] > 0.5
