"""Units, booleans, codes and ids in clinical variables, and in the tables of `associate`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import radloom
from radloom import RadloomError, RadloomWarning
from radloom.io.problems import DiagnosticLog
from radloom.tabular.encoding import encode_variables, match_levels, read_numbers, resolve_columns
from radloom.tabular.patient_table import PatientTable
from radloom.tabular.variables import read_variables

PATIENT_COUNT = 30


def build_patient_table(cells):
    ids = [f"P{index}" for index in range(len(cells))]
    return PatientTable(Path("clinical.csv"), pd.DataFrame({"x": cells}, ids, dtype=object), None)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10%", "25 %", "n/a", "2.5%"], {"x": [10, 25, np.nan, 2.5]}),
        (["1", "0", "TRUE", "1"], {"x": [1, 0, 1, 1]}),
        (["yes", "N", "Y", "no"], {"x=yes": [1, 0, 1, 0]}),
        (["M", "female", "Male", "F"], {"x=M": [1, 0, 1, 0]}),
        (["North", "South", "North.", "-"], {"x=South": [0, 1, 0, np.nan]}),
        (["+", "-", "+", ""], {"x=+": [1, 0, 1, np.nan]}),
        (["2", "1a", "2", "2"], {"x=2": [1, 0, 1, 1]}),
        (["-1", "0", "1", "-1"], {"x": [-1, 0, 1, -1]}),
        (["6", "7", "9", "9"], {"x": [6, 7, 9, 9]}),
        (["1", "2", "3", "9"], {"x": [1, 2, 3, 9]}),
        (["<50", "50+", "<50"], {"x=50+": [0, 1, 0]}),
    ],
)
def test_clinical_cells_give_their_values(cells, expected):
    values = encode_variables(build_patient_table(cells), ["x"], ()).values
    pd.testing.assert_frame_equal(values.reset_index(drop=True), pd.DataFrame(expected, dtype=float))


@pytest.mark.parametrize(
    "cells", [["12 mm", "1.5 cm", "9 mm"], ["10%", "20%", "0.15"], ["3", "4", "2 weeks"]]
)
def test_mixed_units_are_refused_unless_categorical(cells):
    with pytest.raises(RadloomError, match=r"clinical\.csv: the variable 'x' has .* one unit"):
        encode_variables(build_patient_table(cells), ["x"], ())
    assert encode_variables(build_patient_table(cells), ["x"], ["x"]).values.shape == (3, 3)


def test_a_code_for_unknown_is_refused_unless_trusted():
    patient_table = build_patient_table(["45", "52", "61", "999", "70", "58"])
    with pytest.raises(RadloomError, match=r"'x' has 999.*--trust"):
        encode_variables(patient_table, ["x"], ())
    assert encode_variables(patient_table, ["x"], (), ["x"]).values["x"].max() == 999


@pytest.mark.parametrize("cells", ["0 1 1 999", "0 1 2 3 99", "1 2 9", "0 1 2 9 9", "0 1 -9"])
def test_a_code_among_grades_is_refused(cells):
    with pytest.raises(RadloomError, match=f"'x' has {cells.split()[-1]},"):
        encode_variables(build_patient_table(cells.split()), ["x"], ())


def test_associate_keeps_subgrades_as_classes():
    table = build_patient_table(["0", "0", "0", "1+", "3+"] * 4).table
    variables = read_variables(table, Path("variables.csv"), (), DiagnosticLog())
    assert variables.classes == {"x": ["0", "1+", "3+"]}
    assert variables.values["x"].tolist() == [0, 0, 0, 1, 2] * 4


def test_associate_refuses_a_code_in_a_flag():
    with pytest.raises(RadloomError, match="'x' has 99,"):
        read_variables(
            build_patient_table(["0", "1", "99"] * 4).table,
            Path("variables.csv"),
            (),
            DiagnosticLog(),
            refuse_codes=True,
        )


def test_a_described_variable_has_no_codes_unless_trusted():
    table = build_patient_table(["45", "52", "61", "70", "58", "999", "999", "999"]).table
    assert read_variables(table, Path("sheet.csv"), (), DiagnosticLog()).values["x"].max() == 70
    assert read_variables(table, Path("sheet.csv"), (), DiagnosticLog(), trust=["x"]).values["x"].max() == 999


def test_a_described_age_above_a_limit_is_at_the_limit():
    table = build_patient_table(["45", "52", "61", ">89"]).table
    assert read_variables(table, Path("sheet.csv"), (), DiagnosticLog()).values["x"].tolist() == [
        45,
        52,
        61,
        89,
    ]


def test_new_patients_may_spell_a_variable_differently():
    assert read_numbers(build_patient_table(["TRUE", "false"]), "x").tolist() == [1, 0]
    assert match_levels(pd.Series(["1", "0", ""]), ["no", "yes"]).tolist() == ["yes", "no", None]
    assert match_levels(pd.Series(["F", "x"]), ["Female", "Male"]).tolist() == ["Female", "x"]
    stored_levels = ["-", "Y", "no", "yes"]
    assert match_levels(pd.Series(stored_levels), stored_levels).tolist() == stored_levels


def test_a_clinical_pattern_takes_no_follow_up():
    patient_table = PatientTable(Path("clinical.csv"), pd.DataFrame(columns=["c_age", "c_os_months"]), None)
    with pytest.raises(RadloomError, match="matches 'c_os_months'"):
        resolve_columns(patient_table, ["c_*"], "clinical")


@pytest.fixture
def features():
    values = np.random.default_rng(0).normal(size=(PATIENT_COUNT, 4))
    table = pd.DataFrame(values).add_prefix("original_glcm_F")
    table.insert(0, "patient_id", [f"P{index}" for index in range(PATIENT_COUNT)])
    return table


def associate_cells(features, **columns):
    return radloom.associate(
        features, pd.DataFrame({"patient_id": features["patient_id"], **columns}), jobs=1
    )


def check_effects(result, features, variable, values):
    pairs = result.associations.query("variable == @variable").set_index("feature")
    for name in features.columns[1:]:
        assert pairs.loc[name, "n"] == len(values)
        assert pairs.loc[name, "effect"] == pytest.approx(
            stats.spearmanr(features[name], values)[0], abs=1e-6
        )


def test_associations_read_formats_units_and_detection_limits(features, tmp_path):
    days = np.random.default_rng(1).permutation(PATIENT_COUNT) * 70 + 105
    marker = days / 100
    variables = {
        "patient_id": [*features["patient_id"][:-1], "Sum"],
        "days": [f"{value:,}".replace(",", ".") for value in days],
        "ki67": [f"{value:.2f}%".replace(".", ",") for value in marker],
        "marker": ["<5" if value < 5 else f"{value:.2f}".replace(".", ",") for value in marker],
    }
    pd.DataFrame(variables).to_csv(tmp_path / "variables.csv", sep=";", index=False)
    features["patient_id"] = variables["patient_id"]
    result = radloom.associate(features, tmp_path / "variables.csv", jobs=1)
    check_effects(result, features, "days", days)
    check_effects(result, features, "ki67", marker)
    check_effects(result, features, "marker", np.maximum(marker, 5))


def test_associations_do_not_test_mixed_units(features):
    sizes = [f"{index + 1} {'mm' if index % 2 else 'cm'}" for index in range(PATIENT_COUNT)]
    with pytest.warns(RadloomWarning, match="'size' was not tested"):
        result = associate_cells(features, size=sizes, age=np.arange(PATIENT_COUNT) + 40)
    assert set(result.associations["variable"]) == {"age"}


def test_associations_refuse_a_code_for_unknown(features):
    with pytest.raises(RadloomError, match="'age' has 999"):
        associate_cells(features, age=[999, 999, 999, *range(43, 40 + PATIENT_COUNT)])


def test_associations_count_a_copied_patient_once(features):
    ages = np.arange(PATIENT_COUNT) + 40
    copies = features.assign(patient_id="copy of " + features["patient_id"])
    with pytest.warns(RadloomWarning):
        result = associate_cells(pd.concat([features, copies], ignore_index=True), age=np.tile(ages, 2))
    check_effects(result, features, "age", ages)


def test_associations_refuse_ambiguous_ids(features):
    genes = pd.DataFrame(np.eye(3, PATIENT_COUNT + 1), columns=[*features["patient_id"], "p1"])
    genes.insert(0, "gene", ["A", "B", "C"])
    with pytest.raises(RadloomError, match="P1 and p1"):
        radloom.associate(features, genes, jobs=1)
    two_sites = pd.concat([features.assign(site="A"), features.assign(site="B")], ignore_index=True)
    with pytest.raises(RadloomError, match="more than one 'site'"):
        radloom.associate(two_sites, genes.drop(columns="p1"), jobs=1)


def test_associations_accept_features_as_rows(features):
    ages = np.arange(PATIENT_COUNT) + 40
    transposed = features.set_index("patient_id").T.reset_index(names="feature")
    result = radloom.associate(transposed, features[["patient_id"]].assign(age=ages), jobs=1)
    check_effects(result, features, "age", ages)
