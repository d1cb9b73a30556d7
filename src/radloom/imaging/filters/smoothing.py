"""The mean filter, the Laplacian of Gaussian and the gradient's magnitude."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from radloom.core.geometry import Box
from radloom.imaging.filters.base import Boundary, Filter, SpatialFilter, UndefinedResponseError
from radloom.imaging.filters.convolution import Bank, compute_box_mean, convolve_banks
from radloom.imaging.region import Region

MAX_SIGMA_MM = 100


class Mean(SpatialFilter):
    """The mean of a cube of `size` voxels a side."""

    kind: Literal["mean"] = "mean"
    size: int = Field(3, ge=3, le=255)

    @field_validator("size")
    @classmethod
    def _check_odd_size(cls, size: int) -> int:
        if size % 2 == 0:
            raise ValueError(f"a cube of {size} voxels has no centre. Give an odd size.")
        return size

    def get_name_stem(self) -> str:
        return f"mean-{self.size}"

    def get_radius(self, spacing: NDArray) -> int:
        return self.size // 2

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        yield compute_box_mean(region.filled, box, self.get_axes(region.slice_axis), self.size, self.boundary)


class LaplacianOfGaussian(SpatialFilter):
    """IBSI's: `sigma` in millimetres, cut off at `cutoff` sigmas, and derivatives per (finest) voxel."""

    kind: Literal["log"] = "log"
    sigma: float = Field(gt=0, le=MAX_SIGMA_MM)
    cutoff: float = Field(4, ge=1, le=10)

    def get_name_stem(self) -> str:
        return f"log-{self.sigma:g}mm"

    def get_radius(self, spacing: NDArray) -> NDArray:
        return np.floor(self.cutoff * self.sigma / spacing + 0.5).astype(int)

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        axes = self.get_axes(region.slice_axis)
        spacing = region.image.grid.spacing
        smoothing_kernels = {}
        derivative_kernels = {}
        for axis in axes:
            radius = self.get_radius(spacing)[axis]
            sigma = self.sigma / spacing[axis]
            squares = np.square(np.arange(-radius, radius + 1) / sigma)
            gaussian = np.exp(-squares / 2) / (sigma * np.sqrt(2 * np.pi))
            second_derivative = gaussian * (squares - 1) * (spacing[axes].min() / self.sigma) ** 2
            if sigma < 1:
                # Sampled this coarsely, as across thick slices, the kernels would respond to a flat image.
                gaussian /= gaussian.sum()
                second_derivative -= gaussian * second_derivative.sum()
            smoothing_kernels[axis] = (tuple(gaussian),)
            derivative_kernels[axis] = (tuple(second_derivative),)
        banks = [
            tuple(
                (derivative_kernels if axis == derivative_axis else smoothing_kernels)[axis] for axis in axes
            )
            for derivative_axis in axes
        ]
        yield np.sum(list(convolve_banks(region.filled, box, axes, banks, self.boundary)), axis=0)


class RecursiveLaplacian(Filter):
    """PyRadiomics' Laplacian of Gaussian: ITK's recursive filter, multiplied by `sigma` squared."""

    kind: Literal["recursive_log"] = "recursive_log"
    in_plane: bool = False
    sigma: float = Field(gt=0, le=MAX_SIGMA_MM)

    def get_name_stem(self) -> str:
        return f"log-sigma-{self.sigma}-mm-3D".replace(".", "-")

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        import SimpleITK as sitk

        grid = region.image.grid
        skipped_axes = [region.slice_axis] if self.in_plane else []
        if np.delete(grid.shape < np.maximum(np.ceil(self.sigma / grid.spacing) + 1, 4), skipped_axes).any():
            raise UndefinedResponseError(
                f"the image is too thin for a recursive filter with a sigma of {self.sigma:g} mm"
            )

        def filter_array(array: NDArray) -> NDArray:
            image = sitk.GetImageFromArray(array)
            image.SetSpacing(np.delete(grid.spacing, skipped_axes)[::-1].tolist())
            return sitk.GetArrayFromImage(sitk.LaplacianRecursiveGaussian(image, self.sigma, True))

        if self.in_plane:
            planes = np.moveaxis(region.filled, region.slice_axis, 0)
            yield np.stack([filter_array(plane) for plane in planes], region.slice_axis)[box]
        else:
            yield filter_array(region.filled)[box]


class Gradient(SpatialFilter):
    """The magnitude of central differences, per millimetre or per voxel. PyRadiomics' is single precision."""

    kind: Literal["gradient"] = "gradient"
    boundary: Boundary = "nearest"
    per: Literal["mm", "voxel"] = "mm"
    pyradiomics: bool = False

    def get_radius(self, spacing: NDArray) -> int:
        return 1

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        squares: NDArray | float = 0.0
        for axis in self.get_axes(region.slice_axis):
            step = 0.5 / (region.image.grid.spacing[axis] if self.per == "mm" else 1)
            difference: Bank = (((step, 0.0, -step),),)
            squares = (
                squares + next(convolve_banks(region.filled, box, [axis], [difference], self.boundary)) ** 2
            )
        yield np.sqrt(squares).astype(np.float32 if self.pyradiomics else float, copy=False)
