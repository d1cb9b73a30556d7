"""Figures by subgroup and risk group describe one model, never an ensemble of the repeats."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from radloom.models.evaluation.group_metrics import estimate_within_sites, tabulate_groups
from radloom.models.evaluation.performance import build_performance_report
from radloom.models.outcomes import BinaryOutcome, ContinuousOutcome, MulticlassOutcome, SurvivalOutcome
from radloom.models.outcomes.base import average_by_case
from radloom.models.search.grid import SearchGrid
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.models.stats.survival import HazardRatio
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.validator import validate_search
from radloom.runtime.context import RunContext

PATIENT_COUNT = 90
SITES = np.array([*"abc"]).repeat(30)
CONFIGS = {
    "nested": {"repeats": 3},
    "bbc": {"draws": 20},
    "632+": {"draws": 10},
    "holdout": {"repeats": 3},
    "sites": {},
}


def validate_weak_features(kind, method, offsets=0, **options):
    """Each fold keeps 2 of 20 equally weak features, so the mean of the repeats is a far better model."""
    random = np.random.default_rng(0)
    signal = random.normal(size=PATIENT_COUNT)
    values = 0.4 * signal[:, None] + random.normal(size=(PATIENT_COUNT, 20))
    ids = np.arange(PATIENT_COUNT)
    times = np.exp(-signal + 0.3 * random.normal(size=PATIENT_COUNT))
    outcome = {
        "binary": BinaryOutcome.from_labels(signal > 0, ids),
        "multiclass": MulticlassOutcome.from_labels(np.digitize(signal, [-0.4, 0.4]), ids, "abc"),
        "continuous": ContinuousOutcome.from_labels(signal + offsets, ids),
        "survival": SurvivalOutcome.from_labels(np.c_[ids % 5 > 0, times], ids),
    }[kind]
    space = SearchSpace.from_grid(
        SearchGrid(keep=(2,)).resolve_for_outcome(kind), [FeatureSet("all", np.arange(20))]
    )
    config = ValidationConfig(method=method, inner_folds=2, permutations=0, **CONFIGS[method] | options)
    return validate_search(values, outcome, space, config, sites=SITES, context=RunContext(jobs=1))


@pytest.mark.parametrize("method", CONFIGS)
@pytest.mark.parametrize("kind", ["binary", "multiclass", "continuous", "survival"])
def test_a_subgroup_of_all_patients_gives_the_main_estimate(kind, method):
    result = validate_weak_features(kind, method)
    (row,) = tabulate_groups(result, np.full(PATIENT_COUNT, "all"), are_sites=False).itertuples()
    assert row.estimate == pytest.approx(result.estimate.value)
    if method not in ("holdout", "sites"):
        assert (row.low, row.high) == pytest.approx((result.estimate.low, result.estimate.high))


def test_a_sites_auc_compares_only_scores_of_one_model():
    result = validate_weak_features("binary", "nested")
    labels = result.outcome.y
    table = tabulate_groups(result, SITES, are_sites=True)
    for row in table.itertuples():
        aucs = []
        weights = []
        for trial in result.trials:
            is_member = SITES[trial.cases] == row.site
            site_labels = labels[trial.cases][is_member]
            if len(set(site_labels)) == 2:
                aucs.append(roc_auc_score(site_labels, trial.raw[is_member]))
                weights.append(np.bincount(site_labels).prod() / np.bincount(labels[trial.cases]).prod())
        assert row.estimate == pytest.approx(np.average(aucs, weights=weights))
    pair_counts = [np.bincount(labels[site == SITES]).prod() for site in "abc"]
    within = estimate_within_sites(result, SITES, table)
    assert within.value == pytest.approx(np.average(table["estimate"], weights=pair_counts))


@pytest.mark.parametrize("method", ["nested", "holdout"])
def test_r2_ignores_the_mean_error_of_a_site_but_not_of_a_subgroup(method):
    result = validate_weak_features("continuous", method, offsets=4 * (SITES == "a"))
    as_site = tabulate_groups(result, SITES, are_sites=True)["estimate"][0]
    as_subgroup = tabulate_groups(result, SITES, are_sites=False)["estimate"][0]
    assert as_subgroup < -3 < -1 < as_site


def test_survival_figures_are_those_of_an_average_repeat():
    result = validate_weak_features("survival", "nested", repeats=8)
    pooled = build_performance_report(result, None)
    repeats = [
        build_performance_report(replace(result, trials=result.trials[start : start + 5]), None)
        for start in range(0, 40, 5)
    ]
    for name, ratio in pooled.ratios.items():
        expected = np.mean([np.log(repeat.ratios[name].value) for repeat in repeats])
        assert np.log(ratio.value) == pytest.approx(expected, rel=0.1)
    margins = average_by_case(result.trials, [trial.raw - trial.decision.centre for trial in result.trials])[
        1
    ]
    ensemble = HazardRatio.fit(result.outcome.events, result.outcome.times, margins / margins.std())
    assert np.log(ensemble.value) > 1.25 * np.log(pooled.ratios["per_sd"].value)
    for name, curve in pooled.curves.items():
        expected = np.mean(
            [repeat.curves[name].survival[repeat.curves[name].find_indices(1.0)] for repeat in repeats]
        )
        assert curve.survival[curve.find_indices(1.0)] == pytest.approx(expected, abs=0.01)
    columns = ["n", "predicted", "observed"]
    expected = np.mean([repeat.calibration[columns] for repeat in repeats], axis=0)
    assert pooled.calibration[columns].to_numpy() == pytest.approx(expected, abs=0.02)


def test_scatter_plots_show_one_models_prediction_for_each_patient():
    result = validate_weak_features("continuous", "nested")
    scores = build_performance_report(result, None).first_predictions["score"].to_numpy()
    for trial in result.trials[:5]:
        assert scores[trial.cases] == pytest.approx(trial.scores)


def test_pairs_within_a_patient_do_not_weigh_more_in_a_small_group():
    """Patients are ordered perfectly, and a patient's lesions not at all."""
    patients = np.repeat(np.arange(100), 4)
    times = patients + np.tile([0.1, 0.2, 0.3, 0.4], 100)
    outcome = SurvivalOutcome.from_labels(np.c_[np.ones(400), times], patients)
    space = SearchSpace.from_grid(
        SearchGrid(keep=(1,)).resolve_for_outcome("survival"), [FeatureSet("all", np.arange(1))]
    )
    config = ValidationConfig(method="nested", inner_folds=2, repeats=2, permutations=0)
    result = validate_search(
        patients[:, None].astype(float), outcome, space, config, context=RunContext(jobs=1)
    )
    table = tabulate_groups(result, np.array([*"abcde"])[patients % 5], are_sites=False)
    assert list(table["estimate"]) == pytest.approx([result.estimate.value] * 5)
