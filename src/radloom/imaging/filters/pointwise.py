"""Filters that change each voxel by itself."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from radloom.core.geometry import Box, Grid
from radloom.imaging.boxes import get_full_box
from radloom.imaging.filters.base import Filter, UndefinedResponseError
from radloom.imaging.region import Region


class Pointwise(Filter):
    """Each curve keeps the largest magnitude m as it is. `scale` says where m is found."""

    kind: Literal["square", "squareroot", "logarithm", "exponential"]
    scale: Literal["region", "image"] = "region"

    def get_input_box(self, box: Box, grid: Grid, slice_axis: int) -> Box:
        return get_full_box(grid.shape) if self.scale == "image" else box

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        values = region.filled if self.scale == "image" else region.values
        largest = max(float(values.max()), -float(values.min()))
        if largest == 0:
            raise UndefinedResponseError(f"the {self.scale} holds only zeros")
        x = region.filled[box].astype(float)
        match self.kind:
            case "square":
                yield (1 / np.sqrt(largest) * x) ** 2
            case "squareroot":
                yield np.sign(x) * np.sqrt(np.abs(x) * largest)
            case "logarithm":
                yield np.sign(x) * np.log(np.abs(x) + 1) * (largest / np.log(largest + 1))
            case "exponential":
                # Only a voxel outside the region can be so far beyond m that it would overflow.
                yield np.exp(np.minimum(np.log(largest) / largest * x, 80))
