"""Perturbations of an image and its mask that simulate test-retest and inter-observer variability.

Each function gives an image and a mask on the image's own grid.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
import pydantic
from numpy.typing import ArrayLike, NDArray

from radloom.core.geometry import Grid, pad_box
from radloom.core.volumes import Image, Mask
from radloom.imaging.grid_mapping import map_mask_to_image
from radloom.imaging.missing_values import fill_missing_voxels
from radloom.io.yaml_files import ConfigModel

Seed = int | Sequence[int]


class Perturbations(ConfigModel):
    """`count` copies of a case, each changed in all these ways at once. A size of 0 turns one off.

    Each copy samples uniformly from ± `shift` millimetres along each axis, ± `rotation` degrees in the slice
    plane, and a mask margin from −`erosion` to +`growth` millimetres. `noise` is a multiple of the region's
    estimated noise level.
    """

    count: Annotated[int, pydantic.Field(ge=2, le=1000)] = 10
    shift: Annotated[float, pydantic.Field(ge=0, le=50)] = 2.0
    rotation: Annotated[float, pydantic.Field(ge=0, le=180)] = 10.0
    noise: Annotated[float, pydantic.Field(ge=0, le=100)] = 1.0
    growth: Annotated[float, pydantic.Field(ge=0, le=50)] = 1.0
    erosion: Annotated[float, pydantic.Field(ge=0, le=50)] = 1.0

    @pydantic.model_validator(mode="after")
    def _check_any_nonzero(self) -> Self:
        if not (self.shift or self.rotation or self.noise or self.growth or self.erosion):
            raise ValueError("every size is 0, so every feature would seem stable. Give one a size.")
        return self


def perturb_case(image: Image, mask: Mask, settings: Perturbations, seed: Seed) -> tuple[Image, Mask]:
    """One random copy. Give each copy of each patient its own seed, as `(seed, patient, copy)`.

    Channels with the same `seed` get the same transform.
    """
    rng = np.random.default_rng(seed)
    offset = rng.uniform(-settings.shift, settings.shift, 3)
    degrees = rng.uniform(-settings.rotation, settings.rotation)
    margin = rng.uniform(-settings.erosion, settings.growth)
    if settings.noise:
        image, mask = add_noise(image, mask, settings.noise, int(rng.integers(2**63)))
    return transform_case(image, mask, shift=offset, rotation=degrees, margin=margin)


def add_noise(image: Image, mask: Mask, multiple: float, seed: Seed) -> tuple[Image, Mask]:
    """Add white Gaussian noise. An image without negative values stays so, and keeps its zeros."""
    inside, box = map_mask_to_image(mask, image)
    padded_box = pad_box(box, 1, image.grid.shape)
    full_mask = np.zeros(image.grid.shape, bool)
    full_mask[box] = inside
    level = _estimate_noise_level(image.array[padded_box], full_mask[padded_box], _get_slice_axis(image.grid))
    noise = np.random.default_rng(seed).standard_normal(image.grid.shape, np.float32)
    noisy = image.array + noise * (multiple * level)
    if not (image.array < 0).any():
        noisy = noisy.clip(0) * (image.array != 0)
    return replace(image, array=noisy), _build_mask(mask, full_mask, image)


def transform_case(
    image: Image, mask: Mask, *, shift: ArrayLike = (0, 0, 0), rotation: float = 0, margin: float = 0
) -> tuple[Image, Mask]:
    """Shift both by x, y and z millimetres, turn them about the region's centre, and grow the mask.

    The turn is in the plane of the slices, in degrees. A negative `margin` erodes, but leaves at least the
    deepest voxels. A mask of one slice stays in that slice. Interpolation is linear. What leaves the image is
    lost.
    """
    from scipy.ndimage import affine_transform

    inside, box = map_mask_to_image(mask, image)
    grid = image.grid
    slice_axis = _get_slice_axis(image.grid)
    is_movable = (np.arange(3) != slice_axis) | (inside.shape[slice_axis] > 1)
    corner = np.array([side.start for side in box])
    centre = corner + np.argwhere(inside).mean(axis=0)
    steps = np.linalg.solve(grid.affine[:3, :3], np.asarray(shift, dtype=float)) * is_movable
    # Takes an index of the result to the index that it comes from.
    inverse_rotation = _build_rotation(grid, slice_axis, -rotation)
    start = centre - inverse_rotation @ (centre + steps)

    padding = (np.ceil(max(margin, 0) / grid.spacing).astype(int) + 2) * is_movable
    depths = _compute_signed_distances(np.pad(inside, np.c_[padding, padding]), grid.spacing)
    first = corner - padding
    source_corners = grid.sampled(depths.shape, first).corners()[:3] + (first - start)[:, None]
    corners = np.linalg.solve(inverse_rotation, source_corners).round(6)
    target_box = tuple(
        slice(int(np.floor(coordinates.min())), int(np.ceil(coordinates.max())) + 1)
        for coordinates in corners
    )
    region = pad_box(target_box, 0, grid.shape)
    full_mask = np.zeros(grid.shape, bool)
    if all(side.start < side.stop for side in region):
        offset = start + inverse_rotation @ [side.start for side in region] - first
        depths = affine_transform(
            depths, inverse_rotation, offset, full_mask[region].shape, order=1, mode="nearest"
        )
        deepest = max(depths.max(), -float(np.linalg.norm(grid.spacing)) / 2)
        full_mask[region] = depths >= min(-margin, deepest) - 1e-9

    if rotation or steps.any():
        filled, is_missing = fill_missing_voxels(image.array)
        array = affine_transform(filled, inverse_rotation, start, None, np.float64, order=1, mode="nearest")
        if is_missing is not None:
            array[affine_transform(is_missing, inverse_rotation, start, order=0, mode="nearest")] = np.nan
        image = replace(image, array=array)
    return image, _build_mask(mask, full_mask, image)


def _build_mask(mask: Mask, inside: NDArray, image: Image) -> Mask:
    return replace(mask, array=inside, grid=image.grid)


def _get_slice_axis(grid: Grid) -> int:
    return grid.to_upright.order[grid.upright().slice_axis]


def _build_rotation(grid: Grid, slice_axis: int, degrees: float) -> NDArray:
    """A rotation about the normal to the slices, as it acts on indices."""
    from scipy.spatial.transform import Rotation

    axes = grid.affine[:3, :3]
    normal = np.cross(*np.delete(axes, slice_axis, axis=1).T)
    # Its sign must not depend on the order in which voxels are stored.
    normal /= np.linalg.norm(normal) * np.sign(normal[np.abs(normal).argmax()])
    return np.linalg.solve(axes, Rotation.from_rotvec(degrees * normal, degrees=True).as_matrix() @ axes)


def _compute_signed_distances(inside: NDArray, spacing: NDArray) -> NDArray:
    """Millimetres from each voxel's centre to the mask's surface, negative outside.

    Unlike a mask, this can be interpolated and then cut at a margin that is finer than the voxels.
    """
    from scipy.ndimage import distance_transform_edt

    depths = np.zeros(inside.shape)
    for side, sign in ((inside, 1), (~inside, -1)):
        nearest = distance_transform_edt(side, spacing, return_distances=False, return_indices=True)
        steps = np.abs(nearest[:, side].T - np.argwhere(side))
        depths[side] = sign * np.linalg.norm((steps - 0.5).clip(0) * spacing, axis=1)
    return depths


def _estimate_noise_level(array: NDArray, inside: NDArray, slice_axis: int) -> float:
    """A robust standard deviation, from second differences along both axes of the slices."""
    from scipy.ndimage import correlate1d

    differences = np.where(np.isfinite(array), array, np.nan).astype(float)
    for axis in {0, 1, 2} - {slice_axis}:
        differences = correlate1d(differences, [1, -2, 1], axis, mode="mirror")
    magnitudes = np.abs(differences[inside & np.isfinite(differences)])
    # The kernel multiplies white noise by 6, and the median size of a standard normal is 0.6745.
    return float(np.median(magnitudes) / (6 * 0.6745)) if magnitudes.size else 0.0
