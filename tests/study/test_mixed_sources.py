"""Scoring synthetic tables in which only some patients, or only a code, differ from training."""

import numpy as np
import pytest
from synthetic_tables import FEATURES, QUICK, make_synthetic_table

import radloom
from radloom import RadloomError

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")


def build_table(scaled_count=0):
    table = make_synthetic_table().assign(sex=np.arange(40) // 2 % 2 + 1)
    table.loc[table.index < scaled_count, FEATURES] += 1000
    return table


@pytest.fixture(scope="module")
def model():
    return radloom.model(
        build_table(),
        "outcome",
        clinical=["sex"],
        **QUICK | {"grid": {"select": "none", "classify": "logistic"}},
    ).model


def test_a_minority_far_outside_the_training_range_is_refused(model):
    with pytest.raises(RadloomError, match="outside the model's training range"):
        radloom.predict(model, build_table(scaled_count=8))


def test_a_few_outliers_are_only_flagged(model):
    assert radloom.predict(model, build_table(scaled_count=2))["outside"][:2].all()


def test_a_numeric_variable_of_two_codes_must_keep_them(model):
    table = build_table()
    with pytest.raises(RadloomError, match="'0' for 'sex' in 20 of 40 rows"):
        radloom.predict(model, table.assign(sex=table["sex"] - 1))
    assert radloom.predict(model, table.assign(sex=2))["score"].notna().all()
