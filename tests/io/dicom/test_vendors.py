"""Vendors' b-values and intensity scales, up to the parameter maps that use them."""

import numpy as np
import pydicom
import pytest
from dicoms import build_dataset, build_private_block, build_real_world_mapping, save_frames, save_series
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

import radloom
from radloom import RadloomError
from radloom.imaging.parameter_maps import compute_enhancing_fraction_map, compute_fat_fraction_map

both_encodings = pytest.mark.parametrize("syntax", [ExplicitVRLittleEndian, ImplicitVRLittleEndian])


def save_volumes(directory, volumes, **attributes):
    """One MR series. `volumes` has the signal and the attributes of each volume."""
    for index, (signal, own_attributes) in enumerate(volumes):
        common = {"Modality": "MR", "SeriesInstanceUID": "1.5", "AcquisitionTime": f"10{index:02}00"}
        pixels = np.full((2, 4, 4), round(signal))
        save_series(directory, pixels, name=f"{index}_", **common | attributes | own_attributes)
    return directory


def compute_signal(b_value):
    """At an ADC of 10⁻³ mm²/s."""
    return 30_000 * np.exp(-b_value / 1000)


def compute_map(command, directory, name, channels):
    rows = "".join(f"P,{channel},{channel},\n" for channel in channels)
    (directory / "scans.csv").write_text(f"patient_id,modality,image,mask\n{rows}")
    result = command("tissue", "maps", directory / "scans.csv", "-o", directory / "out", "--jobs", 1)
    assert result.status == 0, result.err
    return radloom.read_image(directory / f"out/maps/P/{name}.nii.gz").array


def build_ge_tags(b_value, gradient, image_type=16, block=0x10):
    gradients = {0xBB + axis: ("DS", value) for axis, value in enumerate(gradient)}
    parameters = {0x30: ("SS", image_type), 0x39: ("IS", [b_value, 8, 0, 0])}
    return {
        "private": build_private_block(0x19, "GEMS_ACQU_01", gradients, block)
        + build_private_block(0x43, "GEMS_PARM_01", parameters, block)
    }


def build_private_b_values(group, creator, offset, representation):
    return {
        b: {"private": build_private_block(group, creator, {offset: (representation, b)})} for b in (0, 800)
    }


B_VALUE_ENCODINGS = {
    "GE shells": {
        0: build_ge_tags(0, (0, 0, 0)),
        250: build_ge_tags(1000, (0.3, -0.4, 0)),
        1000: build_ge_tags(1000, (0.577, 0.577, 0.577)),
    },
    "GE zero gradient in another block": {
        0: build_ge_tags(1000, (0, 0, 0), block=0x11),
        1000: build_ge_tags(1_000_001_000, (1, 0, 0), block=0x11),
    },
    "GE trace": {0: build_ge_tags(0, (0, 0, 0), 14), 800: build_ge_tags(800, (0, 0, 0), 15)},
    "GE public": {
        0: build_ge_tags(0, (0, 0, 0)),
        250: build_ge_tags(1000, (0.5, 0, 0)) | {"DiffusionBValue": 250},
        640: build_ge_tags(1000, (0.8, 0, 0)) | {"DiffusionBValue": 1000},
    },
    "Toshiba": {0: {"Manufacturer": "TOSHIBA_MEC"}, 1000: {"DiffusionBValue": 1000}},
    "Canon": {
        0: {"Manufacturer": "Canon Medical"},
        1500: {"Manufacturer": "CANON_MEC", "ImageComments": "b=1500(0.445,0.000,0.895)"},
    },
    "no direction": {0: {"DiffusionDirectionality": "NONE"}, 1000: {"DiffusionBValue": 1000}},
    "Siemens name": {b: {"Manufacturer": "SIEMENS", "SequenceName": f"*ep_b{b}t"} for b in (50, 800)},
    "Siemens": build_private_b_values(0x19, "SIEMENS MR HEADER", 0x0C, "IS"),
    "Philips": build_private_b_values(0x2001, "Philips Imaging DD 001", 0x03, "FL"),
    "UIH": build_private_b_values(0x65, "Image Private Header", 0x09, "FD"),
    "Hitachi": build_private_b_values(0x29, "MMCPrivate", 0x30, "FD"),
}


@both_encodings
@pytest.mark.parametrize("encoding", B_VALUE_ENCODINGS)
def test_b_values_and_adc(command, tmp_path, encoding, syntax):
    headers = B_VALUE_ENCODINGS[encoding]
    directory = save_volumes(
        tmp_path / "DWI", [(compute_signal(b), headers[b]) for b in headers], syntax=syntax
    )
    assert [volume.b_value for volume in radloom.list_volumes(directory)] == list(headers)
    assert compute_map(command, tmp_path, "ADC", ["DWI"]) == pytest.approx(1, abs=1e-3)


def test_b_value_is_not_assumed_or_read_from_another_creator(tmp_path):
    foreign = build_private_block(0x19, "SIEMENS CM VA0  CMS", {0x0C: ("IS", 77)})
    volumes = [(9, {"private": foreign}), (5, {"DiffusionBValue": 800})]
    save_volumes(tmp_path, volumes, Manufacturer="SIEMENS")
    assert [volume.b_value for volume in radloom.list_volumes(tmp_path)] == [None, 800]


@pytest.mark.parametrize(
    "derived",
    [
        {"ImageType": ["ORIGINAL", "PRIMARY", "ADC_UNSPECIFIED", "ADC", "UNSPECIFIED"]},
        {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "FA"], "DiffusionBValue": None},
        {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "CALC_BVALUE"], "DiffusionBValue": 1400},
        {"ImageType": ["ORIGINAL", "PRIMARY", "P"]},
        {"DiffusionDirectionality": "ISOTROPIC"},
        {"DiffusionGradientOrientation": [0, 0, 0]},
    ],
)
def test_derived_volumes_are_excluded_from_the_adc_fit(command, tmp_path, derived):
    volumes = [
        (compute_signal(0), {"DiffusionBValue": 0}),
        (compute_signal(1000), {"DiffusionBValue": 1000, "DiffusionGradientOrientation": [1, 0, 0]}),
        (77, {"DiffusionBValue": 1000} | derived),
    ]
    save_volumes(tmp_path / "DWI", volumes, Manufacturer="TOSHIBA")
    assert compute_map(command, tmp_path, "ADC", ["DWI"]) == pytest.approx(1, abs=1e-3)


def test_map_in_a_diffusion_series_is_labelled_by_its_type(tmp_path):
    adc = {"DiffusionBValue": 800, "ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}
    save_volumes(tmp_path, [(9, {"DiffusionBValue": 0}), (5, {"DiffusionBValue": 800}), (1, adc)])
    assert [volume.label for volume in radloom.list_volumes(tmp_path)] == ["b0", "b800", "adc"]


def build_philips_scale(scale_slope, rescale_slope=1.5, rescale_type="normalized"):
    return {
        "RescaleSlope": rescale_slope,
        "RescaleIntercept": 0,
        "RescaleType": rescale_type,
        "private": build_private_block(0x2005, "Philips MR Imaging DD 001", {0x0E: ("FL", scale_slope)}),
    }


@both_encodings
def test_philips_series_are_combined_on_the_floating_point_scale(command, tmp_path, syntax):
    save_volumes(tmp_path / "PRE", [(1000, build_philips_scale(0.1))], syntax=syntax)
    save_volumes(tmp_path / "POST", [(1000, build_philips_scale(0.05, 4))], syntax=syntax)
    assert compute_map(command, tmp_path, "EF", ["PRE", "POST"]) == pytest.approx(100 / 3)
    assert radloom.read_image(tmp_path / "PRE").array.mean() == 1500


def test_philips_b_values_with_different_scales(command, tmp_path):
    volumes = [
        (compute_signal(b) * slope, build_philips_scale(slope) | {"DiffusionBValue": b})
        for b, slope in ((0, 0.5), (1000, 2))
    ]
    save_volumes(tmp_path / "DWI", volumes)
    assert compute_map(command, tmp_path, "ADC", ["DWI"]) == pytest.approx(1, abs=1e-3)


@both_encodings
def test_enhanced_philips_frames_share_one_scale(tmp_path, syntax):
    def read_enhanced(name, scale_slopes):
        pixels = np.ones((2, 4, 4), np.int16) * np.array([1000, 500], np.int16)[:, None, None]
        path = save_frames(
            tmp_path / name / "x", pixels, [(0, 0, 0), (0, 0, 1)], syntax=syntax, Modality="MR"
        )
        dataset = pydicom.dcmread(path)
        for frame, slope in zip(dataset.PerFrameFunctionalGroupsSequence, scale_slopes, strict=True):
            nested = build_dataset(ImagePositionPatient=[9, 9, 9])
            nested.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", slope)
            frame.private_block(0x2005, "Philips MR Imaging DD 005", create=True).add_new(
                0x0F, "SQ", [nested]
            )
        dataset.save_as(path)
        return radloom.read_image(path)

    fat = read_enhanced("fat", (0.75, 0.375))
    assert (fat.array == 1000).all()
    assert not fat.grid.affine[:3, 3].any()
    assert compute_fat_fraction_map(fat, read_enhanced("water", (0.25, 0.125))).array == pytest.approx(25)


@pytest.mark.parametrize(
    "unit",
    [
        {"RescaleType": "10^-3 mm^2/s"},
        {"RealWorldValueMappingSequence": [build_real_world_mapping("um2/ms", 0.001)]},
    ],
)
def test_philips_map_keeps_its_own_unit(command, tmp_path, unit):
    each = {"private": [build_philips_scale(slope)["private"] for slope in (7, 3)]}
    save_volumes(tmp_path / "ADC", [(1100, build_philips_scale(7, 0.001) | unit)], each=each)
    assert compute_map(command, tmp_path, "ADC", ["ADC"]) == pytest.approx(1.1)


def test_scaled_and_unscaled_series_are_not_combined(tmp_path):
    pre = radloom.read_image(save_volumes(tmp_path / "PRE", [(1000, build_philips_scale(0.1))]))
    post = radloom.read_image(save_volumes(tmp_path / "POST", [(2000, {})]))
    with pytest.raises(RadloomError, match=r"Only one of .* has Philips' scale slope"):
        compute_enhancing_fraction_map(pre, post)


@pytest.mark.parametrize(("stored", "expected"), [(300, 0.3), (1, 1)], ids=["unusual values", "wrong unit"])
def test_stated_adc_unit_holds_unless_the_values_exclude_it(command, tmp_path, stored, expected):
    mappings = [build_real_world_mapping("um2/s", 1)]
    save_volumes(tmp_path / "ADC", [(stored, {"RealWorldValueMappingSequence": mappings})])
    assert compute_map(command, tmp_path, "ADC", ["ADC"]) == pytest.approx(expected)
