import tarfile

import numpy as np
import pytest
from dicoms import build_dataset, build_private_block, build_real_world_mapping, save_frames, save_series

import radloom
from radloom import RadloomError, RadloomWarning
from radloom.io.tables.files import read_table

DAYS = {"RadionuclideHalfLife": 64.05 * 3600, "RadiopharmaceuticalStartDateTime": "20241230110000"}


def read_suv(directory, value=3423.16, kind="bw", tracer=None, **changes):
    """70 kg, 350 MBq of F-18 and an hour later: `value` is an SUV of 1."""
    defaults = {
        "RadionuclideTotalDose": 350e6,
        "RadionuclideHalfLife": 6586.2,
        "RadiopharmaceuticalStartTime": "100000",
    }
    attributes = {
        "Modality": "PT",
        "Units": "BQML",
        "DecayCorrection": "START",
        "PatientWeight": 70,
        "SeriesDate": "20250101",
        "SeriesTime": "110000",
        "AcquisitionTime": "110000",
        "RescaleSlope": round(value, 6),
        "RadiopharmaceuticalInformationSequence": [build_dataset(**defaults | (tracer or {}))],
    }
    save_series(directory, np.ones((2, 2, 2)), **attributes | changes)
    return radloom.read_image(directory, suv=kind).array.mean()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"value": 5000, "DecayCorrection": "ADMIN"},
        {"value": 5000 * 0.5 ** (48 / 64.05), "tracer": DAYS},
        {"value": 2000, "Units": "CNTS", "Manufacturer": "Philips", "private": [(0x70531000, "DS", 0.0005)]},
        {"value": 1, "Units": "GML", "PatientWeight": None},
    ],
)
def test_each_encoding_gives_an_suv_of_one(tmp_path, changes):
    assert read_suv(tmp_path, **changes) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        (
            {
                "SeriesTime": "003000",
                "AcquisitionTime": "003000",
                "tracer": {"RadiopharmaceuticalStartTime": "2330"},
            },
            "day before",
        ),
        ({"SeriesTime": "130000"}, "acquisition time, which was used"),
        ({"tracer": {"RadionuclideTotalDose": 350}}, "in MBq"),
        ({"tracer": {"RadiopharmaceuticalStartDateTime": "20190607100000"}}, "only their times"),
    ],
)
def test_assumptions_are_reported(tmp_path, changes, note):
    with pytest.warns(RadloomWarning, match=note):
        assert read_suv(tmp_path, **changes) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"PatientWeight": 0}, "no PatientWeight"),
        ({"PatientWeight": 700}, "cannot be in kg"),
        ({"Units": "CNTS"}, "counts"),
        ({"kind": "lbm"}, "no PatientSize"),
        ({"kind": "lbm", "PatientSize": 1.8}, "no PatientSex"),
        ({"DecayCorrection": None}, "DecayCorrection is not given"),
        ({"SeriesTime": None, "AcquisitionTime": None}, "no AcquisitionTime"),
        ({"tracer": {"RadionuclideTotalDose": None}}, "no RadionuclideTotalDose"),
        ({"tracer": {"RadionuclideTotalDose": 9.5}}, "in doubt"),
        ({"tracer": {"RadiopharmaceuticalStartTime": None}}, "no RadiopharmaceuticalStartTime"),
        ({"tracer": {"RadiopharmaceuticalStartTime": "120000"}}, "does not fit a scan at 11:00"),
        ({"tracer": DAYS, "SeriesDate": "20030405"}, "do not fit each other"),
        ({"tracer": {"RadionuclideHalfLife": 64.05 * 3600}}, "not both given"),
    ],
)
def test_nothing_is_guessed(tmp_path, changes, message):
    with pytest.raises(RadloomError, match=message):
        read_suv(tmp_path, **changes)


@pytest.mark.parametrize(
    ("kind", "sex", "expected"),
    [
        ("lbm", "M", 56.52 / 70),
        ("lbm", "F", 51.22 / 70),
        ("lbm-janma", "M", 55.857 / 70),
        ("ibw", "F", 66.43 / 70),
        ("bsa", None, 18481 / 70000),
        ("none", None, 3423.16),
    ],
)
def test_other_kinds_on_request(tmp_path, kind, sex, expected):
    assert read_suv(tmp_path, kind=kind, PatientSex=sex, PatientSize=1.75) == pytest.approx(
        expected, rel=1e-4
    )
    image = radloom.read_image(tmp_path)
    actual = radloom.extract(
        tmp_path, radloom.Mask(image.array > 0, image.grid), {"suv": kind, "families": ["stat"]}
    )
    assert actual["stat_mean"] == pytest.approx(expected, rel=1e-4)


def test_every_digital_reference_object(reference_data, tmp_path):
    with tarfile.open(reference_data / "suv/dro.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    actual, expected = {}, {}
    for row in read_table(reference_data / "suv/expected.csv").itertuples():
        image = radloom.read_image(tmp_path / "DRO" / row.id / "PT")
        mask = radloom.read_mask(tmp_path / "DRO" / row.id / "mask/DRO_mask.nii.gz").upright()
        assert mask.grid.matches(image.grid)
        values = image.array[mask.array]
        actual[row.id] = [values.size, *(f"{value:.2f}" for value in np.percentile(values, [0, 50, 100]))]
        expected[row.id] = [203_202, row.suv_min, row.suv_median, row.suv_max]
    expected["DRO_2_3"][1:] = ["0.19", "0.98", "3.98"]  # It is stored too coarsely.
    assert len(actual) == 17
    assert actual == expected
    last = tmp_path / "DRO/DRO_5_0"
    assert radloom.read_mask(last / "RS", like=last / "PT").array.sum() == 174_691


def test_every_object_of_ibsi_suv_3(reference_data, tmp_path):
    with tarfile.open(reference_data / "suv/dro_v3.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    actual = {}
    expected = {}
    for row in read_table(reference_data / "suv/expected_v3.csv").itertuples():
        directory = tmp_path / "DRO" / row.id
        expected[row.id] = [row.suv_min, row.suv_median, row.suv_max]
        try:
            image = radloom.read_image(directory / "PT")
        except RadloomError as error:
            assert "Cannot work out the SUV" in str(error)
            actual[row.id] = ["ERROR"] * 3
            continue
        mask = radloom.read_mask(directory / "mask/DRO_mask.nii.gz").upright()
        assert mask.grid.matches(image.grid)
        actual[row.id] = [f"{value:.2f}" for value in np.percentile(image.array[mask.array], [0, 50, 100])]
    assert len(actual) == 58
    # This object is stored too coarsely for two decimals.
    assert np.array(actual.pop("DRO_2_3"), float) == pytest.approx([0.2, 1, 4], abs=0.025)
    del expected["DRO_2_3"]
    assert actual == expected


SIEMENS_TIME = {0x22: ("DT", "20250101110000")}
# A frame of 5 minutes has its mean activity after 149.605 s.
LATER_BED = {"SeriesTime": "104500", "AcquisitionTime": "111000", "ActualFrameDuration": 300_000}
UTC_INJECTION = {"RadiopharmaceuticalStartDateTime": "20250101090000+0000"}
ONLY_UTC_INJECTION = UTC_INJECTION | {"RadiopharmaceuticalStartTime": None}
PHILIPS_FACTORS = build_private_block(0x7053, "Philips PET Private Group", {0: ("DS", 0.0005), 9: ("DS", 9)})


@pytest.mark.parametrize(
    "changes",
    [
        LATER_BED | {"private": build_private_block(0x71, "SIEMENS MED PT", SIEMENS_TIME)},
        LATER_BED | {"private": build_private_block(0x71, "SIEMENS MED PT", SIEMENS_TIME, block=0x12)},
        LATER_BED | {"private": build_private_block(0x09, "GEMS_PETD_01", {0x0D: ("DT", "20250101110000")})},
        {
            "Manufacturer": "GE",
            "private": build_private_block(0x09, "OTHER", {0x0D: ("DT", "20250101103000")}),
        },
        LATER_BED | {"FrameReferenceTime": 749_605},
        LATER_BED | {"FrameReferenceTime": 749_605, "Manufacturer": "General Image Ltd"},
        LATER_BED | {"FrameReferenceTime": 600_000, "Manufacturer": "MIM / GE Healthcare"},
        LATER_BED | {"FrameReferenceTime": 600_000, "Manufacturer": "gems"},
        {"each": {"AcquisitionTime": ["110000", "110300"]}},
        {"TimezoneOffsetFromUTC": "+0100", "tracer": ONLY_UTC_INJECTION},
        {"AcquisitionDateTime": "20250101110000+0100", "tracer": ONLY_UTC_INJECTION},
        {"tracer": UTC_INJECTION},
        {"tracer": {"RadiopharmaceuticalStartDateTime": "20250101100000-0530"}},
        {"TimezoneOffsetFromUTC": "+0100", "DecayCorrectionDateTime": "20250101043000-0530"},
        {"PatientWeight": 70_000},
        {"tracer": {"RadiopharmaceuticalStartDateTime": "19000101000000"}},
        {"value": 3423.16 / 9, "Units": "CNTS", "private": PHILIPS_FACTORS},
        {"value": 2000, "Units": "CNTS", "private": PHILIPS_FACTORS, "PatientWeight": None},
        {
            "value": 5000 * 2 ** (600 / 6586.2),
            "SeriesType": ["DYNAMIC", "IMAGE"],
            "tracer": {"RadiopharmaceuticalStartTime": "111000"},
        },
    ],
)
def test_reference_time_and_units_give_an_suv_of_one(tmp_path, changes):
    assert read_suv(tmp_path, **changes) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"SeriesTime": "104500"}, "no FrameReferenceTime"),
        ({"SeriesTime": "130000", "FrameReferenceTime": 0}, "no ActualFrameDuration"),
        ({"SeriesTime": "130000", "each": {"AcquisitionTime": ["110000", "110300"]}}, "no FrameReference"),
        ({"CorrectedImage": ["DECY", "NORM"]}, "not corrected for attenuation"),
        ({"each": {"Units": ["BQML", "GML"]}}, "differ in their Units"),
        ({"tracer": {"RadiopharmaceuticalStartTime": "111000"}}, "injection at 11:10 does not fit"),
    ],
)
def test_ambiguous_header_is_rejected(tmp_path, changes, message):
    with pytest.raises(RadloomError, match=f"{message}.*--suv none"):
        read_suv(tmp_path, **changes)


def save_enhanced_pet(path, mappings, frame_content=None, **changes):
    """The patient of `suv`, with stored values of 1000 and a rescale that has no unit."""
    agent = {"RadionuclideHalfLife": 6586.2, "RadiopharmaceuticalStartDateTime": "20250101100000"}
    groups = {
        "PixelValueTransformationSequence": [
            build_dataset(RescaleSlope=7, RescaleIntercept=0, RescaleType="US")
        ],
        "RealWorldValueMappingSequence": mappings,
        "FrameContentSequence": [build_dataset(**frame_content or {})],
        "RadiopharmaceuticalUsageSequence": [build_dataset(RadiopharmaceuticalAgentNumber=2)],
    }
    attributes = {
        "Modality": "PT",
        "SOPClassUID": "1.2.840.10008.5.1.4.1.1.130",
        "PatientWeight": 70,
        "PatientSize": 1.75,
        "PatientSex": "M",
        "DecayCorrected": "YES",
        "DecayCorrectionDateTime": "20250101110000",
        "RadiopharmaceuticalInformationSequence": [
            build_dataset(RadiopharmaceuticalAgentNumber=number, RadionuclideTotalDose=dose, **agent)
            for number, dose in ((1, 100), (2, 350))
        ],
    }
    pixels = np.full((2, 4, 4), 1000, np.int16)
    return save_frames(path, pixels, [(0, 0, 0), (0, 0, 1)], each=[groups] * 2, **attributes | changes)


@pytest.mark.parametrize(
    "slopes",
    [
        {"Bq/ml": 3.42316},
        {"kBq/ml": 0.00342316},
        {"g/ml{SUVbw}": 0.001},
        {"g/ml{SUVlbm(James128)}": 0.001 * 56.52 / 70},
        {"{counts}": 3, "Bq/ml": 99, "g/ml{SUVbw}": 0.001},
    ],
)
def test_enhanced_pet_takes_its_unit_from_the_real_world_mapping(tmp_path, slopes):
    path = save_enhanced_pet(tmp_path / "pet", [build_real_world_mapping(*pair) for pair in slopes.items()])
    image = radloom.read_image(path)
    assert (image.array.mean(), image.unit) == (pytest.approx(1, abs=1e-4), "SUVbw")


@pytest.mark.parametrize(
    "frame_content",
    [
        {"FrameReferenceDateTime": "20250101110000"},
        {"FrameAcquisitionDateTime": "20250101105730.395", "FrameAcquisitionDuration": 300_000},
    ],
)
def test_enhanced_pet_without_decay_correction(tmp_path, frame_content):
    mappings = [build_real_world_mapping("Bq/ml", 3.42316)]
    changes = {"DecayCorrected": "NO", "DecayCorrectionDateTime": "20250101100000"}
    path = save_enhanced_pet(tmp_path / "pet", mappings, frame_content, **changes)
    assert radloom.read_image(path).array.mean() == pytest.approx(1, abs=1e-4)
    stored = radloom.read_image(path, suv="none")
    assert (stored.array.mean(), stored.unit) == (pytest.approx(3423.16), "Bq/ml")
