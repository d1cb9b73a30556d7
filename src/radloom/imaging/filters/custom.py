"""Filters that users register."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError, format_list
from radloom.core.geometry import Box, Grid, pad_box, to_relative_box
from radloom.imaging.boxes import get_full_box
from radloom.imaging.filters.base import Filter
from radloom.imaging.region import Region

FilterFunction = Callable[[NDArray, NDArray], NDArray]
REGISTERED: dict[str, tuple[FilterFunction, int | None]] = {}


class Custom(Filter):
    """The `function` of that name from `radloom.register_filter`."""

    kind: Literal["custom"] = "custom"
    function: str

    def get_name_stem(self) -> str:
        return self.function

    def get_input_box(self, box: Box, grid: Grid, slice_axis: int) -> Box:
        if self.function not in REGISTERED:
            raise RadloomError(
                f"No filter {self.function!r} is registered (there is {format_list(REGISTERED)}). "
                "Call radloom.register_filter first, from Python."
            )
        radius = REGISTERED[self.function][1]
        return get_full_box(grid.shape) if radius is None else pad_box(box, radius, grid.shape)

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        input_box = self.get_input_box(box, region.image.grid, region.slice_axis)
        array = region.filled[input_box].astype(float)
        response = np.asarray(REGISTERED[self.function][0](array, region.image.grid.spacing.copy()), float)
        if response.shape != array.shape:
            raise RadloomError(
                f"The filter {self.function!r} must keep the shape {array.shape}, not give {response.shape}."
            )
        yield response[to_relative_box(box, input_box)]
