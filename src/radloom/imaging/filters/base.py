"""What all filters share: their settings, the part of the image that they need, and its borders."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from radloom.core.geometry import Box, Grid, pad_box
from radloom.imaging.boxes import get_full_box
from radloom.imaging.intensity.discretise import Discretise
from radloom.imaging.region import Region
from radloom.io.yaml_files import ConfigModel

Boundary = Literal["mirror", "nearest", "periodic", "zero"]
# Two borders that only other libraries' conventions need.
ODD_PERIODIC = "periodic, with an odd axis one longer"
WHOLE_SAMPLE_MIRROR = "mirror about the edge voxel"


class UndefinedResponseError(Exception):
    """The filter is not defined on this image. Its features are NaN, with this message as the reason."""


class Filter(ConfigModel):
    """`name` replaces the filter's own name in columns; `discretise`, the bins of filtered images."""

    kind: str
    name: str | None = Field(None, pattern=r"^[A-Za-z0-9]+([._-][A-Za-z0-9]+)*$")
    discretise: Discretise | None = None

    def get_name_stem(self) -> str:
        return self.kind

    def get_name_suffixes(self) -> list[str]:
        """One for each response, in order."""
        return [""]

    def get_response_names(self) -> list[str]:
        return [(self.name or self.get_name_stem()) + suffix for suffix in self.get_name_suffixes()]

    def get_input_box(self, box: Box, grid: Grid, slice_axis: int) -> Box:
        """The part of the image on which the responses in `box` depend."""
        return get_full_box(grid.shape)

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        """Each response in `box`. The region's image holds at least the box of `get_input_box`."""
        raise NotImplementedError


class SpatialFilter(Filter):
    """Works in 3D or, with `in_plane`, slice by slice. `boundary` says what lies beyond the image."""

    in_plane: bool = False
    boundary: Boundary = "mirror"

    def get_axes(self, slice_axis: int) -> list[int]:
        """The array axes that are filtered, in the order x, y, z."""
        return [axis for axis in (2, 1, 0) if not (self.in_plane and axis == slice_axis)]

    def get_radius(self, spacing: NDArray) -> NDArray | int | None:
        """The kernel radius in voxels along each axis, or `None` for infinite support."""
        return None

    def get_input_box(self, box: Box, grid: Grid, slice_axis: int) -> Box:
        radius = self.get_radius(grid.spacing)
        margins = np.zeros(3, int)
        axes = self.get_axes(slice_axis)
        margins[axes] = np.broadcast_to(grid.shape if radius is None else radius, 3)[axes]
        return expand_box(box, margins, grid.shape, self.boundary)


def expand_box(box: Box, margins: NDArray, shape: tuple[int, ...], boundary: Boundary) -> Box:
    """The input box of `box` with `margins`. Where a periodic boundary wraps, it spans the whole axis."""
    if boundary == "periodic":
        crosses_border = [s.start < m or s.stop + m > n for s, m, n in zip(box, margins, shape, strict=True)]
        margins = np.where(crosses_border, shape, margins)
    return pad_box(box, margins, shape)


def fold_indices(indices: NDArray, size: int, boundary: str) -> tuple[NDArray, NDArray | bool]:
    """Map `indices` into an axis of `size`, and flag the valid ones: not those in a zero boundary."""
    if boundary == "periodic":
        return indices % size, True
    if boundary == ODD_PERIODIC:
        return indices % (size + size % 2) % size, True
    if boundary == WHOLE_SAMPLE_MIRROR:
        period = max(2 * size - 2, 1)
        return np.minimum(indices % period, -indices % period), True
    if boundary == "mirror":
        return np.minimum(indices % (2 * size), (-1 - indices) % (2 * size)), True
    inside = indices.clip(0, size - 1)
    return inside, boundary == "nearest" or inside == indices


def with_margins(array: NDArray, box: Box, margins: NDArray, boundary: Boundary) -> NDArray[np.float64]:
    """The voxels of `box` and its margins, padded according to `boundary` beyond the array."""
    sides = zip(box, margins, array.shape, strict=True)
    folded = [
        fold_indices(np.arange(side.start - margin, side.stop + margin), size, boundary)
        for side, margin, size in sides
    ]
    result = array[np.ix_(*(indices for indices, _ in folded))].astype(float)
    for axis, (_, is_valid) in enumerate(folded):
        if isinstance(is_valid, np.ndarray):
            np.moveaxis(result, axis, 0)[~is_valid] = 0
    return result
