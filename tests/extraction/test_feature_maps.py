import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scans import assert_same, build_image_and_mask, build_ramp, generate_random_scan, seeds

import radloom
from radloom import RadloomError


@given(seeds, st.integers(1, 2), st.booleans(), st.booleans())
@settings(max_examples=12)
def test_a_map_holds_the_features_of_each_window(seed, radius, masked, in_plane):
    values, inside, spacing = generate_random_scan(seed, sizes=(5, 8))
    options = {
        "discretise": {"width": 15, "origin": -30},
        "families": ["stat", "cm", "rlm", "szm", "ngt", "ngl"],
        "aggregations": ["2_5D_avg", "2_5D_comb"] if in_plane else ["3D_avg", "3D_comb"],
    }
    maps = radloom.feature_maps(
        *build_image_and_mask(values, inside, spacing), options, radius=radius, masked=masked
    )
    used = inside | (not masked)
    levels = np.where(used, (np.minimum(values, values[inside].max()) + 30) // 15 + 1, 0).astype(int)
    np.testing.assert_array_equal(np.isfinite(maps["stat_mean"].array), inside)
    for centre in ((1, 1, 1), (2, 2, 1)):
        extents = zip(centre, (radius * (not in_plane), radius, radius), strict=True)
        window = tuple(
            slice(max(position - half_width, 0), position + half_width + 1)
            for position, half_width in extents
        )
        expected = oracle.compute_statistics(values[window][used[window]])
        expected |= oracle.compute_texture(levels[window], used[window], levels.max())
        assert_same(
            {name: maps[name].array[centre] for name in maps}, {name: expected[name] for name in maps}
        )


def test_every_default_feature_maps_and_a_wide_window_is_the_region():
    values, inside, spacing = generate_random_scan(1, sizes=(4, 6))
    pair = build_image_and_mask(values, inside, spacing)
    options = {"filters": [{"kind": "mean"}]}
    maps = radloom.feature_maps(*pair, options, radius=5)
    regional = {name: value for name, value in radloom.extract(*pair, options).items() if "morph" not in name}
    assert maps.keys() == regional.keys()
    assert_same({name: image.array[1, 2, 1] for name, image in maps.items()}, regional)


def test_the_commands_write_images_with_the_right_geometry(tmp_path, command):
    image, mask = build_ramp()
    paths = tmp_path / "image.nii.gz", tmp_path / "mask.nii.gz"
    for volume, path in zip((image, mask), paths, strict=True):
        radloom.write_image(volume, path)
    assert command("map", *paths, "--feature", "stat_max", "-o", tmp_path).status == 0
    features = radloom.extract(tmp_path / "stat_max.nii.gz", mask, {"families": ["stat"]})
    assert (features["stat_min"], features["stat_max"]) == (333, 555)
    assert command("prepare", *paths, "--settings", "slices", "-o", tmp_path).status == 0
    features = radloom.extract(tmp_path / "prepared_gradient.nii.gz", mask, {"families": ["stat"]})
    assert features["stat_mean"] == pytest.approx(10101**0.5)


def test_shape_cannot_be_mapped():
    with pytest.raises(RadloomError, match="cannot be mapped"):
        radloom.feature_maps(*build_ramp(), features=["morph_volume"])


@pytest.mark.parametrize("bins", [{"bins": 8}, {"width": 0.1, "origin": -5}])
def test_voxels_outside_the_region_do_not_change_the_grey_levels(bins):
    values = np.random.default_rng(0).random((7, 7, 7))
    inside = np.pad(np.ones((5, 5, 5), bool), 1)
    values[0, 0, :2] = 50, -50
    masked, unmasked = (
        radloom.feature_maps(
            *build_image_and_mask(values, inside, (1, 1, 1)), {"discretise": bins}, masked=masked
        )
        for masked in (True, False)
    )
    assert_same(*({name: maps[name].array[3, 3, 3] for name in maps} for maps in (unmasked, masked)))


def test_a_parameter_file_gives_the_window():
    parameters = {"voxelSetting": {"kernelRadius": 2, "maskedKernel": False}}
    actual, expected = (
        radloom.feature_maps(
            *build_ramp(), options, features="original_firstorder_Range", **window
        ).popitem()[1]
        for options, window in ((parameters, {}), ({"setting": {}}, {"radius": 2, "masked": False}))
    )
    np.testing.assert_array_equal(actual.array, expected.array)
    assert np.nanmax(actual.array) == 444
