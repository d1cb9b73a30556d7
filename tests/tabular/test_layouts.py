"""Long and transposed feature tables give the result of the same table in the wide layout."""

import numpy as np
import pandas as pd
import pytest
import yaml
from synthetic_tables import QUICK, save_table

import radloom
from radloom import RadloomError
from radloom.io.tables.files import read_table
from radloom.tabular.layouts import to_wide_layout

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")

FEATURES = ["original_shape_MeshVolume", "original_firstorder_Mean", "original_glcm_Contrast"]
SLICER_HEADERS = ["Image type", "Feature Class", "Feature Name"]
IDS = [f"P{row:02}" for row in range(40)]
OUTCOMES = pd.DataFrame({"patient_id": IDS, "outcome": np.arange(40) % 2})
WIDE = pd.DataFrame(
    np.random.default_rng(0).normal(5, size=(40, 3)), pd.Index(IDS, name="patient_id"), FEATURES
)
WIDE[FEATURES[2]] += 2 * OUTCOMES["outcome"].to_numpy()


def make_long(wide=WIDE):
    return wide.reset_index().melt("patient_id", var_name="feature")


def split_names(table, column):
    parts = table[column].str.split("_", expand=True).set_axis(SLICER_HEADERS, axis=1)
    return pd.concat([parts, table.drop(columns=column)], axis=1)


def make_slicer(suffix=""):
    wide = WIDE.assign(diagnostics_Versions_PyRadiomics="v3.0.1").iloc[:, [3, 0, 1, 2]]
    return split_names(wide.T.add_suffix(suffix).reset_index(), "index")


def make_slicer_long():
    long = split_names(make_long(), "feature").rename(columns={"patient_id": "Label", "value": "Value"})
    return long.assign(Label=long["Label"] + "_label_1")


LAYOUTS = {
    "transposed": lambda: WIDE.T.reset_index(names=""),
    "transposed under the id's name": lambda: WIDE.T.reset_index(names="patient_id"),
    "transposed with a row of ids": lambda: WIDE.reset_index().T.reset_index(names=""),
    "transposed with units": lambda: WIDE.T.assign(unit="mm")[["unit", *IDS]].reset_index(names="Feature"),
    "Slicer": make_slicer,
    "Slicer with segments": lambda: make_slicer("_segment_Tumor"),
    "Slicer, long": make_slicer_long,
    "long": make_long,
    "long, in any order": lambda: make_long().sample(frac=1, random_state=0),
    "long, melted": lambda: make_long().rename(columns={"feature": "variable"}),
    "long with families": lambda: make_long().assign(
        family=lambda rows: rows["feature"].str.split("_").str[1]
    ),
}


def read_wide(table, directory):
    path = save_table(table, directory / "table.csv")
    return to_wide_layout(read_table(path), path)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_value_lands_in_its_patients_row_and_its_features_column(tmp_path, layout):
    wide = read_wide(LAYOUTS[layout](), tmp_path).set_index("patient_id")
    assert len(wide) == len(IDS)
    np.testing.assert_array_equal(wide.loc[IDS, FEATURES].astype(float), WIDE)


@pytest.mark.parametrize("layout", ["Slicer", "long"])
def test_the_commands_give_the_result_of_the_wide_table(tmp_path, layout):
    path = save_table(LAYOUTS[layout](), tmp_path / "export.csv")
    wide_path = save_table(WIDE.reset_index(), tmp_path / "wide.csv")
    outcomes = save_table(OUTCOMES, tmp_path / "outcomes.csv")
    actual = radloom.model(path, "outcome", outcomes=outcomes, **QUICK)
    expected = radloom.model(wide_path, "outcome", outcomes=outcomes, **QUICK)
    assert list(actual.model.card.columns) == sorted(FEATURES)
    assert actual.summary["n_patients"] == len(IDS)
    assert actual.summary["estimate"] == expected.summary["estimate"] > 0.8
    assert actual.summary["baseline"] == expected.summary["baseline"]
    assert radloom.predict(expected.model, path).equals(radloom.predict(expected.model, wide_path))
    associations = [
        radloom.associate(table_path, outcomes, jobs=1).associations for table_path in (path, wide_path)
    ]
    pd.testing.assert_frame_equal(*associations)
    study_path = radloom.init("basic", path, "outcome", tmp_path / "study.yaml", outcomes=outcomes)
    assert yaml.safe_load(study_path.read_text())["data"] == path.name


def test_a_long_table_keeps_outcomes_lesions_channels_and_missing_values(tmp_path):
    rows = [
        ("A", 1, "CT", "stat_mean", "1", "yes"),
        ("A", 2, "CT", "stat_mean", "2", "yes"),
        ("A", 1, "PET", "stat_mean", "3", "yes"),
        ("B", 1, "CT", "stat_mean", "4", "no"),
    ]
    long = pd.DataFrame(rows, columns=["patient", "lesion", "modality", "feature", "value", "relapse"])
    assert read_wide(long, tmp_path).to_dict("list") == {
        "patient": ["A", "A", "B"],
        "lesion": ["1", "2", "1"],
        "relapse": ["yes", "yes", "no"],
        "CT__stat_mean": ["1", "2", "4"],
        "PET__stat_mean": ["3", "", ""],
    }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"config": "fbn_32", "feature_key": "volume_RNU0"}, "fbn_32__volume_RNU0"),
        (
            {
                "Modality": "T1",
                "ROI": "E",
                "FeatureFamily": "Intensity",
                "Feature": "Mean",
                "Parameters": "x",
            },
            "T1_E_Intensity_Mean",
        ),
    ],
)
def test_long_names_are_spelled_as_in_the_extractors_wide_layout(tmp_path, cells, expected):
    long = pd.DataFrame({"SubjectID": ["A", "B"], **cells, "Value": [1.5, 2.5]})
    assert list(read_wide(long, tmp_path)[expected]) == ["1.5", "2.5"]


@pytest.mark.parametrize("header", ["P00", "Value"])
def test_a_slicer_table_of_one_case_is_one_row(tmp_path, header):
    table = make_slicer().iloc[:, :4].rename(columns={"P00": header})
    np.testing.assert_array_equal(read_wide(table, tmp_path)[FEATURES].astype(float), WIDE[:1])


def test_an_outcome_called_class_does_not_split_a_long_tables_features(tmp_path):
    long = pd.DataFrame({"id": [*"AB"], "class": ["benign", "malignant"], "feature": "f0", "value": [1, 2]})
    assert list(read_wide(long, tmp_path)) == ["id", "class", "f0"]


def test_each_modality_of_a_mirp_table_gets_its_own_columns(tmp_path):
    table = pd.DataFrame(
        {
            "sample_name": [*"AAB"],
            "image_modality": ["ct", "pt", "pt"],
            "stat_mean": [40, 3, 5],
            "y": [1, 1, 0],
        }
    )
    assert read_wide(table, tmp_path).to_dict("list") == {
        "sample_name": ["A", "B"],
        "y": ["1", "0"],
        "ct__stat_mean": ["40", ""],
        "pt__stat_mean": ["3", "5"],
    }


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.concat([make_long(), make_long(WIDE + 1)]), r"several values of .* for 'P00'.*'lesion'"),
        (make_long().rename(columns={"patient_id": "who"}), "--id"),
        (pd.concat([WIDE.T, WIDE.T + 1]).reset_index(names="Feature"), "several features named"),
    ],
)
def test_an_ambiguous_layout_is_refused(tmp_path, table, message):
    with pytest.raises(RadloomError, match=message):
        read_wide(table, tmp_path)


@pytest.mark.parametrize(
    "columns",
    [
        {"scan": ["volume-0", "volume-1", "volume-2"]},
        {"patient_id": [*"ABC"], "Feature": ["cyst", "mass", "cyst"]},
        {"patient_id": [*"ABC"], "method": ["GLCM"] * 3},
        {"name": [*"AAB"], "value": [1, 2, 3]},
        {"patient_id": [*"ABC"], "image": ["a.nii", "b.nii", "c.nii"], "mask": ["m.nii"] * 3},
    ],
)
def test_a_wide_table_is_returned_as_it_is(tmp_path, columns):
    table = pd.DataFrame(columns | {"f0": [0.1, 0.2, 0.3], "f1": [1, 2, 3]})
    assert list(read_wide(table, tmp_path)) == list(table)
