"""`predict` refuses data for which a model's scores would be wrong, and accepts like patients."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import FEATURES, QUICK, make_synthetic_table, save_table

import radloom
from radloom import RadloomError
from radloom.models.trained.applicability import ApplicabilityDomain
from radloom.study.prediction.input_checks import find_shifted_inputs

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")

EVERY_FEATURE = QUICK | {"grid": {"select": "none", "classify": ["logistic"]}}


def make_table(patient_count=100):
    ages = np.random.default_rng(1).integers(30, 80, patient_count)
    return make_synthetic_table(patient_count).assign(age=ages, sex=np.where(ages % 2, "m", "f"))


@pytest.fixture(scope="module")
def model():
    return radloom.model(make_table(), "outcome", clinical=["age", "sex"], **EVERY_FEATURE).model


@pytest.mark.parametrize(
    ("column", "convert", "message"),
    [
        (FEATURES[0], lambda values: values - 10, "training range as a whole, in 'CT__stat_mean'"),
        (FEATURES[0], lambda values: values * 1000, "training range as a whole, in 'CT__stat_mean'"),
        ("age", lambda values: values * 12, "in 'age'.*other units"),
        ("sex", lambda values: values.map({"m": "1", "f": "2"}), "knows only 'f' and 'm'"),
        ("sex", lambda values: values.replace("f", "w"), "has 'w' for 'sex'"),
        (FEATURES[0], lambda values: values * np.nan, "No patient .* has a value for 'CT__stat_mean'"),
    ],
)
def test_data_unlike_the_training_data_are_refused_unless_allowed(
    model, command, tmp_path, column, convert, message
):
    table = make_table(30)
    table[column] = convert(table[column])
    with pytest.raises(RadloomError, match=f"{message}.*--allow-outside"):
        radloom.predict(model, table)
    model.save(tmp_path / "model.radloom")
    arguments = ["predict", tmp_path / "model.radloom", save_table(table, tmp_path / "new.csv")]
    assert command(*arguments).status == 2
    assert len(command(*arguments, "--allow-outside").out.splitlines()) == 1 + len(table)


def test_one_patient_in_other_units_is_refused(model):
    table = make_table(1)
    table[FEATURES] += 1000
    with pytest.raises(RadloomError, match="training range as a whole"):
        radloom.predict(model, table)


def test_a_patient_who_lacks_most_features_gets_no_score_unless_allowed(model):
    table = make_table(3)
    table.loc[1, FEATURES[:2]] = np.nan
    table.loc[2, FEATURES[:3]] = np.nan
    with pytest.warns(radloom.RadloomWarning, match="P02: Lacks most of the model's features"):
        assert list(radloom.predict(model, table)["score"].notna()) == [True, True, False]
    assert radloom.predict(model, table, allow_outside=True)["score"].notna().all()


def test_a_feature_column_of_text_is_refused(model):
    table = make_table(5)
    table[FEATURES[0]] = [f"[{value}]" for value in table[FEATURES[0]]]
    with pytest.raises(RadloomError, match=r"mostly text.*'CT__stat_mean'"):
        radloom.predict(model, table)


def is_refused(training, new):
    domain = ApplicabilityDomain.from_training(training, np.arange(len(training)), np.zeros(0, int))
    return find_shifted_inputs(domain, new, len(training)).any()


@pytest.mark.parametrize("training_count", [20, 100])
def test_like_cohorts_of_any_size_are_rarely_refused(training_count):
    random = np.random.default_rng(0)
    refusals = []
    for new_count in (1, 2, 3, 10, 50):
        for input_count in (1, 3, 30):
            for _ in range(20):
                shared = random.normal(size=(training_count + new_count, 1))
                values = np.exp(shared + 0.5 * random.normal(size=(len(shared), input_count)))
                refusals.append(is_refused(values[:training_count], values[training_count:]))
    assert np.mean(refusals) <= 0.01


def test_real_cohorts_of_another_hospital_are_rarely_refused(reference_data):
    table = pd.read_csv(reference_data / "tables" / "tcga_glioma.csv.gz")
    values = table.loc[:, "VOLUME_ET":].to_numpy(dtype=float)
    random = np.random.default_rng(0)
    refusals = []
    for site in table["site"].unique():
        is_new = (table["site"] == site).to_numpy()
        for input_count in (2, 10, 50, 724) * 3:
            inputs = values[:, random.choice(values.shape[1], input_count, replace=False)]
            refusals.append(is_refused(inputs[~is_new], inputs[is_new]))
    assert np.mean(refusals) <= 0.02


def test_scoring_takes_little_more_memory_than_the_values(tmp_path):
    random = np.random.default_rng(0)
    names = [f"original_glcm_F{index}" for index in range(100)]
    table = pd.DataFrame(random.normal(size=(60_000, 100)), columns=names)
    model = radloom.model(table[:60].assign(outcome=np.arange(60) % 2), "outcome", **EVERY_FEATURE).model
    table.to_parquet(tmp_path / "new.parquet")
    tracemalloc.start()
    try:
        scores = radloom.predict(model, tmp_path / "new.parquet")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * table.to_numpy().nbytes
    np.testing.assert_allclose(scores["score"].iloc[-5:], model.score(table.iloc[-5:]))


@pytest.mark.parametrize(("classifier", "expected"), [("knn", True), ("rbf_svm", True), ("svm", False)])
def test_a_model_says_whether_its_file_holds_training_rows(tmp_path, classifier, expected):
    options = QUICK | {"grid": {"select": "none", "classify": [classifier]}}
    radloom.model(make_synthetic_table(), "outcome", **options).model.save(tmp_path / "model.radloom")
    assert radloom.load_model(tmp_path / "model.radloom").holds_training_rows == expected
