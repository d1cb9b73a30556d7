import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scans import assert_same, build_image_and_mask, extract_without_warnings, generate_random_scan, seeds

from radloom.features.catalogue import AGGREGATIONS

TEXTURE = ["cm", "rlm", "szm", "dzm", "ngt", "ngl"]


def discretise_fixed_bin_number(values, inside, bins):
    low, high = values[inside].min(), values[inside].max()
    return np.where(inside, np.minimum(np.floor(bins * (values - low) / (high - low)) + 1, bins), 0).astype(
        int
    )


@given(seeds, st.sampled_from([2, 3, 7, 40]))
@settings(max_examples=15)
def test_every_feature_under_every_aggregation(seed, bins):
    values, outline, spacing = generate_random_scan(seed)
    config = {"discretise": {"bins": bins}, "resegment": {"range": [75, None]}, "aggregations": AGGREGATIONS}
    features = extract_without_warnings(*build_image_and_mask(values, outline, spacing), config)
    inside = outline & (values >= 75)
    levels = discretise_fixed_bin_number(values, inside, bins)
    expected = (
        oracle.compute_morphology(values, outline, inside, spacing)
        | oracle.compute_peaks(values, inside, spacing)
        | oracle.compute_statistics(values[inside])
        | oracle.compute_histogram(levels[inside], bins)
        | oracle.compute_volume_histogram(
            discretise_fixed_bin_number(values, inside, 1000)[inside], np.arange(1, 1001)
        )
        | oracle.compute_texture(levels, outline)
    )
    assert features.keys() == expected.keys()
    assert_same(features, expected)


@given(seeds, st.integers(1, 3), st.integers(0, 2))
@settings(max_examples=8)
def test_bins_of_fixed_width_distances_and_coarseness(seed, distance, coarseness):
    values, inside, spacing = generate_random_scan(seed, sizes=(5, 7))
    options = {"distance": distance, "coarseness": coarseness}
    config = {"discretise": {"width": 15, "origin": -30}, "texture": options, "aggregations": AGGREGATIONS}
    features = extract_without_warnings(
        *build_image_and_mask(values, inside, spacing), config | {"families": TEXTURE}
    )
    assert_same(
        features,
        oracle.compute_texture(np.where(inside, (values + 30) // 15 + 1, 0).astype(int), inside, **options),
    )


@given(seeds)
def test_volume_histogram_on_the_scale_of_the_image(seed):
    values, inside, _ = generate_random_scan(seed)
    values = np.rint(values)
    config = {"families": ["ivh"], "resegment": {"range": [0, 200]}}
    features = extract_without_warnings(*build_image_and_mask(values, inside), config | {"ivh": "integers"})
    assert_same(features, oracle.compute_volume_histogram(values[inside], np.arange(201)))
    features = extract_without_warnings(*build_image_and_mask(values, inside), config | {"ivh": {"width": 4}})
    assert_same(features, oracle.compute_volume_histogram(values[inside] // 4 * 4 + 2, np.arange(2, 200, 4)))


@pytest.mark.parametrize("bins", [2, 5])
def test_long_runs_and_winding_zones(bins):
    values, inside, spacing = generate_random_scan(3, sizes=(13, 16))
    features = extract_without_warnings(
        *build_image_and_mask(values, inside, spacing), {"discretise": {"bins": bins}}
    )
    expected = oracle.compute_texture(discretise_fixed_bin_number(values, inside, bins), inside)
    assert_same(features, {name: value for name, value in expected.items() if "_3D" in name})


@given(seeds)
@settings(max_examples=10)
def test_shape_of_smooth_and_scattered_regions(seed):
    values, _, spacing = generate_random_scan(seed, sizes=(10, 18))
    inside = values > 118
    features = extract_without_warnings(
        *build_image_and_mask(values, inside, spacing), {"families": ["morph"]}
    )
    assert_same(features, oracle.compute_morphology(values, inside, inside, spacing))
