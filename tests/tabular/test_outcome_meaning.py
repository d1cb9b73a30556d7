"""What a target and its time mean, on synthetic outcome sheets."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import FEATURES, QUICK, make_synthetic_table

import radloom
from radloom import RadloomError
from radloom.io.problems import DiagnosticLog
from radloom.study.config import Study
from radloom.study.dataset import load_inputs
from radloom.tabular.missing_labels import find_missing_code
from radloom.tabular.patient_table import as_cells

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
PATIENT_COUNT = 60
EVENTS = np.arange(PATIENT_COUNT) % 2
DAYS = np.arange(PATIENT_COUNT) * 13.0 + 20


@pytest.fixture(params=["one table", "separate sheet"])
def read_target(request):
    def read(columns, target="outcome", **keys):
        features = make_synthetic_table(PATIENT_COUNT).drop(columns="outcome")
        outcome_table = features[["patient_id"]].assign(**columns)
        tables = {Path("data"): features, Path("sheet"): outcome_table}
        if request.param == "one table":
            tables = {Path("data"): features.assign(**columns)}
        study = Study(data="data", outcomes=list(tables)[-1], target=target, **keys)
        return load_inputs(
            study, DiagnosticLog(), {path: as_cells(table) for path, table in tables.items()}
        ).target

    return read


def replace_where(mask, cell, values):
    return np.where(mask, cell, np.asarray(values).astype(str))


@pytest.mark.parametrize("cell", ["--", "", "n.d.", "0"])
@pytest.mark.parametrize("affected_count", [30, 12])
def test_times_that_are_missing_for_censored_patients_are_refused(read_target, cell, affected_count):
    days = replace_where((EVENTS == 0) & (np.arange(PATIENT_COUNT) < 2 * affected_count), cell, DAYS)
    with pytest.raises(
        RadloomError, match=f"for {affected_count} of 30 patients with no event, and for 0 of"
    ):
        read_target({"outcome": EVENTS, "days": days}, time="days")


def test_times_that_are_missing_for_events_are_refused(read_target):
    days = replace_where((EVENTS == 1) & (DAYS > 400), "", DAYS)
    with pytest.raises(RadloomError, match="needs the time of that event"):
        read_target({"outcome": EVENTS, "days": days}, time="days")


def test_times_that_are_missing_at_random_leave_their_rows_out(read_target):
    is_missing = np.arange(PATIENT_COUNT) % 5 == 0
    target = read_target({"outcome": EVENTS, "days": replace_where(is_missing, "--", DAYS)}, time="days")
    assert target.values.dropna().to_numpy().tolist() == np.c_[EVENTS, DAYS][~is_missing].tolist()


@pytest.mark.parametrize("days", [DAYS, replace_where(EVENTS == 0, "", DAYS), None])
def test_a_target_that_is_blank_for_every_non_event_is_refused(read_target, days):
    columns = {"outcome": replace_where(EVENTS == 0, "", EVENTS)}
    keys = {}
    if days is not None:
        columns["days"] = days
        keys["time"] = "days"
    with pytest.raises(RadloomError, match="has one value, and 30 patients have none"):
        read_target(columns, **keys)


def test_a_dash_for_no_event_beside_several_kinds_of_event_is_refused(read_target):
    outcome = np.tile(["lung", "--", "bone", "--"], 15)
    days = replace_where(outcome == "--", "--", DAYS)
    with pytest.raises(RadloomError, match="a dash for 30 patients"):
        read_target({"outcome": outcome, "days": days}, time="days", positive="lung")


def test_a_cohort_in_which_everyone_had_the_event_is_accepted(read_target):
    assert read_target({"outcome": 1, "days": DAYS}, time="days").values["outcome"].sum() == PATIENT_COUNT


@pytest.mark.parametrize(
    "name",
    [
        "censored",
        "CNSR",
        "Zensiert",
        "rezidivfrei",
        "isCensored",
        "alive",
        "event_free",
        "DiseaseFree",
        "no_relapse",
        "status (1=alive)",
    ],
)
def test_a_name_that_says_1_is_no_event_needs_positive(read_target, name):
    columns = {name: 1 - EVENTS, "days": DAYS}
    with pytest.raises(RadloomError, match="--positive 0"):
        read_target(columns, name, time="days")
    assert list(read_target(columns, name, time="days", positive="0").values[name]) == list(EVENTS)


@pytest.mark.parametrize(
    "name",
    ["deadstatus.event", "progression_free_survival_event", "status (0=alive, 1=dead)", "node_relapse"],
)
def test_a_name_of_an_event_needs_no_positive(read_target, name):
    assert list(read_target({name: EVENTS, "days": DAYS}, name, time="days").values[name]) == list(EVENTS)


@pytest.mark.parametrize("cell", ["-", "--", "–", "n.d.", "Pending", "[Not Available]"])
def test_a_missing_label_is_no_third_class(read_target, cell):
    target = read_target({"outcome": ["benign", "malignant", cell] * 20}, positive="malignant")
    np.testing.assert_array_equal(target.values["outcome"], [0, 1, np.nan] * 20)
    assert read_target({"outcome": ["a", "b", "c", cell] * 15}).classes == ("a", "b", "c")


def test_a_dash_is_a_class_beside_a_plus(read_target):
    assert read_target({"outcome": ["-", "+", "++"] * 20}).classes == ("+", "++", "-")
    target = read_target({"outcome": ["negative", "positive", "-"] * 20}, positive="positive")
    np.testing.assert_array_equal(target.values["outcome"], [0, 1, np.nan] * 20)


@pytest.mark.parametrize("code", [999, 9999, -1, -99])
def test_a_numeric_code_for_unknown_is_refused(read_target, code):
    values = np.where(np.arange(PATIENT_COUNT) < 4, code, DAYS / 10)
    message = f"has {code}, which looks like a code"
    with pytest.raises(RadloomError, match=message):
        read_target({"outcome": values})
    with pytest.raises(RadloomError, match=message):
        read_target({"outcome": EVENTS, "months": values}, time="months")
    with pytest.raises(RadloomError, match=message):
        read_target({"outcome": [1, 2, 3, code] * 15}, kind="multiclass")
    with pytest.raises(RadloomError, match="may be a code for unknown"):
        read_target({"outcome": [0, 1, code] * 20, "days": DAYS}, time="days", positive="1")
    assert read_target({"outcome": values}, trust="outcome").values["outcome"].iloc[0] == code


def test_ordinary_times_and_scores_hold_no_code():
    random = np.random.default_rng(0)
    for _ in range(300):
        assert find_missing_code(np.ceil(random.exponential(random.choice([25, 700]), 80))) is None
        assert find_missing_code(np.round(random.normal(0, 5, 80))) is None


def test_positive_names_the_event_against_every_other_status(read_target):
    target = read_target({"outcome": ["NED", "AWD", "D"] * 20, "days": DAYS}, time="days", positive="D")
    assert list(target.values["outcome"]) == [0, 0, 1] * 20


@pytest.mark.parametrize(
    ("event", "other"),
    [("D", "dead"), ("dead", "dead of disease"), ("D", "D?"), ("progression", "progresion")],
)
def test_another_spelling_of_the_event_is_not_censored(read_target, event, other):
    with pytest.raises(RadloomError, match="Spell every event the same"):
        read_target({"outcome": ["alive", other, event] * 20, "days": DAYS}, time="days", positive=event)


def test_a_follow_up_time_is_a_plain_number_only_on_request(read_target):
    with pytest.raises(RadloomError, match="--kind continuous"):
        read_target({"os_days": DAYS}, "os_days")
    assert list(read_target({"os_days": DAYS}, "os_days", kind="continuous").values["os_days"]) == list(DAYS)


def test_data_frames_give_the_result_of_files(tmp_path):
    table = make_synthetic_table()
    table["age"] = 10 * table["outcome"] + np.random.default_rng(1).normal(60, 8, len(table))
    table.to_csv(tmp_path / "all.csv", index=False)
    expected = radloom.model(tmp_path / "all.csv", "outcome", clinical=["age"], **QUICK)
    features = table[["patient_id", *FEATURES]]
    outcomes = table.set_index("patient_id")[["outcome"]][::-1]
    clinical = table[["patient_id", "age"]].sample(frac=1, random_state=0)
    result = radloom.model(
        features, "outcome", tmp_path / "out", outcomes=outcomes, clinical=clinical, **QUICK
    )
    assert result.summary == expected.summary
    assert "age" in result.model.features

    shift = {name: table[name] + 0.01 for name in FEATURES}
    table.assign(**shift).to_csv(tmp_path / "new.csv", index=False)
    from_file = radloom.evaluate(result.model, tmp_path / "new.csv")
    from_frames = radloom.evaluate(result.model, features.assign(**shift), outcomes, clinical=clinical)
    assert from_frames.summary == from_file.summary
    scores = radloom.predict(result.model, features.assign(**shift), clinical=clinical)
    pd.testing.assert_frame_equal(scores, from_file.scores)


def test_the_sarcoma_workbook(reference_data):
    workbook = reference_data / "sts/INFOclinical_STS.xlsx"
    keys = {"data": reference_data / "sts/manifest.csv", "outcomes": workbook}
    study = Study(**keys, target="LungMets", time="Time – diagnosis to outcome (days)")
    with pytest.raises(RadloomError, match="24 of 32 patients with no event"):
        load_inputs(study, DiagnosticLog())
    keys |= {"target": "Status (NED, AWD, D)", "time": "Time – diagnosis to last follow-up (days)"}
    actual = load_inputs(Study(**keys, positive="D"), DiagnosticLog()).outcome_values
    expected = pd.read_csv(reference_data / "sts/outcomes.csv")[["death", "os_days"]]
    assert actual.to_numpy().tolist() == expected.to_numpy().tolist()
