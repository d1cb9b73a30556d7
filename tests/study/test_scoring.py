import numpy as np
import pandas as pd
import pytest
from synthetic_tables import FEATURES, QUICK, make_synthetic_table, run_quick_study, save_table

import radloom
from radloom import RadloomError, RadloomWarning
from radloom.datasets.texture_cohort import write_synthetic_cohort
from radloom.study.config import Study


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return run_quick_study(tmp_path_factory.mktemp("model"), make_synthetic_table()).model


def test_one_row_with_permuted_columns_scores_as_in_the_whole_table(model, tmp_path):
    table = make_synthetic_table()
    whole = radloom.predict(model, save_table(table, tmp_path / "all.csv"))
    single_score = radloom.predict(
        model, save_table(table[7:8][[*model.features[::-1], "patient_id"]], tmp_path / "1.csv")
    )
    assert single_score.to_dict("records") == [pytest.approx(whole.loc[7].to_dict())]


def test_a_patients_rows_are_averaged(model, tmp_path):
    table = make_synthetic_table()[:2]
    scores = radloom.predict(model, save_table(table.assign(patient_id="A"), tmp_path / "t.csv"))
    expected = model.card.decision.score(model.raw_score(table).mean(keepdims=True))
    assert list(scores["score"]) == pytest.approx(expected)


def test_a_missing_column_is_refused(model, tmp_path):
    with pytest.raises(RadloomError, match="lacks 1 of the model's 2 features: 'CT__stat_mean'"):
        radloom.predict(
            model, save_table(make_synthetic_table().drop(columns=FEATURES[0]), tmp_path / "t.csv")
        )


def test_gaps_are_counted_and_an_empty_row_gets_no_score(model, tmp_path):
    table = make_synthetic_table()[:3]
    table.loc[1, model.features[0]] = table.loc[2, FEATURES] = np.nan
    with pytest.warns(RadloomWarning):
        scores = radloom.predict(model, save_table(table, tmp_path / "t.csv"))
    assert list(scores["n_missing"]) == [0, 1, 2]
    assert list(scores["score"].isna()) == [False, False, True]


def test_clinical_variables_come_from_the_table_or_a_sheet(tmp_path):
    table = make_synthetic_table().rename(columns={FEATURES[0]: "age"})
    features, outcomes = table[["patient_id", *FEATURES[1:]]], table[["patient_id", "outcome", "age"]][::-1]
    model = run_quick_study(tmp_path, features, outcomes, clinical=["age"]).model
    with pytest.raises(RadloomError, match="also needs 'age'"):
        radloom.predict(model, tmp_path / "table.csv")
    joined = radloom.predict(model, tmp_path / "table.csv", clinical=tmp_path / "outcomes.csv")
    together = radloom.predict(model, save_table(table, tmp_path / "both.csv"))
    np.testing.assert_allclose([joined["score"], together["score"]], [model.score(table)] * 2)


@pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")
def test_new_scans_are_measured_with_the_models_own_settings(model, tmp_path):
    write_synthetic_cohort(tmp_path, n_patients=12)
    cohort = tmp_path / "cohort.csv"
    (tmp_path / "coarse.yaml").write_text("{discretise: {bins: 5}, families: [ih]}")
    document = {"data": "cohort.csv", "outcomes": "outcomes.csv", "target": "responded"}
    document |= {"settings": {"CT": "coarse.yaml"}, "grid": QUICK["grid"], "validation": QUICK["validation"]}
    result = radloom.run(Study.resolve(document, tmp_path, "study"), tmp_path / "out", jobs=1)
    assert result.features["CT__ih_max"].eq(5).all()
    (tmp_path / "coarse.yaml").unlink()
    (tmp_path / "scans" / "SYN_012_mask.nii.gz").unlink()

    scores = radloom.predict(tmp_path / "out" / "model.radloom", cohort, jobs=1)
    np.testing.assert_allclose(scores["score"], [*result.model.score(result.features)[:11], np.nan])
    with pytest.raises(RadloomError, match="made from a feature table"):
        radloom.predict(model, cohort)
    with pytest.raises(RadloomError, match="needs 'CT'"):
        radloom.predict(
            result.model, save_table(pd.read_csv(cohort).assign(modality="PET"), tmp_path / "pet.csv")
        )
