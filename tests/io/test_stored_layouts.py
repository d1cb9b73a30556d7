"""Exif orientation, CMYK samples, colour keys, and a NIfTI mask that lost its image's length unit."""

import nibabel
import numpy as np
import pytest
from PIL import ExifTags, ImageOps
from PIL import Image as PillowImage

import radloom
from radloom import RadloomError

pytestmark = pytest.mark.filterwarnings("ignore::radloom.RadloomWarning")

INSIDE = np.zeros((32, 48), bool)
INSIDE[:8, 8:24] = True
GREY = np.where(INSIDE, 200, 40).astype(np.uint8)


def save_oriented(path, array, orientation):
    exif = PillowImage.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    PillowImage.fromarray(array).save(path, exif=exif)
    return path


def save_displayed_mask(path, orientation):
    with PillowImage.open(save_oriented(path, INSIDE, orientation)) as stored:
        displayed = np.asarray(ImageOps.exif_transpose(stored))
    return save_oriented(path, displayed, 1)


def compute_mean(image, mask):
    return radloom.extract(image, mask, {"families": ["stat"]})["stat_mean"]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_sizes_tell_whether_a_mask_was_drawn_on_the_displayed_picture(tmp_path, suffix, orientation):
    image = save_oriented(tmp_path / f"image.{suffix}", GREY, orientation)
    stored = save_oriented(tmp_path / "stored.png", INSIDE, 1)
    for mask in (stored, save_displayed_mask(tmp_path / "displayed.png", orientation)):
        assert compute_mean(image, mask) == pytest.approx(200, abs=1)


@pytest.mark.parametrize("orientation", [2, 3, 4])
def test_an_orientation_that_keeps_the_size_must_be_in_both_files(tmp_path, orientation):
    image = save_oriented(tmp_path / "image.jpg", GREY, orientation)
    tagged = save_oriented(tmp_path / "tagged.png", INSIDE, orientation)
    assert compute_mean(image, tagged) == pytest.approx(200, abs=1)
    with pytest.raises(RadloomError, match=f"Exif orientation {orientation}"):
        compute_mean(image, save_displayed_mask(tmp_path / "displayed.png", orientation))


def test_a_malformed_exif_block_is_ignored(tmp_path):
    PillowImage.fromarray(GREY).save(tmp_path / "image.png", exif=b"Exif\0\0not a header")
    assert compute_mean(tmp_path / "image.png", save_oriented(tmp_path / "mask.png", INSIDE, 1)) == 200


def test_a_cmyk_tiff_gives_its_grey_levels(tmp_path):
    for index, source in enumerate([PillowImage.fromarray(GREY), PillowImage.fromarray(GREY).convert("RGB")]):
        source.convert("CMYK").save(tmp_path / f"{index}.tif")
        np.testing.assert_array_equal(radloom.read_image(tmp_path / f"{index}.tif").array[0], GREY)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_grey_pictures_with_a_transparent_level(tmp_path, dtype):
    PillowImage.fromarray(GREY.astype(dtype)).save(tmp_path / "grey.png", transparency=40)
    np.testing.assert_array_equal(radloom.read_image(tmp_path / "grey.png").array[0], GREY)
    np.testing.assert_array_equal(radloom.read_mask(tmp_path / "grey.png").array[0], INSIDE)


def test_a_nifti_mask_without_its_images_length_unit(tmp_path):
    affine = np.diag([50.0, 50, 50, 1])
    image = nibabel.Nifti1Image(np.dstack([GREY] * 4), affine)
    image.header.set_xyzt_units("micron")
    mask = nibabel.Nifti1Image(np.dstack([INSIDE] * 4).astype(np.uint8), affine)
    values = radloom.extract(image, mask, {"families": ["stat"], "features": ["morph_vol_approx"]})
    assert values["stat_mean"] == 200
    assert values["morph_vol_approx"] == pytest.approx(4 * INSIDE.sum() * 0.05**3)


def test_a_nan_does_not_spread_through_resampling_from_the_corner():
    array = np.full((12, 12, 12), 7.0)
    array[0, 0, 0] = np.nan
    inside = np.zeros(array.shape, bool)
    inside[3:9, 3:9, 3:9] = True
    image = radloom.Image.from_array(array, spacing=(1, 1, 1), axes="zyx")
    settings = {"families": ["stat"], "resample": {"spacing": 2, "grid": "corner", "interpolation": "cubic"}}
    assert radloom.extract(image, radloom.Mask(inside, image.grid), settings)["stat_mean"] == pytest.approx(7)
