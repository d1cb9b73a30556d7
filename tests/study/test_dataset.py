import numpy as np
import pandas as pd
import pytest
from synthetic_tables import FEATURES, QUICK, make_synthetic_table, run_quick_study

from radloom import RadloomError, RadloomWarning


def get_labels(result):
    return result.predictions.set_index("patient_id")["outcome"].to_dict()


def test_outcomes_join_by_exact_id_and_near_misses_are_only_suggested(tmp_path):
    table = make_synthetic_table()
    table.loc[:4, "patient_id"] = ["007", "7", "1E3", "NA", "012"]
    outcomes = (
        table[["patient_id", "outcome"]].replace({"012": "12"}).rename(columns={"patient_id": "Case ID"})
    )
    with pytest.warns(RadloomWarning, match="if '012' is '12'"):
        result = run_quick_study(tmp_path, table.drop(columns="outcome"), outcomes[::-1])
    assert get_labels(result) == table.drop(4).set_index("patient_id")["outcome"].to_dict()
    assert set(result.problems["patient_id"]) == {"012", "12"}


def test_a_join_that_matches_nobody_or_is_torn_is_refused(tmp_path):
    table = make_synthetic_table()
    outcomes = table[["patient_id", "outcome"]]
    with pytest.raises(RadloomError, match="No patient has an outcome"):
        run_quick_study(tmp_path, table, outcomes.assign(patient_id=outcomes["patient_id"].str.lower()))
    with pytest.raises(RadloomError, match="gives 'P00' more than one 'outcome'"):
        run_quick_study(tmp_path, table, pd.concat([outcomes, outcomes[:1].assign(outcome=1)]))


def test_the_user_names_the_positive_class_and_blank_is_not_negative(tmp_path):
    table = make_synthetic_table().assign(outcome=["", "Cancer ", *["normal", "cancer"] * 19])
    with pytest.warns(RadloomWarning) as caught:
        with pytest.raises(RadloomError, match="--positive"):
            run_quick_study(tmp_path, table)
        actual = get_labels(run_quick_study(tmp_path, table, positive="cancer"))
    assert actual == {f"P{number:02}": number % 2 for number in range(1, 40)}
    assert any("'Cancer' and 'cancer'" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("spellings", "positive"), [(["0.0", "1.0"], None), (["No", "Yes"], None), ("-+", "+")]
)
def test_usual_spellings_of_two_classes(tmp_path, spellings, positive):
    result = run_quick_study(
        tmp_path, make_synthetic_table().assign(outcome=list(spellings) * 20), positive=positive
    )
    assert list(result.predictions["outcome"]) == [0, 1] * 20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": np.arange(40) % 3}, "may be classes, a scale, or two classes and a code"),
        ({"outcome": np.arange(40) < 4}, "4 positive and 36 negative"),
        ({"patient_id": ["", *range(39)]}, "row 1 under the header has no 'patient_id'"),
    ],
)
def test_an_unusable_sheet_is_refused(tmp_path, change, message):
    with pytest.raises(RadloomError, match=message):
        run_quick_study(tmp_path, make_synthetic_table().assign(**change))


def test_rows_are_not_taken_for_patients_while_a_column_may_name_them(tmp_path):
    table = pd.concat([make_synthetic_table()] * 2).rename(columns={"patient_id": "who"})
    with pytest.raises(RadloomError, match=r"--id.*'who'"):
        run_quick_study(tmp_path, table)
    summary = run_quick_study(tmp_path, table, id="who").summary
    assert (summary["n_patients"], summary["n_rows"]) == (40, 80)
    with pytest.warns(RadloomWarning) as caught:
        run_quick_study(tmp_path, pd.concat([table[:40], table[:1]]).drop(columns="who"))
    assert "no id column" in str(caught[0].message)
    assert "as an earlier id: '41'" in str(caught[1].message)


def test_a_persons_id_is_preferred_to_a_lesions(tmp_path):
    table = make_synthetic_table(80).rename(columns={"patient_id": "ID"}).assign(MRN=np.arange(80) % 40)
    assert run_quick_study(tmp_path, table).summary["n_patients"] == 40


def test_five_against_five_runs_with_a_warning(tmp_path):
    table = make_synthetic_table(10)
    table[FEATURES[0]] += 4 * table["outcome"]
    with pytest.warns(RadloomWarning) as caught:
        summary = run_quick_study(tmp_path, table, grid="default", validation={"repeats": 1}).summary
    assert "only 5 patients" in str(caught[0].message)
    assert summary["low"] < 0.75 < summary["estimate"]


def test_oversampling_with_fewer_rare_patients_in_a_fold_than_neighbours(tmp_path):
    table = make_synthetic_table(60).assign(outcome=[1] * 6 + [0] * 54)
    table[FEATURES[0]] += 20 * table["outcome"]
    with pytest.warns(RadloomWarning, match="only 6 patients|separate almost perfectly"):
        result = run_quick_study(
            tmp_path, table, grid=QUICK["grid"] | {"balance": ["smote"]}, validation={"repeats": 1}
        )
    assert result.summary["estimate"] > 0.9
