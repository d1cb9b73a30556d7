"""Voxel sizes and positions as NIfTI, NRRD, MetaImage and TIFF headers state them."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from dicoms import save_series
from PIL import Image as PillowImage
from scans import build_ramp
from scipy.spatial.transform import Rotation

import radloom
from radloom import RadloomError, RadloomWarning
from radloom.imaging.grid_mapping import resample_to_grid

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")

VALUES = build_ramp()[0].array
INSIDE = build_ramp()[1].array.astype(np.uint8)
MEAN = 388.5
STATISTICS = {"families": ["stat"], "features": ["morph_vol_approx"]}
ITK_IDENTITY = np.diag([-1.0, -1.0, 1.0, 1.0])


def write_nifti(path, array, sform=None, qform=None, image_class=nibabel.Nifti1Image, **fields):
    nifti = image_class(array.T, None)
    if sform is not None:
        nifti.header.set_sform(sform, 2)
    if qform is not None:
        nifti.header.set_qform(qform, 1)
    for name, value in fields.items():
        nifti.header[name] = value
    nibabel.save(nifti, path)
    return path


def write_nrrd(path, array, fields):
    header = (
        f"NRRD0004\ntype: float\nendian: little\nencoding: raw\ndimension: 3\nsizes: 12 12 12\n{fields}\n\n"
    )
    path.write_bytes(header.encode() + array.astype("<f4").tobytes())
    return path


def write_meta_image(path, array, fields):
    header = f"NDims = 3\nDimSize = 12 12 12\n{fields}\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    path.write_bytes(header.encode() + array.astype("<f4").tobytes())
    return path


def translate(x):
    return nibabel.affines.from_matvec(np.eye(3), (x, 0, 0))


def measure_mean(image, mask, as_itk=False):
    image = radloom.read_image(image, as_itk=as_itk)
    return radloom.extract(image, radloom.read_mask(mask, like=image, as_itk=as_itk), STATISTICS)["stat_mean"]


@pytest.mark.parametrize("as_itk", [False, True])
@pytest.mark.parametrize("mask_affine", [None, ITK_IDENTITY, np.eye(4), translate(40)])
def test_a_nifti_without_transform_takes_its_mask_voxel_on_voxel(tmp_path, mask_affine, as_itk):
    image = write_nifti(tmp_path / "image.nii", VALUES)
    mask = write_nifti(tmp_path / "mask.nii.gz", INSIDE, mask_affine)
    assert not radloom.read_image(image, as_itk=as_itk).placed
    assert measure_mean(image, mask, as_itk) == MEAN


def test_a_mask_without_transform_lies_voxel_on_voxel_on_a_placed_image(tmp_path):
    image = write_nifti(tmp_path / "image.nii", VALUES, translate(-4))
    assert measure_mean(image, write_nifti(tmp_path / "mask.nii", INSIDE)) == MEAN


def test_cropped_and_reoriented_masks_of_a_nifti_without_transform(tmp_path):
    image = write_nifti(tmp_path / "image.nii", VALUES, pixdim=[1, 0.5, 0.5, 3, 1, 1, 1, 1])
    mask = write_nifti(tmp_path / "mask.nii", INSIDE, pixdim=[1, 0.5, 0.5, 3, 1, 1, 1, 1])
    sitk.WriteImage(sitk.ReadImage(mask)[1:8, 2:7, 1:9], tmp_path / "itk.nrrd")
    loaded = nibabel.load(mask)
    nibabel.save(nibabel.as_closest_canonical(loaded), tmp_path / "canonical.nii")
    nibabel.save(loaded.slicer[1:8, 2:7, 1:9], tmp_path / "cropped.nii")
    for name in ("itk.nrrd", "canonical.nii", "cropped.nii"):
        features = radloom.extract(image, tmp_path / name, STATISTICS)
        assert (features["stat_mean"], features["morph_vol_approx"]) == (MEAN, pytest.approx(48))
    elsewhere = write_nifti(tmp_path / "elsewhere.nii", INSIDE[:8], np.diag([0.5, 0.5, 3, 1]))
    with pytest.raises(RadloomError, match="nothing says how they lie"):
        radloom.extract(image, elsewhere)


def test_a_volume_without_position_is_not_combined_with_a_series(tmp_path):
    save_series(tmp_path / "ct", VALUES)
    with pytest.raises(RadloomError, match="order of its slices"):
        radloom.extract(tmp_path / "ct", write_nifti(tmp_path / "mask.nii", INSIDE))
    with pytest.raises(RadloomError, match="no position in the patient"):
        resample_to_grid(radloom.read_image(write_nifti(tmp_path / "image.nii", VALUES)), build_ramp()[0])


@pytest.mark.parametrize("as_itk", [False, True])
@pytest.mark.parametrize("sform", [np.eye(4), None])
def test_a_rounded_quaternion_is_a_half_turn(tmp_path, sform, as_itk):
    half_turn = np.eye(4)
    half_turn[:3, :3] = Rotation.from_rotvec(np.pi * np.array([1, 1, 0]) / np.sqrt(2)).as_matrix()
    image = write_nifti(
        tmp_path / "image.nii", VALUES, sform, qform_code=1, quatern_b=0.707107, quatern_c=0.707107
    )
    mask = write_nifti(tmp_path / "mask.nii", INSIDE, half_turn if sform is None else sform)
    assert measure_mean(image, mask, as_itk) == MEAN


@pytest.mark.parametrize("as_itk", [False, True])
@pytest.mark.parametrize("mask_forms", [(0, 0), (5, 5), (5, 0), (0, 5)])
def test_a_mask_on_either_of_two_conflicting_transforms_selects_the_same_voxels(tmp_path, mask_forms, as_itk):
    image = write_nifti(tmp_path / "image.nii", VALUES, translate(5), translate(0))
    mask = write_nifti(tmp_path / "mask.nii", INSIDE, *map(translate, mask_forms))
    assert measure_mean(image, mask, as_itk) == MEAN


def test_a_tilted_sform_agrees_with_a_qform_of_the_perpendicular_spacing(tmp_path):
    tilted = np.diag([1.0, 1, 2, 1])
    tilted[1, 2] = 0.8
    image = radloom.read_image(write_nifti(tmp_path / "image.nii", VALUES, tilted, np.diag([1, 1, 2, 1])))
    np.testing.assert_allclose(image.grid.affine[:3, 0], (0, -0.8, 2), atol=1e-6)


@pytest.mark.parametrize("forms", [(None, None), (translate(5), translate(0))])
def test_a_two_dimensional_nifti(tmp_path, forms):
    image = write_nifti(tmp_path / "image.nii", VALUES[3], *forms)
    assert measure_mean(image, write_nifti(tmp_path / "mask.nii", INSIDE[3], np.eye(4))) == 338.5


def test_transforms_with_different_voxel_sizes_are_rejected(tmp_path):
    image = write_nifti(tmp_path / "image.nii", VALUES, np.diag([2, 2, 2, 1]), np.eye(4))
    with pytest.raises(RadloomError, match="2 × 2 × 2 mm in its sform and 1 × 1 × 1 mm in its qform"):
        radloom.read_image(image)


@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize(
    ("code", "spacing"), [(0, 2), (1, 2000), (2, 2), (3, 0.002), (3 + 8, 0.002), (2 + 56, 2)]
)
def test_nifti_length_units(tmp_path, code, spacing, image_class):
    path = write_nifti(
        tmp_path / "a.nii.gz", VALUES, np.diag([2, 2, 2, 1]), image_class=image_class, xyzt_units=code
    )
    image = radloom.read_image(path)
    np.testing.assert_allclose(image.grid.spacing, spacing)
    np.testing.assert_array_equal(image.array, VALUES)


DIRECTIONS = "space: LPS\nspace directions: ({0},0,0) (0,{0},0) (0,0,{1})\nspace origin: ({1},0,0)\n"


@pytest.mark.parametrize(
    "fields",
    [
        DIRECTIONS.format(0.1, 0.2) + 'space units: "cm" "cm" "cm"',
        DIRECTIONS.format(1000, 2000) + 'space units: "microns" "µm" "um"',
        DIRECTIONS.format(0.001, 0.002) + 'space units: "m" "m" "m"',
        DIRECTIONS.format(1, 2) + 'space units: "" "" ""',
        'spacings: 0.1 1 2000\nunits: "cm" "mm" "um"',
        'axis mins: 0 0 0\naxis maxs: 1.2 1.1 2.4\ncenters: cell node cell\nunits: "cm" "cm" "cm"',
    ],
)
def test_nrrd_length_units(tmp_path, fields):
    image = write_nrrd(tmp_path / "image.nrrd", VALUES, fields)
    features = radloom.extract(image, write_nrrd(tmp_path / "mask.nrrd", INSIDE, fields), STATISTICS)
    assert (features["stat_mean"], features["morph_vol_approx"]) == (MEAN, pytest.approx(128))


def test_a_mask_in_millimetres_or_without_the_unit_fits_an_image_in_centimetres(tmp_path):
    image = write_nrrd(
        tmp_path / "a.nrrd", VALUES, DIRECTIONS.format(0.1, 0.2) + 'space units: "cm" "cm" "cm"'
    )
    for spacing in ((1, 2), (0.1, 0.2)):
        mask = write_nrrd(tmp_path / "mask.nrrd", INSIDE, DIRECTIONS.format(*spacing).strip())
        features = radloom.extract(image, mask, STATISTICS)
        assert (features["stat_mean"], features["morph_vol_approx"]) == (MEAN, pytest.approx(128))


def test_an_unknown_length_unit_is_rejected(tmp_path):
    with pytest.raises(RadloomError, match="'ms', which is not a known length unit"):
        radloom.read_image(write_nrrd(tmp_path / "a.nrrd", VALUES, 'spacings: 1 1 1\nunits: "mm" "mm" "ms"'))


def test_a_header_without_spacing_or_position_is_in_pixels_and_unplaced(tmp_path):
    mask = write_nifti(tmp_path / "mask.nii", INSIDE, translate(-3))
    for image in (
        write_nrrd(tmp_path / "a.nrrd", VALUES, "#"),
        write_meta_image(tmp_path / "a.mha", VALUES, "Name = a"),
    ):
        with pytest.warns(RadloomWarning, match="lengths are in pixels"):
            assert measure_mean(image, mask) == MEAN


def test_meta_image_units_and_intensity_function(tmp_path):
    geometry = "ElementSpacing = 0.1 0.1 0.2\nDistanceUnits = cm\nOffset = 1 2 3"
    rescale = "\nElementToIntensityFunctionSlope = 2\nElementToIntensityFunctionOffset = -1024"
    image = write_meta_image(tmp_path / "a.mha", VALUES, geometry + rescale)
    features = radloom.extract(image, write_meta_image(tmp_path / "b.mha", INSIDE, geometry), STATISTICS)
    assert (features["stat_mean"], features["morph_vol_approx"]) == (2 * MEAN - 1024, pytest.approx(128))
    np.testing.assert_allclose(radloom.read_image(image).grid.affine[:3, 3], (10, 20, 30))


OME_SIZES = {"PhysicalSizeX": 500, "PhysicalSizeY": 250, "PhysicalSizeZ": 3, "PhysicalSizeZUnit": "mm"}


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (2, 4), "metadata": {"axes": "ZYX", "unit": "mm", "spacing": 3}},
        {
            "imagej": True,
            "resolution": (0.002, 0.004),
            "metadata": {"axes": "ZYX", "unit": "\\u00B5m", "spacing": 3000},
        },
        {"ome": True, "metadata": {"axes": "ZYX", **OME_SIZES}},
    ],
)
def test_tiff_stacks_have_the_voxel_size_of_their_metadata(tmp_path, options):
    tifffile.imwrite(tmp_path / "image.tif", VALUES, **options)
    tifffile.imwrite(tmp_path / "mask.tif", INSIDE)
    np.testing.assert_allclose(radloom.read_image(tmp_path / "image.tif").grid.spacing, (3, 0.25, 0.5))
    features = radloom.extract(tmp_path / "image.tif", tmp_path / "mask.tif", STATISTICS)
    assert (features["stat_mean"], features["morph_vol_approx"]) == (MEAN, pytest.approx(24))


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        ({"resolution": (200, 200), "resolutionunit": "CENTIMETER"}, 0.05),
        ({"resolution": (118.11, 118.11), "resolutionunit": "CENTIMETER"}, None),
        ({"resolution": (300, 300), "resolutionunit": "INCH"}, None),
        ({"resolution": (508, 508), "resolutionunit": "INCH"}, None),
        ({"resolution": (72, 72), "imagej": True, "metadata": {"unit": "inch"}}, None),
        ({"resolution": (1, 1), "imagej": True, "metadata": {"unit": "pixel"}}, None),
    ],
)
def test_a_print_resolution_is_no_pixel_size(tmp_path, options, spacing):
    tifffile.imwrite(tmp_path / "a.tif", VALUES[0], **options)
    grid = radloom.read_image(tmp_path / "a.tif").grid
    assert grid.in_pixels == (spacing is None)
    np.testing.assert_allclose(grid.spacing[1:], spacing or 1)


def test_itk_tiff_has_a_pixel_size_and_png_has_none(tmp_path):
    picture = sitk.GetImageFromArray(INSIDE[3])
    picture.SetSpacing((0.2, 0.4))
    sitk.WriteImage(picture, tmp_path / "a.tif")
    np.testing.assert_allclose(radloom.read_image(tmp_path / "a.tif").grid.spacing, (1, 0.4, 0.2))
    PillowImage.fromarray(INSIDE[3]).save(tmp_path / "a.png", dpi=(508, 508))
    assert radloom.read_image(tmp_path / "a.png").grid.in_pixels


def test_imagej_channels_are_volumes_and_signed_values_are_restored(tmp_path):
    stored = (np.stack([VALUES, -VALUES], axis=1) + 32768).astype(np.uint16)
    metadata = {"axes": "ZCYX", "cf": 0, "c0": -32768.0, "c1": 1.0}
    tifffile.imwrite(tmp_path / "a.tif", stored, imagej=True, metadata=metadata)
    with pytest.raises(RadloomError, match="holds 2 volumes"):
        radloom.read_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(radloom.read_image(tmp_path / "a.tif", volume=2).array, -VALUES)


def test_a_region_mostly_outside_its_image_is_rejected():
    image, mask = build_ramp()
    with pytest.raises(RadloomError, match=r"^25% of region 1 .* crop the mask"):
        radloom.extract(image, replace(mask, grid=mask.grid.sampled(mask.grid.shape, (0, 0, 9))))
