"""The Gabor filter: a wave under a Gaussian, in a plane."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from radloom.core.geometry import Box, get_box_shape
from radloom.imaging.filters.base import SpatialFilter, with_margins
from radloom.imaging.filters.convolution import Pooling
from radloom.imaging.filters.smoothing import MAX_SIGMA_MM
from radloom.imaging.region import Region

_CUTOFF_SIGMAS = 5


class Gabor(SpatialFilter):
    """`sigma` and `wavelength` are in millimetres, and `gamma` narrows the Gaussian across the wave.

    The response is the modulus at the angle `theta`, or, with `theta_step`, pooled over half a turn.
    Without `in_plane`, it is the mean over the three orthogonal planes.
    """

    kind: Literal["gabor"] = "gabor"
    in_plane: bool = True
    sigma: float = Field(gt=0, le=MAX_SIGMA_MM)
    wavelength: PositiveFloat
    gamma: float = Field(1, ge=0.1)
    theta: float = 0
    theta_step: float | None = Field(None, ge=1, le=90)
    pooling: Pooling = "mean"

    def get_name_stem(self) -> str:
        angle = self.pooling if self.theta_step else f"{self.theta % 180:g}deg"
        return f"gabor-{self.sigma:g}mm-{self.wavelength:g}mm-{angle}"

    def get_radius(self, spacing: NDArray) -> NDArray:
        return np.ceil(_CUTOFF_SIGMAS * self.sigma / min(self.gamma, 1) / spacing).astype(int)

    def apply(self, region: Region, box: Box) -> Iterator[NDArray]:
        normal_axes = [region.slice_axis] if self.in_plane else [0, 1, 2]
        yield np.mean([self._filter_planes(axis, region, box) for axis in normal_axes], axis=0)

    def _filter_planes(self, axis: int, region: Region, box: Box) -> NDArray:
        from scipy import fft

        spacing = region.image.grid.spacing
        radius = self.get_radius(spacing) * (np.arange(3) != axis)
        planes = np.moveaxis(with_margins(region.filled, box, radius, self.boundary), axis, 0)
        rows, columns = np.delete(radius, axis)
        row_step, column_step = np.delete(spacing, axis)
        y, x = np.ogrid[-rows : rows + 1, -columns : columns + 1]
        y, x = y * row_step, x * column_step
        size = [fft.next_fast_len(length) for length in planes.shape[1:]]
        angles = np.radians(self.theta + np.arange(0, 180 - 1e-9, self.theta_step or 180))[:, None, None]
        along, across = x * np.cos(angles) + y * np.sin(angles), y * np.cos(angles) - x * np.sin(angles)
        envelope = -(along**2 + (self.gamma * across) ** 2) / (2 * self.sigma**2)
        kernels = fft.fft2(np.exp(envelope + 2j * np.pi * along / self.wavelength), size)
        response = np.empty(get_box_shape(box))
        for plane, target in zip(planes, np.moveaxis(response, axis, 0), strict=True):
            moduli = np.abs(
                fft.ifft2(fft.fft2(plane, size) * kernels)[
                    :, 2 * rows : len(plane), 2 * columns : plane.shape[1]
                ]
            )
            target[:] = moduli.max(axis=0) if self.pooling == "max" else moduli.mean(axis=0)
        return response
