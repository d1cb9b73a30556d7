import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.stats.proportion import proportion_confint

from radloom.models.evaluation.calibration import (
    PooledPredictions,
    compute_calibration_groups,
    compute_net_benefits,
    compute_survival_net_benefits,
    fit_linear_calibration,
    fit_logistic_calibration,
)
from radloom.models.evaluation.tables import find_largest_errors

RANDOM = np.random.default_rng(0)
PROBABILITIES = expit(RANDOM.normal(size=300) * 2)
LABELS = (RANDOM.random(300) < expit(0.5 * logit(PROBABILITIES) - 0.4)).astype(int)


def list_limits(estimate):
    return [estimate.value, estimate.low, estimate.high]


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_logistic_line_is_statsmodels_however_often_patients_were_tested(repeats):
    line = fit_logistic_calibration(
        PooledPredictions(np.tile(LABELS, repeats), np.tile(PROBABILITIES, repeats), 300, 300, 1)
    )
    family = sm.families.Binomial()
    slope = sm.GLM(LABELS, sm.add_constant(logit(PROBABILITIES)), family).fit()
    offset = sm.GLM(LABELS, np.ones(300), family, offset=logit(PROBABILITIES)).fit()
    assert list_limits(line.slope) == pytest.approx([slope.params[1], *slope.conf_int()[1]], abs=1e-4)
    assert list_limits(line.offset) == pytest.approx([offset.params[0], *offset.conf_int()[0]], abs=1e-4)


@pytest.mark.parametrize("scores", [[0.1, 0.2, 0.8, 0.9], [0.5] * 4])
def test_parted_classes_and_constant_scores_have_no_slope(scores):
    line = fit_logistic_calibration(PooledPredictions(np.array([0, 0, 1, 1]), np.array(scores), 4, 4, 1))
    assert np.isnan(line.slope.value)
    assert line.offset.value == pytest.approx(0, abs=1e-9)


def test_the_straight_line_is_statsmodels():
    truth = 3 + 2 * PROBABILITIES + LABELS
    line = fit_linear_calibration(PooledPredictions(truth, PROBABILITIES, 300, 300, 1))
    slope = sm.OLS(truth, sm.add_constant(PROBABILITIES)).fit(use_t=False)
    offset = sm.OLS(truth - PROBABILITIES, np.ones(300)).fit(use_t=False)
    assert list_limits(line.slope) == pytest.approx([slope.params[1], *slope.conf_int()[1]])
    assert list_limits(line.offset) == pytest.approx([offset.params[0], *offset.conf_int()[0]])


def test_groups_are_tenths_with_wilsons_intervals_and_ties_stay_together():
    table = compute_calibration_groups(np.tile(LABELS, 2), np.tile(PROBABILITIES, 2), 300)
    hits = LABELS[np.argsort(PROBABILITIES)].reshape(10, 30).sum(axis=1)
    assert list(table["observed"]) == pytest.approx(hits / 30)
    assert table[["low", "high"]].T.to_numpy() == pytest.approx(
        np.array(proportion_confint(hits, 30, method="wilson"))
    )
    assert list(compute_calibration_groups(LABELS, np.full(300, 0.3), 300)["n"]) == [300]


def test_net_benefit_is_true_less_weighted_false_positives():
    probabilities = PROBABILITIES.round(2)
    for row in compute_net_benefits(LABELS, probabilities).itertuples():
        worth = np.where(LABELS, 1, -row.threshold / (1 - row.threshold))
        assert row.model == pytest.approx(worth[probabilities >= row.threshold].sum() / 300)
        assert row.treat_all == pytest.approx(worth.mean())


def test_net_benefit_allows_for_censoring():
    times = np.random.default_rng(1).exponential(1 / (0.2 + PROBABILITIES))
    events = np.arange(300) % 3 > 0
    uncensored = compute_survival_net_benefits(np.ones(300, bool), times, PROBABILITIES, 1.0)
    pd.testing.assert_frame_equal(uncensored, compute_net_benefits((times <= 1).astype(int), PROBABILITIES))
    treated = PROBABILITIES >= 0.4
    curve = SurvfuncRight(times[treated], events[treated])
    risk = 1 - curve.surv_prob[curve.surv_times <= 1][-1]
    benefits = compute_survival_net_benefits(events, times, PROBABILITIES, 1.0).set_index("threshold")[
        "model"
    ]
    assert benefits[0.4] == pytest.approx(treated.mean() * (risk - (1 - risk) * 0.4 / 0.6))


def test_largest_errors_for_every_outcome_kind():
    def rank_by_error(kind, horizon=None, **columns):
        return "".join(
            find_largest_errors(pd.DataFrame({"patient_id": list("abc"), **columns}), kind, horizon)[
                "patient_id"
            ]
        )

    assert rank_by_error("binary", outcome=[1, 0, 1], score=[0.9, 0.8, 0.1]) == "cba"
    assert rank_by_error("continuous", outcome=[10, 20, 30], score=[15, 10, 31]) == "bac"
    classes = {"probability_x": [0.7, 0.1, 0.2], "probability_y": [0.1, 0.4, 0.1]}
    assert rank_by_error("multiclass", outcome=list("xyx"), **classes) == "cba"
    # The first was censored before the horizon, and the last had the event after it.
    assert (
        rank_by_error("survival", 5, outcome=[0, 1, 1], time=[2, 3, 9], survival_5=[0.99, 0.6, 0.1]) == "cb"
    )
