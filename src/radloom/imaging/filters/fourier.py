"""Filters that are defined by frequency, and so depend on the whole image: Simoncelli's and Riesz's."""

from collections.abc import Iterator
from math import factorial, prod
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from radloom.core.geometry import Box, Grid, to_relative_box
from radloom.imaging.boxes import get_full_box
from radloom.imaging.filters.base import Boundary, SpatialFilter, with_margins
from radloom.imaging.filters.smoothing import LaplacianOfGaussian
from radloom.imaging.region import Region


class _FourierFilter(SpatialFilter):
    boundary: Boundary = "periodic"

    def compute_gain(self, shape: tuple[int, ...], axes: list[int]) -> NDArray:
        """What each frequency of an array of this shape is multiplied by."""
        raise NotImplementedError

    def transform(self, array: NDArray, box: Box, axes: list[int]) -> NDArray:
        from scipy import fft

        filtered = np.isin(range(3), axes)
        input_box = tuple(
            slice(0, size) if used else side
            for side, size, used in zip(box, array.shape, filtered, strict=True)
        )
        # The transform wraps around, so other boundaries need padding of half the image's size.
        margins = np.array(array.shape) // 2 * filtered * (self.boundary != "periodic")
        spectrum = fft.fftn(with_margins(array, input_box, margins, self.boundary), axes=axes)
        spectrum *= self.compute_gain(spectrum.shape, axes)
        frame = tuple(
            slice(side.start - margin, side.stop + margin)
            for side, margin in zip(input_box, margins, strict=True)
        )
        return fft.ifftn(spectrum, axes=axes, overwrite_x=True).real[to_relative_box(box, frame)].copy()

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        yield self.transform(region.filled, box, self.get_axes(region.slice_axis))


def _reshape_to_axis(axis: int, values: NDArray) -> NDArray:
    return values.reshape([-1 if other == axis else 1 for other in range(3)])


class Simoncelli(_FourierFilter):
    """The isotropic band-pass wavelet at `level`."""

    kind: Literal["simoncelli"] = "simoncelli"
    level: int = Field(1, ge=1, le=8)

    def get_name_stem(self) -> str:
        return f"simoncelli-{self.level}"

    def compute_gain(self, shape: tuple[int, ...], axes: list[int]) -> NDArray:
        # IBSI's references sample frequencies from −π to π inclusive, not on the transform's own grid.
        frequencies = (
            _reshape_to_axis(axis, np.fft.ifftshift(np.linspace(-1, 1, shape[axis])) * (shape[axis] > 1))
            for axis in axes
        )
        radius = np.sqrt(sum(frequency**2 for frequency in frequencies)) * 2**self.level
        return np.cos(np.pi / 2 * np.log2(radius.clip(0.5, 2))) * ((radius > 0.5) & (radius < 2))


class Riesz(_FourierFilter):
    """The Riesz transform of the `order` along x, y and z, of the image or `of` its filtered version."""

    kind: Literal["riesz"] = "riesz"
    order: tuple[Annotated[int, Field(ge=0, le=8)], ...]
    of: Annotated[LaplacianOfGaussian | Simoncelli, Field(discriminator="kind")] | None = None

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if len(self.order) != (2 if self.in_plane else 3) or not any(self.order):
            raise ValueError("`order` needs a number for each axis, not all 0, as in [0, 2, 0].")
        return self

    def get_name_stem(self) -> str:
        return f"riesz-{''.join(map(str, self.order))}" + (f"-{self.of.get_name_stem()}" if self.of else "")

    def get_input_box(self, box: Box, grid: Grid, slice_axis: int) -> Box:
        return get_full_box(grid.shape)

    def compute_gain(self, shape: tuple[int, ...], axes: list[int]) -> NDArray:
        frequencies = [_reshape_to_axis(axis, np.fft.fftfreq(shape[axis])) for axis in axes]
        radius = np.sqrt(sum(frequency**2 for frequency in frequencies))
        radius[0, 0, 0] = np.inf
        total = sum(self.order)
        scale = (-1j) ** total * np.sqrt(factorial(total) / prod(map(factorial, self.order)))
        return scale * prod(
            (frequency / radius) ** power for frequency, power in zip(frequencies, self.order, strict=True)
        )

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        array = next(self.of.apply(region, get_full_box(region.filled.shape))) if self.of else region.filled
        yield self.transform(array, box, self.get_axes(region.slice_axis))
