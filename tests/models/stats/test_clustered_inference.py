"""Tests and intervals for rows that share patients, against published formulas and brute force."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

from radloom.models.outcomes import BinaryOutcome, MulticlassOutcome, SurvivalOutcome
from radloom.models.search.grid import SearchGrid
from radloom.models.search.searcher import SearchResult
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.models.solvers.losses import CoxLoss
from radloom.models.stats import metrics as statistics
from radloom.models.stats.clustering import compute_degrees_of_freedom, count_effective_patients
from radloom.models.stats.cox_inference import ScoreContributions
from radloom.models.stats.permutation import permute_patient_rows
from radloom.models.stats.survival import HazardRatio, compute_log_rank_z
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.validator import validate_search
from radloom.runtime.context import RunContext

SPACE = SearchSpace.from_grid(
    SearchGrid(keep=(1,)).resolve_for_outcome("binary"), [FeatureSet("all", np.arange(1))]
)


def draw_lesions(random, effect):
    """100 patients with 5 correlated lesions each, two equally good features, and 2% of labels flipped."""
    patients = np.repeat(np.arange(100), 5)
    labels = (patients % 2) ^ (random.random(500) < 0.02)
    values = effect * (patients % 2)[:, None] + random.normal(size=(100, 2))[patients]
    return values + 0.3 * random.normal(size=(500, 2)), BinaryOutcome.from_labels(labels, patients)


def draw_survival(random, patient_count=60):
    values = random.normal(size=patient_count)
    return random.random(patient_count) < 0.7, random.exponential(np.exp(-values)), values


def test_copies_of_a_lesion_leave_delongs_variance_unchanged():
    random = np.random.default_rng(0)
    labels = np.arange(30) % 2
    scores, baseline_scores = random.normal(size=(2, 30)) + labels
    rows = np.repeat(np.arange(30), 5)
    clustered = BinaryOutcome(labels[rows], rows, by_patient=False).compute_variance(
        scores[rows], baseline_scores[rows]
    )
    assert clustered == pytest.approx(statistics.compute_delong_variance(labels, scores, baseline_scores))


def test_holdout_comparison_of_lesions_holds_its_level():
    config = ValidationConfig(method="holdout", inner_folds=2)
    p_values = []
    for seed in range(100):
        values, outcome = draw_lesions(np.random.default_rng(seed), effect=1)
        model, baseline = (
            validate_search(
                values[:, [column]], outcome, SPACE, config, seed=seed, context=RunContext(jobs=1)
            )
            for column in range(2)
        )
        p_values.append(model.compute_gain_over(baseline).p)
    assert np.mean(np.array(p_values) < 0.05) <= 0.1
    assert 0.4 < np.mean(p_values) < 0.6


def test_permuted_lesions_have_the_null_variance_of_the_observed_ones():
    random = np.random.default_rng(0)
    observed = []
    permuted = []
    for _ in range(500):
        values, outcome = draw_lesions(random, effect=0)
        observed.append(outcome.compute_metric(values[:, 0]))
        permuted.append(outcome.permute(random).compute_metric(values[:, 0]))
    assert np.var(permuted) == pytest.approx(np.var(observed), rel=0.2)


@pytest.mark.parametrize("row_counts", [[3] * 12 + [5] * 12, list(range(1, 25))])
def test_each_patient_takes_all_outcomes_from_one_donor(row_counts):
    random = np.random.default_rng(0)
    patients = random.permutation(np.repeat(np.arange(24), row_counts))
    rows = permute_patient_rows(patients, random)
    donors = [set(patients[rows[patients == patient]]) for patient in range(24)]
    assert sorted(map(sorted, donors)) == [[patient] for patient in range(24)]
    assert np.mean(patients[rows] != patients) > 0.5
    if len(set(row_counts)) == 2:
        assert sorted(rows) == list(range(len(patients)))


def test_permutation_test_detects_a_signal_within_patients():
    patients = np.repeat(np.arange(30), 2)
    labels = np.arange(60) % 2
    values = np.random.default_rng(0).normal(size=(60, 1)) + 3 * labels[:, None]
    config = ValidationConfig(method="holdout", inner_folds=2, permutations=19)
    assert (
        validate_search(
            values, BinaryOutcome.from_labels(labels, patients), SPACE, config, context=RunContext(jobs=1)
        ).p_value
        == 0.05
    )


@pytest.mark.parametrize("kind", ["binary", "multiclass", "survival"])
def test_null_variance_allows_for_unequal_lesion_counts(kind):
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), random.geometric(0.25, 60))
    events, times, _ = draw_survival(random)
    outcome = {
        "binary": BinaryOutcome(patients % 2, patients, by_patient=False),
        "multiclass": MulticlassOutcome(patients % 3, patients, by_patient=False, classes=("a", "b", "c")),
        "survival": SurvivalOutcome(np.c_[events, times][patients], patients, by_patient=False, horizon=1),
    }[kind]
    scores = random.dirichlet(np.ones(3), size=(1000, 60))[:, patients]
    metrics = [outcome.compute_metric(sample if kind == "multiclass" else sample[:, 0]) for sample in scores]
    assert outcome.null_variance == pytest.approx(np.var(metrics), rel=0.15)


def test_effective_sizes_fall_with_unequal_lesion_counts():
    equal = np.repeat(np.arange(10), 3)
    assert count_effective_patients(equal) == pytest.approx(10)
    assert compute_degrees_of_freedom(equal) == pytest.approx(9)
    assert count_effective_patients(np.array([0, 1, 1, 1])) == pytest.approx(16 / 10)


def test_cox_score_residuals_are_the_derivatives_of_the_weighted_score():
    events, times, values = draw_survival(np.random.default_rng(0))
    patients = np.arange(60) // 3
    coefficient = PHReg(times, values[:, None], events).fit().params[0]

    def compute_score(weights):
        risks = (times[:, None] <= times) * weights * np.exp(coefficient * values)
        return (weights * events) @ (values - risks @ values / risks.sum(axis=1))

    steps = [1e-6 * (patients == patient) for patient in range(20)]
    expected = [(compute_score(1 + step) - compute_score(1 - step)) / 2e-6 for step in steps]
    loss = CoxLoss(events, times)
    actual = ScoreContributions.from_fit(loss, values, coefficient, patients)
    assert actual.residuals == pytest.approx(expected, abs=1e-6)
    assert actual.informations.sum() == pytest.approx(
        loss.compute_hessian(values[:, None], coefficient * values)[0, 0]
    )


def test_copies_of_a_patient_add_no_evidence_to_survival_tests():
    events, times, values = draw_survival(np.random.default_rng(0), 400)
    rows = np.repeat(np.arange(400), 5)
    single = HazardRatio.fit(events, times, values)
    copied = HazardRatio.fit(events[rows], times[rows], values[rows], patients=rows)
    assert copied.value == pytest.approx(single.value)
    assert np.log(copied.high / copied.low) == pytest.approx(np.log(single.high / single.low), rel=0.15)
    assert stats.chi2.isf(copied.proportional_p, 1) == pytest.approx(
        stats.chi2.isf(single.proportional_p, 1), rel=0.3
    )
    group = np.arange(400) % 2 == 0
    clustered = compute_log_rank_z(events[rows], times[rows], group[rows], rows)
    assert clustered == pytest.approx(compute_log_rank_z(events, times, group), rel=0.1)


def test_copies_in_a_bootstrap_sample_count_as_patients():
    labels = np.arange(20) % 2
    scores = np.random.default_rng(0).normal(size=(1, 20)).astype(np.float32)
    cases = np.repeat(np.arange(10), 2)
    (sample,) = SearchResult(
        SPACE, BinaryOutcome.from_labels(labels, np.arange(20)).to_case_level(), scores
    ).iter_bootstrap_results([cases])
    expected = statistics.compute_delong_variance(labels[cases], scores[0, cases])
    assert sample.outcome.compute_variance(scores[0, cases]) == pytest.approx(expected)
