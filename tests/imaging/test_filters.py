from dataclasses import replace

import numpy as np
import pytest
import pywt
from hypothesis import given, settings
from hypothesis import strategies as st
from scans import (
    assert_same,
    build_image_and_mask,
    extract_without_warnings,
    generate_random_scan,
    orientations,
    seeds,
)
from scipy import ndimage, stats
from skimage.feature import local_binary_pattern

import radloom
from radloom import RadloomError
from radloom.imaging.filters.lbp import _build_icosphere

BORDERS = {"mirror": "reflect", "nearest": "nearest", "periodic": "wrap", "zero": "constant"}
FINITE_SUPPORT_FILTERS = [
    {"kind": "mean", "size": 5},
    {"kind": "log", "sigma": 1.5},
    {"kind": "log", "sigma": 1, "in_plane": True, "name": "flat"},
    {"kind": "laws", "kernel": "E5L3S5", "pooling": "max", "energy": 1},
    {"kind": "gabor", "sigma": 1, "wavelength": 2, "theta": 30},
    {"kind": "wavelet", "wavelet": "db2", "bands": ["HLL", "LHH"]},
    {"kind": "wavelet", "wavelet": "haar", "level": 2, "bands": ["HLH"], "pooling": "mean"},
    {"kind": "gradient"},
]
OTHER_FILTERS = [
    {"kind": "simoncelli"},
    {"kind": "riesz", "order": [1, 0, 1]},
    {"kind": "lbp_2d"},
    {"kind": "lbp_3d"},
    *({"kind": kind} for kind in ("square", "squareroot", "logarithm", "exponential")),
]


def compute_full_responses(values, filters, spacing=(1, 1, 1)):
    images = radloom.prepared_images(
        *build_image_and_mask(values, np.ones(values.shape), spacing), {"filters": filters}
    )
    return {name: image.array for name, image in images.items()}


@given(seeds, st.sampled_from(list(BORDERS)))
@settings(max_examples=8)
def test_the_box_gives_the_values_of_the_whole_image(seed, boundary):
    values, _, spacing = generate_random_scan(seed, sizes=(14, 24))
    inside = np.zeros(values.shape, bool)
    inside[tuple(slice(start, start + 3) for start in np.random.default_rng(seed).integers(0, 12, 3))] = True
    filters = [
        image_filter | {"boundary": boundary} for image_filter in FINITE_SUPPORT_FILTERS
    ] + OTHER_FILTERS[:4]
    features = extract_without_warnings(
        *build_image_and_mask(values, inside, spacing), {"filters": filters, "families": ["stat"]}
    )
    whole = compute_full_responses(values, filters, spacing)
    names = {column.partition("__")[0] for column in features if "__" in column}
    assert len(names) == 15
    assert_same(features, {f"{name}__stat_mean": whole[name][inside].mean() for name in names})
    assert_same(features, {f"{name}__stat_max": whole[name][inside].max() for name in names})


@given(seeds, orientations, orientations, st.booleans())
@settings(max_examples=10)
def test_storage_order_does_not_matter(seed, image_orientation, mask_orientation, resampled):
    values, inside, spacing = generate_random_scan(seed, sizes=(6, 9))
    image, mask = build_image_and_mask(values, inside, np.roll(spacing, seed % 3))
    config = {
        "filters": FINITE_SUPPORT_FILTERS + OTHER_FILTERS,
        "families": ["morph", "loc", "stat", "cm", "szm", "shape2d", "frac", "mink", "minkt"],
        "aggregations": ["2D_avg", "3D_comb"],
        "resample": {"spacing": 1.5} if resampled else None,
    }
    features = extract_without_warnings(
        image.reoriented(image_orientation), mask.reoriented(mask_orientation), config
    )
    assert_same(features, extract_without_warnings(image, mask, config))


@pytest.mark.parametrize("boundary", BORDERS)
def test_mean_laws_and_wavelets_equal_scipy(boundary):
    values = generate_random_scan(1)[0]
    filters = [{"kind": "mean"}, {"kind": "laws", "kernel": "E3L3S3"}, {"kind": "wavelet"}]
    responses = compute_full_responses(
        values, [image_filter | {"boundary": boundary} for image_filter in filters]
    )
    low, high = ([*taps, 0] for taps in pywt.Wavelet("coif1").filter_bank[:2])
    kernels = {
        "mean-3": np.ones((3, 3, 3)) / 27,
        "laws-E3L3S3": np.einsum("x,y,z->zyx", [-1, 0, 1], [1, 2, 1], [-1, 2, -1]) / 72**0.5,
        "wavelet-HLL": np.einsum("x,y,z->zyx", high, low, low),
    }
    for name, kernel in kernels.items():
        np.testing.assert_allclose(
            responses[name], ndimage.convolve(values, kernel, mode=BORDERS[boundary]), atol=1e-9
        )


def test_gradient_is_per_millimetre():
    z, y, x = np.indices((6, 6, 6))
    responses = compute_full_responses(2.0 * z * 3 + 3 * y * 0.5 + 6 * x, [{"kind": "gradient"}], (3, 0.5, 1))
    np.testing.assert_allclose(responses["gradient"][1:-1, 1:-1, 1:-1], 7)


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
@pytest.mark.parametrize("method", ["uniform", "default", "ror"])
def test_patterns_in_a_plane_equal_scikit_image(method):
    values = generate_random_scan(2, sizes=(10, 14))[0]
    responses = compute_full_responses(
        values, [{"kind": "lbp_2d", "method": method, "radius": 2, "samples": 10}]
    )
    expected = np.array([local_binary_pattern(plane, 10, 2, method) for plane in values])
    np.testing.assert_array_equal(responses["lbp-2D"][:, 2:-2, 2:-2], expected[:, 2:-2, 2:-2])


def test_patterns_on_a_sphere_equal_plain_interpolation():
    values = generate_random_scan(4, sizes=(6, 9))[0]
    responses = compute_full_responses(values, [{"kind": "lbp_3d"}])
    points = _build_icosphere(1)
    samples = ndimage.map_coordinates(values, (points + np.array([3, 2, 3])).T, mode="mirror")
    brighter = samples >= values[3, 2, 3]
    # By the addition theorem, level n rebuilds a pattern through (2n + 1) / 4π times Legendre's polynomial.
    assert responses["lbp-3D-m1"][3, 2, 3] == pytest.approx(brighter.sum() * 42**0.5 / (4 * np.pi))
    assert responses["lbp-3D-m2"][3, 2, 3] == pytest.approx(
        np.linalg.norm(points @ points.T @ brighter) * 0.75 / np.pi
    )
    assert responses["lbp-3D-k"][3, 2, 3] == pytest.approx(stats.kurtosis(samples))


def test_point_filters_ignore_distant_voxels():
    values = np.full((8, 8, 8), 25.0)
    inside = np.zeros((8, 8, 8), bool)
    inside[1:3, 1:3, 1:3] = True
    values[1, 1, 1] = 100
    values[-1, -1, -1] = 3000
    config = {"filters": OTHER_FILTERS[4:], "families": [], "features": ["stat_min", "stat_max"]}
    features = extract_without_warnings(*build_image_and_mask(values, inside), config)
    lowest = {
        "square": 6.25,
        "squareroot": 50,
        "logarithm": 100 * np.log(26) / np.log(101),
        "exponential": 10**0.5,
    }
    assert_same(features, {f"{name}__stat_min": value for name, value in lowest.items()})
    assert_same(features, {f"{name}__stat_max": 100 for name in lowest})


def test_a_filter_that_is_not_defined_keeps_its_columns():
    values = generate_random_scan(5)[0][:3]
    features = extract_without_warnings(
        *build_image_and_mask(values, values > 0), {"filters": [{"kind": "recursive_log", "sigma": 1}]}
    )
    assert np.isnan(features["log-sigma-1-0-mm-3D__stat_mean"])
    assert "too thin" in features.undefined["log-sigma-1-0-mm-3D__stat_mean"]


def test_normalising_ignores_empty_surroundings():
    values, inside, _ = generate_random_scan(6)
    config = {"normalise": {}, "families": ["stat"]}
    features = extract_without_warnings(*build_image_and_mask(np.pad(values, 4), np.pad(inside, 4)), config)
    assert features["stat_mean"] == pytest.approx(stats.zscore(values, None, ddof=1)[inside].mean())


def test_nan_outside_the_region_does_not_spoil_a_response():
    image, mask = build_image_and_mask(np.full((9, 9, 9), 5.0), np.pad(np.ones((3, 3, 3)), 3))
    image = replace(image, array=np.where(mask.array, image.array, np.nan))
    assert extract_without_warnings(image, mask, {"filters": [{"kind": "mean"}]})[
        "mean-3__stat_mean"
    ] == pytest.approx(5)


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([{"kind": "wavlet"}], "wavelet"),
        ([{"kind": "wavelet", "wavelet": "coif"}], "Did you mean 'coif"),
        ([{"kind": "wavelet"}, {"kind": "wavelet", "wavelet": "haar"}], "two filters"),
        ([{"kind": "log", "sigam": 2}], "Did you mean 'sigma'"),
        ([{"kind": "laws", "kernel": "L5E5"}], "in_plane"),
    ],
)
def test_invalid_filters_are_reported(filters, message):
    with pytest.raises(RadloomError, match=message):
        radloom.load_settings({"filters": filters})


def test_a_laplacian_finer_than_the_slices_works_in_the_plane():
    values = np.random.default_rng(0).random((3, 9, 9))
    inside = np.ones((3, 9, 9), bool)
    pair = build_image_and_mask(values, inside, (5, 0.8, 0.8))
    responses, expected = (
        radloom.prepared_images(*pair, {"filters": [{"kind": "log", "sigma": 0.5, "in_plane": in_plane}]})
        for in_plane in (False, True)
    )
    np.testing.assert_allclose(responses.popitem()[1].array, expected.popitem()[1].array, atol=1e-12)
