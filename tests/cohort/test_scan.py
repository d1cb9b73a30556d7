import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from dicoms import build_square, save_contours, save_series
from scans import build_ramp

import radloom
from radloom import RadloomError
from radloom.cohort.discovery import headers
from radloom.io.tables.files import read_table

RAMP, MASK = build_ramp()
GTV = {"GTV": [build_square(1.5, 5.5, z) for z in range(2, 6)]}


def write_tree(directory, names):
    for name in names.split():
        is_mask = name.startswith("!")
        radloom.write_image(MASK if is_mask else RAMP, directory / f"{name.lstrip('!')}.nii.gz")
    return directory


def scan_rows(directory, *extra_columns):
    table = radloom.scan(directory, directory / "cohort.csv").table
    table[["image", "mask"]] = table[["image", "mask"]].map(lambda path: path.removesuffix(".nii.gz"))
    return [
        " ".join(row) for row in table[["patient_id", "modality", "image", "mask", *extra_columns]].to_numpy()
    ]


@pytest.mark.parametrize(
    ("names", "rows"),
    [
        (
            "B_001/B_001_t1ce B_001/B_001_flair !B_001/B_001_seg",
            [
                "B_001 MR_FLAIR B_001/B_001_flair B_001/B_001_seg",
                "B_001 MR_T1CE B_001/B_001_t1ce B_001/B_001_seg",
            ],
        ),
        (
            "sub-01/anat/sub-01_T2w sub-01/anat/sub-01_T1w !derivatives/x/sub-01/sub-01_space-T2w_dseg",
            ["sub-01 MR_T2 sub-01/anat/sub-01_T2w derivatives/x/sub-01/sub-01_space-T2w_dseg"],
        ),
        (
            "images/P1 images/P10 !masks/P1 !masks/P10",
            ["P1 image images/P1 masks/P1", "P10 image images/P10 masks/P10"],
        ),
        (
            "all/007_ct all/7_ct !all/007_mask !all/7_ct_mask",
            ["007 CT all/007_ct all/007_mask", "7 CT all/7_ct all/7_ct_mask"],
        ),
        (
            "P1/5_t2 P1/7_t1 !P1/5_t2_mask !P1/7_t1_mask",
            ["P1 MR_T2 P1/5_t2 P1/5_t2_mask", "P1 MR_T1 P1/7_t1 P1/7_t1_mask"],
        ),
        (
            "A/1/ct !A/1/tumour B/1/ct !B/1/gtv",
            ["A_1 CT A/1/ct A/1/tumour", "B_1 CT B/1/ct B/1/gtv"],
        ),
        (
            "P1/ct_arterial P1/ct_venous !P1/venous_mask !P1/arterial_mask",
            ["P1 CT_arterial P1/ct_arterial P1/arterial_mask", "P1 CT_venous P1/ct_venous P1/venous_mask"],
        ),
    ],
)
def test_layouts_of_files(tmp_path, names, rows):
    assert scan_rows(write_tree(tmp_path, names)) == rows


@pytest.mark.parametrize(
    ("name", "patient", "visits"),
    [
        ("P1/{0}/ct !P1/{0}/mask", "P1", ["baseline", "followup"]),
        ("P1_{0}_ct !P1_{0}_mask", "P1", ["baseline", "followup"]),
        ("P1_{0}_ct !P1_{0}_mask", "P1", ["tp1", "tp2"]),
        ("sub-1/{0}/sub-1_{0}_T1w !sub-1/{0}/sub-1_{0}_mask", "sub-1", ["ses-a", "ses-b"]),
        (
            "BraTS-GLI-00002-{0}/BraTS-GLI-00002-{0}-t2f !BraTS-GLI-00002-{0}/seg",
            "BraTS-GLI-00002",
            ["000", "001"],
        ),
    ],
)
def test_visits_stay_with_one_patient(tmp_path, name, patient, visits):
    rows = [
        row.split()
        for row in scan_rows(write_tree(tmp_path, " ".join(map(name.format, visits))), "timepoint")
    ]
    assert [(row[0], row[4]) for row in rows] == [(patient, visit) for visit in visits]
    assert all(row[4] in row[2] and row[4] in row[3] for row in rows)
    table = radloom.extract_cohort(tmp_path / "cohort.csv", {"families": ["stat"]}, jobs=1).table
    assert table.filter(regex=f"__({'|'.join(visits)})__stat_mean").to_numpy().tolist() == [[388.5, 388.5]]


def test_nnu_net_channels_come_from_its_description(tmp_path):
    write_tree(tmp_path, "imagesTr/hn_01_0000 imagesTr/hn_01_0001 !labelsTr/hn_01 imagesTs/hn_02_0000")
    image_4d = nibabel.Nifti1Image(np.stack([RAMP.array.T] * 2, -1), np.diag([-1, -1, 1, 1]))
    nibabel.save(image_4d, write_tree(tmp_path, "!labelsTr/hn_03") / "imagesTr/hn_03.nii.gz")
    (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": {"0": "CT", "1": "PET"}}))
    assert scan_rows(tmp_path, "image_volume") == [
        "hn_01 CT imagesTr/hn_01_0000 labelsTr/hn_01 ",
        "hn_01 PET imagesTr/hn_01_0001 labelsTr/hn_01 ",
        "hn_03 CT imagesTr/hn_03 labelsTr/hn_03 volume1",
        "hn_03 PET imagesTr/hn_03 labelsTr/hn_03 volume2",
    ]


def test_a_mask_is_kept_from_a_scan_on_another_grid_and_sidecars_are_read(tmp_path):
    write_tree(tmp_path, "sub-1_T1w !sub-1_mask")
    radloom.write_image(
        replace(RAMP, grid=RAMP.grid.sampled((12,) * 3, (0, 0, 0), 1.3)), tmp_path / "sub-1_T2w.nii"
    )
    (tmp_path / "sub-1_T1w.json").write_text('{"EchoTime": 0.0042, "Manufacturer": "GE", "PatientName": "X"}')
    result = radloom.scan(tmp_path)
    assert result.table[["modality", "echo_time_ms", "manufacturer"]].to_numpy().tolist() == [
        ["MR_T1", 4.2, "GE"]
    ]
    assert result.left_out["cause"].tolist() == ["No mask was found for this MR_T2."]
    assert len(radloom.scan(tmp_path, aligned=True).table) == 2


def test_the_sarcoma_tree_gives_its_manifest(reference_data):
    table = radloom.scan(reference_data / "sts").table
    manifests = [
        read_table(reference_data / "sts" / name) for name in ("manifest.csv", "manifest_with_ct.csv")
    ]
    table[["image", "mask"]] = table[["image", "mask"]].map(lambda path: "/".join(path.split("/")[-2:]))
    columns = ["patient_id", "modality", "image", "mask"]
    assert set(table[columns].itertuples(False)) == {
        row for manifest in manifests for row in manifest[columns].itertuples(False)
    }


def test_a_flat_export_is_sorted_by_its_headers_on_two_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(headers, "_MAX_SERIAL_FILE_COUNT", 0)
    monkeypatch.setattr(headers, "_BATCH_SIZE", 20)
    for number, patient in enumerate(["007", "7"]):
        attributes = {
            "PatientID": patient,
            "FrameOfReferenceUID": f"1.{number}",
            "KVP": 120,
            "ConvolutionKernel": "B30f",
        }
        save_series(
            tmp_path, RAMP.array + number, name=f"a{number}", SeriesInstanceUID=f"2.{number}", **attributes
        )
        save_series(tmp_path, -RAMP.array, name=f"b{number}", **attributes)
        structures = GTV | {"Body": [build_square(0.5, 9.5)], "GTV point": [build_square(0, 1)[:1]]}
        save_contours(tmp_path / f"rs{number}", structures, f"1.{number}", f"2.{number}", PatientID=patient)
    result = radloom.scan(tmp_path, tmp_path / "cohort.csv", roi="gtv*", jobs=2)
    assert result.table[["roi", "kvp", "kernel"]].to_numpy().tolist() == [["GTV", 120, "B30f"]] * 2
    assert len(result.left_out) == 2
    table = radloom.extract_cohort(tmp_path / "cohort.csv", {"families": ["stat"]}, jobs=1).table
    assert table[["patient_id", "CT__stat_mean"]].to_numpy().tolist() == [["007", 388.5], ["7", 389.5]]
    (tmp_path / "cohort.csv").write_text((tmp_path / "cohort.csv").read_text().replace("007", "8"))
    with pytest.raises(RadloomError, match="--overwrite"):
        radloom.scan(tmp_path, tmp_path / "cohort.csv", jobs=1)


@pytest.mark.parametrize("patient_id", ["12345", "", "QUILLFEATHER_19570312"])
def test_no_name_or_birth_date_reaches_any_output(tmp_path, command, patient_id):
    patient = {"PatientName": "Quillfeather^Orsolya", "PatientBirthDate": "19570312", "PatientID": patient_id}
    patient_directory = tmp_path / "export/QUILLFEATHER_ORSOLYA_1957-03-12"
    save_series(
        patient_directory / "ct",
        RAMP.array,
        SeriesInstanceUID="1.5",
        SeriesDescription="Orsolya 12.03.1957",
        **patient,
    )
    save_series(patient_directory / "other", None, [0, 1, 3], **patient)
    save_contours(patient_directory / "rs", {"GTV Quillfeather": GTV["GTV"]}, series="1.5", **patient)
    (patient_directory / "cut").write_bytes((patient_directory / "ct/99").read_bytes()[:400])
    output_directory = tmp_path / "out"
    runs = [
        command("scan", tmp_path / "export", "-o", output_directory / "cohort.csv"),
        command("check", output_directory / "cohort.csv", "-o", output_directory / "sheet.html", "--jobs", 1),
        command(
            "extract",
            output_directory / "cohort.csv",
            "--settings",
            "generic",
            "-o",
            output_directory / "features.csv",
            "--jobs",
            1,
        ),
    ]
    assert [run.status for run in runs] == [0, 0, 0]
    assert read_table(output_directory / "features.csv")["CT__stat_mean"].tolist() == ["388.5"]
    texts = [run.out + run.err for run in runs] + [file.read_text() for file in output_directory.iterdir()]
    for secret in ("quillfeather", "orsolya", "19570312", "1957-03", "03.1957"):
        assert secret not in " ".join(texts).lower()


def test_mixed_public_exports_go_to_a_feature_table_untouched(dicom_data, tmp_path, command):
    cohort = tmp_path / "cohort.csv"
    features = tmp_path / "features.csv"
    (tmp_path / "settings.yaml").write_text("families: [stat, ih]\nfeatures: [morph_vol_approx]")
    options = ("--settings", tmp_path / "settings.yaml", "--jobs", 1)
    assert command("scan", dicom_data, "-o", cohort, "--jobs", 1).status == 0
    assert command("check", cohort, "-o", tmp_path / "sheet.html", *options).status == 0
    assert command("extract", cohort, "-o", features, *options).status == 0
    table = read_table(features).set_index("patient_id")
    assert set(table.index) == {
        "123456",
        "99000",
        "PCAMPMRI-00001",
        "STS_001",
        "STS_002",
        "UCSF-BR-06",
        "glioma_t2",
    }
    assert float(table.loc["STS_001", "PET__GTV_Mass__stat_max"]) == pytest.approx(7.911, abs=5e-4)
    assert float(table.loc["glioma_t2", "MR_T2__morph_vol_approx"]) == pytest.approx(15366 + 168592 + 27793)
    assert table.loc["UCSF-BR-06"].filter(regex="phase.__stat_mean").nunique() == 3
    assert (
        "none at z"
        in read_table(tmp_path / "cohort.left_out.csv").set_index("patient_id")["cause"]["77654033"]
    )
