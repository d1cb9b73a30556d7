"""Resampling as PyRadiomics does: on the mask's grid from its corner, cropped, in the image's own type.

It truncates integers, so the last bit of an interpolated value matters. Only ITK itself gives those bits.
"""

from dataclasses import replace

import numpy as np

from radloom.core.geometry import check_voxel_count, find_bounding_box
from radloom.core.volumes import Image, Mask
from radloom.imaging.missing_values import fill_missing_voxels
from radloom.imaging.resample import Resample
from radloom.io.images.files import read_image, to_itk

_INTERPOLATORS = {"nearest": "sitkNearestNeighbor", "linear": "sitkLinear", "cubic": "sitkBSpline"}


def resample_from_corner(image: Image, mask: Mask, settings: Resample, pad: int) -> tuple[Image, Mask] | None:
    """Both on the new grid, with `pad` voxels around the region; `None` if the spacing would not change."""
    import SimpleITK as sitk

    box = find_bounding_box(mask.array)
    assert box is not None
    old_spacing = mask.grid.spacing
    starts, stops = np.array([(side.start, side.stop) for side in box]).T
    new_spacing = np.where(stops - starts > 1, settings.get_output_spacing(mask.grid), old_spacing)
    if np.allclose(image.grid.spacing, new_spacing):
        return None
    ratio = old_spacing / new_spacing
    first = np.maximum(np.floor((starts - 0.5) * ratio - pad), 0)
    last = np.minimum(np.ceil((stops - 0.5) * ratio + pad), np.ceil(mask.grid.shape * ratio) - 1)
    shape = (last - first + 1).astype(int).tolist()
    check_voxel_count(shape, f"Resampled, the region in {image.source}", "Choose a larger spacing.")
    labels = to_itk(mask)
    origin = labels.TransformContinuousIndexToPhysicalPoint(
        (0.5 * (new_spacing - old_spacing) / old_spacing + first / ratio)[::-1].tolist()
    )

    def resample_volume(source: sitk.Image, interpolation: str) -> Image:
        method = getattr(sitk, _INTERPOLATORS[interpolation])
        spacing = new_spacing[::-1].tolist()
        return read_image(
            sitk.Resample(
                source, shape[::-1], sitk.Transform(), method, origin, spacing, labels.GetDirection()
            )
        )

    # The cubic spline's filter is recursive, and would spread one NaN over the whole image.
    filled, is_missing_input = fill_missing_voxels(image.array)
    values = resample_volume(to_itk(replace(image, array=filled)), settings.interpolation)
    array = values.array
    if is_missing_input is not None:
        is_missing = resample_volume(to_itk(Mask(is_missing_input, image.grid)), "nearest").array > 0
        array = np.where(is_missing, np.nan, array)
    inside = Mask(resample_volume(labels, "nearest").array > 0, values.grid, mask.source, mask.name)
    return Image(array, values.grid, image.source, placed=image.placed), inside
