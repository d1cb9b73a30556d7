from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.pipeline import make_pipeline

from radloom.models.evaluation.analysis import run_analysis
from radloom.models.evaluation.performance import RATES
from radloom.models.outcomes import BinaryOutcome
from radloom.models.preparing import Fill
from radloom.models.search.fitting import PipelineBatch
from radloom.models.search.grid import SearchGrid
from radloom.models.search.pipeline import NONE
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.validator import validate_search
from radloom.runtime.checkpoints import map_with_checkpoints
from radloom.runtime.context import RunContext

# The default's steps with fewer candidates and folds, to be quick.
GRID = SearchGrid(normalise="robust", reduce={"kind": "pcc", "threshold": 0.9, "keep": 64}, keep=(2, 16))
CONFIG = ValidationConfig(repeats=1, inner_folds=3)
SERIAL = RunContext(jobs=1)


def run_validation(values, labels, patients, seed, config=CONFIG, grid=GRID, context=SERIAL, **options):
    space = SearchSpace.from_grid(grid, [FeatureSet("all", np.arange(values.shape[1]))])
    return validate_search(
        values,
        BinaryOutcome.from_labels(labels, patients),
        space,
        config,
        seed=seed,
        context=context,
        **options,
    )


def estimate_auc(*arguments):
    return run_validation(*arguments).estimate


def assert_chance(estimates):
    assert np.mean([result.value for result in estimates]) == pytest.approx(0.5, abs=0.05)
    assert sum(result.low < 0.5 < result.high for result in estimates) >= 18


# The default five repeats: one alone is so noisy that a mean of 20 seeds has a standard error of 0.024.
METHODS = pytest.mark.parametrize(
    "config",
    [ValidationConfig(inner_folds=3), ValidationConfig(method="bbc", draws=100)],
    ids=["nested", "bbc"],
)


@METHODS
def test_permuted_labels_give_chance(config):
    labels = np.arange(60) % 2
    values = np.random.default_rng(0).normal(size=(60, 1000))
    values[:, :10] += 1.5 * labels[:, None]
    assert estimate_auc(values, labels, np.arange(60), 0, config).low > 0.7
    permutations = [np.random.default_rng(seed).permutation(labels) for seed in range(20)]
    assert_chance(
        [
            estimate_auc(values, permuted, np.arange(60), seed, config)
            for seed, permuted in enumerate(permutations)
        ]
    )


@METHODS
def test_three_near_identical_rows_a_patient_give_chance(config):
    patients = np.repeat(np.arange(40), 3)
    estimates = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        values = random.normal(size=(40, 100))[patients] + 0.01 * random.normal(size=(120, 100))
        estimates.append(estimate_auc(values, patients % 2, patients, seed, config))
    assert_chance(estimates)
    assert estimate_auc(values, patients % 2, np.arange(120), 0).value > 0.8, (
        "split by row, this table does leak"
    )


def test_the_hold_out_does_not_affect_the_model():
    random = np.random.default_rng(0)
    labels = np.arange(60) % 2
    held = np.arange(40, 60)
    values = random.normal(size=(60, 50))
    config = ValidationConfig(method="holdout")
    changed = np.vstack([values[:40], 9 * random.normal(size=(20, 50))])
    first = run_validation(values, labels, np.arange(60), 0, config, test_rows=held)
    second = run_validation(
        changed, np.append(labels[:40], 1 - labels[40:]), np.arange(60), 0, config, test_rows=held
    )
    assert first.choice.decision == second.choice.decision
    np.testing.assert_array_equal(first.final[0].apply(values), second.final[0].apply(values))


def test_checkpoints_are_resumed_and_corrupt_ones_recomputed(tmp_path):
    messages = []
    items = [np.arange(2), np.arange(3)]
    keys = ["a", "b"]
    context = replace(RunContext.from_keywords(1, announce=messages.append), checkpoint_directory=tmp_path)
    list(map_with_checkpoints(np.negative, items, keys, context))
    (tmp_path / "b.npz").write_bytes(b"cut")
    again = dict(map_with_checkpoints(np.square, items, keys, context))
    assert (list(again[0]), list(again[1])) == ([0, -1], [0, 1, 4])
    assert messages == ["Resuming: 1 of 2 tasks were already done."]


@pytest.mark.parametrize("method", ["nested", "bbc", "632+"])
def test_the_estimate_finds_the_true_auc_of_a_planted_feature(method):
    labels = np.arange(1000) % 2
    values = np.random.default_rng(0).normal(size=(1000, 20))
    values[:, 7] += labels
    result = estimate_auc(
        values,
        labels,
        np.arange(1000),
        0,
        ValidationConfig(method=method, repeats=1, inner_folds=3, draws=20),
    )
    assert result.low < stats.norm.cdf(1 / np.sqrt(2)) < result.high < result.low + 0.13


@given(st.integers(0, 10**6), st.booleans())
def test_folds_keep_patients_whole_and_hold_both_classes(seed, lesions_differ):
    random = np.random.default_rng(seed)
    patients = random.permutation(np.repeat(np.arange(30), random.integers(1, 4, 30)))
    labels = (patients < 5) | (lesions_differ & (random.random(len(patients)) < 0.1))
    splits = BinaryOutcome.from_labels(labels, patients).make_splits(5, random)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(patients)))
    for train, test in splits:
        assert not set(patients[train]) & set(patients[test])
        assert set(labels[test]) == {False, True}


def test_a_patient_counts_once_unless_their_rows_differ_in_outcome():
    scores = np.array([0.9, 0.9, 0.0, 0.5, 0.7])
    for patients, expected in (("aaabc", 1 / 2), ("aaaac", 4 / 6)):
        outcome = BinaryOutcome.from_labels([1, 1, 1, 0, 0], list(patients))
        assert outcome.to_case_level().compute_metric(outcome.pool_rows(scores)) == pytest.approx(expected)


def test_sharing_steps_gives_what_separate_pipelines_give():
    random = np.random.default_rng(0)
    values = random.normal(size=(30, 12))
    outcome = BinaryOutcome.from_labels(np.arange(30) % 2, np.arange(30))
    values[random.random(values.shape) < 0.1] = np.nan
    pipelines = SearchGrid(
        normalise=["none", "minmax", "zscore", "mean", "robust"],
        reduce=["none", {"kind": "pcc", "threshold": 0.3}, "pca"],
        keep=(1, 5),
        classify=("lda", "naive_bayes", "ridge", "knn"),
    ).list_pipelines(12)
    train, test = outcome.make_splits(3, random)[0]
    (shared,) = PipelineBatch(pipelines).compute_scores(values, [np.arange(12)], outcome, train, test)
    for pipeline, actual in zip(pipelines, shared, strict=True):
        first = [step.build() for step in (pipeline.normalise, pipeline.reduce) if step != NONE]
        reference = make_pipeline(
            Fill(), *first, pipeline.select.build(keep=pipeline.keep), pipeline.classify.build()
        )
        expected = reference.fit(values[train], outcome.y[train]).predict_proba(values[test])[:, 1]
        np.testing.assert_allclose(actual, expected, err_msg=str(pipeline))


@pytest.fixture(scope="module")
def sizes():
    """Synthetic lesions, two a patient, whose outcome depends on their volume alone."""
    random = np.random.default_rng(1)
    labels = np.arange(80) // 2 % 2
    table = pd.DataFrame(random.normal(size=(80, 8)), np.arange(80) // 2, list("abcdefgh"))
    table["volume"] = np.exp(0.3 * (random.normal(size=80) + 1.5 * labels))
    table["energy"] = table["volume"] * random.uniform(0.95, 1.05, 80)
    return table, labels


def test_a_volume_surrogate_has_no_gain_over_the_baseline(sizes):
    table, labels = sizes
    result = run_analysis(
        table.drop(columns="volume"), table[["volume"]], labels, GRID, CONFIG, context=SERIAL
    )
    assert result.chosen.loc[0, "feature"] == "energy"
    assert result.chosen.loc[0, "volume_correlation"] > 0.95
    assert result.baseline.estimate.low > 0.5
    assert result.baseline.gain.low < 0
    assert np.trapezoid(result.performance.rocs["test"].heights, RATES) == pytest.approx(
        result.validation.estimate.value, abs=0.01
    )


def test_the_feature_set_with_the_signal_wins(sizes):
    table, labels = sizes
    sets = {"noise": (list("abcd"), 1), "size": (["volume", "e", "f"], 1)}
    result = run_analysis(table, table[[]], labels, GRID, CONFIG, sets=sets, context=SERIAL)
    assert list(result.feature_sets["feature_set"]) == ["size", "noise"]
    assert result.comparisons.loc[0, "difference"] < 0


def test_order_and_workers_do_not_change_the_result(sizes):
    table, labels = sizes
    order = np.random.default_rng(0).permutation(80)
    first = run_analysis(table, table[[]], labels, GRID, CONFIG, context=SERIAL)
    second = run_analysis(
        table.iloc[order, ::-1],
        table.iloc[order, :0],
        labels[order],
        GRID,
        CONFIG,
        context=RunContext(jobs=2),
    )
    pd.testing.assert_frame_equal(first.predictions, second.predictions, check_exact=True)
