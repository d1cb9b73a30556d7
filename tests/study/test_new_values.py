"""Codes for unknown, and percentages on another scale, in the cells that `predict` reads."""

import numpy as np
import openpyxl
import pytest
from synthetic_tables import FEATURES, QUICK, make_synthetic_table

import radloom
from radloom import RadloomError

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")

EVERY_FEATURE = QUICK | {"grid": {"select": "none", "classify": ["logistic"]}}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    table = make_synthetic_table(60).assign(
        age=rng.integers(30, 80, 60), fraction=rng.integers(1, 90, 60) / 100, percent=rng.integers(1, 90, 60)
    )
    table[FEATURES[1]] = rng.integers(1, 90, 60) / 100
    return table


@pytest.fixture(scope="module")
def model(table):
    return radloom.model(table, "outcome", clinical=["age", "fraction", "percent"], **EVERY_FEATURE).model


def write_percent_sheet(table, column, path):
    table.to_excel(path, index=False)
    book = openpyxl.load_workbook(path)
    for row in book.active.iter_rows(min_row=2):
        row[table.columns.get_loc(column)].number_format = "0%"
    book.save(path)
    return path


@pytest.mark.parametrize("code", [999, -1, -99])
@pytest.mark.parametrize("patient_count", [1, 30])
def test_a_code_for_unknown_is_refused(model, table, code, patient_count):
    new = table.head(patient_count).copy()
    new.loc[0, "age"] = code
    with pytest.raises(RadloomError, match=f"'age' has {code}, .* Leave those cells blank"):
        radloom.predict(model, new)
    assert radloom.predict(model, new, allow_outside=True)["n_missing"][0] == 0
    assert radloom.predict(model, new.assign(age=new["age"].replace(code, np.nan)))["n_missing"][0] == 1


def test_a_plausible_99_is_a_value(model, table):
    assert radloom.predict(model, table.head(1).assign(age=99, percent=99))["n_missing"][0] == 0


@pytest.mark.parametrize("column", ["fraction", FEATURES[1]])
@pytest.mark.parametrize("patient_count", [1, 30])
def test_excel_percentages_are_refused_by_a_model_of_fractions(model, table, tmp_path, column, patient_count):
    path = write_percent_sheet(table.head(patient_count), column, tmp_path / "new.xlsx")
    with pytest.raises(RadloomError, match=f"'{column}' holds percentages.*General"):
        radloom.predict(model, path)


def test_excel_percentages_are_scored_by_a_model_of_percentages(model, table, tmp_path):
    path = write_percent_sheet(table.assign(percent=table["percent"] / 100), "percent", tmp_path / "new.xlsx")
    assert radloom.predict(model, path)["score"].tolist() == pytest.approx(
        radloom.predict(model, table)["score"].tolist()
    )
