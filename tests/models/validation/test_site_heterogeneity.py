"""The random-effects intervals of leave-one-site-out validation."""

import numpy as np
import pytest
from scipy import special, stats

from radloom.models.outcomes import BinaryOutcome, ContinuousOutcome
from radloom.models.stats.random_effects import compute_random_effects_intervals
from radloom.models.validation.site_heterogeneity import estimate_across_sites
from radloom.models.validation.within_site import WithinSites


@pytest.mark.parametrize("site_count", [2, 4, 10])
def test_without_sampling_error_the_intervals_are_students(site_count):
    values = np.random.default_rng(0).normal(size=site_count)
    variances = np.full(site_count, 1e-12)
    intervals = compute_random_effects_intervals(values, variances, variances)
    half_widths = stats.t.ppf([0.025, 0.975], site_count - 1) * values.std(ddof=1)
    assert intervals.mean - values.mean() == pytest.approx(half_widths * np.sqrt(1 / site_count), rel=0.01)
    assert intervals.new_site - values.mean() == pytest.approx(
        half_widths * np.sqrt(1 + 1 / site_count), rel=0.01
    )


def test_identical_sites_give_the_fixed_effect_interval():
    intervals = compute_random_effects_intervals(np.ones(5), np.full(5, 0.1), np.full(5, 0.2))
    assert intervals.mean == pytest.approx([0.608, 1.392], abs=1e-4)
    assert intervals.new_site == pytest.approx(intervals.mean)


def test_intervals_cover_the_mean_and_a_new_site():
    random = np.random.default_rng(0)
    labels = np.arange(800) % 2
    within = WithinSites(BinaryOutcome.from_labels(labels, np.arange(800)), np.array([*"abcd"]).repeat(200))
    covered = []
    for _ in range(150):
        *site_aucs, new_auc = special.expit(random.normal(1, 0.5, 5))
        scores = np.sqrt(2) * special.ndtri(site_aucs).repeat(200) * labels + random.normal(size=800)
        intervals = estimate_across_sites(within, scores)
        covered.append(
            [
                intervals.mean.low < special.expit(1) < intervals.mean.high,
                intervals.new_site.low < new_auc < intervals.new_site.high,
                intervals.mean.low < new_auc < intervals.mean.high,
            ]
        )
    mean_coverage, new_site_coverage, narrower_coverage = np.mean(covered, axis=0)
    assert min(mean_coverage, new_site_coverage) > 0.9 > narrower_coverage


@pytest.mark.parametrize("outcome_type", [BinaryOutcome, ContinuousOutcome])
def test_perfect_scores_give_finite_intervals(outcome_type):
    labels = np.arange(60) % 2
    within = WithinSites(outcome_type.from_labels(labels, np.arange(60)), np.array([*"abc"]).repeat(20))
    intervals = estimate_across_sites(within, labels.astype(float))
    assert 0 < intervals.new_site.low <= intervals.mean.low <= intervals.mean.value == 1


def test_one_site_with_both_classes_gives_no_prediction_interval():
    labels = np.append(np.arange(20) % 2, np.zeros(20))
    within = WithinSites(BinaryOutcome.from_labels(labels, np.arange(40)), np.array([*"ab"]).repeat(20))
    assert estimate_across_sites(within, np.random.default_rng(0).normal(size=40)).new_site is None
