"""Patients are neither merged nor split, on synthetic tables."""

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import FEATURES, QUICK, make_synthetic_table, run_quick_study

import radloom
from radloom import RadloomError
from radloom.tabular.duplicate_rows import find_duplicate_rows

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")


@pytest.fixture(scope="module")
def trained_model():
    return fit_model(make_synthetic_table()).model


def fit_model(table, **options):
    return radloom.model(table, "outcome", **QUICK | options)


def build_repeated_ids(**columns):
    """Thirty ids with three rows each. Each column gives its value in the first, second and third."""
    table = make_synthetic_table(90).assign(patient_id=np.arange(90) % 30 + 1)
    return table.assign(**{name: np.repeat(values, 30) for name, values in columns.items()})


@pytest.mark.parametrize("column", ["site", "Centre", "hospital_id"])
def test_ids_that_collide_across_sites_are_refused(column, trained_model):
    table = build_repeated_ids(**{column: ["Liverpool", "Leeds", "Bonn"]}, lesion=[1, 1, 1])
    table["outcome"] = np.random.default_rng(0).permutation(table["outcome"])
    features = table[["patient_id", *FEATURES]]
    for call in (
        lambda: fit_model(table),
        lambda: fit_model(table, site=column),
        lambda: fit_model(features, outcomes=table.drop(columns=FEATURES)),
        lambda: fit_model(table.drop(columns="outcome"), outcomes=table[["patient_id", "outcome"]][:30]),
        lambda: radloom.predict(trained_model, table),
        lambda: radloom.evaluate(trained_model, features, table.drop(columns=FEATURES)),
    ):
        with pytest.raises(RadloomError, match=f"more than one '{column}', so different people"):
            call()


def test_a_site_column_of_any_name_is_checked_when_it_is_given():
    with pytest.raises(RadloomError, match="more than one 'origin', so different people"):
        fit_model(build_repeated_ids(origin=[*"ABC"]), site="origin")


@pytest.mark.parametrize("columns", [{"sex": [*"MFM"]}, {"age": [35, 70, 50]}, {"DOB": ["1950", "1961", ""]}])
def test_rows_of_different_people_under_one_id_are_refused(columns):
    with pytest.raises(RadloomError, match=f"disagree on '{next(iter(columns))}'"):
        fit_model(build_repeated_ids(**columns))


@pytest.mark.parametrize(
    "columns",
    [
        {"site": ["liver", "left lung", "Lymph node"]},
        {"site": [*"AAB"], "lesion": [1, 2, 3]},
        {"site": ["A", "a", ""], "sex": ["M", "male", "-"], "age": [60, 61, 63]},
        {"lesion_site": [*"ABC"]},
    ],
)
def test_several_lesions_of_one_patient_are_accepted(columns):
    summary = fit_model(build_repeated_ids(**columns)).summary
    assert (summary["n_patients"], summary["n_rows"]) == (30, 90)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("P{}", "p{}", "case or spaces"),
        ("P{}", "P {}", "case or spaces"),
        ("P{}", "P-{:03}", "punctuation or leading zeros"),
        ("P{}_lesion1", "P{}_lesion2", "parts of one patient"),
        ("P{}_L1", "P{}_L2", "parts of one patient"),
    ],
)
def test_two_ids_for_one_patient_are_refused(first, second, message):
    ids = [pattern.format(number) for pattern in (first, second) for number in range(30)]
    with pytest.raises(RadloomError, match=message):
        fit_model(make_synthetic_table(60).assign(patient_id=ids))


def test_similar_ids_with_unrelated_outcomes_are_different_patients():
    ids = [pattern.format(number) for pattern in ("{}", "{:03}") for number in range(30)]
    table = make_synthetic_table(60).assign(
        patient_id=ids, outcome=np.random.default_rng(0).integers(2, size=60)
    )
    assert fit_model(table).summary["n_patients"] == 60


@pytest.mark.parametrize("has_ids", [True, False])
def test_copied_rows_give_the_result_of_the_table_without_them(has_ids):
    table = make_synthetic_table()
    copies = table.assign(patient_id="copy of " + table["patient_id"])
    copies[FEATURES] = copies[FEATURES].map(lambda value: float(f"{value:.7g}"))
    columns = table.columns if has_ids else table.columns.drop("patient_id")
    result = fit_model(pd.concat([table, copies])[columns])
    assert result.summary == fit_model(table[columns]).summary
    assert result.problems["cause"].str.contains("same features and outcome").sum() == 40


def test_copied_rows_with_different_outcomes_are_all_left_out():
    table = make_synthetic_table()
    table.loc[1, FEATURES] = table.loc[0, FEATURES]
    assert set(fit_model(table).predictions["patient_id"]) == set(table["patient_id"][2:])


def test_coarse_features_that_agree_by_chance_are_no_copies():
    random = np.random.default_rng(0)
    diameters = random.integers(5, 40, 300).astype(float)
    empty_regions = random.normal(size=(300, 20))
    empty_regions[:30] = [0, 1, np.nan, 0] * 5
    for values in (
        np.c_[diameters, diameters**3 * np.pi / 6, 1 / diameters],
        np.c_[diameters, random.integers(5, 40, 300)],
        random.integers(1, 6, (300, 6)).astype(float),
        empty_regions,
    ):
        assert len(np.unique(np.nan_to_num(values), axis=0)) < 300
        assert find_duplicate_rows(values, np.arange(300)) == []


def test_an_unnamed_first_column_that_repeats_is_no_row_number():
    table = make_synthetic_table(60).drop(columns="patient_id")
    table.insert(0, "Unnamed: 0", np.arange(60) // 2)
    with pytest.raises(RadloomError, match="--id"):
        fit_model(table)


def test_a_last_patient_whose_id_is_sum_keeps_their_outcome(tmp_path):
    table = make_synthetic_table()
    table.loc[39, "patient_id"] = "Sum"
    result = run_quick_study(tmp_path, table.drop(columns="outcome"), table[["patient_id", "outcome"]])
    assert result.summary["n_patients"] == 40


def test_a_running_lesion_number_does_not_hide_colliding_ids():
    table = build_repeated_ids(site=[*"ABC"]).assign(lesion_id=range(90))
    with pytest.raises(RadloomError, match="more than one 'site'"):
        fit_model(table)


def test_lesion_coordinates_are_no_sites():
    table = build_repeated_ids().assign(center=[f"({row}, 4, 5)" for row in range(90)])
    assert fit_model(table).summary["n_patients"] == 30


def test_a_trusted_column_may_differ_within_a_patient(trained_model):
    table = build_repeated_ids(site=["S4", "S7", "S8"])
    with pytest.raises(RadloomError, match="--trust 'site'"):
        fit_model(table)
    assert fit_model(table, trust=["site"]).summary == fit_model(table.drop(columns="site")).summary
    expected = radloom.predict(trained_model, table.drop(columns="site"))
    pd.testing.assert_frame_equal(radloom.predict(trained_model, table, trust=["site"]), expected)


@pytest.mark.parametrize("column", ["Klinikum", "Krankenhaus", "Hôpital", "医院"])
def test_ids_that_collide_across_sites_are_refused_in_other_languages(column):
    with pytest.raises(RadloomError, match=f"more than one '{column}'"):
        fit_model(build_repeated_ids(**{column: [*"ABC"]}))


def test_a_series_serves_as_the_outcomes():
    table = make_synthetic_table()
    outcomes = table.set_index("patient_id")["outcome"][::-1]
    result = fit_model(table.drop(columns="outcome"), outcomes=outcomes)
    assert result.summary["estimate"] == fit_model(table).summary["estimate"]
