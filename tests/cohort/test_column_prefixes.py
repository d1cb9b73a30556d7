"""One thing has one set of columns, and one column holds one thing."""

import pandas as pd
import pytest
from dicoms import build_square, save_contours, save_series
from scans import build_ramp

import radloom
from radloom import RadloomError
from radloom.batch.protocol import ExtractionProtocol
from radloom.cohort.manifest import read_cohort

RAMP, _ = build_ramp()


def build_cohort(columns, rows):
    frame = pd.DataFrame(
        [row.split(",") for row in rows.split(";")], columns=["patient_id", *columns.split()]
    )
    return read_cohort(pd.DataFrame({"modality": "CT", "image": "a.nii", "mask": "m.nii"} | dict(frame)))


def get_prefixes(cohort):
    return [case.prefix.removeprefix("CT__").removesuffix("__") for case in cohort.cases]


def name_like_model(cohort, *prefixes):
    return cohort.with_model_prefixes(
        ExtractionProtocol().get_column_parts_by_channel([f"CT__{prefix}stat_mean" for prefix in prefixes])
    )


@pytest.mark.parametrize(
    ("columns", "rows", "expected"),
    [
        ("roi", "1,GTV-1;1,Liver;2,gtv 01;2,LIVER", ["GTV-1", "Liver", "GTV-1", "Liver"]),
        ("roi", "1,Tumour;1,Node;2,Tumor;3,Tumor", ["Tumor", "Node", "Tumor", "Tumor"]),
        ("roi", "1,GTV;1,Node;2,GTV_CT", ["GTV", "Node", "GTV"]),
        ("roi", "1,GTV;1,gtv;2,gtv", ["GTV", "gtv", "gtv"]),
        ("roi", "1,ring1.5;1,GTV;2,ring15", ["ring1.5", "GTV", "ring15"]),
        ("timepoint", "1,pre;1,week 6;2,Pre;2,Week_6", ["pre", "week 6", "pre", "week 6"]),
        ("lesion", "1,L1;1,L2;2,l1", ["L1", "L2", "L1"]),
        ("modality", "1,MR_T1;2,mr t1;3,MR-T1;3,MR_T1*", ["MR_T1", "MR_T1", "MR_T1", "MR_T1*"]),
        ("timepoint roi", "1,a,GTV_pre;1,b,GTV_post;2,a,GTV;2,b,GTV", ["a", "b", "a", "b"]),
        ("timepoint roi", "1,a,pre;1,b,post;2,a,pre;2,b,post", ["a__pre", "b__post"] * 2),
        ("lesion roi", "1,A,GTV1;1,B,GTV2", ["A__GTV1", "B__GTV2"]),
    ],
)
def test_spellings_of_one_name_share_a_prefix(columns, rows, expected):
    assert get_prefixes(build_cohort(columns, rows)) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Tumor_1,Tumor_2", ["", ""]),
        ("GTV,GTV2,gtv (3),GTV_45", ["", "", "", ""]),
        ("Nodule A,Nodule B,Lung", ["Nodule", "Nodule", "Lung"]),
        ("Met_1,Met_2,Node_1,Node_2", ["Met", "Met", "Node", "Node"]),
        ("PTV_60,PTV_70", ["PTV_60", "PTV_70"]),
        ("L1,L2", ["L1", "L2"]),
        ("1,2", ["1", "2"]),
    ],
)
def test_numbered_regions_are_pooled_as_lesions(names, expected):
    cohort = build_cohort("roi", ";".join(f"P,{name}" for name in names.split(",")))
    assert get_prefixes(cohort.with_lesions_pooled()) == expected


def test_numbered_regions_of_named_lesions_are_not_pooled():
    cohort = build_cohort("lesion roi", "P,A,zone1;P,A,zone2;P,B,zone1")
    assert get_prefixes(cohort.with_lesions_pooled()) == ["zone1", "zone2", "zone1"]


def test_regions_that_may_or_may_not_be_lesions_are_refused():
    with pytest.raises(RadloomError, match="column lesion"):
        radloom.extract_cohort(build_cohort("roi", "P,GTVp;P,GTVn"), None, {"lesions": {}}, jobs=1)


def test_new_patients_get_the_column_names_of_a_stored_model():
    cohort = build_cohort("timepoint roi", "1,Pre,gtv;2,pre,GTV")
    assert get_prefixes(name_like_model(cohort, "PRE__Gtv__")) == ["PRE__Gtv"] * 2
    assert get_prefixes(name_like_model(cohort, "Pre__gtv__", "pre__GTV__")) == ["Pre__gtv", "pre__GTV"]
    cohort = build_cohort("roi", "1,Tumor_1;1,Tumor_2")
    unpooled_prefixes = ("Tumor_1__lesions-largest__", "Tumor_2__lesions-largest__")
    assert get_prefixes(name_like_model(cohort, *unpooled_prefixes)) == ["Tumor_1", "Tumor_2"]
    assert get_prefixes(name_like_model(cohort, "lesions-largest__")) == ["", ""]
    cohort = build_cohort("roi", "1,Tumor_1;1,Liver")
    pooled_prefixes = ("Tumor__lesions-largest__", "Liver__lesions-largest__")
    assert get_prefixes(name_like_model(cohort, *pooled_prefixes)) == ["Tumor", "Liver"]


def test_pooled_lesions_meet_their_own_masks_in_other_channels():
    frame = pd.DataFrame(
        [
            ("CT", "m", "Tumor_1"),
            ("CT", "m", "Tumor_2"),
            ("PET", "m", "tumor 2"),
            ("PET", "m", "tumor 1"),
            ("MR", "", ""),
        ],
        columns=["modality", "mask", "roi"],
    )
    cohort = (
        read_cohort(frame.assign(patient_id="P", image="a")).with_lesions_pooled().with_masks_shared(["MR"])
    )
    second_lesion = cohort.with_neighbours().cases[1]
    assert [cohort.find_matching_case(second_lesion, channel).roi for channel in ("PET", "MR")] == [
        "tumor 2",
        "Tumor_2",
    ]
    assert [case.roi for case in second_lesion.neighbours] == ["Tumor_1"]


def test_the_largest_of_the_scanned_tumours_is_measured(tmp_path):
    small = [build_square(7.5, 9.5, z) for z in (8, 9)]
    large = [build_square(1.5, 5.5, z) for z in range(2, 6)]
    patients = {"A": {"Tumor_1": small, "Tumor_2": large, "Body": large}, "B": {"Tumor": small}}
    for number, (patient_id, structures) in enumerate(patients.items()):
        save_series(tmp_path / patient_id, RAMP.array, SeriesInstanceUID=f"2.{number}", PatientID=patient_id)
        save_contours(tmp_path / patient_id / "rs", structures, series=f"2.{number}", PatientID=patient_id)
    radloom.scan(tmp_path, tmp_path / "cohort.csv", roi="Tumor*", jobs=1)
    protocol = {"lesions": {"combine": "largest"}}
    table = radloom.extract_cohort(tmp_path / "cohort.csv", {"families": ["stat"]}, protocol, jobs=1).table
    assert table.filter(like="stat_mean").to_dict("list") == {
        "CT__lesions-largest__stat_mean": [388.5, 943.5]
    }


@pytest.mark.parametrize(
    ("model_channels", "expected"),
    [(["MR_T1", "MR-T1"], ["MR_T1", "MR_T1", "MR-T1"]), (["mr t1"], ["mr t1"] * 3)],
)
def test_channels_get_the_spellings_of_a_stored_model(model_channels, expected):
    words = ExtractionProtocol().get_column_parts_by_channel(
        [f"{channel}__stat_mean" for channel in model_channels]
    )
    cohort = build_cohort("modality", "1,MR_T1;2,MR_T1;3,MR-T1").with_model_prefixes(words)
    assert get_prefixes(cohort) == get_prefixes(cohort.with_lesions_pooled()) == expected
