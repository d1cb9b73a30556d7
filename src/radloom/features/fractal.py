"""Fractal dimension, lacunarity and Minkowski functionals. Voxels count as closed cuboids."""

from itertools import product
from math import nan

import numpy as np
from numpy.typing import NDArray

from radloom.features.result_arrays import Quantities
from radloom.features.texture.lattice import pad_mask
from radloom.imaging.region import Region

LACUNARITY_SIDES = (2, 4, 8)
_THRESHOLD_PERCENTILES = (25, 50, 75)
_MIN_SCALES = 3


def compute_fractal_features(region: Region) -> Quantities:
    inside = region.morphological
    spacing = region.image.grid.spacing
    # Boxes are cubes in the patient, whose smallest side is the coarsest spacing.
    unit = spacing.max() / spacing
    dimension, fit = compute_box_dimension(inside, unit)
    features: Quantities = {
        "dim": dimension,
        "dim_fit": fit,
        "surface_dim": compute_box_dimension(_find_surface_voxels(inside), unit)[0],
    }
    return features | {
        f"lacunarity_{side}": compute_lacunarity(inside, np.rint(side * unit).astype(int))
        for side in LACUNARITY_SIDES
    }


def _find_surface_voxels(inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
    padded = pad_mask(inside)
    interior = inside.copy()
    for axis, start in product(range(3), (0, 2)):
        interior &= padded[
            tuple(
                slice(start, start + size) if i == axis else slice(1, -1)
                for i, size in enumerate(inside.shape)
            )
        ]
    return inside & ~interior


def compute_box_dimension(inside: NDArray[np.bool_], unit: NDArray, base: int = 2) -> tuple[float, float]:
    """The box-counting dimension and its R², over sides 1, 2, 4, ... up to half the longest extent.

    `unit` is the smallest box in voxels. Each count is the least with the boxes laid from any corner.
    """
    scale_count = int(np.log((inside.shape / unit).max() / base) / np.log(base) + 1e-9) + 1
    if scale_count < _MIN_SCALES:
        return nan, nan
    counts = np.full(scale_count, np.inf)
    for signs in product((1, -1), repeat=3):
        boxes = inside[tuple(slice(None, None, sign) for sign in signs)]
        side = unit
        for scale in range(scale_count):
            for axis, size in enumerate(boxes.shape):
                if side[axis] > 1 + 1e-6:
                    box_indices = ((np.arange(size) + 0.5) / side[axis]).astype(int)
                    boxes = np.logical_or.reduceat(
                        boxes, np.flatnonzero(np.diff(box_indices, prepend=-1)), axis
                    )
            counts[scale] = min(counts[scale], np.count_nonzero(boxes))
            side = np.full(3, base)
    x = -np.log(base) * np.arange(scale_count)
    y = np.log(counts)
    return float(np.polyfit(x, y, 1)[0]), float(np.corrcoef(x, y)[0, 1] ** 2) if np.ptp(y) else nan


def compute_lacunarity(inside: NDArray[np.bool_], window: NDArray) -> float:
    """E[M²] / E[M]², with M the mass of each window that fits in the bounding box."""
    if (window > inside.shape).any():
        return nan
    mass: NDArray = inside
    for axis, side in enumerate(window):
        running = np.moveaxis(mass, axis, 0).cumsum(axis=0, dtype=np.int32)
        sums = running[side - 1 :].copy()
        sums[1:] -= running[:-side]
        mass = np.moveaxis(sums, 0, axis)
    return float(np.square(mass, dtype=float).mean() / mass.mean() ** 2)


def compute_minkowski_functionals(inside: NDArray[np.bool_], spacing: NDArray) -> dict[str, float]:
    """Volume, surface, mean breadth and Euler's number, from counts of cuboids, faces, edges, corners."""
    # Widening the mask along an axis gives the cells that have no extent along it.
    cells: dict[tuple[int, ...], NDArray] = {(): pad_mask(inside)}
    for axis in range(3):
        for collapsed_axes, present in list(cells.items()):
            along = np.moveaxis(present, axis, 0)
            cells[(*collapsed_axes, axis)] = np.moveaxis(along[1:] | along[:-1], 0, axis)
    measures = np.zeros(4)
    for collapsed_axes, present in cells.items():
        # An open cell adds the product of (length t − 1) over its sides; the powers of t sort the measures.
        polynomial = np.ones(1)
        for length in np.delete(spacing, collapsed_axes):
            polynomial = np.convolve(polynomial, (-1, length))
        measures[: len(polynomial)] += np.count_nonzero(present) * polynomial
    euler, breadth, surface, volume = measures.tolist()
    return {"volume": volume, "surface": 2 * surface, "breadth": breadth / 2, "euler": euler}


def compute_threshold_functionals(region: Region) -> Quantities:
    """The functionals of the voxels at or above each quartile of the region's values."""
    features: Quantities = {}
    values = region.image.array[region.box]
    for percentile, threshold in zip(
        _THRESHOLD_PERCENTILES, np.percentile(region.values, _THRESHOLD_PERCENTILES), strict=True
    ):
        measures = compute_minkowski_functionals(
            region.intensity & (values >= threshold), region.image.grid.spacing
        )
        features |= {f"{name}_p{percentile}": value for name, value in measures.items()}
    return features
