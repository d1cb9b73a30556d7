"""Survival learners and statistics against statsmodels and simulation."""

import numpy as np
import pytest
from survival_cohorts import compute_null_score_tests, make_survival_cohort, make_survival_outcome

from radloom.models import learners
from radloom.models.search.pipeline import KINDS, list_supported_steps
from radloom.models.selectors import UnivariateCox
from radloom.models.stats import survival


def test_screening_follows_the_score_test():
    values, y = make_survival_cohort(2, n_columns=20)
    slopes, variances = compute_null_score_tests(values, y)
    assert list(UnivariateCox(None).fit(values, y).ranking_) == list(np.argsort(-(slopes**2) / variances))


@pytest.mark.parametrize("kind", list_supported_steps("classify", "survival"))
def test_every_learner_copes_with_repeated_constant_and_huge_columns(kind):
    values, y = make_survival_cohort(5, 300, 3)
    values = np.column_stack([values, values[:, 0], np.full(300, 7.0), 1e9 + 1e8 * values[:, 2]])
    learner = learners.SuperPc(features=3) if kind == "superpc" else KINDS[kind]()
    assert learner.fit(values[:150], y[:150]).score(values[150:], y[150:]) > 0.65
    assert not np.ptp(KINDS[kind]().fit(values[:, 4:5], y).predict(values[:, 4:5]))
    in_order = -y["time"][:, None]
    assert np.isfinite(risks := learner.fit(in_order, y).predict(in_order)).all()
    assert risks[y["time"].argmin()] > risks[y["time"].argmax()]


def test_variances_equal_those_of_simulation():
    outcomes = [
        (make_survival_outcome(y), values[:, 0]) for values, y in map(make_survival_cohort, range(400))
    ]
    spread = np.var([outcome.compute_metric(risk) for outcome, risk in outcomes])
    assert np.mean([outcome.compute_variance(risk) for outcome, risk in outcomes]) == pytest.approx(
        spread, rel=0.2
    )
    first = outcomes[0][0]
    simulated_null_variance = np.var(
        [first.compute_metric(risk) for risk in np.random.default_rng(0).random((1500, 100))]
    )
    assert first.get_pairs().compute_null_variance() == pytest.approx(simulated_null_variance, rel=0.1)


def test_the_check_of_proportional_hazards_holds_its_level_and_sees_crossing_curves():
    ratios = [
        survival.HazardRatio.fit(y["event"], y["time"], values[:, 0] > 3)
        for values, y in (make_survival_cohort(seed, effect=0) for seed in range(600))
    ]
    assert 0.025 < np.mean([ratio.proportional_p < 0.05 for ratio in ratios]) < 0.075
    group = np.arange(200) % 2
    times = np.random.default_rng(0).weibull(1 + 2 * group)
    assert survival.HazardRatio.fit(np.ones(200, bool), times, group).proportional_p < 0.001


def test_a_perfect_risk_is_perfect_in_every_fold():
    outcome = make_survival_outcome(make_survival_cohort(9, 24)[1])
    risk = -survival.compute_follow_up_keys(outcome.events, outcome.times).astype(float)
    for seed in range(30):
        for _, test in outcome.make_splits(5, np.random.default_rng(seed)):
            assert outcome.take_rows(test).compute_metric(risk[test]) == 1
