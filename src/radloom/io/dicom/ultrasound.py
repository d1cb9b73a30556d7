"""The 2D regions of an ultrasound image, which may show views at different scales."""

import numpy as np
from numpy.typing import NDArray

from radloom.io.dicom.tags import Tags

_REGION_FORMAT_2D = 1
_REGION_UNIT_CM = 3


def get_region_spacing(region: Tags) -> tuple[float, float]:
    """Between rows and between columns, in mm."""
    row_spacing_cm = abs(region.get_number("PhysicalDeltaY") or 0)
    column_spacing_cm = abs(region.get_number("PhysicalDeltaX") or 0)
    return 10 * row_spacing_cm, 10 * column_spacing_cm


def group_regions_by_scale(tags: Tags) -> list[list[Tags]]:
    """The 2D regions of each view, in the header's order. M-mode and spectral regions have a time axis."""
    views: list[list[Tags]] = []
    for region in tags.get("SequenceOfUltrasoundRegions", []):
        spacing = get_region_spacing(region)
        is_2d = region.get_integer("RegionSpatialFormat", _REGION_FORMAT_2D) == _REGION_FORMAT_2D
        is_in_cm = all(
            region.get_integer(f"PhysicalUnits{axis}Direction") == _REGION_UNIT_CM for axis in "XY"
        )
        if not (is_2d and is_in_cm and min(spacing) > 0):
            continue
        for view in views:
            if np.allclose(spacing, get_region_spacing(view[0]), rtol=0.01):
                view.append(region)
                break
        else:
            views.append([region])
    return views


def find_view_pixels(tags: Tags, view_index: int) -> NDArray[np.bool_]:
    """The pixels of one view. Where views overlap, the smaller is an inset that covers the larger."""
    shape = (tags.get_integer("Rows"), tags.get_integer("Columns"))
    masks = []
    for view in group_regions_by_scale(tags):
        mask = np.zeros(shape, bool)
        for region in view:
            rows = slice(
                region.get_integer("RegionLocationMinY0"),
                region.get_integer("RegionLocationMaxY1", shape[0]) + 1,
            )
            columns = slice(
                region.get_integer("RegionLocationMinX0"),
                region.get_integer("RegionLocationMaxX1", shape[1]) + 1,
            )
            mask[rows, columns] = True
        masks.append(mask)
    is_in_view = masks[view_index]
    for mask in masks:
        if mask.sum() < masks[view_index].sum():
            is_in_view = is_in_view & ~mask
    return is_in_view
