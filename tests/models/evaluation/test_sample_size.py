"""Reference values are those of the R package pmsampsize 1.1, whose first of each kind is Riley's example."""

import numpy as np
import pytest

from radloom.models.evaluation.sample_size import (
    compute_binary_sizes,
    compute_continuous_sizes,
    compute_required_sizes,
    compute_survival_sizes,
    tabulate_sample_sizes,
)
from radloom.models.outcomes import BinaryOutcome, MulticlassOutcome, SurvivalOutcome


@pytest.mark.parametrize(
    ("parameters", "r2", "prevalence", "expected"),
    [
        (24, 0.288, 0.174, [623, 662, 221]),
        (24, 0.55, 0.174, [255, 532, 221]),
        (36, 0.288, 0.174, [934, 992, 221]),
        (24, 0.288, 0.25, [623, 590, 289]),
    ],
)
def test_binary_outcome(parameters, r2, prevalence, expected):
    assert list(compute_binary_sizes(parameters, r2, prevalence).values()) == expected


@pytest.mark.parametrize(
    ("parameters", "r2", "expected"),
    [
        (25, 0.2, [918, 401, 259]),
        (25, 0.3, [574, 351, 259]),
        (50, 0.2, [1924, 801, 284]),
        (100, 0.5, [1264, 1001, 334]),
    ],
)
def test_continuous_outcome(parameters, r2, expected):
    assert list(compute_continuous_sizes(parameters, r2).values()) == expected


@pytest.mark.parametrize(
    ("parameters", "r2", "rate", "follow_up", "horizon", "expected"),
    [
        (25, 0.051, 0.065, 2.07, 2, [4286, 866]),
        (25, 0.051, 0.1, 2.07, 2, [4286, 731]),
        (40, 0.06, 0.08, 5, 3, [5798, 969]),
        (80, 0.3, 0.03, 5, 1, [1974, 2272]),
    ],
)
def test_survival(parameters, r2, rate, follow_up, horizon, expected):
    *actual, precise = compute_survival_sizes(parameters, r2, rate, follow_up, horizon).values()
    assert actual == expected

    # The package only prints the risk's interval, so the least size for it is found by trying each.
    def compute_margin(n):
        rates = rate + np.array([-1.96, 1.96]) * np.sqrt(rate / (n * follow_up))
        return np.abs(np.exp(-rates * horizon) - np.exp(-rate * horizon)).max()

    assert precise == next(n for n in range(1, 10_000) if compute_margin(n) <= 0.05)


def test_events_are_the_smaller_class_and_lesions_add_none():
    patients = np.repeat(np.arange(40), 3).astype(str)
    outcome = BinaryOutcome.from_labels(np.repeat(np.arange(40) >= 10, 3).astype(int), patients)
    table = tabulate_sample_sizes(outcome, {"candidate": 100, "chosen": 2})
    assert list(table["events_per_feature"]) == [0.1, 0.1, 5, 5]
    assert set(table["n_patients"]) == {40}
    assert not table["enough"].any()


def test_a_third_class_needs_half_as_many_patients_again():
    ids = np.arange(60).astype(str)
    two = compute_required_sizes(BinaryOutcome.from_labels(np.arange(60) % 2, ids), 10, 0.15)
    three = compute_required_sizes(
        MulticlassOutcome.from_labels(np.arange(60) % 3, ids, ("a", "b", "c")), 10, 0.15
    )
    assert three == {name: np.ceil(1.5 * n) for name, n in two.items()}


def test_the_unit_of_time_changes_nothing():
    events = np.arange(50) % 2
    times = np.arange(1.0, 51)
    ids = np.arange(50).astype(str)
    days, weeks = (SurvivalOutcome.from_labels(np.c_[events, times * k], ids, 20 * k) for k in (7, 1))
    assert compute_required_sizes(days, 5, 0.15) == compute_required_sizes(weeks, 5, 0.15)
