"""The Python calls behind the commands write the same files, and neither print nor exit."""

import json

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

import radloom
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage, StageFinished


@pytest.fixture
def image_and_mask(tmp_path):
    distances = np.linalg.norm(np.indices((32, 32, 32)) - 16, axis=0)
    voxels = np.random.default_rng(0).normal(0, 5, distances.shape) + 100 * (distances < 6)
    labels = (distances < 6).astype(np.uint8) + (distances < 3)
    paths = tmp_path / "image.nii.gz", tmp_path / "mask.nii.gz"
    for array, path in zip((voxels, labels), paths, strict=True):
        sitk.WriteImage(sitk.GetImageFromArray(array), path)
    return paths


def test_every_public_name_loads():
    assert all(callable(getattr(radloom, name)) for name in radloom.__all__)


def test_extract_regions_skips_a_failed_region_and_matches_the_command(
    image_and_mask, tmp_path, capsys, command
):
    with pytest.warns(radloom.RadloomWarning):
        result = radloom.extract_regions(
            *map(str, image_and_mask), output=tmp_path / "call.csv", roi=["1", "9", "2"]
        )
    assert capsys.readouterr() == ("", "")
    assert list(result.table["roi"]) == ["1", "2"]
    assert list(result.failures) == ["9"]
    assert command("extract", *image_and_mask, "-o", tmp_path / "command.csv").status == 0
    assert (tmp_path / "call.csv").read_bytes() == (tmp_path / "command.csv").read_bytes()


def test_segment_points_reports_to_the_active_context(image_and_mask, tmp_path, capsys):
    points = pd.DataFrame({"patient_id": ["a", "b"], "image": ["image.nii.gz", "missing.nii.gz"]})
    points.assign(x=16, y=16, z=16, diameter=12).to_csv(tmp_path / "points.csv", index=False)
    events = []
    diagnostics = []
    with RunContext(jobs=1, on_event=events.append, diagnostics=diagnostics.append).activate():
        lesions = radloom.segment_points(tmp_path / "points.csv", tmp_path / "masks")
    assert capsys.readouterr() == ("", "")
    assert lesions.failure_count == 1
    assert (lesions.path.parent / lesions.table["mask"][0]).exists()
    assert events[-1] == StageFinished(Stage.SEGMENT)
    assert [diagnostic.patient_id for diagnostic in diagnostics if diagnostic.code == "lesion_failed"] == [
        "b"
    ]


def test_export_schema_returns_the_text_that_it_writes(tmp_path):
    text = radloom.export_schema("grid", tmp_path / "grid.json")
    assert json.loads(text) == json.loads((tmp_path / "grid.json").read_bytes())
    with pytest.raises(radloom.RadloomError, match="`kind` is 'cohort'"):
        radloom.export_schema("cohort")


def test_list_features_filters_by_family():
    assert {feature.family for feature in radloom.list_features("cm").values()} == {"cm"}


def test_extract_regions_takes_a_label_number(image_and_mask):
    assert list(radloom.extract_regions(*image_and_mask, roi=2).table["roi"]) == ["2"]


def test_extract_pyradiomics_refuses_an_unknown_format(image_and_mask):
    with pytest.raises(radloom.RadloomError, match="`output_format` is 'xlsx'"):
        radloom.extract_pyradiomics(*image_and_mask, output_format="xlsx")
