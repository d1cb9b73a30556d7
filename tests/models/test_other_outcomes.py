"""Regression and multi-class against scikit-learn, and the validation of every kind against known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import ensemble, linear_model, metrics
from sklearn.cross_decomposition import PLSRegression
from synthetic_tables import make_synthetic_outcome

from radloom.models import learners, selectors
from radloom.models.outcomes import ContinuousOutcome, FoldPredictions, MulticlassOutcome, SurvivalOutcome
from radloom.models.search.grid import SearchGrid
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.validator import validate_search
from radloom.runtime.context import RunContext

KINDS = pytest.mark.parametrize("kind", ["multiclass", "continuous", "survival"])


def make_regression_problem(n_rows, n_columns):
    random = np.random.default_rng(0)
    values = random.normal(size=(n_rows, n_columns)) * random.uniform(0.5, 2, n_columns) + 1
    y = values[:, 0] - values[:, 1] + random.normal(size=n_rows)
    return values, y / y.std() + 5


@pytest.mark.parametrize("n_columns", [6, 90])
@pytest.mark.parametrize(
    ("estimator", "reference"),
    [
        (learners.RidgeRegression(0.2), linear_model.Ridge(0.2 * 50)),
        (learners.LassoRegression(0.1), linear_model.Lasso(0.1, tol=1e-12)),
        (learners.ElasticNet(0.1, 0.7), linear_model.ElasticNet(0.1, l1_ratio=0.7, tol=1e-12)),
        (learners.Pls(3), PLSRegression(3)),
        (learners.LeastSquares(), linear_model.LinearRegression()),
        (
            learners.BoostedRegression(10, leaf=10),
            ensemble.GradientBoostingRegressor(n_estimators=10, max_depth=2, min_samples_leaf=10),
        ),
    ],
)
def test_regressors_predict_as_the_library_does_in_any_unit(estimator, reference, n_columns):
    values, y = make_regression_problem(50, n_columns)
    expected = 1000 * reference.fit(values, y).predict(values)
    np.testing.assert_allclose(estimator.fit(values, 1000 * y).predict(values), expected, rtol=1e-6)


def test_the_regression_forest_is_as_good_as_the_librarys():
    values, y = make_regression_problem(600, 9)
    reference = ensemble.RandomForestRegressor(200, min_samples_leaf=3, max_features="sqrt", random_state=0)
    scores = [
        forest.fit(values[:150], y[:150]).score(values[150:], y[150:])
        for forest in (learners.RegressionForest(), reference)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.03)


@pytest.mark.parametrize(
    ("estimator", "reference"), [(selectors.Pearson, stats.pearsonr), (selectors.Spearman, stats.spearmanr)]
)
def test_screening_follows_the_correlation(estimator, reference):
    values, y = make_regression_problem(50, 12)
    expected = np.argsort([-abs(reference(column, y).statistic) for column in values.T])
    assert list(estimator(None).fit(values, y).ranking_) == list(expected)


def test_continuous_metrics_equal_the_librarys():
    values, y = make_regression_problem(50, 2)
    outcome = ContinuousOutcome.from_labels(y, np.arange(50))
    guess = values[:, 0] / 2 + 5
    expected = {
        "r2": metrics.r2_score(y, guess),
        "rmse": metrics.root_mean_squared_error(y, guess),
        "mae": metrics.mean_absolute_error(y, guess),
        "spearman": stats.spearmanr(y, guess).statistic,
    }
    assert outcome.compute_metrics(
        [FoldPredictions(np.arange(50), guess, outcome.fit_calibrator(guess))]
    ) == pytest.approx(expected)
    assert next(outcome.iter_bootstrap_metrics(guess[None], np.ones((1, 50))))[0] == pytest.approx(
        expected["r2"]
    )


def test_multiclass_metrics_equal_the_librarys():
    random = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [30, 20, 10])
    raw = np.array([random.dirichlet(1 + indicator) for indicator in np.eye(3)[labels]])
    outcome = MulticlassOutcome.from_labels(labels, np.arange(60), "abc")
    trial = FoldPredictions(np.arange(60), raw, outcome.fit_calibrator(raw))
    predicted = trial.scores.argmax(axis=1)
    expected = {
        "macro_auc": metrics.roc_auc_score(labels, raw, multi_class="ovr"),
        "accuracy": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "macro_f1": metrics.f1_score(labels, predicted, average="macro"),
        "brier": ((trial.scores - np.eye(3)[labels]) ** 2).sum() / 60,
    }
    assert outcome.compute_metrics([trial]) == pytest.approx(expected)
    assert next(outcome.iter_bootstrap_metrics(raw[None], np.ones((1, 60), int)))[0] == pytest.approx(
        expected["macro_auc"]
    )
    np.testing.assert_allclose(trial.scores.mean(axis=0), [1 / 2, 1 / 3, 1 / 6], atol=0.03)


def make_outcome(kind, signal, random, patients=None):
    table = pd.DataFrame(make_synthetic_outcome(kind, signal, random))
    patients = np.arange(len(table)) if patients is None else patients
    if kind == "multiclass":
        return MulticlassOutcome.from_labels(pd.factorize(table["outcome"])[0][patients], patients, "abc")
    if kind == "survival":
        return SurvivalOutcome.from_labels(table.to_numpy()[patients], patients)
    return ContinuousOutcome.from_labels(table["outcome"].to_numpy()[patients], patients)


def run_validation(values, outcome, seed=0, **plan):
    space = SearchSpace.from_grid(
        SearchGrid(keep=(1, 8)).resolve_for_outcome(outcome.kind),
        [FeatureSet("all", np.arange(values.shape[1]))],
    )
    plan = ValidationConfig(**{"repeats": 1, "inner_folds": 3, "permutations": 0} | plan)
    return validate_search(values, outcome, space, plan, seed=seed, context=RunContext(jobs=1))


@KINDS
def test_noise_with_two_like_rows_a_patient_gives_no_more_than_chance(kind):
    patients = np.repeat(np.arange(60), 2)
    estimates = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        values = random.normal(size=(60, 200))[patients] + random.normal(size=(120, 200)) / 100
        outcome = make_outcome(kind, np.zeros(60), random, patients)
        estimates.append(run_validation(values, outcome, seed, repeats=2).estimate)
    mean = np.mean([estimate.value for estimate in estimates])
    # Fitting noise costs a regression accuracy, where it only leaves a ranking at chance.
    assert mean < 0 if kind == "continuous" else mean == pytest.approx(0.5, abs=0.05)
    assert sum(estimate.low > outcome.chance for estimate in estimates) <= 1


@KINDS
@pytest.mark.parametrize("method", ["nested", "bbc", "632+", "holdout"])
def test_the_interval_holds_what_the_model_does_on_many_new_patients(kind, method):
    random = np.random.default_rng(1)
    values = random.normal(size=(3150, 10))
    population = make_outcome(kind, values[:, 0], random)
    training = population.take_rows(np.arange(150)).as_test_set()
    new = population.take_rows(np.arange(150, 3150)).as_test_set()
    result = run_validation(values[:150], training, method=method, draws=20)
    truth = new.compute_metric(new.extract_scores(result.final[0].apply(values[150:])))
    assert result.estimate.low < truth < result.estimate.high
    assert method == "holdout" or result.estimate.low > training.chance


def test_the_log_rank_test_by_permutation_finds_an_effect_and_not_noise():
    random = np.random.default_rng(2)
    values = random.normal(size=(60, 40))
    options = {"method": "bbc", "draws": 10, "permutations": 19}
    assert (
        run_validation(values, make_outcome("survival", 2 * values[:, 0], random), **options).separation_p
        == 0.05
    )
    noise = [
        run_validation(values, make_outcome("survival", np.zeros(60), random), **options) for _ in range(12)
    ]
    assert 0.3 < np.mean([result.separation_p for result in noise]) < 0.75
