"""Optimised code paths, against direct implementations."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from scans import build_image_and_mask, extract_without_warnings, seeds
from scipy.spatial.distance import pdist, squareform

from radloom.features import autocorrelation
from radloom.features.texture.eigenvalues import compute_second_eigenvalue_magnitudes


@pytest.mark.parametrize("pairs_per_cell", [0, np.inf])
@pytest.mark.parametrize("shape", [(1, 1, 9), (1, 2, 7), (5, 1, 4), (2, 2, 2), (7, 9, 8), (6, 11, 31)])
def test_autocorrelation_by_pairs_and_by_spectra(monkeypatch, shape, pairs_per_cell):
    monkeypatch.setattr(autocorrelation, "_PAIRS_PER_CELL_BREAK_EVEN", pairs_per_cell)
    random = np.random.default_rng(0)
    spacing = np.array([2.5, 0.7, 1.1])
    values = random.normal(size=shape).cumsum(axis=2)
    inside = random.random(shape) < 0.7
    image, mask = build_image_and_mask(values, inside, spacing)
    features = extract_without_warnings(
        image, mask, {"families": [], "features": ["morph_moran_i", "morph_geary_c"]}
    )
    weights = squareform(1 / pdist(np.argwhere(inside) * image.grid.spacing))
    deviations = values[inside] - values[inside].mean()
    scale = weights.sum() * (deviations @ deviations)
    assert features["morph_moran_i"] == pytest.approx(
        len(deviations) * (deviations @ weights @ deviations) / scale, abs=1e-12
    )
    squared_differences = (weights * np.subtract.outer(deviations, deviations) ** 2).sum()
    assert features["morph_geary_c"] == pytest.approx(
        (len(deviations) - 1) * squared_differences / (2 * scale), abs=1e-12
    )


@pytest.mark.parametrize("size", [2, 3, 5, 12, 64, 65])
def test_second_magnitudes_are_the_second_singular_values(size):
    random = np.random.default_rng(size)
    counts = random.poisson(random.choice([0.1, 0.5, 20], (200, 1, 1)), (200, size, size))
    # Of rank one, with repeated eigenvalues, a ring, and empty.
    counts[:4] = [
        np.ones((size, size)),
        1 - np.eye(size),
        np.roll(np.eye(size), 1, 0),
        np.zeros((size, size)),
    ]
    counts = counts + counts.transpose(0, 2, 1)
    roots = np.sqrt(counts.sum(axis=1).clip(1))
    scaled = counts / roots[:, None] / roots[..., None]
    magnitudes = compute_second_eigenvalue_magnitudes(np.tril(scaled).transpose(1, 2, 0).copy())
    np.testing.assert_allclose(magnitudes, np.linalg.svd(scaled, compute_uv=False)[:, 1], atol=1e-13, rtol=0)


@given(seeds)
@settings(max_examples=5)
def test_the_distance_between_two_lesions_changes_no_texture(seed):
    """Kernels skip a wide gap, and do not clear what they skip."""
    random = np.random.default_rng(seed)
    values = random.integers(1, 4, (2, 3, 4, 5))
    inside = random.random((2, 3, 4, 5)) < 0.8
    config = {"families": ["cm", "rlm", "szm", "dzm", "ngt", "ngl"], "discretise": {"width": 1, "origin": 1}}

    def extract_with_separation(width):
        background = np.zeros((3, 4, width), int)
        image, mask = (np.concatenate([pair[0], background, pair[1]], axis=2) for pair in (values, inside))
        return extract_without_warnings(*build_image_and_mask(image, mask.astype(bool)), config)

    assert extract_with_separation(5000) == pytest.approx(extract_with_separation(1), nan_ok=True)


@given(seeds)
@settings(max_examples=5)
def test_pairs_counted_without_runs(seed):
    levels = np.random.default_rng(seed).integers(0, 6, (4, 5, 6))
    config = {"discretise": {"width": 1, "origin": 1}, "aggregations": ["2D_avg", "3D_avg", "3D_comb"]}
    without_runs, with_runs = (
        extract_without_warnings(*build_image_and_mask(levels, levels > 0), config | {"families": families})
        for families in (["cm"], ["cm", "rlm"])
    )
    assert without_runs == pytest.approx({name: with_runs[name] for name in without_runs})
    counts = sum(oracle.build_glcm(levels, 5, step) for step in oracle.list_directions(3))
    assert without_runs["cm_joint_max_3D_comb"] == pytest.approx(counts.max() / counts.sum())
