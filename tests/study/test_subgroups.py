import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from synthetic_tables import FEATURES, make_synthetic_table, run_quick_study

import radloom
from radloom import RadloomError
from radloom.datasets.texture_cohort import COHORT, OUTCOMES, TARGET, write_synthetic_cohort
from radloom.study.config import Study


@pytest.fixture
def table():
    """The outcome shows in women alone."""
    table = make_synthetic_table(120).assign(
        sex=["f", "f", "m", "m"] * 30, age=np.arange(120.0), site=list("abc") * 40
    )
    table[FEATURES[0]] += table["outcome"] * np.where(table["sex"] == "f", 2, -2)
    table.loc[119, "age"] = np.nan
    return table


def test_each_group_is_judged_on_its_own_patients(table, tmp_path):
    plan = {"method": "holdout", "test_share": 0.5}
    result = run_quick_study(tmp_path, table, subgroups=["sex", "age"], features=FEATURES, validation=plan)
    subgroups_by_level, held_out = (
        result.subgroups.set_index("level"),
        result.predictions.merge(table[["patient_id", "sex", "age"]]),
    )
    for level, rows in {
        "f": "sex == 'f'",
        "m": "sex == 'm'",
        "59 or less": "age <= 59",
        "over 59": "age > 59",
    }.items():
        group_rows = held_out.query(rows)
        assert subgroups_by_level["n_patients"][level] == len(group_rows)
        assert subgroups_by_level["estimate"][level] == pytest.approx(
            roc_auc_score(group_rows["outcome"], group_rows["score"])
        )
    assert subgroups_by_level["estimate"]["f"] > 0.9 > 0.75 > subgroups_by_level["estimate"]["m"]


def test_by_default_they_are_the_clinical_variables_and_the_site(table, tmp_path):
    result = run_quick_study(tmp_path, table, clinical=["age"], site="site")
    assert result.study.subgroups == ("age", "site")
    assert list(result.subgroups["level"]) == ["59 or less", "over 59", "", "a", "b", "c"]
    assert run_quick_study(tmp_path, table, site="site", subgroups=[]).subgroups is None


@pytest.mark.parametrize(
    ("name", "message"), [("outcome", "is the outcome"), ("sax", "sex"), ("note", "100 levels")]
)
def test_a_column_that_forms_no_groups_is_refused(name, message, table, tmp_path):
    with pytest.raises(RadloomError, match=message):
        run_quick_study(tmp_path, table.assign(note=table["patient_id"] + "!"), subgroups=[name])


def test_the_most_wrong_have_previews_beyond_the_sample(tmp_path, monkeypatch):
    write_synthetic_cohort(tmp_path, seed=0)
    study = Study(
        data=tmp_path / COHORT,
        outcomes=tmp_path / OUTCOMES,
        target=TARGET,
        settings={"CT": {"families": ["stat"]}},
        grid={"keep": [1], "classify": "lda"},
        validation={"repeats": 1, "folds": 3, "inner_folds": 2},
    )
    images_by_patient = {preview.patient_id: preview.grey for preview in radloom.run(study, jobs=1).previews}
    monkeypatch.setattr("radloom.batch.runner.MAX_PREVIEWS", 10)
    result = radloom.run(study, jobs=1)
    assert len(result.previews) == 10
    assert sorted(preview.patient_id for preview in result.mistake_previews) == sorted(
        result.mistakes["patient_id"]
    )
    assert all(
        np.array_equal(preview.grey, images_by_patient[preview.patient_id])
        for preview in result.mistake_previews
    )
