from typing import get_args

import numpy as np
import pytest

from radloom.models.outcomes import BinaryOutcome
from radloom.models.validation.config import Method, ValidationConfig
from radloom.models.validation.strategies import create_strategy

PATIENTS = np.arange(120) // 2
OUTCOME = BinaryOutcome.from_labels(PATIENTS % 2, PATIENTS)
SITES = np.array([*"abc"])[PATIENTS % 3]
SPLIT_AND_SEARCH_COUNTS = {
    "nested": (5, 6),
    "bbc": (0, 1),
    "632+": (10, 11),
    "holdout": (1, 1),
    "sites": (3, 4),
}


@pytest.mark.parametrize("method", get_args(Method))
def test_every_method_splits_by_patient_and_plans_its_searches(method):
    config = ValidationConfig(method=method, repeats=1, draws=10).with_defaults(1)
    strategy = create_strategy(config)
    splits = strategy.make_outer_splits(OUTCOME, SITES, None, np.random.default_rng(0))
    search_rows = strategy.list_search_rows(splits, np.arange(120))
    assert (len(splits), len(search_rows)) == SPLIT_AND_SEARCH_COUNTS[method]
    assert strategy.has_separate_final_search == (len(search_rows) > 1)
    for train, test in splits:
        assert not set(PATIENTS[train]) & set(PATIENTS[test])
    test_rows = sorted(row for _, test in splits for row in test)
    assert strategy.has_outer_folds == (test_rows == list(range(120)))


def test_a_config_without_a_method_is_rejected():
    with pytest.raises(ValueError, match="with_defaults"):
        create_strategy(ValidationConfig())
