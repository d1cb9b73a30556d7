"""A region's voxels in several channels, as a table with a row for each voxel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError, format_list
from radloom.core.volumes import Image, Mask
from radloom.imaging.grid_mapping import map_mask_to_image, resample_to_grid
from radloom.imaging.parameter_maps import ADC, FF, Quantity, convert_map_unit, find_quantity

MAX_REGION_VOXELS = 20_000_000
FATTY_PERCENT = 50
"""From this fat fraction on, fat suppression leaves too little signal for an ADC."""


@dataclass(frozen=True, eq=False)
class Voxels:
    """`values` is voxels × channels, NaN where unknown. `indices` is 3 × voxels, in `reference`."""

    channels: tuple[str, ...]
    values: NDArray[np.float64]
    indices: NDArray[np.intp]
    reference: Image

    def to_image(self, values: NDArray) -> Image:
        """An image with one value for each voxel, and 0 around them."""
        like = self.reference
        array = np.zeros(like.grid.shape, values.dtype)
        array[tuple(self.indices)] = values
        frame = like.frame_of_reference
        return Image(array, like.grid, like.source, frame_of_reference=frame, placed=like.placed)

    def find_column(self, quantity: Quantity) -> int | None:
        return next(
            (index for index, name in enumerate(self.channels) if find_quantity(name) is quantity), None
        )

    def find_fat(self) -> NDArray[np.bool_]:
        fat = self.find_column(FF)
        return np.zeros(len(self.values), bool) if fat is None else self.values[:, fat] >= FATTY_PERCENT

    def clip_values(self) -> NDArray[np.float64]:
        """The values with each parameter map clipped to its range, and 0 for an ADC that fat left unknown."""
        values = self.values.copy()
        for column, channel in zip(values.T, self.channels, strict=True):
            if quantity := find_quantity(channel):
                column.clip(quantity.low, quantity.high, out=column)
            if quantity is ADC:
                column[np.isnan(column) & self.find_fat()] = 0
        return values


def convert_channel_units(images: Mapping[str, Image], channels: Sequence[str]) -> dict[str, Image]:
    """The named images, with the unit of each parameter map checked."""
    if missing := [channel for channel in channels if channel not in images]:
        raise RadloomError(
            f"The channels {format_list(missing)} are needed, but there are {format_list(images)}."
        )
    return {
        name: convert_map_unit(images[name], quantity.kind)
        if (quantity := find_quantity(name))
        else images[name]
        for name in channels
    }


def sample_mask_voxels(images: Mapping[str, Image], mask: Mask, channels: Sequence[str]) -> Voxels:
    """The mask's voxels on the grid of the first channel. The other channels are interpolated there."""
    images = convert_channel_units(images, channels)
    inside, box = map_mask_to_image(mask, images[channels[0]])
    if (count := np.count_nonzero(inside)) > MAX_REGION_VOXELS:
        raise RadloomError(
            f"Region {mask.name} of {mask.source} has {count:,} voxels, over the limit of "
            f"{MAX_REGION_VOXELS:,}. Name a coarser channel first."
        )
    return sample_voxels(images, (np.argwhere(inside) + np.array([side.start for side in box])).T)


def sample_voxels(images: Mapping[str, Image], indices: NDArray[np.intp]) -> Voxels:
    reference = next(iter(images.values()))
    first = indices.min(axis=1)
    part = reference.cropped(
        tuple(map(slice, first.tolist(), (indices.max(axis=1) + 1).tolist(), strict=True))
    )
    values = np.empty((indices.shape[1], len(images)))
    for column, image in zip(values.T, images.values(), strict=True):
        if image.grid.matches(reference.grid):
            column[:] = resample_to_grid(image, reference).array[tuple(indices)]
        else:
            column[:] = resample_to_grid(image, part).array[tuple(indices - first[:, None])]
    values[np.isinf(values)] = np.nan
    return Voxels(tuple(images), values, indices, reference)


def find_complete_rows(values: NDArray, voxels: Voxels) -> NDArray[np.bool_]:
    """Which voxels have every channel. Raises if none has."""
    has_value = ~np.isnan(values)
    if not (complete := has_value.all(axis=1)).any():
        raise RadloomError(
            f"No voxel of the region has a value in {voxels.channels[has_value.sum(axis=0).argmin()]} "
            "and every other channel. Check that the scans are registered, and that each covers the region."
        )
    return complete


def subsample_rows(rows: NDArray, count: int, random: np.random.Generator) -> NDArray:
    return rows if len(rows) <= count else rows[np.sort(random.choice(len(rows), count, replace=False))]
