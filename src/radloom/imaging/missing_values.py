"""Voxels without a value (NaN or infinite), which must not spread through interpolation or filters."""

import numpy as np
from numpy.typing import NDArray


def fill_missing_voxels(array: NDArray) -> tuple[NDArray, NDArray[np.bool_] | None]:
    """Replace each missing voxel by the nearest finite one. Also return the mask of those, or `None`."""
    if array.dtype.kind != "f" or (is_finite := np.isfinite(array)).all() or not is_finite.any():
        return array, None
    from scipy.ndimage import distance_transform_edt

    # DICOM padding is the same in every slice, so one 2D transform serves them all.
    if array.ndim == 3 and (is_finite == is_finite[:1]).all():
        rows, columns = distance_transform_edt(~is_finite[0], return_distances=False, return_indices=True)
        return array[:, rows, columns], ~is_finite
    nearest = distance_transform_edt(~is_finite, return_distances=False, return_indices=True)
    return array[tuple(nearest)], ~is_finite
