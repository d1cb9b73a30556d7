"""Features beyond IBSI's."""

from itertools import product

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from scans import assert_same, build_image_and_mask, extract_without_warnings, generate_random_scan, seeds
from scipy.spatial.distance import pdist
from skimage import measure

from radloom.features.fractal import compute_box_dimension


def extract_shape_family(inside, family, spacing=(1, 1, 1)):
    return extract_without_warnings(
        *build_image_and_mask(inside * 1.0, inside, spacing), {"families": [family]}
    )


@given(seeds)
def test_outline_of_the_largest_slice(seed):
    _, inside, spacing = generate_random_scan(seed)
    largest = inside[inside.sum(axis=(1, 2)).argmax()]
    outlines = [points * spacing[1:] for points in measure.find_contours(np.pad(largest, 1), 0.5)]
    area = abs(sum(p[:-1, 0] @ p[1:, 1] - p[1:, 0] @ p[:-1, 1] for p in outlines)) / 2
    perimeter = sum(np.linalg.norm(np.diff(points, axis=0), axis=1).sum() for points in outlines)
    expected = {
        "shape2d_area": area,
        "shape2d_perimeter": perimeter,
        "shape2d_compactness": 4 * np.pi * area / perimeter**2,
        "shape2d_diam": pdist(np.concatenate(outlines)).max(),
        "shape2d_maj_axis": 4 * np.linalg.eigvalsh(np.cov((np.argwhere(largest) * spacing[1:]).T))[1] ** 0.5,
    }
    assert_same(extract_shape_family(inside, "shape2d", spacing), expected)


def test_minkowski_functionals_of_a_cuboid():
    features = extract_shape_family(np.ones((2, 3, 4), bool), "mink", (3, 1, 0.5))
    assert_same(features, {"mink_volume": 36, "mink_surface": 72, "mink_breadth": 5.5, "mink_euler": 1})


@given(seeds)
def test_euler_numbers_equal_scikit_image(seed):
    values, inside, spacing = generate_random_scan(seed)
    features = extract_without_warnings(
        *build_image_and_mask(values, inside, spacing), {"families": ["mink", "minkt"]}
    )
    assert features["mink_euler"] == measure.euler_number(inside, 3)
    assert features["minkt_euler_p50"] == measure.euler_number(
        inside & (values >= np.median(values[inside])), 3
    )


def test_dimension_of_known_sets():
    cube = np.ones((32, 32, 32), bool)
    for inside, dimension in ((cube, 3), (cube[:1], 2), (cube[:1, :1], 1)):
        assert extract_shape_family(inside, "frac")["frac_dim"] == pytest.approx(dimension)
    assert extract_shape_family(cube[:16], "frac", (2, 1, 1))["frac_dim"] == pytest.approx(3)
    z, y, x = np.indices(cube.shape)
    tetrahedron = (z ^ y ^ x) == 0
    assert extract_shape_family(tetrahedron, "frac")["frac_dim"] == pytest.approx(2)
    seed = (np.indices((3, 3, 3)) == 1).sum(axis=0) < 2
    sponge = np.kron(np.kron(seed, seed), np.kron(seed, seed))
    assert compute_box_dimension(sponge, np.ones(3), base=3)[0] == pytest.approx(np.log(20) / np.log(3))


def test_lacunarity_by_gliding_a_box():
    inside = np.random.default_rng(0).random((7, 8, 9)) < 0.4
    masses = np.array([inside[z : z + 4, y : y + 4, x : x + 4].sum() for z, y, x in np.ndindex(4, 5, 6)])
    assert extract_shape_family(inside, "frac")["frac_lacunarity_4"] == pytest.approx(
        (masses**2).mean() / masses.mean() ** 2
    )


@given(seeds)
@settings(max_examples=10)
def test_maximal_correlation_is_haralicks(seed):
    values, inside, _ = generate_random_scan(seed)
    levels = np.where(inside, values // 15 + 1, 0).astype(int)
    config = {"discretise": {"width": 15, "origin": 0}, "families": [], "features": ["cm_mcc_3D_comb"]}
    p = sum(oracle.build_glcm(levels, levels.max(), step) for step in oracle.list_directions(3))
    p = p[p.any(axis=0)][:, p.any(axis=0)]
    margin = p.sum(axis=0)
    q = np.zeros(p.shape)
    for i, j, k in product(range(len(p)), repeat=3):
        q[i, j] += p[i, k] * p[j, k] / (margin[i] * margin[k])
    expected = np.sort(np.linalg.eigvals(q).real)[-2] ** 0.5
    assert extract_without_warnings(*build_image_and_mask(values, inside), config)[
        "cm_mcc_3D_comb"
    ] == pytest.approx(expected)
