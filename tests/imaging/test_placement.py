from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scans import (
    assert_same,
    build_image_and_mask,
    build_ramp,
    extract_without_warnings,
    generate_random_scan,
    orientations,
    seeds,
)
from scipy.spatial.transform import Rotation

import radloom
from radloom import Grid, RadloomError, RadloomWarning
from radloom.features.catalogue import AGGREGATIONS
from radloom.imaging.missing_values import fill_missing_voxels


def transform_volume(volume, shift=(0, 0, 0), matrix=None):
    change = np.eye(4)
    change[:3, :3] = np.eye(3) if matrix is None else matrix
    change[:3, 3] = shift
    return replace(volume, grid=Grid(volume.grid.shape, change @ volume.grid.affine))


@given(
    seeds,
    orientations,
    orientations,
    st.sampled_from([None, "nearest", "cubic"]),
    st.sampled_from([0, 20, 45]),
)
def test_storage_order_changes_nothing(seed, image_orientation, mask_orientation, interpolation, degrees):
    rotation = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    image, mask = (
        transform_volume(volume, matrix=rotation)
        for volume in build_image_and_mask(*generate_random_scan(seed))
    )
    config = {
        "aggregations": AGGREGATIONS,
        "resample": interpolation and {"spacing": 1.5, "interpolation": interpolation},
    }
    assert_same(
        extract_without_warnings(
            image.reoriented(image_orientation), mask.reoriented(mask_orientation), config
        ),
        extract_without_warnings(image, mask, config),
    )


def test_a_cropped_finer_or_slightly_shifted_mask_is_the_same_region():
    image, mask = build_ramp()
    finer = mask.array.repeat(2, 0).repeat(2, 1).repeat(2, 2)
    expected = radloom.extract(image, mask)
    for other in (
        mask.cropped(np.s_[2:6, 1:7, 2:9]),
        transform_volume(mask, (0.0001, 0, 0)),
        radloom.Mask.from_array(finer, spacing=(0.5,) * 3, axes="zyx", origin=(-0.25,) * 3),
    ):
        assert radloom.extract(image, other) == expected


def test_a_mask_partly_outside_is_cut_and_reported():
    image, mask = build_ramp()
    with pytest.warns(RadloomWarning, match=r"50% of region 1 .* x 9.5 to 13.5.* x -0.5 to 11.5"):
        features = radloom.extract(image, transform_volume(mask, (8, 0, 0)))
    assert (features["morph_vol_approx"], features["stat_mean"]) == (32, 395.5)


def test_a_mask_elsewhere_or_empty_is_refused():
    image, mask = build_ramp()
    with pytest.raises(RadloomError, match=r"^0% of region"):
        radloom.extract(image, transform_volume(mask, (100, 0, 0)))
    with pytest.raises(RadloomError, match="empty"):
        radloom.extract(image, replace(mask, array=mask.array & False))


def test_tilted_slices_are_measured_in_patient_space():
    z, y, x = np.indices((20, 40, 24))
    points = np.stack([x, y + 0.8 * z, 2 * z], axis=-1)
    ball = np.linalg.norm(points - (12, 26, 20), axis=-1) <= 10
    tilt = [[1, 0, 0], [0, 1, 0.4], [0, 0, 1]]
    image, mask = (
        transform_volume(volume, matrix=tilt)
        for volume in build_image_and_mask(points[..., 1], ball, (2, 1, 1))
    )
    with pytest.warns(RadloomWarning, match="off square"):
        features = radloom.extract(image, mask)
    assert features["morph_pca_flatness"] > 0.95
    assert features["morph_vol_approx"] == pytest.approx(4189, rel=0.03)
    assert features["stat_mean"] == pytest.approx(26, abs=0.1)


def test_padding_that_repeats_in_every_slice_takes_its_own_slices_nearest_value():
    values = build_ramp()[0].array
    filled, is_missing = fill_missing_voxels(np.where(np.arange(12) < 3, np.nan, values))
    np.testing.assert_array_equal(filled, values[..., np.arange(12).clip(3)])
    assert is_missing.sum() == 3 * 12 * 12


def test_nan_voxels_are_left_out_and_counted():
    image, mask = build_ramp()
    with pytest.warns(RadloomWarning, match="no value at 1 voxels"):
        features = radloom.extract(
            replace(image, array=np.where(image.array == 333, np.nan, image.array)), mask
        )
    assert (features["stat_min"], features["stat_mean"]) == (222, pytest.approx(389.38, abs=0.01))
    assert not features.undefined
