"""Putting a mask or an image on another's grid by its position in the patient."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError
from radloom.core.geometry import (
    Box,
    Grid,
    check_voxel_count,
    find_bounding_box,
    get_box_shape,
    pad_box,
    to_absolute_box,
)
from radloom.core.volumes import Image, Mask, Volume
from radloom.imaging.missing_values import fill_missing_voxels
from radloom.imaging.resample import MASK_THRESHOLD

# Axes within 0.1 degrees of orthogonal change no length by more than 0.1%.
NEGLIGIBLE_SHEAR = 2e-3
MIN_MEASURED_FRACTION = 0.5
"""With less of a region inside the image, features would not describe that region."""


def map_mask_to_image(
    mask: Mask, image: Image, nearest: bool = False, min_fraction: float = 0
) -> tuple[NDArray[np.bool_], Box]:
    """The mask in the image's voxels: an array, and the bounding box in the image that it fills.

    At least `min_fraction` of the mask, and some of it, must lie inside the image.
    """
    check_same_frame(mask, image)
    box = find_bounding_box(mask.array)
    if box is None:
        raise RadloomError(
            f"Region {mask.name} of {mask.source} is empty: no voxel is inside. Export it again."
        )
    if image.filled:
        _warn_of_filled_slices(mask.cropped(box), image)
    if mask.grid.matches(image.grid):
        return mask.array[box], box
    _check_overlap(mask.cropped(box), image, min_fraction)
    mask = mask.cropped(pad_box(box, 1, mask.grid.shape))
    corners = (mask.grid.index_map(image.grid) @ mask.grid.corners(0.5))[:3]
    covered = tuple(
        slice(int(np.floor(coordinates.min())), int(np.ceil(coordinates.max())) + 1)
        for coordinates in corners
    )
    covered = pad_box(covered, 0, image.grid.shape)
    inside = _sample_mask(mask, image.grid.cropped(covered), nearest)
    if (bounding_box := find_bounding_box(inside)) is None:
        raise RadloomError(
            f"Region {mask.name} of {mask.source} is too small to cover a voxel of {image.source}. "
            "Draw it on this image."
        )
    return inside[bounding_box], to_absolute_box(bounding_box, covered)


def resample_to_grid(image: Image, like: Volume) -> Image:
    """The image at the voxels of `like`, interpolated linearly. It is NaN outside its field of view."""
    check_same_frame(image, like)
    grid = like.grid
    if image.grid.matches(grid):
        return image
    if image.placed != like.placed:
        unplaced, other = (like, image) if image.placed else (image, like)
        raise RadloomError(
            f"{unplaced.source} has no position in the patient, so it cannot be aligned with {other.source}. "
            "Export both with their geometry."
        )
    return replace(image, array=_interpolate_to_grid(image, grid), grid=grid)


def _interpolate_to_grid(image: Image, grid: Grid) -> NDArray[np.float64]:
    from scipy.ndimage import affine_transform

    to_image = grid.index_map(image.grid)
    filled, is_missing = fill_missing_voxels(image.array)
    array = affine_transform(filled, to_image, 0, grid.shape, np.float64, order=1, mode="nearest")
    is_valid = np.ones(image.grid.shape, bool) if is_missing is None else ~is_missing
    array[~affine_transform(is_valid, to_image, 0, grid.shape, order=0, mode="grid-constant")] = np.nan
    return array


def check_same_frame(mask: Volume, image: Volume) -> None:
    frames = {mask.frame_of_reference, image.frame_of_reference}
    if len(frames) > 1 and None not in frames:
        raise RadloomError(
            f"{mask.source} lies in another frame of reference than {image.source}, so its coordinates mean "
            "nothing there. Give the image that it was drawn on, or register the two scans first."
        )


def _warn_of_filled_slices(mask: Mask, image: Image) -> None:
    indices = np.array(np.nonzero(mask.array))
    slice_maps = (mask.grid.index_map(grid)[0] for grid in image.filled)
    count = sum(bool((np.abs(row[:3] @ indices + row[3]) < 0.5).any()) for row in slice_maps)
    message = f"Region {mask.name} of {mask.source} touches {count or 'none'} of the interpolated slices."
    emit_warning("interpolated_slices", message)


def _sample_mask(mask: Mask, grid: Grid, nearest: bool) -> NDArray[np.bool_]:
    from scipy.ndimage import affine_transform

    to_mask = grid.index_map(mask.grid)
    order = 0 if nearest else 1
    fraction = affine_transform(mask.array, to_mask, 0, grid.shape, np.float32, order, mode="grid-constant")
    return fraction >= MASK_THRESHOLD


def _check_overlap(mask: Mask, image: Image, min_fraction: float) -> None:
    to_image = mask.grid.index_map(image.grid)
    size = np.array(image.grid.shape)[:, None]

    def is_in_image(indices: NDArray) -> NDArray[np.bool_]:
        points = to_image[:3, :3] @ indices + to_image[:3, 3:]
        return ((points >= -0.501) & (points <= size - 0.499)).all(axis=0)

    if is_in_image(mask.grid.corners()[:3]).all():
        return
    fraction = is_in_image(np.array(np.nonzero(mask.array))).mean()
    if fraction == 1:
        return
    description = (
        f"{np.floor(fraction * 1000) / 10:g}% of region {mask.name} of {mask.source} lies inside "
        f"{image.source}. The region spans {mask.grid.describe_extent()}; the image spans "
        f"{image.grid.describe_extent()}."
    )
    if fraction == 0:
        raise RadloomError(f"{description} Check that the mask was drawn on this image and kept its header.")
    if fraction < min_fraction:
        raise RadloomError(
            f"{description} Check that the mask was drawn on this image. "
            "To measure that part, crop the mask to it."
        )
    emit_warning("mask_partly_outside", f"{description} Only the part inside is measured.")


def remove_shear(image: Image) -> Image:
    """The image itself, or, if its slices are tilted, the image resampled to an orthogonal grid."""
    if image.grid.shear <= NEGLIGIBLE_SHEAR:
        return image
    # The acquired slices stay as they are, and the axis across them is made orthogonal to them.
    order = sorted((2, 1, 0), key=lambda axis: axis == image.grid.slice_axis)
    axes, lengths = np.linalg.qr(image.grid.affine[:3, order])
    affine = image.grid.affine.copy()
    affine[:3, order] = axes * np.diag(lengths)
    orthogonal = Grid(image.grid.shape, affine)
    corners = (image.grid.index_map(orthogonal) @ image.grid.corners())[:3]
    box = tuple(slice(round(coordinates.min()), round(coordinates.max()) + 1) for coordinates in corners)
    check_voxel_count(
        get_box_shape(box), f"Made square, {image.source}", "Check the directions in its header."
    )
    orthogonal = orthogonal.cropped(box)
    tilt = np.degrees(np.arcsin(image.grid.shear))
    message = f"{image.source} has axes {tilt:.2g} degrees off square. It was interpolated to a square grid."
    emit_warning("shear_removed", message)
    return replace(image, array=_interpolate_to_grid(image, orthogonal), grid=orthogonal)
