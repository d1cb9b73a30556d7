"""IBSI's morphological features."""

from collections.abc import Set
from functools import cached_property
from math import nan, pi, sqrt

import numpy as np
from numpy.typing import NDArray

from radloom.core.jit import kernel, summing_kernel
from radloom.features.autocorrelation import compute_autocorrelation_features
from radloom.features.hull import Hull, compute_convex_hull, compute_diameter
from radloom.features.mesh import compute_surface_area_and_volume
from radloom.features.morphology_2d import compute_planar_diameter, find_mesh_corners
from radloom.features.result_arrays import Quantities
from radloom.features.texture.lattice import pad_mask
from radloom.imaging.intensity.discretise import as_reals
from radloom.imaging.region import PLANES, Region


class Shape:
    """The geometry of a mask. The convex hull and the principal variances are computed lazily."""

    def __init__(self, inside: NDArray[np.bool_], spacing: NDArray) -> None:
        self.inside = pad_mask(inside)
        self.spacing = spacing
        self.spans = _find_spans(self.inside)
        self.extent = np.array(inside.shape) * spacing
        moments = np.zeros((4, 4))
        _add_moments(self.spans, moments)
        self.voxel_count = float(moments[3, 3])
        centre = moments[3, :3] / self.voxel_count
        self.centre = centre * spacing
        self.covariance = (
            (moments[:3, :3] / self.voxel_count - centre * centre[:, None]) * spacing * spacing[:, None]
        )

    @cached_property
    def hull(self) -> Hull:
        return compute_convex_hull(self.spans, self.spacing)

    @cached_property
    def variances(self) -> list[float]:
        """Of the voxel centres along the principal axes, largest first."""
        variances = np.linalg.eigvalsh(self.covariance).tolist()[::-1]
        return [variance if variance > 1e-10 * variances[0] else 0.0 for variance in variances]


def compute_morphological_features(region: Region, requested: Set[str], pyradiomics: bool) -> Quantities:
    spacing = region.image.grid.spacing
    shape = Shape(region.morphological, spacing)
    area, volume = compute_surface_area_and_volume(shape.inside, spacing, pyradiomics)
    features = _compute_mesh_features(area, volume) | _compute_axis_features(shape, area, volume, pyradiomics)
    z, y, x = shape.extent.tolist()
    features["vol_approx"] = shape.voxel_count * float(spacing.prod())
    features["vol_dens_aabb"] = volume / (z * y * x)
    features["area_dens_aabb"] = area / (2 * (z * y + y * x + x * z))
    if requested & {"diam", "vol_dens_conv_hull", "area_dens_conv_hull"}:
        features["diam"] = compute_diameter(shape.hull.corners)
        features["vol_dens_conv_hull"] = volume / shape.hull.volume
        features["area_dens_conv_hull"] = area / shape.hull.area
    if planes := [axis for axis, plane in enumerate(PLANES) if f"diam_{plane}" in requested]:
        corners = find_mesh_corners(shape.inside)
        features |= {
            f"diam_{PLANES[axis]}": compute_planar_diameter(corners, axis, spacing) for axis in planes
        }
    if requested & {"com", "integ_int"}:
        features |= _compute_intensity_weighted_features(region, shape, volume)
    if requested & {"moran_i", "geary_c"}:
        features |= compute_autocorrelation_features(region)
    return features


def _compute_mesh_features(area: float, volume: float) -> Quantities:
    sphericity = (36 * pi * volume**2) ** (1 / 3) / area
    return {
        "volume": volume,
        "area_mesh": area,
        "av": area / volume,
        "comp_1": volume / sqrt(pi * area**3),
        "comp_2": sphericity**3,
        "sph_dispr": 1 / sphericity,
        "sphericity": sphericity,
        "asphericity": 1 / sphericity - 1,
    }


def _compute_axis_features(shape: Shape, area: float, volume: float, pyradiomics: bool) -> Quantities:
    # IBSI's reference values rest on the sample covariance; PyRadiomics takes the population's.
    degrees_of_freedom = shape.voxel_count if pyradiomics else shape.voxel_count - 1
    to_sample = shape.voxel_count / degrees_of_freedom if shape.voxel_count > 1 else nan
    a, b, c = (2 * sqrt(variance * to_sample) for variance in shape.variances)
    return {
        "pca_maj_axis": 2 * a,
        "pca_min_axis": 2 * b,
        "pca_least_axis": 2 * c,
        "pca_elongation": b / a,
        "pca_flatness": c / a,
        "vol_dens_aee": volume / (4 / 3 * pi * a * b * c) if c > 0 else nan,
        "area_dens_aee": area / _compute_ellipsoid_area(a, b, c) if c > 0 else nan,
    }


def _compute_ellipsoid_area(a: float, b: float, c: float) -> float:
    """IBSI's series in Legendre polynomials, to the degree 20 that it names, for semi-axes a ≥ b ≥ c."""
    alpha_2, beta_2 = 1 - (b / a) ** 2, 1 - (c / a) ** 2
    # Bonnet's recursion on (αβ)^n P_n((α² + β²) / 2αβ), which never divides by α or β.
    previous_term = 0.0
    term = 1.0
    total = 1.0
    for degree in range(1, 21):
        numerator = (2 * degree - 1) * (alpha_2 + beta_2) / 2 * term - (
            degree - 1
        ) * alpha_2 * beta_2 * previous_term
        previous_term = term
        term = numerator / degree
        total += term / (1 - 4 * degree**2)
    return 4 * pi * a * b * total


def _compute_intensity_weighted_features(region: Region, shape: Shape, volume: float) -> Quantities:
    spans = (
        shape.spans if region.intensity is region.morphological else _find_spans(pad_mask(region.intensity))
    )
    sums = np.zeros(4)
    _add_weighted_positions(spans, as_reals(region.values), sums)
    total = float(sums[3])
    shift = sums[:3] / total * shape.spacing - shape.centre if total else np.array([nan])
    return {"com": sqrt(shift @ shift), "integ_int": total / len(region.values) * volume}


def _find_spans(inside: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The contiguous runs in a padded mask's rows, as (z, y, start, stop)."""
    flat = inside.ravel()
    edges = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    spans = np.empty((len(edges) // 2, 4), np.int64)
    spans[:, 0], spans[:, 1], spans[:, 2] = np.unravel_index(edges[::2], inside.shape)
    spans[:, 3] = spans[:, 2] + edges[1::2] - edges[::2]
    return spans


@kernel
def _add_moments(spans: NDArray, moments: NDArray) -> None:
    """Sum the outer product of (z, y, x, 1) with itself over all voxels."""
    for span in range(len(spans)):
        length = spans[span, 3] - spans[span, 2]
        middle = (float(spans[span, 0]), float(spans[span, 1]), spans[span, 2] + (length - 1) / 2, 1.0)
        for i in range(4):
            for j in range(4):
                moments[i, j] += length * middle[i] * middle[j]
        moments[2, 2] += length * (length * length - 1) / 12


@summing_kernel
def _add_weighted_positions(spans: NDArray, values: NDArray, sums: NDArray) -> None:
    index = np.uint64(0)
    for span in range(len(spans)):
        total = x_moment = 0.0
        for x in range(spans[span, 2], spans[span, 3]):
            total += values[index]
            x_moment += np.float64(values[index]) * np.int32(x)
            index += np.uint64(1)
        sums[0] += total * spans[span, 0]
        sums[1] += total * spans[span, 1]
        sums[2] += x_moment
        sums[3] += total
