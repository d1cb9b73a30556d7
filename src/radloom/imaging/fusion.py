"""Fusing two images of one region in the wavelet domain."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.imaging.region import Region

Rule = Literal["sum", "outlier", "detail"]
Bands = dict[str, NDArray]

FULL_SCALE = 255
_WAVELET = "sym8"
_OUTLIER_SIGMAS = 3
_FILL_BINS = 128
_FILL_SEED = 0


@dataclass(frozen=True, eq=False)
class WaveletFusion:
    """Every rule is linear in the weight, so one transform serves a whole sweep of weights."""

    base: NDArray
    slope: NDArray

    def fuse_with_weight(self, weight: float) -> NDArray:
        """The fused image, in which the second image has this weight."""
        return self.base + weight * self.slope


def prepare_wavelet_fusion(first: Region, second: Region, rule: Rule, invert: bool = False) -> WaveletFusion:
    """Both regions lie on one grid. Each image is first scaled to 0..255 inside its intensity mask."""
    first_array = _scale_intensities(first)
    second_array = _scale_intensities(second)
    if invert:
        second_array = FULL_SCALE - second_array
    if rule == "sum":
        return WaveletFusion(first_array, second_array - first_array)
    if rule == "outlier":
        return _fuse_without_outliers(first_array, _fill_background(second_array, second))
    return _fuse_sharper_details(first_array, second_array)


def _scale_intensities(region: Region) -> NDArray:
    low, high = float(region.values.min()), float(region.values.max())
    if low == high:
        raise RadloomError(f"{region.image.source} is flat inside the region, so it cannot be fused.")
    return np.subtract(region.filled, low, dtype=float) * (FULL_SCALE / (high - low))


def _fill_background(array: NDArray, region: Region) -> NDArray:
    """Outside the intensity mask, replace `array` by random samples from the histogram inside."""
    inside = array[region.box][region.intensity]
    counts, edges = np.histogram(inside, _FILL_BINS)
    centres = np.repeat((edges[1:] + edges[:-1]) / 2, counts)
    filled = np.random.default_rng(_FILL_SEED).choice(centres, array.shape)
    filled[region.box][region.intensity] = inside
    return filled


def _fuse_without_outliers(first_array: NDArray, second_array: NDArray) -> WaveletFusion:
    """Vallières' rule: where the second image's coefficient is an outlier, the first's stays as it is."""
    difference = second_array - first_array
    bands = _decompose_bands(difference)
    for name, band in _decompose_bands(second_array).items():
        bands[name][np.abs(band - band.mean()) > _OUTLIER_SIGMAS * band.std(ddof=1)] = 0
    return WaveletFusion(first_array, _reconstruct_image(bands, first_array.shape))


def _fuse_sharper_details(first_array: NDArray, second_array: NDArray) -> WaveletFusion:
    """Only the approximation is weighted. Each detail comes from the image in which it is steeper."""
    from scipy.ndimage import sobel

    def compute_gradient_energy(band: NDArray, name: str) -> NDArray:
        return np.sum([sobel(band, axis) ** 2 for axis, part in enumerate(name) if part == "d"], axis=0)

    bands = _decompose_bands(first_array)
    second_bands = _decompose_bands(second_array)
    slope = {"aaa": second_bands.pop("aaa") - bands["aaa"]}
    for name, second_band in second_bands.items():
        bands[name] = np.where(
            compute_gradient_energy(second_band, name) > compute_gradient_energy(bands[name], name),
            second_band,
            bands[name],
        )
    return WaveletFusion(
        _reconstruct_image(bands, first_array.shape), _reconstruct_image(slope, first_array.shape)
    )


def _decompose_bands(array: NDArray) -> Bands:
    import pywt

    return pywt.dwtn(array, _WAVELET, mode="symmetric")


def _reconstruct_image(bands: Bands, shape: tuple[int, ...]) -> NDArray:
    import pywt

    # An odd size comes back one longer.
    return pywt.idwtn(bands, _WAVELET, mode="symmetric")[tuple(map(slice, shape))]
