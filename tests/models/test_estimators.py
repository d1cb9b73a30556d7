import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import f_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from radloom import RadloomError
from radloom.models.classifiers import Lda, NaiveBayes, NearestNeighbours, RidgeLogistic, Tree
from radloom.models.preparing import Fill, Pcc, ZScore
from radloom.models.search.grid import SearchGrid
from radloom.models.search.pipeline import KINDS, STAGES
from radloom.models.selectors import Anova, KruskalWallis

seeds = st.integers(0, 10**6)


def make_correlated_data(seed, n_columns=30):
    random = np.random.default_rng(seed)
    sources = random.normal(size=(40, n_columns // 3))
    noise = random.normal(size=(40, n_columns)) * random.uniform(0.1, 1, n_columns)
    return sources[:, random.integers(n_columns // 3, size=n_columns)] + noise, np.arange(40) % 3 == 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "kind", [name for name, kind in KINDS.items() if kind.supported_outcomes != ("survival",)]
)
def test_every_step_keeps_the_scikit_learn_contract(kind):
    check_estimator(KINDS[kind]())


@given(seeds)
def test_standardising_equals_median_imputation_then_z_scores(seed):
    values, _ = make_correlated_data(seed)
    values[np.random.default_rng(seed).random(values.shape) < 0.1] = np.nan
    library = make_pipeline(SimpleImputer(strategy="median"), StandardScaler()).fit(values[:30])
    actual = make_pipeline(Fill(), ZScore()).fit(values[:30]).transform(values[30:])
    np.testing.assert_allclose(actual, library.transform(values[30:]), atol=1e-12)


def test_awkward_columns_come_out_finite():
    values = np.array([[np.nan, 0.1, 1e300, np.inf], [np.nan, 0.1, -1e300, 1], [np.nan, 0.1, 0, 3]])
    root = np.sqrt(1.5)
    expected = [[0, 0, root, 0], [0, 0, -root, -root], [0, 0, 0, root]]
    np.testing.assert_allclose(make_pipeline(Fill(), ZScore()).fit_transform(values), expected, atol=1e-12)


@given(seeds, st.integers(1, 30))
def test_selection_follows_the_f_statistic(seed, keep):
    values, labels = make_correlated_data(seed)
    best = np.argsort(-f_classif(values, labels)[0])[:keep]
    assert set(Anova(keep).fit(values, labels).get_support(indices=True)) == set(best)


@pytest.mark.parametrize(("n_columns", "keep"), [(30, None), (30, 4), (600, None), (600, 300)])
def test_pruning_equals_naive_greedy_selection(n_columns, keep):
    values, labels = make_correlated_data(1, n_columns)
    correlation = np.abs(np.corrcoef(values.T))
    selected = []
    for column in np.argsort(-f_classif(values, labels)[0]):
        if all(correlation[column, other] <= 0.8 for other in selected):
            selected.append(column)
    with_constant = np.column_stack([values, np.full(40, 0.1)])
    assert len(selected) < n_columns
    assert set(Pcc(0.8, keep).fit(with_constant, labels).get_support(True)) == set(selected[:keep])


@pytest.mark.parametrize(
    ("model", "reference"),
    [
        (RidgeLogistic(C=0.3), LogisticRegression(alpha=1 / 0.3, solver="newton-cholesky", tol=1e-12)),
        (Lda(), LinearDiscriminantAnalysis(solver="lsqr")),
        (NaiveBayes(), GaussianNB()),
        (NearestNeighbours(), KNeighborsClassifier()),
        (Tree(depth=1), DecisionTreeClassifier(max_depth=1, random_state=0)),
    ],
)
def test_plain_arrays_predict_as_the_library_does(model, reference):
    values, labels = make_correlated_data(2, 9)
    # Ridge is solved by iteration, and LDA adds 1e-8 to a diagonal.
    tolerance = 1e-7 if isinstance(model, RidgeLogistic | Lda) else 1e-9
    model, reference = (
        estimator.fit(values[:30], labels[:30]).predict_proba(values[30:]) for estimator in (model, reference)
    )
    np.testing.assert_allclose(model, reference, atol=tolerance)


@pytest.mark.parametrize("n_columns", [9, 90])
def test_shrunk_lda_equals_the_librarys_on_columns_of_equal_variance_within_classes(n_columns):
    # The library shrinks towards the mean variance, and we towards each column's own.
    values = make_correlated_data(4, n_columns)[0]
    labels = np.arange(40) % 3
    within = values - np.array([values[labels == label].mean(axis=0) for label in range(3)])[labels]
    scaled = values / within.std(axis=0)
    reference = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.4).fit(scaled, labels)
    model = Lda(shrinkage=0.4).fit(values, labels)
    np.testing.assert_allclose(
        model.predict_proba(values / 2), reference.predict_proba(scaled / 2), atol=1e-6
    )


def test_kruskal_wallis_follows_the_h_statistic():
    values, labels = make_correlated_data(3)
    values = values.round()
    h = stats.kruskal(values[labels], values[~labels]).statistic
    ranking = KruskalWallis(keep=None).fit(values, labels).ranking_
    np.testing.assert_allclose(h[ranking], np.sort(h)[::-1], atol=1e-9)


def count_recovered_features(kind, seed):
    labels = np.arange(120) % 2
    planted = [3, 11, 17]
    values = np.random.default_rng(seed).normal(size=(120, 20))
    values[:, planted] += 2.5 * labels[:, None]
    return KINDS[kind](keep=3).fit(values, labels).get_support()[planted].sum()


@pytest.mark.parametrize("kind", [kind for kind in STAGES["select"] if kind != "llcfs"])
def test_selectors_find_planted_features(kind):
    assert count_recovered_features(kind, 0) == 3


def test_llcfs_finds_planted_features_far_more_often_than_chance():
    # It sees no labels, and often misses some. Chance would find 4.5 of the 30.
    assert sum(count_recovered_features("llcfs", seed) for seed in range(10)) >= 15


@pytest.mark.parametrize("kind", STAGES["classify"])
def test_every_classifier_separates_three_classes(kind):
    labels = np.arange(300) % 3
    values = np.random.default_rng(0).normal(size=(300, 3)) + 4 * np.eye(3)[labels]
    assert KINDS[kind]().fit(values[:150], labels[:150]).score(values[150:], labels[150:]) > 0.9


@pytest.mark.parametrize("kind", STAGES["balance"])
def test_probabilities_keep_the_real_prevalence_after_balancing(kind):
    values = np.random.default_rng(0).normal(size=(2000, 2))
    labels = np.arange(2000) % 5 == 0
    assert KINDS[kind]().fit(values, labels).predict_proba(values)[:, 1].mean() == pytest.approx(
        0.2, abs=0.01
    )


def test_a_grid_lists_each_distinct_pipeline_once():
    learners = ["ridge", {"kind": "ridge", "C": 1}, "lda"]
    assert len(SearchGrid.parse({"keep": [8, 1, 4], "classify": learners}, "grid").list_pipelines(3)) == 2 * 2


@pytest.mark.parametrize(
    ("learner", "message"),
    [("logistc", "Did you mean 'logistic'"), ({"kind": "lda", "C": 1}, "takes no 'C'")],
)
def test_a_mistake_in_a_grid_is_named(learner, message):
    with pytest.raises(RadloomError, match=message):
        SearchGrid.parse({"classify": [learner]}, "grid")
