"""A thumbnail of a region, for visual verification of its mask."""

import numpy as np
from numpy.typing import NDArray

from radloom.core.geometry import pad_box, to_relative_box
from radloom.core.volumes import Image, Mask
from radloom.imaging.grid_mapping import map_mask_to_image, remove_shear

PREVIEW_PIXELS = 192
_MARGIN_FRACTION = 0.25


def extract_largest_slice(image: Image, mask: Mask) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Grey values and mask of the region's largest slice, as a radiologist sees it."""
    image = remove_shear(image.upright())
    inside, box = map_mask_to_image(mask.upright(), image)
    spacing = image.grid.spacing
    axis = image.grid.slice_axis
    margin_mm = max(_MARGIN_FRACTION * (inside.shape * spacing).max(), 15)
    view = list(pad_box(box, np.ceil(margin_mm / spacing).astype(int), image.grid.shape))
    view[axis] = box[axis]
    view_mask = np.zeros(image.array[tuple(view)].shape, bool)
    view_mask[to_relative_box(box, tuple(view))] = inside
    index = int(np.moveaxis(inside, axis, 0).sum(axis=(1, 2)).argmax())
    grey = image.array[tuple(view)].take(index, axis).astype(float)
    view_mask = view_mask.take(index, axis)
    if axis != 0:
        grey, view_mask = grey[::-1], view_mask[::-1]
    is_finite = np.isfinite(grey)
    low, high = np.percentile(grey[is_finite], [1, 99.5]) if is_finite.any() else (0, 1)
    grey = (np.where(is_finite, grey, low).clip(low, high) - low) / (high - low or 1) * 255
    extent = grey.shape * np.delete(spacing, axis)
    pixels = np.maximum(np.rint(extent / extent.max() * PREVIEW_PIXELS), 1).astype(int)
    sample_indices = np.ix_(
        *(((np.arange(n) + 0.5) * size / n).astype(int) for n, size in zip(pixels, grey.shape, strict=True))
    )
    return grey[sample_indices].astype(np.uint8), view_mask[sample_indices]
