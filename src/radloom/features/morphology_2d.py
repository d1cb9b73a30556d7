"""The outline of a region's largest slice, and the diameters of a region within planes."""

from math import nan, pi, sqrt

import numpy as np
from numpy.typing import NDArray

from radloom.features.hull import compute_diameter, find_plane_corners
from radloom.features.result_arrays import Quantities
from radloom.features.texture.lattice import pad_mask
from radloom.imaging.region import Region


def find_mesh_corners(inside: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The points midway between a voxel of a padded mask and one outside it, in half voxels."""
    flat = inside.ravel()
    corners = []
    for axis, stride in enumerate(inside.strides):
        indices = np.flatnonzero(flat[stride:] != flat[:-stride])
        corners.append(2 * np.column_stack(np.unravel_index(indices, inside.shape)) + (np.arange(3) == axis))
    return np.concatenate(corners)


def compute_planar_diameter(corners: NDArray[np.int64], axis: int, spacing: NDArray) -> float:
    """The largest distance between two mesh corners in one plane across `axis`."""
    outlines = find_plane_corners(corners, axis)
    planes = np.flatnonzero(np.diff(outlines[:, axis], prepend=-1, append=-1))
    return compute_diameter(outlines * (spacing / 2), planes)


def compute_slice_features(region: Region, sample_covariance: bool) -> Quantities:
    """2D shape, from the marching-squares outline. Pixels that touch only at a corner are apart."""
    slices = np.moveaxis(region.morphological, region.slice_axis, 0)
    largest = slices[slices.sum(axis=(1, 2)).argmax()]
    height, width = np.delete(region.image.grid.spacing, region.slice_axis).tolist()
    pixels = pad_mask(largest).view(np.uint8)
    cases = pixels[:-1, :-1] + 2 * pixels[:-1, 1:] + 4 * pixels[1:, :-1] + 8 * pixels[1:, 1:]
    count = np.bincount(cases.ravel(), minlength=16).tolist()
    convex_corners = sum(count[case] for case in (1, 2, 4, 8)) + 2 * (count[6] + count[9])
    concave_corners = sum(count[case] for case in (7, 11, 13, 14))
    horizontal, vertical = count[3] + count[12], count[5] + count[10]
    area = (
        (convex_corners / 8 + (horizontal + vertical) / 2 + concave_corners * 7 / 8 + count[15])
        * height
        * width
    )
    perimeter = (
        (convex_corners + concave_corners) * sqrt(height**2 + width**2) / 2
        + horizontal * width
        + vertical * height
    )

    centres = np.argwhere(largest) * (height, width)
    minor = major = nan
    if len(centres) > 1:
        variances = np.linalg.eigvalsh(np.cov(centres.T, bias=not sample_covariance))
        minor, major = (4 * np.sqrt(np.where(variances > 1e-10 * variances[1], variances, 0))).tolist()
    circularity = 2 * sqrt(pi * area) / perimeter
    corners = find_mesh_corners(pad_mask(largest[None]))
    return {
        "area": area,
        "area_approx": len(centres) * height * width,
        "perimeter": perimeter,
        "pa": perimeter / area,
        "circularity": circularity,
        "dispr": 1 / circularity,
        "compactness": circularity**2,
        "diam": compute_planar_diameter(corners[corners[:, 0] == 2], 0, np.array([1, height, width])),
        "maj_axis": major,
        "min_axis": minor,
        "elongation": minor / major,
    }
