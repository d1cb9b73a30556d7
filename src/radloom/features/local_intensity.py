"""Local intensity: the mean of a 1 cm³ sphere, at the brightest voxel and at its highest."""

import numpy as np
from numpy.typing import NDArray

from radloom.core.geometry import pad_box, to_relative_box
from radloom.core.jit import kernel
from radloom.features.result_arrays import Quantities, to_part_quantities
from radloom.imaging.region import Region

PEAK_RADIUS_MM = 10 * (3 / (4 * np.pi)) ** (1 / 3)


def compute_peak_features(values: NDArray, means: NDArray, bounds: NDArray) -> Quantities:
    """From each voxel's value and the mean of its sphere, in parts."""
    brightest = values == np.maximum.reduceat(values, bounds[:-1]).repeat(np.diff(bounds))
    at_brightest = np.maximum.reduceat(np.where(brightest, means, -np.inf), bounds[:-1])
    return to_part_quantities(
        {"peak_loc": at_brightest, "peak_glob": np.maximum.reduceat(means, bounds[:-1])}
    )


def compute_sphere_means(region: Region) -> NDArray[np.float64]:
    """For the region's box. The sphere takes in voxels outside the region, but only those with a value."""
    spacing = region.image.grid.spacing
    radius = (PEAK_RADIUS_MM / spacing).astype(int)
    z, y = np.mgrid[-radius[0] : radius[0] + 1, -radius[1] : radius[1] + 1]
    squared_half_widths = PEAK_RADIUS_MM**2 - (z * spacing[0]) ** 2 - (y * spacing[1]) ** 2
    half_widths = (np.sqrt(squared_half_widths[squared_half_widths >= 0]) / spacing[2]).astype(int)
    rows = np.column_stack(
        [
            z[squared_half_widths >= 0] + radius[0],
            y[squared_half_widths >= 0] + radius[1],
            radius[2] - half_widths,
            radius[2] + half_widths + 1,
        ]
    ).astype(np.uint64)

    # One more column on the left makes each row's running sum start at zero.
    frame = tuple(
        slice(side.start - margin - (axis == 2), side.stop + margin)
        for axis, (side, margin) in enumerate(zip(region.box, radius, strict=True))
    )
    available = pad_box(region.box, radius, region.image.grid.shape)

    def sum_spheres(values: NDArray) -> NDArray:
        prefix_sums = np.zeros([side.stop - side.start for side in frame])
        prefix_sums[to_relative_box(available, frame)] = values
        sums = np.zeros(region.intensity.shape)
        _add_rows(prefix_sums, rows, sums)
        return sums

    values = region.image.array[available]
    is_finite = np.isfinite(values)
    if is_finite.all() and values.shape == tuple(region.intensity.shape + 2 * radius):
        return sum_spheres(values) / (2 * half_widths + 1).sum()
    return sum_spheres(np.where(is_finite, values, 0)) / np.maximum(sum_spheres(is_finite), 1)


@kernel
def _add_rows(prefix_sums: NDArray, rows: NDArray, sums: NDArray) -> None:
    for z in range(prefix_sums.shape[0]):
        for y in range(prefix_sums.shape[1]):
            total = 0.0
            for x in range(prefix_sums.shape[2]):
                total = prefix_sums[z, y, x] = total + prefix_sums[z, y, x]
    for z in range(np.uint64(sums.shape[0])):
        for y in range(np.uint64(sums.shape[1])):
            for row in range(len(rows)):
                up = z + rows[row, 0]
                down = y + rows[row, 1]
                left = rows[row, 2]
                right = rows[row, 3]
                for x in range(np.uint64(sums.shape[2])):
                    sums[z, y, x] += prefix_sums[up, down, x + right] - prefix_sums[up, down, x + left]
