"""Aligning a mask with its image when a header gives no position, or has two interpretations."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from radloom.core.errors import RadloomError
from radloom.core.geometry import Grid
from radloom.core.volumes import Image, Mask
from radloom.io.errors import translate_read_errors
from radloom.io.images.itk_files import PICTURE_READERS, get_image_suffix
from radloom.io.images.pictures import AnnotatedPicture, read_orientation

_DISPLAY_STEPS = {
    1: (False, ()),
    2: (False, (2,)),
    3: (False, (1, 2)),
    4: (False, (1,)),
    5: (True, ()),
    6: (True, (2,)),
    7: (True, (1, 2)),
    8: (True, (1,)),
}
"""For each Exif orientation, whether a viewer transposes the picture, and which axes it then reverses."""


def align_mask(mask: Mask, image: Image | None) -> Mask:
    """The mask in the image's coordinates. Two volumes with unambiguous positions are left as they are."""
    if image is None:
        return mask
    mask = _resolve_position(_resolve_orientation(mask, image), image)
    if isinstance(image, AnnotatedPicture):
        _check_region_is_grey(mask, image)
    return mask


def _resolve_orientation(mask: Mask, image: Image) -> Mask:
    """Some annotation tools apply a picture's Exif orientation and others ignore it. Only sizes can tell."""
    paths = [Path(mask.source), Path(image.source)]
    if not all(get_image_suffix(path) in PICTURE_READERS and path.is_file() for path in paths):
        return mask
    orientations = []
    for path in paths:
        with translate_read_errors(path):
            orientations.append(read_orientation(path))
    if orientations[0] == orientations[1]:
        return mask
    is_transposed, axes = _DISPLAY_STEPS[orientations[0]]
    displayed = np.flip(mask.array.swapaxes(1, 2) if is_transposed else mask.array, axes)
    is_transposed, axes = _DISPLAY_STEPS[orientations[1]]
    array = np.flip(displayed, axes).swapaxes(1, 2) if is_transposed else np.flip(displayed, axes)
    if array.shape != image.grid.shape or np.array_equal(array, mask.array):
        return mask
    if array.shape == mask.array.shape:
        raise RadloomError(
            f"{image.source} has Exif orientation {orientations[1]} and {mask.source} has {orientations[0]}, "
            "so it is unknown whether the mask was drawn on the stored or on the displayed picture. Save "
            "both as PNG from the program in which they match, or remove the tag if that program ignores it."
        )
    return replace(mask, array=np.ascontiguousarray(array), grid=image.grid)


def _resolve_position(mask: Mask, image: Image) -> Mask:
    if mask.placed and image.placed:
        if mask.grid.alternative is None and image.grid.alternative is None:
            return mask
        return (
            _match_readings(mask, image, cropped=False) or _match_readings(mask, image, cropped=True) or mask
        )
    if not image.placed and (matched := _match_readings(mask, image, cropped=False)):
        return matched
    if mask.grid.shape == image.grid.shape:
        if (
            image.placed
            and image.series_uid
            and image.grid.shape[0] > 1
            and get_image_suffix(Path(mask.source))
        ):
            raise RadloomError(
                f"{mask.source} has no position in the patient, so the order of its slices and rows in the "
                f"DICOM series {image.source} is unknown. Save it with the geometry of that series, or give "
                "the converted image that it was drawn on."
            )
        return replace(mask, grid=image.grid, placed=image.placed)
    if mask.placed:
        if matched := _match_readings(mask, image, cropped=True):
            return matched
        has_same_pixels = np.allclose(mask.grid.spacing[1:], image.grid.spacing[1:], rtol=1e-3)
        if has_same_pixels and image.grid.alternative is None:
            return mask
    sizes = [" × ".join(map(str, volume.grid.shape[::-1])) for volume in (mask, image)]
    raise RadloomError(
        f"{mask.source} has {sizes[0]} pixels and {image.source} has {sizes[1]}, and nothing says how they "
        "lie on each other. Save the mask at the size of the image."
    )


def _match_readings(mask: Mask, image: Image, cropped: bool) -> Mask | None:
    """Software that reads a header in the other way writes that reading into the mask drawn on it."""
    is_match = _is_crop if cropped else _has_same_voxels
    for image_grid in filter(None, (image.grid, image.grid.alternative)):
        for mask_grid in filter(None, (mask.grid, mask.grid.alternative)):
            if not is_match(mask_grid, image_grid):
                continue
            if image_grid is image.grid and mask_grid is mask.grid:
                return mask
            affine = image.grid.affine @ np.rint(mask_grid.index_map(image_grid))
            return replace(mask, grid=Grid(mask.grid.shape, affine))
    return None


def _has_same_voxels(mask_grid: Grid, image_grid: Grid) -> bool:
    """Whether both cover the same voxels, in any storage order."""
    if not mask_grid.shares_lattice(image_grid):
        return False
    corners = np.rint(mask_grid.index_map(image_grid) @ mask_grid.corners())[:3]
    return bool((corners.min(axis=1) == 0).all() and (corners.max(axis=1) + 1 == image_grid.shape).all())


def _is_crop(mask_grid: Grid, image_grid: Grid) -> bool:
    """Whether the mask's voxels are a box of the image's, in the same storage order."""
    index_map = mask_grid.index_map(image_grid)
    return bool(
        mask_grid.shares_lattice(image_grid)
        and np.array_equal(np.rint(index_map[:3, :3]), np.eye(3))
        and image_grid.holds((index_map @ mask_grid.corners())[:3].T).all()
    )


def _check_region_is_grey(mask: Mask, image: Image) -> None:
    indices = mask.grid.indices_of(image.grid.points_of(np.argwhere(np.isnan(image.array))))
    nearest = np.rint(indices[mask.grid.holds(indices)]).astype(int)
    if count := np.count_nonzero(mask.array[tuple(nearest.T)]):
        raise RadloomError(
            f"{image.source} is in colour at {count:,} pixels of region {mask.name}. Remove them from the "
            "mask if they are annotations. Otherwise, save one channel as a grey image."
        )
