"""Filters that put one short kernel along each axis: Laws' and separable wavelets."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from radloom.core.errors import format_list, suggest_name
from radloom.core.geometry import Box, Grid, to_relative_box
from radloom.imaging.boxes import get_full_box
from radloom.imaging.filters.base import ODD_PERIODIC, SpatialFilter, expand_box
from radloom.imaging.filters.convolution import (
    Bank,
    Cascade,
    Kernel,
    Pooling,
    compute_box_mean,
    convolve_banks,
    pool_rotations,
)
from radloom.imaging.region import Region

LAWS_KERNELS = {
    "L3": (1, 2, 1),
    "E3": (-1, 0, 1),
    "S3": (-1, 2, -1),
    "L5": (1, 4, 6, 4, 1),
    "E5": (-1, -2, 0, 2, 1),
    "S5": (-1, 0, 2, 0, -1),
    "W5": (-1, 2, 0, -2, 1),
    "R5": (1, -4, 6, -4, 1),
}


class Laws(SpatialFilter):
    """`kernel` names one of Laws' kernels for each of x, y and z; two make the filter work in plane.

    `pooling` pools over right-angle rotations. `energy` then takes the mean magnitude within so many voxels.
    """

    kind: Literal["laws"] = "laws"
    kernel: str
    pooling: Pooling | None = None
    energy: int | None = Field(None, ge=1, le=127)

    @model_validator(mode="after")
    def _check_kernel(self) -> Self:
        if not re.fullmatch(f"({'|'.join(LAWS_KERNELS)}){{{2 if self.in_plane else 3}}}", self.kernel):
            raise ValueError(
                f"the kernel {self.kernel!r} must join three of {format_list(LAWS_KERNELS)}, "
                "or two with `in_plane`."
            )
        return self

    def get_name_stem(self) -> str:
        parts = ["laws", self.kernel]
        if self.pooling:
            parts.append(self.pooling)
        if self.energy:
            parts.append("energy")
        return "-".join(parts)

    def get_radius(self, spacing: NDArray) -> int:
        return 2 + (self.energy or 0)

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        axes = self.get_axes(region.slice_axis)
        kernels = (np.array(LAWS_KERNELS[name]) for name in re.findall("..", self.kernel))
        bank = tuple((tuple(kernel / np.linalg.norm(kernel)),) for kernel in kernels)
        margins = np.isin(range(3), axes) * (self.energy or 0)
        padded_box = expand_box(box, margins, region.image.grid.shape, self.boundary)
        if self.pooling:
            response = pool_rotations(region.filled, padded_box, axes, bank, self.boundary, self.pooling)
        else:
            response = next(convolve_banks(region.filled, padded_box, axes, [bank], self.boundary))
        if self.energy:
            response = compute_box_mean(
                np.abs(response), to_relative_box(box, padded_box), axes, 2 * self.energy + 1, self.boundary
            )
        yield response


class Wavelet(SpatialFilter):
    """The undecimated transform's `bands` (by default all) at one `level`. Letters run x, y, z.

    With `pyradiomics`, borders wrap, kernels are not dilated, and single precision stays single.
    """

    kind: Literal["wavelet"] = "wavelet"
    wavelet: str = "coif1"
    level: int = Field(1, ge=1, le=6)
    bands: tuple[str, ...] | None = Field(None, min_length=1)
    pooling: Pooling | None = None
    pyradiomics: bool = False

    @model_validator(mode="after")
    def _check_bands(self) -> Self:
        _load_decomposition_kernels(self.wavelet)
        if unknown := [band for band in self.bands or () if band not in self._list_all_bands()]:
            raise ValueError(
                f"there is no band {unknown[0]!r}. Choose from {format_list(self._list_all_bands())}."
            )
        return self

    def _list_all_bands(self) -> list[str]:
        return ["".join(letters) for letters in product("LH", repeat=2 if self.in_plane else 3)]

    def get_name_stem(self) -> str:
        stem = f"wavelet{self.level}" if self.level > 1 else "wavelet"
        return f"{stem}-{self.pooling}" if self.pooling else stem

    def get_name_suffixes(self) -> list[str]:
        return [f"-{band}" for band in self.bands or self._list_all_bands()]

    def get_radius(self, spacing: NDArray) -> int:
        return sum(len(kernel) // 2 for kernel in self._build_cascade("L"))

    def get_input_box(self, box: Box, grid: Grid, slice_axis: int) -> Box:
        return get_full_box(grid.shape) if self.pyradiomics else super().get_input_box(box, grid, slice_axis)

    def _build_cascade(self, letter: str, dtype: type = np.float64) -> Cascade:
        """Low-pass kernels for the earlier levels, then this band's, with dilation 2**level."""
        cascade = []
        for level, name in enumerate("L" * (self.level - 1) + letter):
            kernel = _load_decomposition_kernels(self.wavelet, dtype)[name]
            dilation = 1 if self.pyradiomics else 2**level
            dilated = np.zeros((len(kernel) - 1) * dilation + 1)
            dilated[::dilation] = kernel
            cascade.append(tuple(dilated))
        return tuple(cascade)

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        array = region.filled
        axes = self.get_axes(region.slice_axis)
        dtype = np.float32 if self.pyradiomics and array.dtype == np.float32 else np.float64
        cascades = {letter: self._build_cascade(letter, dtype) for letter in "LH"}
        banks: list[Bank] = [
            tuple(cascades[letter] for letter in suffix[1:]) for suffix in self.get_name_suffixes()
        ]
        if self.pooling:
            yield from (pool_rotations(array, box, axes, bank, self.boundary, self.pooling) for bank in banks)
        elif self.pyradiomics:
            yield from _convolve_as_pyradiomics(array, box, axes, banks, dtype)
        else:
            yield from convolve_banks(array, box, axes, banks, self.boundary)


def _convolve_as_pyradiomics(
    array: NDArray, box: Box, axes: list[int], banks: list[Bank], dtype: type
) -> Iterator[NDArray]:
    """PyRadiomics pads an odd axis by wrapping, and rounds after every pass of every level."""
    *earlier_kernels, _ = banks[0][0]
    if earlier_kernels:
        array = np.pad(array, [(0, size % 2) for size in array.shape], "wrap")
    for kernel in earlier_kernels:
        array = next(
            convolve_banks(
                array, get_full_box(array.shape), axes, [((kernel,),) * len(axes)], "periodic", dtype
            )
        )
    return convolve_banks(
        array, box, axes, [tuple(cascade[-1:] for cascade in bank) for bank in banks], ODD_PERIODIC, dtype
    )


@cache
def _load_decomposition_kernels(name: str, dtype: type = np.float64) -> dict[str, Kernel]:
    """A wavelet's low-pass and high-pass kernels, each ending in a zero that gives it a centre."""
    import pywt

    if name not in (available := pywt.wavelist(kind="discrete")):
        raise ValueError(f"there is no wavelet {name!r}. {suggest_name(name, available)}")
    # PyWavelets' single-precision taps are not its double ones rounded. Only its impulse response shows them.
    length = pywt.Wavelet(name).dec_len
    impulse = (np.arange(length) == length // 2).astype(dtype)
    ((low, high),) = pywt.swt(impulse, name, level=1)
    return {"L": (*low.tolist(), 0.0), "H": (*high.tolist(), 0.0)}
