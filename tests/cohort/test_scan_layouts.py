"""Ids, channels, time points and masks that `scan` derives from paths and headers."""

import nibabel
import numpy as np
import pytest
from dicoms import build_square, save_contours, save_series
from PIL import Image as PillowImage
from scans import build_image_and_mask, build_ramp

import radloom

RAMP, MASK = build_ramp()
GTV = {"GTV": [build_square(1.5, 5.5, z) for z in range(2, 6)]}


def scan_tree(directory, names, *columns):
    """Write the images, and the masks whose names start with `!`. Return the rows' cells, joined."""
    for name in names.split():
        radloom.write_image(MASK if name[0] == "!" else RAMP, directory / f"{name.lstrip('!')}.nii")
    result = radloom.scan(directory, directory / "cohort.csv", jobs=1)
    assert result.left_out.empty
    return [" ".join(row) for row in result.table[["patient_id", *columns]].to_numpy()]


def extract_means(cohort):
    table = radloom.extract_cohort(cohort, {"families": ["stat"]}, jobs=1).table
    return table.filter(like="stat_mean").rename(columns=lambda name: name.removesuffix("__stat_mean"))


@pytest.mark.parametrize(
    ("template", "groups", "id_template"),
    [
        ("{0}/images/{1} !{0}/masks/{1}", "north south", "{0}_{1}"),
        ("{0}/{1}/ct !{0}/{1}/mask", "north south", "{0}_{1}"),
        ("{0}/{1}_ct !{0}/{1}_mask", "site1 site2", "{0}_{1}"),
        ("{0}/P{1} !{0}/P{1}_mask", "2019 2020", "{0}_P{1}"),
        ("{0}/00{1}/ct !{0}/00{1}/mask", "case1 case2", "{0}_00{1}"),
        ("images/{0}/{1} !masks/{0}/{1}", "benign malignant", "{0}_{1}"),
        ("{0}/{1} !{0}/{1}_mask", "nodule tumor", "{0}_{1}"),
        ("{0}/sub-{1}/anat/sub-{1}_T1w !{0}/derivatives/x/sub-{1}/sub-{1}_mask", "a b", "{0}_sub-{1}"),
        ("{0}/imagesTr/c{1}_0000 !{0}/labelsTr/c{1}", "a b", "{0}_c{1}"),
    ],
)
def test_equal_file_names_in_different_directories_are_different_patients(
    tmp_path, template, groups, id_template
):
    patients = [(group, number) for group in groups.split() for number in (1, 2)]
    names = [template.format(*patient) for patient in patients]
    expected = [
        f"{id_template.format(*patient)} {name.replace(' !', '.nii ')}.nii"
        for patient, name in zip(patients, names, strict=True)
    ]
    assert scan_tree(tmp_path, " ".join(names), "image", "mask") == expected


@pytest.mark.parametrize(
    ("template", "values", "expected_ids"),
    [
        ("{0}/ct !{0}/mask", "Dayan Sessa", "Dayan Sessa"),
        ("site/{0}/ct !site/{0}/mask", "20100115 20109915", "20100115 20109915"),
        ("{0} !{0}_mask", "north/1 north/2 south/1", "2 north_1 south_1"),
        ("{0} !{0}_mask", "A/phase1 A/phase2 B/phase1 B/phase2", "A A B B"),
        ("P1/{0} !P1/{0}_mask", "1 2 3 4 5 6 7", "P1 " * 7),
    ],
)
def test_directories_and_file_names_are_distinguished_from_patients(tmp_path, template, values, expected_ids):
    assert scan_tree(tmp_path, " ".join(map(template.format, values.split()))) == expected_ids.split()


@pytest.mark.parametrize(
    ("visits", "expected"),
    [
        (("20210301", "20200301"), ["P1 visit1 P1/20200301/ct.nii", "P1 visit2 P1/20210301/ct.nii"]),
        (("pre_op", "post_op"), ["P1 post_op P1/post_op/ct.nii", "P1 pre_op P1/pre_op/ct.nii"]),
    ],
)
def test_visit_directories_do_not_split_a_patient(tmp_path, visits, expected):
    names = " ".join(f"P1/{visit}/ct !P1/{visit}/mask" for visit in visits)
    assert scan_tree(tmp_path, names, "timepoint", "image") == expected


def test_a_mask_finds_its_image_in_another_case(tmp_path):
    assert scan_tree(tmp_path, "images/P1 images/P2 !masks/p1 !masks/P2", "mask") == [
        "P1 masks/p1.nii",
        "P2 masks/P2.nii",
    ]


def test_a_patient_with_one_phase_gets_that_phases_channel(tmp_path):
    names = "1/ct_arterial 1/ct_venous !1/mask 2/ct_venous !2/mask"
    assert scan_tree(tmp_path, names, "modality") == ["1 CT_arterial", "1 CT_venous", "2 CT_venous"]


def test_a_patients_only_mask_shares_the_columns_of_the_others_first(tmp_path):
    names = "1/ct !1/mask_1 !1/mask_2 2/ct !2/mask 3/ct !3/mask_2"
    assert scan_tree(tmp_path, names, "lesion") == ["1 mask_1", "1 mask_2", "2 mask_1", "3 mask_2"]


def test_numbered_png_images_keep_their_ids_and_all_their_masks(tmp_path):
    (tmp_path / "benign").mkdir()
    for stem in ("(1)", "(1)_mask", "(1)_mask_1", "(2)", "(2)_mask"):
        PillowImage.fromarray(np.eye(8, dtype=np.uint8) * 255).save(tmp_path / f"benign/benign {stem}.png")
    table = radloom.scan(tmp_path, tmp_path / "cohort.csv").table
    assert table[["patient_id", "mask", "lesion"]].to_numpy().tolist() == [
        ["benign (1)", "benign/benign (1)_mask.png", "mask"],
        ["benign (1)", "benign/benign (1)_mask_1.png", "mask_1"],
        ["benign (2)", "benign/benign (2)_mask.png", "mask"],
    ]


def test_an_aligned_image_keeps_its_mask_and_borrows_only_without_one(tmp_path):
    _, pet_mask = build_image_and_mask(RAMP.array, np.roll(MASK.array, 1, axis=0))
    for patient_id in ("P1", "P2"):
        for name, volume in {"MR_T1_image": RAMP, "MR_T1_mask": MASK, "PET_image": RAMP}.items():
            radloom.write_image(volume, tmp_path / patient_id / f"{name}.nii")
    radloom.write_image(pet_mask, tmp_path / "P1/PET_mask.nii")
    radloom.scan(tmp_path, tmp_path / "cohort.csv", aligned=True)
    expected = {"MR_T1": [388.5, 388.5], "PET": [488.5, 388.5]}
    assert extract_means(tmp_path / "cohort.csv").to_dict("list") == expected


def test_an_aligned_series_borrows_one_mask_if_its_own_has_no_chosen_region(tmp_path):
    shifted = {"GTV": [build_square(1.5, 5.5, z) for z in range(3, 7)]}
    series = {"T1": GTV, "T2": shifted, "FLAIR": {"Body": GTV["GTV"]}, "STIR": None}
    for number, (description, structures) in enumerate(series.items(), 1):
        attributes = {"Modality": "MR", "SeriesDescription": description, "SeriesNumber": number}
        save_series(tmp_path / description, RAMP.array, SeriesInstanceUID=f"2.{number}", **attributes)
        if structures:
            save_contours(tmp_path / description / "rs", structures, series=f"2.{number}")
    radloom.scan(tmp_path, tmp_path / "cohort.csv", roi="GTV", aligned=True)
    expected = {"MR_T1": 388.5, "MR_T2": 488.5, "MR_FLAIR": 388.5, "MR_STIR": 388.5}
    assert extract_means(tmp_path / "cohort.csv").iloc[0].to_dict() == expected


def scan_series(directory, series, *columns):
    for number, attributes in enumerate(series):
        uid = f"2.{number}"
        save_series(directory / uid, RAMP.array[:3], SeriesInstanceUID=uid, SeriesNumber=number, **attributes)
        save_contours(directory / uid / "rs", GTV, series=uid, PatientID=attributes["PatientID"])
    table = radloom.scan(directory, jobs=1).table
    return [" ".join(row) for row in table[["patient_id", *columns]].to_numpy()]


def test_a_channel_that_missed_a_visit_gets_the_time_point_of_the_nearest_date(tmp_path):
    visits = "A CT 20200101;A CT 20200601;A MR 20200603;B MR 20200101;B MR 20200601"
    keywords = ("PatientID", "Modality", "StudyDate")
    series = [dict(zip(keywords, visit.split(), strict=True)) for visit in visits.split(";")]
    expected = ["A CT visit1", "A CT visit2", "A MR visit2", "B MR visit1", "B MR visit2"]
    assert scan_series(tmp_path, series, "modality", "timepoint") == expected


@pytest.mark.parametrize(
    ("descriptions", "expected"),
    [
        ("A:Arterial A:Portal_venous B:venous", ["A CT_arterial", "A CT_venous", "B CT_venous"]),
        ("A:Arterial A:Venous B:Arterial B:Venous", ["A CT", "A CT_2", "B CT", "B CT_2"]),
    ],
)
def test_contrast_phases_never_share_a_channel(tmp_path, descriptions, expected):
    series = [{"PatientID": text[0], "SeriesDescription": text[2:]} for text in descriptions.split()]
    assert scan_series(tmp_path, series, "modality") == expected


def test_a_label_table_names_regions_only_on_request(tmp_path):
    radloom.write_image(RAMP, tmp_path / "P1/ct.nii")
    labels = MASK.array.astype(np.uint8) * 5
    labels[9, 9, 9] = 1
    mask = nibabel.Nifti1Image(labels.T, np.diag([-1, -1, 1, 1]))
    names = '<Label Key="1"><![CDATA[spleen]]></Label><Label Key="5"><![CDATA[liver]]></Label>'
    xml = f'<?xml version="1.0"?><CaretExtension><LabelTable>{names}</LabelTable></CaretExtension>'
    mask.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, xml.encode()))
    nibabel.save(mask, tmp_path / "P1/seg.nii")
    for roi, expected in (((), "all"), ("1+5", "1+5"), ("liv*", "liver")):
        assert radloom.scan(tmp_path, tmp_path / "cohort.csv", roi=roi).table["roi"].tolist() == [expected]
    assert extract_means(tmp_path / "cohort.csv")["CT"].tolist() == [388.5]


def test_a_jpeg_mask_is_paired_and_measured_without_its_ringing(tmp_path):
    y, x = np.indices((64, 64))
    disc = np.hypot(y - 32, x - 32) <= 14
    PillowImage.fromarray(np.where(disc, 60, 180).astype(np.uint8)).save(tmp_path / "P1.png")
    PillowImage.fromarray(disc.astype(np.uint8) * 255).save(tmp_path / "P1_mask.jpg")
    radloom.scan(tmp_path, tmp_path / "cohort.csv")
    assert extract_means(tmp_path / "cohort.csv")["image"].tolist() == [60]


@pytest.mark.parametrize(
    ("template", "names", "column", "expected_names"),
    [
        ("P{0}/{1}/ct !P{0}/{1}/mask", "first second", "timepoint", "first second"),
        ("LUNG-{0}/{1}/ct !LUNG-{0}/{1}/mask", "V1 V2", "timepoint", "V1 V2"),
        ("{0}/{1}/ct !{0}/{1}/mask", "3months 6months", "timepoint", "3months 6months"),
        ("P{0}_{1} !P{0}_{1}_mask", "20200105 20210105", "timepoint", "visit1 visit2"),
        ("P{0}_{1}/ct !P{0}_{1}/mask", "post pre", "timepoint", "post pre"),
        ("P{0}_{1}/ct !P{0}_{1}/mask", "20200105 20210105", "timepoint", "visit1 visit2"),
        ("P{0}/{1}/image !P{0}/{1}/mask", "T1_vibe T2_tse", "modality", "MR_T1 MR_T2"),
        ("P{0}/pre/{1}/ct !P{0}/pre/{1}/mask", "left right", "lesion", "left right"),
        ("P{0}/ct !P{0}/{1}/masks/x", "lesion1 lesion2", "lesion", "mask1 mask2"),
        ("P{0}/{1}/ct !P{0}/{1}/mask", "lesion1 lesion2", "lesion", "lesion1 lesion2"),
        ("{0}/{1}/ct !{0}/{1}/mask", "left right", "lesion", "left right"),
    ],
)
def test_repeated_scans_of_one_patient_have_one_id(tmp_path, template, names, column, expected_names):
    first_name, second_name = names.split()
    paths = [template.format(*scan) for scan in ((1, first_name), (1, second_name), (2, first_name))]
    id_template = template.partition("}")[0] + "}"
    expected = zip((1, 1, 2), expected_names.split() * 2, strict=False)
    assert scan_tree(tmp_path, " ".join(paths), column) == [
        f"{id_template.format(number)} {name}" for number, name in expected
    ]


def test_hecktor_channels_share_their_label(tmp_path):
    names = "imagesTr/CHUM-001__CT imagesTr/CHUM-001__PT !labelsTr/CHUM-001"
    assert scan_tree(tmp_path, names, "modality") == ["CHUM-001 CT", "CHUM-001 PET"]
