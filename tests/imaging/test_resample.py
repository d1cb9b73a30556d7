from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ibsi import PRESETS, read_rows
from scans import build_image_and_mask, build_ramp, extract_without_warnings, generate_random_scan, seeds
from scipy import ndimage

import radloom
from radloom import RadloomError
from radloom.imaging.intensity.resegment import Resegment
from radloom.imaging.preparation import Preparation, prepare_region
from radloom.imaging.resample import Resample


def prepare_with_steps(image, mask, resample=None, **steps):
    return prepare_region(image, mask, Preparation(resample=resample, **steps))


@given(seeds, st.sampled_from([0.8, 1.0, 2.2]), st.sampled_from([("linear", 1), ("cubic", 3)]))
def test_the_box_equals_scipy_on_the_whole_image(seed, new_spacing, method):
    values, inside, spacing = generate_random_scan(seed, sizes=(8, 16))
    inside[:3] = False
    inside[:, :, -3:] = False
    step = new_spacing / spacing
    shape = np.ceil(values.shape / step - 1e-3).astype(int)
    first = (np.array(values.shape) - 1 - step * (shape - 1)) / 2
    whole, mask_fraction = (
        ndimage.affine_transform(
            np.pad(array, 5, "edge"), step, first + 5, shape, order=order, mode="nearest"
        )
        for array, order in ((values, method[1]), (inside.astype(float), 1))
    )
    region = prepare_with_steps(
        *build_image_and_mask(values, inside, spacing), Resample(spacing=new_spacing, interpolation=method[0])
    )
    np.testing.assert_allclose(region.values, whole[mask_fraction.round(6) >= 0.5], atol=1e-6)
    np.testing.assert_allclose(region.image.grid.spacing, new_spacing)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_integer_images_are_not_truncated(dtype):
    stripes = (np.indices((8, 8, 8))[2] % 2).astype(dtype)
    region = prepare_with_steps(*build_image_and_mask(stripes, stripes >= 0, (2, 2, 2)), Resample(spacing=1))
    assert region.values.mean() == pytest.approx(0.5)


def test_nan_outside_the_region_does_not_spread_into_it():
    image, mask = build_ramp()
    image = replace(image, array=np.where(image.array > 900, np.nan, image.array))
    features = radloom.extract(image, mask, {"resample": {"spacing": 0.5, "interpolation": "cubic"}})
    assert features["stat_mean"] == pytest.approx(388.5, abs=0.5)
    assert not features.undefined


def test_outliers_leave_the_intensity_mask_only():
    image, mask = build_ramp()
    image = replace(image, array=np.where(image.array == 333, 9000, image.array))
    region = prepare_with_steps(image, mask, resegment=Resegment(range=(223, None), sigma=3))
    assert (region.morphological.sum(), region.intensity.sum(), region.values.min()) == (64, 62, 223)


def test_empty_or_oversized_resampled_regions_are_rejected():
    with pytest.raises(RadloomError, match="leaves nothing"):
        prepare_with_steps(*build_ramp(), resegment=Resegment(range=(-9, 0)))
    with pytest.raises(RadloomError, match="vanishes"):
        prepare_with_steps(*build_ramp(), Resample(spacing=40))
    with pytest.raises(RadloomError, match="over the limit"):
        prepare_with_steps(*build_ramp(), Resample(spacing=0.001))


@pytest.mark.parametrize("dataset", ["config_A", "config_B", "config_C", "config_D", "config_E"])
def test_voxel_counts_of_the_ibsi_phantom(reference_data, dataset):
    directory = reference_data / "ibsi1"
    settings = radloom.load_settings(PRESETS[dataset])
    image = radloom.read_image(directory / "ct_phantom/image.nii.gz")
    region = prepare_with_steps(
        image,
        radloom.read_mask(directory / "ct_phantom/mask.nii.gz"),
        settings.resample,
        resegment=settings.resegment,
    )
    rows = {
        row["tag"]: row for row in read_rows(directory / "reference_values.csv") if row["dataset"] == dataset
    }
    for name, inside in (("morph", region.morphological), ("int", region.intensity)):
        row = rows[f"{name}_mask_vox_count_reseg_roi"]
        assert abs(inside.sum() - float(row["value"])) <= float(row["tolerance"])


@pytest.mark.parametrize("slices", [1, 2])
def test_a_region_of_one_slice_goes_to_the_same_grid_as_any_other(slices):
    inside = np.zeros((6, 12, 12), bool)
    inside[2 : 2 + slices, 2:10, 2:10] = True
    features = extract_without_warnings(
        *build_image_and_mask(np.ones(inside.shape), inside, (5, 1, 1)), {"resample": {"spacing": 1}}
    )
    # With values of 1, energy counts the voxels.
    assert features["stat_energy"] == pytest.approx(features["morph_vol_approx"])
    assert features["morph_vol_approx"] == pytest.approx(320 * slices)


@pytest.mark.parametrize("over", ["nonzero", "image", "region"])
def test_nan_outside_the_region_does_not_spoil_normalising(over):
    values = np.random.default_rng(0).normal(100, 10, (12, 12, 12))
    values[9, 9, 9] = np.nan
    inside = np.zeros(values.shape, bool)
    inside[2:6, 2:6, 2:6] = True
    reference = values[inside] if over == "region" else values
    features = extract_without_warnings(*build_image_and_mask(values, inside), {"normalise": {"over": over}})
    assert features["stat_max"] == pytest.approx(
        (values[inside].max() - np.nanmean(reference)) / np.nanstd(reference, ddof=1), rel=1e-5
    )
