"""Files that earlier releases wrote must load, and give the output that they gave then."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

import radloom
from radloom.models.search.pipeline import list_supported_steps
from radloom.study.config import read_study

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")

FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1"
TABLES = FORMAT_1 / "tables"
SCANS = FORMAT_1 / "scans"
TISSUE = FORMAT_1 / "tissue"
OUTCOME_KINDS = ["binary", "multiclass", "continuous", "survival"]


def assert_stored_columns_equal(actual, expected, tolerance):
    """A release may add columns."""
    pd.testing.assert_frame_equal(
        actual[expected.columns], expected, rtol=tolerance, atol=1e-12, check_dtype=False
    )


def assert_contains_document(actual, expected):
    """A release may add keys, at any depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains_document(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains_document(actual_item, expected_item)
    else:
        assert actual == expected


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_a_model_with_combat_and_clinical_variables_gives_the_stored_scores(kind):
    scores = radloom.predict(TABLES / f"{kind}.radloom", TABLES / "synthetic_new_patients.csv")
    expected = pd.read_csv(TABLES / f"{kind}_scores.csv")
    assert expected[["n_missing", "outside", "unseen_site"]].any().all()
    assert_stored_columns_equal(scores, expected, 1e-10)


@pytest.mark.parametrize("kind", OUTCOME_KINDS[1:])
def test_the_stored_models_hold_every_selector_and_learner_that_suits_their_outcome(kind):
    members = radloom.load_model(TABLES / f"{kind}.radloom").members
    stored = {step[0] for member in members for step in (*member.steps, member.balancer) if step}
    assert stored >= {
        step for stage in ("balance", "select", "classify") for step in list_supported_steps(stage, kind)
    }


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_a_stored_study_of_a_table_runs(kind):
    result = radloom.run(TABLES / f"{kind}.yaml", jobs=1)
    assert (result.summary["kind"], result.summary["n_patients"]) == (kind, 72)
    assert result.summary["low"] > (0 if kind == "continuous" else 0.5)


def test_a_model_with_a_protocol_gives_the_stored_scores_from_scans():
    scores = radloom.predict(SCANS / "protocol.radloom", SCANS / "synthetic_cohort.csv", jobs=1)
    assert_stored_columns_equal(scores, pd.read_csv(SCANS / "protocol_scores.csv"), 1e-6)


@pytest.mark.parametrize("source", ["features.csv", "synthetic_cohort.csv"])
def test_a_model_of_a_recorded_table_scores_such_a_table_and_its_scans_alike(source):
    scores = radloom.predict(SCANS / "features.radloom", SCANS / source, jobs=1)
    assert_stored_columns_equal(scores, pd.read_csv(SCANS / "features_scores.csv"), 1e-6)


def test_the_record_of_a_feature_table_is_still_checked(tmp_path):
    table = shutil.copy(SCANS / "features.csv", tmp_path)
    record = yaml.safe_load((SCANS / "features.csv.settings.yaml").read_text())
    record["settings"]["CT"]["resample"]["spacing"] = 5.0
    (tmp_path / "features.csv.settings.yaml").write_text(yaml.safe_dump(record))
    with pytest.raises(radloom.RadloomError, match=r"settings\.CT\.resample\.spacing"):
        radloom.predict(SCANS / "features.radloom", table)


def test_settings_with_every_key_give_the_stored_values():
    image = SCANS / "SYN21_baseline_MR_T1.nii.gz"
    values = radloom.extract(image, SCANS / "SYN21_baseline_mask.nii.gz", SCANS / "every_setting.yaml")
    expected = pd.read_csv(SCANS / "every_setting_values.csv", index_col="feature")["value"].to_dict()
    assert dict(values) == pytest.approx(expected, rel=1e-5, nan_ok=True)


@pytest.mark.parametrize("path", sorted(TISSUE.glob("*.json")), ids=lambda path: path.stem)
def test_a_tissue_model_gives_the_stored_volumes(path):
    volumes = radloom.apply_tissue(path, TISSUE / "synthetic_cohort.csv", jobs=1).volumes
    stored = pd.read_csv(TISSUE / "volumes.csv")
    expected = stored[stored.pop("model") == path.stem].reset_index(drop=True)
    expected = expected.dropna(axis=1, how="all")
    assert {"class", "voxels", "ADC_mean"} < set(expected)
    assert_stored_columns_equal(volumes, expected, 1e-10)


@pytest.mark.parametrize("name", ["every_key", "test_ids", "test_share"])
def test_a_study_file_keeps_the_value_of_every_key(name):
    path = FORMAT_1 / "studies" / f"{name}.yaml"
    assert_contains_document(read_study(path).to_document(path.parent), yaml.safe_load(path.read_text()))
