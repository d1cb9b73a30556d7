"""Metrics within sites, steps learned in each fold, the added value, and the training range."""

import numpy as np
import pandas as pd
import pytest

from radloom.core.row_hashes import compute_row_hashes
from radloom.models.evaluation.analysis import run_analysis
from radloom.models.evaluation.group_metrics import tabulate_groups
from radloom.models.outcomes import BinaryOutcome, ContinuousOutcome, FoldPredictions, SurvivalOutcome
from radloom.models.search import fold_tables
from radloom.models.search.grid import SearchGrid
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.models.trained.applicability import ApplicabilityDomain
from radloom.models.validation import results
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.fold_preprocessing import RowMetadata, StabilityRule
from radloom.models.validation.validator import validate_search
from radloom.models.validation.within_site import WithinSites, permute_within_sites
from radloom.runtime.context import RunContext

SITES = np.array([*"A" * 20, *"B" * 14, *"C" * 5, "D"])
GRID = SearchGrid(keep=(2,)).resolve_for_outcome("binary")
SPACE = SearchSpace.from_grid(GRID, [FeatureSet("all", np.arange(5))])


@pytest.mark.parametrize("seed", range(3))
def test_only_pairs_of_one_site_count(seed):
    random = np.random.default_rng(seed)
    ids = np.arange(40)
    events = random.integers(2, size=40) * (SITES != "C")
    times = random.random(40)
    scores = random.normal(size=40)
    pairs = [(a, b) for a in ids for b in ids if SITES[a] == SITES[b]]
    for outcome, leads in (
        (BinaryOutcome.from_labels(events, ids), lambda a, b: events[a] > events[b]),
        (
            SurvivalOutcome.from_labels(np.c_[events, times], ids),
            lambda a, b: events[a] and times[a] < times[b],
        ),
    ):
        expected = np.mean([scores[a] > scores[b] for a, b in pairs if leads(a, b)])
        assert WithinSites(outcome, SITES).compute_metric(scores + 9 * (SITES == "B")) == pytest.approx(
            expected
        )
    table = pd.DataFrame({"error": scores - times, "y": times})
    squares = ((table - table.groupby(SITES).transform("mean")) ** 2).sum()
    actual = WithinSites(ContinuousOutcome.from_labels(times, ids), SITES).compute_metric(scores)
    assert actual == pytest.approx(1 - squares["error"] / squares["y"])


def test_the_variances_within_sites_are_those_of_simulation():
    random = np.random.default_rng(0)
    within = WithinSites(BinaryOutcome.from_labels(np.arange(40) % 2, np.arange(40)), SITES)
    values = [within.compute_metric(random.normal(size=40)) for _ in range(600)]
    jackknife = [(within.compute_influences(random.normal(size=40)) ** 2).sum() for _ in range(20)]
    assert np.mean(jackknife) == pytest.approx(np.var(values), rel=0.25)
    assert within.widening * within.outcome.null_variance == pytest.approx(np.var(values), rel=0.15)


def test_a_site_of_two_patients_gets_no_r2_of_its_own():
    values, scores = np.random.default_rng(0).normal(size=(2, 22))
    outcome = ContinuousOutcome.from_labels(values, np.arange(22))
    trial = FoldPredictions(np.arange(22), scores, None)
    result = results.HeldOutResult(
        ValidationConfig(method="holdout"), outcome, outcome.test_estimate(scores), [trial], None
    )
    table = tabulate_groups(result, SITES[:22], are_sites=True)
    assert list(table["low"].isna()) == [False, True]


def test_permutation_preserves_outcomes_within_sites():
    outcome = BinaryOutcome.from_labels(np.random.default_rng(0).integers(2, size=40), np.arange(40))
    permuted = permute_within_sites(outcome, SITES, np.random.default_rng(0))
    assert (permuted.y != outcome.y).any()
    assert pd.Series(permuted.y - outcome.y).groupby(SITES).sum().eq(0).all()


@pytest.mark.parametrize("method", ["nested", "bbc", "632+", "holdout", "sites"])
def test_no_row_is_scored_by_a_step_that_learned_from_it(method, monkeypatch):
    """This step writes the outcome into the rows that it learns from, and its opposite into the others."""
    monkeypatch.setattr(fold_tables, "_MAX_BATCH_BYTES", 10_000)
    labels = np.arange(40) % 2

    def adjust(values, rows):
        return values + 50 * np.where(np.isin(np.arange(40), rows), labels, 1 - labels)[:, None]

    config = ValidationConfig(method=method, repeats=1, draws=10)
    values = np.random.default_rng(0).normal(size=(40, 5))
    outcome = BinaryOutcome.from_labels(labels, np.arange(40))
    actual = validate_search(
        values, outcome, SPACE, config, sites=SITES, adjust=adjust, context=RunContext(jobs=1)
    )
    assert actual.search.metrics.max() == np.nanmax(actual.metrics) == 0
    assert outcome.take_rows(actual.rows).compute_metric(actual.training_scores) == 1


def make_age_and_noise_table(seed, n=80):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n, 6)), [f"{row:03}" for row in range(n)], ["age", *"abcde"])
    return table, (table["age"] + random.normal(size=n) > 0).to_numpy(dtype=int)


@pytest.mark.parametrize("method", ["nested", "sites"])
def test_surrogates_of_age_add_no_value(method):
    config = ValidationConfig(method=method, repeats=1, inner_folds=2)
    p_values = []
    for seed in range(20):
        table, labels = make_age_and_noise_table(seed)
        table["a"] += table["age"]
        context = RowMetadata(["age"], np.array([*"ABCD" * 20]) if method == "sites" else None)
        p_values.append(
            run_analysis(
                table, table[[]], labels, GRID, config, metadata=context, context=RunContext(jobs=1)
            ).added_value.p
        )
    assert sum(p < 0.05 for p in p_values) <= 2


def test_an_unstable_feature_is_never_used_though_it_predicts():
    table, labels = make_age_and_noise_table(0)
    retest = table.assign(age=make_age_and_noise_table(1)[0]["age"])
    context = RowMetadata(stability=StabilityRule(), repeats=[table, retest])
    grid = SearchGrid.parse({"reduce": ["none", "pca"], "select": "none", "classify": "lda"}, "")
    actual = run_analysis(
        table,
        table[[]],
        labels,
        grid,
        ValidationConfig(repeats=1),
        metadata=context,
        context=RunContext(jobs=1),
    )
    assert set(actual.chosen["feature"]) == set("abcde")


@pytest.mark.parametrize("n_inputs", [2, 300])
def test_few_patients_like_the_training_ones_are_outside_and_shifted_ones_are(n_inputs):
    random = np.random.default_rng(0)
    outside_fractions = []
    for _ in range(20):
        training, new = np.exp(random.normal(size=(2, 100, n_inputs)) / 2)
        domain = ApplicabilityDomain.from_training(
            training.repeat(2, axis=0), np.arange(200) // 2, compute_row_hashes(training)
        )
        assert not domain.flag_outside(training)[1].any()
        outside_fractions.append([domain.flag_outside(sample)[1].mean() for sample in (new, 20 * new)])
    assert np.mean(outside_fractions, axis=0)[0] < 0.06
    assert np.mean(outside_fractions, axis=0)[1] > 0.95


def test_coarse_rows_have_no_fingerprint():
    assert list(compute_row_hashes(np.array([[61, 1, np.nan], [1 / 3, np.pi, 0]])) != 0) == [False, True]
