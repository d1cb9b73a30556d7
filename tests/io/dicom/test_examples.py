"""Public DICOM files, against values that are known from elsewhere."""

import tarfile

import numpy as np
import pydicom
import pytest
from scans import assert_same

import radloom
from radloom import RadloomError
from radloom.imaging.grid_mapping import map_mask_to_image


def read_region_values(image, mask, **options):
    """The image's values in each region."""
    image = radloom.read_image(image, fill_gaps=True, volume=1)
    placed = (
        map_mask_to_image(region, image) for region in radloom.Segmentation(mask, like=image, **options)
    )
    return image, [image.array[box][inside] for inside, box in placed]


@pytest.mark.parametrize(
    ("image", "mask", "counts"),
    [
        ("sts_001_pet/image", "sts_001_pet/mask", [5095, 8058]),
        ("sts_002_cropped/PET", "sts_002_cropped", [555]),
        ("sts_002_cropped/MR_T1", "sts_002_cropped", [17090]),
        ("sts_002_cropped/CT", "sts_002_cropped", [17090]),
        ("breast_dce/image", "breast_dce/mask", [82527]),
        ("prostate_adc/image", "prostate_adc/mask", [140, 2158, 118, 15306]),
        ("liver_ct_seg", "liver_ct_seg/liver.dcm", [107098]),
        ("liver_ct_seg", "liver_ct_seg/partial_overlaps.dcm", [9602, 11888, 10743, 6693, 4713]),
        ("tiny_seg/23x38x3/image", "tiny_seg/23x38x3/seg", [322]),
        ("tiny_seg/24x38x3/image", "tiny_seg/24x38x3/seg", [315]),
        ("tiny_seg/24x38x3/image", "tiny_seg/24x38x3/sparse-labelmap-noppv.dcm", [630]),
        ("tiny_seg/24x38x3/image", "tiny_seg/24x38x3/sparse-labelmap-ppv5.dcm", [630]),
        ("fractional_seg", "fractional_seg/seg_image_ct_binary.dcm", [638]),
        ("fractional_seg", "fractional_seg/seg_image_ct_binary_overlap.dcm", [64, 16]),
        ("fractional_seg", "fractional_seg/seg_image_ct_binary_fractional.dcm", [638]),
        ("glioma_t2/t2.nii.gz", "glioma_t2/seg.nii.gz", [15366, 168592, 27793]),
    ],
)
def test_voxel_counts(dicom_data, image, mask, counts):
    assert [len(values) for values in read_region_values(dicom_data / image, dicom_data / mask)[1]] == counts


def test_probabilities_need_a_threshold(dicom_data):
    pair = dicom_data / "fractional_seg", dicom_data / "fractional_seg/seg_image_ct_true_fractional.dcm"
    with pytest.raises(RadloomError, match="--threshold"):
        read_region_values(*pair)
    assert [len(read_region_values(*pair, threshold=threshold)[1][0]) for threshold in (0, 0.5)] == [661, 638]


def test_suv_and_volumes_of_a_sarcoma(dicom_data):
    mass = read_region_values(dicom_data / "sts_001_pet", dicom_data / "sts_001_pet")[1][0]
    assert (round(mass.max(), 3), round(mass.mean(), 3)) == (7.911, 2.555)
    for name in ("sts_001_mr_t1", "sts_001_mr_t2fs"):
        image, regions = read_region_values(dicom_data / name, dicom_data / name)
        mass, oedema = (len(values) * image.grid.voxel_volume / 1000 for values in regions)
        assert (round(mass), round(oedema, -1)) == (365, 580)
    with pytest.raises(RadloomError, match="another frame of reference"):
        read_region_values(dicom_data / "sts_001_mr_t1", dicom_data / "sts_001_pet")


def test_phases_follow_their_instance_numbers(dicom_data):
    volumes = radloom.list_volumes(dicom_data / "breast_dce")
    numbers = [
        sorted(frame.tags.get_integer("InstanceNumber") for frame in volume.stack.frames)
        for volume in volumes
    ]
    assert numbers == np.arange(1, 181).reshape(3, 60).tolist()
    assert [volume.seconds for volume in volumes] == [0, 407, 761]


@pytest.mark.parametrize(
    ("dicom", "other"),
    [
        ("liver_ct_seg/liver.dcm", "liver_ct_seg/liver_seg.nrrd"),
        ("tiny_seg/23x38x3/seg", "tiny_seg/23x38x3/nrrd/label.nrrd"),
    ],
)
def test_a_seg_equals_its_nrrd(dicom_data, dicom, other):
    actual, expected = (radloom.read_mask(dicom_data / name).upright() for name in (dicom, other))
    assert actual.grid.matches(expected.grid)
    np.testing.assert_array_equal(actual.array, expected.array)


def test_multi_frame_files_equal_their_conversions(dicom_data):
    philips = dicom_data / "enhanced/IM_0027_fMAP.dcm"
    # dcm2niix divides a magnitude by Philips' private scale, and keeps its slopes in single precision.
    frame = pydicom.dcmread(philips).PerFrameFunctionalGroupsSequence[0]
    private = frame[0x2005140F][0][0x2005100E].value * frame.PixelValueTransformationSequence[0].RescaleSlope
    for dicom, volume, other, factor in (
        (philips, 1, "enhanced/Philips_WIP_B0_NS_801_e1.nii", private),
        (philips, 2, "enhanced/Philips_WIP_B0_NS_801_e2_fieldmaphz.nii", 1),
        (dicom_data / "tiny_seg/23x38x3/multiframe", None, "tiny_seg/23x38x3/image", 1),
    ):
        actual = radloom.read_image(dicom, volume=volume).upright()
        expected = radloom.read_image(dicom_data / other).upright()
        assert actual.grid.matches(expected.grid)
        np.testing.assert_allclose(actual.array, expected.array * factor, atol=0.01)


def test_transfer_syntaxes_and_float_pixels(dicom_data):
    directory = dicom_data / "enhanced"
    files = sorted(directory.glob("emri_small*"))
    assert len(files) == 5
    for file in files:
        np.testing.assert_array_equal(radloom.read_image(file).array, pydicom.pixel_array(files[0]))
    floats = directory / "parametric_map_float.dcm"
    np.testing.assert_array_equal(radloom.read_image(floats).array[0], pydicom.pixel_array(floats))
    assert len(radloom.list_volumes(directory / "siemens_xa10")) == 4


def test_the_ct_phantom_gives_the_same_features_from_dicom_and_nifti(reference_data, tmp_path):
    directory = reference_data / "ibsi1/ct_phantom"
    with tarfile.open(directory / "dicom.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for preset in ("generic", "ibsi-c"):
        from_nifti = radloom.extract(directory / "image.nii.gz", directory / "mask.nii.gz", preset)
        assert_same(
            radloom.extract(tmp_path / "dicom/image", tmp_path / "dicom/mask", preset), from_nifti, 1e-6
        )
