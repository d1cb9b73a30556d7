"""Regions derived from a lesion's mask: slabs, peritumoral rings and inner rims."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from radloom.core.geometry import Box, find_bounding_box, pad_box
from radloom.core.volumes import Image, Mask
from radloom.imaging.grid_mapping import map_mask_to_image

# Spacings are stored in single precision, and three voxels of 1 mm must still reach 3 mm.
_WIDTH_TOLERANCE = 1 + 1e-5


def to_image_grid(image: Image, mask: Mask) -> Mask:
    """The mask on the image's own grid, whose slices are the acquired ones."""
    inside, box = map_mask_to_image(mask, image)
    return _replace_mask_voxels(
        replace(mask, array=np.zeros(image.grid.shape, bool), grid=image.grid), inside, box
    )


def extract_slab(mask: Mask, slice_count: int, axis: int) -> Mask:
    """The `slice_count` slices nearest to the largest. Of two equidistant ones, the larger comes first."""
    areas = np.count_nonzero(np.moveaxis(mask.array, axis, 0), axis=(1, 2))
    delineated = np.flatnonzero(areas)
    # A flat-topped lesion has several largest slices, and the middle one is the most representative.
    largest = np.flatnonzero(areas == areas.max())
    centre = largest[(len(largest) - 1) // 2]
    is_selected = np.zeros(len(areas), bool)
    is_selected[delineated[np.lexsort((-areas[delineated], np.abs(delineated - centre)))[:slice_count]]] = (
        True
    )
    return replace(mask, array=mask.array & np.expand_dims(is_selected, tuple({0, 1, 2} - {axis})))


def extract_peritumoral_ring(mask: Mask, width: float) -> Mask:
    """The voxels outside whose centres lie within `width` millimetres of a voxel inside."""
    return _extract_border_band(mask, width, inner=False)


def extract_inner_rim(mask: Mask, width: float) -> Mask:
    """The voxels inside whose centres lie within `width` millimetres of a voxel of the image outside."""
    return _extract_border_band(mask, width, inner=True)


def _extract_border_band(mask: Mask, width: float, inner: bool) -> Mask:
    from scipy.ndimage import distance_transform_edt

    bounding_box = find_bounding_box(mask.array)
    spacing = mask.grid.spacing
    assert bounding_box is not None
    box = pad_box(bounding_box, 1 if inner else np.ceil(width / spacing).astype(int), mask.grid.shape)
    side = mask.array[box] == inner
    if side.all():
        return _replace_mask_voxels(mask, ~side, box)
    return _replace_mask_voxels(
        mask, side & (distance_transform_edt(side, spacing) <= width * _WIDTH_TOLERANCE), box
    )


def _replace_mask_voxels(mask: Mask, inside: NDArray[np.bool_], box: Box) -> Mask:
    array = np.zeros(mask.grid.shape, bool)
    array[box] = inside
    return replace(mask, array=array)
