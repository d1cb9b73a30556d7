from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from dicoms import build_square, save_contours, save_series
from scans import build_image_and_mask, build_ramp, generate_random_scan

import radloom
from radloom import RadloomError
from radloom.cohort.manifest import read_cohort
from radloom.io.tables.files import read_table

IDS = ["007", "7", "NA"]


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.setenv("RADLOOM_CACHE", str(tmp_path / "cache"))
    (tmp_path / "scans").mkdir()
    lines = ["patient_id,modality,image,mask"]
    for seed, patient in enumerate(IDS):
        image, mask = build_image_and_mask(*generate_random_scan(seed, sizes=(8, 12)))
        radloom.write_image(mask, tmp_path / f"scans/{patient}-mask.nii.gz")
        for channel, scale in (("PET", 0.05), ("US", 2)):
            radloom.write_image(
                replace(image, array=image.array * scale), tmp_path / f"scans/{patient}-{channel}.nii.gz"
            )
            lines.append(f"{patient},{channel},scans/{patient}-{channel}.nii.gz,scans/{patient}-mask.nii.gz")
    (tmp_path / "cohort.csv").write_text("\n".join(lines))
    return tmp_path / "cohort.csv"


def test_a_row_holds_each_channel_under_its_preset(cohort):
    table = radloom.extract_cohort(cohort, jobs=2).table.set_index("patient_id")
    assert list(table.index) == IDS
    for channel, preset in (("PET", "pet"), ("US", "generic")):
        expected = radloom.extract(
            cohort.parent / f"scans/7-{channel}.nii.gz", cohort.parent / "scans/7-mask.nii.gz", preset
        )
        assert table.loc["7", [f"{channel}__{name}" for name in expected]].tolist() == pytest.approx(
            list(expected.values())
        )


def test_a_rerun_computes_only_changed_cases(cohort):
    first = radloom.extract_cohort(cohort, jobs=1)
    second = radloom.extract_cohort(cohort, jobs=1)
    assert (first.n_cached, second.n_cached) == (0, 6)
    pd.testing.assert_frame_equal(first.table, second.table, check_exact=True)
    assert (first.previews[3].grey == second.previews[3].grey).all()

    assert radloom.extract_cohort(cohort, {"US": {"discretise": {"bins": 9}}}, jobs=1).n_cached == 3
    path = cohort.parent / "scans/7-US.nii.gz"
    image = radloom.read_image(path)
    radloom.write_image(replace(image, array=image.array + 1), path)
    changed = radloom.extract_cohort(cohort, jobs=1)
    assert changed.n_cached == 5
    assert (changed.table["US__stat_mean"] - first.table["US__stat_mean"]).tolist() == pytest.approx(
        [0, 1, 0]
    )


def test_a_damaged_cache_entry_is_measured_again(cohort):
    first = radloom.extract_cohort(cohort, jobs=1)
    entry = next((cohort.parent / "cache").glob("*/*"))
    entry.write_bytes(entry.read_bytes()[:-9])
    second = radloom.extract_cohort(cohort, jobs=1)
    assert second.n_cached == 5
    pd.testing.assert_frame_equal(first.table, second.table)


def test_failed_cases_are_listed_and_the_rest_are_measured(cohort, command):
    (cohort.parent / "scans/7-PET.nii.gz").unlink()
    (cohort.parent / "scans/NA-mask.nii.gz").write_text("not an image")
    result = command("extract", cohort, "-o", cohort.parent / "features.csv", "--jobs", 1)
    assert result.status == 1
    table = read_table(cohort.parent / "features.csv")
    assert table["patient_id"].tolist() == ["007", "7"]
    assert [bool(cell) for cell in table["PET__stat_max"]] == [True, False]
    failed = read_table(cohort.parent / "problems.csv").query("severity == 'failed'")
    assert failed["patient_id"].tolist() == ["7", "NA", "NA"]
    assert "7-PET.nii.gz does not exist" in failed["cause"].iloc[0]


def test_an_existing_problems_file_and_the_input_are_not_overwritten(cohort, command):
    (cohort.parent / "problems.csv").write_text("mine")
    (cohort.parent / "scans/7-PET.nii.gz").unlink()
    command("extract", cohort, "-o", cohort.parent / "features.csv", "--jobs", 1)
    assert (cohort.parent / "problems.csv").read_text() == "mine"
    assert (cohort.parent / "features.csv.problems.csv").exists()
    assert command("extract", cohort, "-o", cohort).status == 2


def test_other_layouts_and_spellings_give_the_same_table(cohort):
    expected = radloom.extract_cohort(cohort, jobs=1).table
    wide = [f"{p},scans/{p}-PET.nii.gz,scans/{p}-US.nii.gz,scans/{p}-mask.nii.gz" for p in IDS]
    retyped = (
        cohort.read_text()
        .replace("patient_id,modality", "Patient ID,Modality")
        .replace("7,PET,scans/7", "7,pet,scans/7")
    )
    for text in (
        "\n".join(["id,PET,US,mask", *wide]),
        "\ufeff" + retyped.replace(",", ";").replace("/", "\\"),
    ):
        cohort.write_text(text, encoding="utf-8")
        pd.testing.assert_frame_equal(radloom.extract_cohort(cohort, jobs=1).table, expected)


def test_a_repeated_scan_is_refused(cohort):
    cohort.write_text(cohort.read_text() + "\n7,PET,a.nii,b.nii")
    with pytest.raises(RadloomError, match="PET of patient '7' twice"):
        radloom.extract_cohort(cohort)


def test_messages_name_paths_relative_to_the_cohort_file(cohort):
    (cohort.parent / "scans/7-PET.nii.gz").unlink()
    moved = cohort.parent / "lists/cohort.csv"
    moved.parent.mkdir()
    moved.write_text(cohort.read_text().replace("scans/", f"{cohort.parent}/scans/"))
    for path, expected_prefix in ((cohort, "scans/7-PET"), (moved, "../scans/7-PET")):
        problems = radloom.extract_cohort(path, jobs=1).problems
        assert problems.query("severity == 'failed'")["cause"].item().startswith(expected_prefix)
        assert not problems["cause"].str.contains(str(cohort.parent), regex=False).any()


def test_workers_and_order_change_no_value(cohort, monkeypatch):
    first = radloom.extract_cohort(cohort, jobs=2).table.set_index("patient_id")
    header, *rows = cohort.read_text().splitlines()
    cohort.write_text("\n".join([header, *rows[::-1]]))
    monkeypatch.setenv("RADLOOM_CACHE", str(cohort.parent / "empty"))
    second = radloom.extract_cohort(cohort, jobs=1).table.set_index("patient_id")
    pd.testing.assert_frame_equal(second, first, check_like=True, check_exact=True)


def test_dicom_directories_in_wide_format_and_a_changed_slice(tmp_path):
    values = build_ramp()[0].array
    save_series(tmp_path / "P1/ct", values, SeriesInstanceUID="1.5")
    save_contours(tmp_path / "P1/rs/1", {"GTV": [build_square(1.5, 5.5, z) for z in range(2, 6)]})
    (tmp_path / "cohort.csv").write_text("Patient,CT,Mask,site\nP1,P1\\ct,P1\\rs,N/A\n")
    for shift in (0, 7):
        save_series(tmp_path / "P1/ct", values + shift, SeriesInstanceUID="1.5")
        table = radloom.extract_cohort(tmp_path / "cohort.csv", {"families": ["stat"]}, jobs=1).table
        assert table["CT__stat_mean"].tolist() == [388.5 + shift]


def test_a_path_outside_the_cohort_directory_is_made_relative_once(cohort):
    (cohort.parent / "lists").mkdir()
    scans = cohort.parent / "scans"
    cohort_path = cohort.parent / "lists/cohort.csv"
    cohort_path.write_text(
        f"patient_id,modality,image,mask\na,X,{scans / 'none.nii'},{scans / '7-mask.nii.gz'}\n"
    )
    # Seen from another top-level directory, the relative path ends with the whole absolute one.
    loaded = replace(read_cohort(cohort_path), path=Path(scans.anchor, "elsewhere", "cohort.csv"))
    message = loaded.sanitise_message(f"{scans / 'none.nii'} is missing.", loaded.cases[0])
    assert message == f"{Path('..', *scans.parts[1:], 'none.nii')} is missing."


def test_an_unwritable_output_is_found_before_anything_is_measured(cohort, command):
    (cohort.parent / "features.csv").mkdir()
    result = command("extract", cohort, "-o", cohort.parent / "features.csv", "--jobs", 1)
    assert result.status == 2
    assert "is not a regular file" in result.err
    assert not (cohort.parent / "cache").exists()


def test_spaces_in_and_around_paths(cohort):
    (cohort.parent / "scans").rename(cohort.parent / "my scans")
    cohort.write_text(cohort.read_text().replace("scans/", "my scans\\").replace(",", " , "))
    table = radloom.extract_cohort(cohort, {"families": ["stat"]}, jobs=1).table
    assert table["patient_id"].tolist() == IDS
    assert table.notna().all(axis=None)
