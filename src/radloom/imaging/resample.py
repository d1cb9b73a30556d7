"""Interpolation to a new spacing, on IBSI's grid, and only inside the box that is asked for."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat

from radloom.core.geometry import (
    Box,
    Grid,
    check_voxel_count,
    find_bounding_box,
    get_box_shape,
    to_absolute_box,
)
from radloom.core.volumes import Image
from radloom.imaging.missing_values import fill_missing_voxels
from radloom.imaging.separable import combine_along
from radloom.io.yaml_files import ConfigModel

Interpolation = Literal["nearest", "linear", "cubic"]

# Many interpolated mask values are exactly one half, which rounding must not push below it.
MASK_THRESHOLD = 0.5 - 5e-7
# The cubic spline's radius in voxels. Its weights shrink 3.7-fold a voxel, to 1e-11 here.
SPLINE_RADIUS = 20


class Resample(ConfigModel):
    """`spacing` is one length in millimetres, or x, y and z, where `null` keeps an axis as it is.

    With `in_plane`, the slices stay as they are. The new `grid` shares the image's centre, as in IBSI, or
    its corner, as in PyRadiomics, whose mask is always the nearest voxel's and whose integers are truncated.
    """

    spacing: PositiveFloat | tuple[PositiveFloat | None, PositiveFloat | None, PositiveFloat | None]
    interpolation: Interpolation = "linear"
    mask_interpolation: Literal["nearest", "linear"] = "linear"
    round: bool = False
    in_plane: bool = False
    grid: Literal["centre", "corner"] = "centre"

    def get_output_spacing(self, grid: Grid, slice_axis: int | None = None) -> NDArray:
        requested = self.spacing[::-1] if isinstance(self.spacing, tuple) else (self.spacing,) * 3
        spacing = np.array([new or old for new, old in zip(requested, grid.spacing, strict=True)])
        is_unchanged = np.array(grid.shape) == 1
        is_unchanged[grid.slice_axis if slice_axis is None else slice_axis] |= self.in_plane
        return np.where(is_unchanged, grid.spacing, spacing)


def format_spacing(spacing: float | Sequence[float | None]) -> str:
    steps = spacing if isinstance(spacing, Sequence) else [spacing]
    return " × ".join(f"{step:.3g}" for step in steps if step)


class Resampler:
    """Carries arrays from an upright grid to the grid of the new spacing that has the same centre."""

    def __init__(self, source: Grid, settings: Resample, slice_axis: int) -> None:
        self._settings = settings
        self._source = source
        self._step = settings.get_output_spacing(source, slice_axis) / source.spacing
        # Headers hold spacings in single precision, which must not add a voxel or blur the image.
        self._step[np.abs(self._step - 1) < 1e-6] = 1
        size = np.array(source.shape)
        new_size = np.maximum(np.ceil(size / self._step - 1e-3), 1)
        self._first = (size - 1 - self._step * (new_size - 1)) / 2
        self.grid = source.sampled(tuple(new_size), self._first, self._step)

    def resample_image(self, image: Image, box: Box) -> Image:
        """The part `box` of the resampled image."""
        self._check_size(box, image.source)
        taps = self._compute_taps(box, self._settings.interpolation)
        input_box = tuple(slice(sources.min(), sources.max() + 1) for sources, _ in taps)
        filled, is_missing = fill_missing_voxels(image.array[input_box])
        array = _apply_taps(filled, input_box, taps)
        if self._settings.round:
            np.rint(array, out=array)
        if is_missing is not None:
            array[_apply_taps(is_missing, input_box, self._compute_taps(box, "nearest")) > 0] = np.nan
        return Image(array, self.grid.cropped(box), image.source, placed=image.placed)

    def resample_mask(
        self, inside: NDArray[np.bool_], box: Box, source: str
    ) -> tuple[NDArray[np.bool_], Box] | None:
        """Resample a mask that fills `box`, and give it in its new bounding box, unless it vanishes."""
        sides = zip(box, self._first, self._step, self.grid.shape, strict=True)
        new_box = tuple(
            slice(max(int((side.start - 1 - first) // step), 0), min(int((side.stop - first) // step) + 2, n))
            for side, first, step, n in sides
        )
        self._check_size(new_box, source)
        taps = self._compute_taps(new_box, self._settings.mask_interpolation)
        resampled = _apply_taps(inside, box, taps) >= MASK_THRESHOLD
        if (bounding_box := find_bounding_box(resampled)) is None:
            return None
        return resampled[bounding_box], to_absolute_box(bounding_box, new_box)

    def _check_size(self, box: Box, source: str) -> None:
        check_voxel_count(
            get_box_shape(box), f"Resampled, the region in {source}", "Choose a larger spacing."
        )

    def _compute_taps(self, box: Box, interpolation: Interpolation) -> list[tuple[NDArray, NDArray]]:
        taps = []
        for side, first, step, size in zip(box, self._first, self._step, self._source.shape, strict=True):
            positions = first + step * np.arange(side.start, side.stop)
            sources, weights = _compute_line_taps(positions, "nearest" if step == 1 else interpolation)
            taps.append((sources.clip(0, size - 1), weights))
        return taps


def _apply_taps(array: NDArray, box: Box, taps: list[tuple[NDArray, NDArray]]) -> NDArray[np.float64]:
    """Apply each axis's taps to an array that covers `box` and counts as zero beyond it."""
    # Axes that shrink go first, and leave less work for the others.
    for axis in sorted(range(3), key=lambda axis: len(taps[axis][0]) / array.shape[axis]):
        sources, weights = taps[axis]
        local = sources - box[axis].start
        covered = local.clip(0, array.shape[axis] - 1)
        array = combine_along(array, axis, covered, weights * (covered == local))
    return array


def _compute_line_taps(positions: NDArray, interpolation: Interpolation) -> tuple[NDArray, NDArray]:
    """For each position on a line, its input indices and their weights."""
    if interpolation == "nearest":
        return np.floor(positions + 0.5 + 1e-6).astype(int)[:, None], np.ones((len(positions), 1))
    radius = 1 if interpolation == "linear" else SPLINE_RADIUS
    sources = np.floor(positions).astype(int)[:, None] + np.arange(1 - radius, radius + 1)
    distances = np.abs(positions[:, None] - sources)
    if interpolation == "linear":
        return sources, 1 - distances
    weights = _evaluate_cardinal_spline(distances)
    return sources, weights / weights.sum(axis=1, keepdims=True)


def evaluate_cubic_b_spline(offsets: NDArray) -> NDArray:
    distances = np.abs(offsets)
    return (np.maximum(2 - distances, 0) ** 3 - 4 * np.maximum(1 - distances, 0) ** 3) / 6


def compute_spline_coefficients(knots: NDArray) -> NDArray:
    """The weights of the B-splines that add up to 1 at knot 0, and to 0 at all others."""
    return np.sqrt(3) * (np.sqrt(3) - 2) ** np.abs(knots)


def _evaluate_cardinal_spline(distances: NDArray) -> NDArray:
    knots = np.floor(distances)[..., None] + np.arange(-1, 3)
    return (evaluate_cubic_b_spline(distances[..., None] - knots) * compute_spline_coefficients(knots)).sum(
        axis=-1
    )
