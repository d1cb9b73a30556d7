from pathlib import Path

import pandas as pd
from scans import build_ramp

import radloom
from radloom.cohort.manifest import read_cohort

RAMP, MASK = build_ramp()


def test_a_scanned_data_frame_is_a_cohort_relative_to_the_working_directory(tmp_path, monkeypatch):
    radloom.write_image(RAMP, tmp_path / "scans/P1/ct.nii.gz")
    radloom.write_image(MASK, tmp_path / "scans/P1/mask.nii.gz")
    monkeypatch.chdir(tmp_path)
    cohort = read_cohort(radloom.scan("scans").table)
    table = radloom.extract_cohort(cohort, {"families": ["stat"]}, jobs=1).table
    assert table[["patient_id", "CT__stat_mean"]].to_numpy().tolist() == [["P1", 388.5]]


def test_a_data_frame_may_hold_numbers_paths_and_missing_values():
    frame = pd.DataFrame(
        {
            "image": [Path("a.nii"), Path("b.nii")],
            "mask": ["a_mask.nii", None],
            "image_series": [2, None],
            "threshold": [None, 0.5],
            "fill_gaps": [True, False],
        },
        index=pd.Index([7, 8], name="patient_id"),
    )
    assert [
        (case.patient_id, case.image, case.mask, case.image_series, case.threshold, case.fill_gaps)
        for case in read_cohort(frame).cases
    ] == [
        ("7", Path("a.nii"), Path("a_mask.nii"), "2", None, True),
        ("8", Path("b.nii"), None, None, 0.5, False),
    ]
