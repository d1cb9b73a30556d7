"""Landmarks in the histogram of an MR image: its foreground, its white stripe and Nyúl's percentiles."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from radloom.core.errors import RadloomError

Contrast = Literal["t1", "t2"]

PERCENTILES = (1, *range(10, 100, 10), 99)
_STANDARD_RANGE = (1.0, 100.0)
_BACKGROUND_FRACTION = 0.1
_HISTOGRAM_BINS = 2000
_MIN_PEAK_HEIGHT = 0.2
_MIN_PEAK_PROMINENCE = 0.02


def find_foreground(array: NDArray) -> NDArray[np.bool_]:
    """The voxels over a tenth of the positive values' 98th percentile: the body, without the air's noise."""
    positive = np.isfinite(array) & (array > 0)
    if not positive.any():
        return positive
    return positive & (array > _BACKGROUND_FRACTION * np.percentile(array[positive], 98))


def find_white_stripe(values: NDArray, contrast: Contrast, width: float) -> tuple[float, float]:
    """The open range around the white matter peak that holds the fraction `width` of values on each side."""
    peak_quantile = np.mean(values < _find_white_matter_peak(values, contrast))
    low, high = np.quantile(values, np.clip([peak_quantile - width, peak_quantile + width], 0, 1))
    return float(low), float(high)


def _find_white_matter_peak(values: NDArray, contrast: Contrast) -> float:
    """The brightest of the large peaks on T1, and the tallest on T2."""
    from scipy.ndimage import gaussian_filter1d
    from scipy.signal import find_peaks

    low, lower, upper, high = np.percentile(values, [0.1, 25, 75, 99.9])
    if lower == upper:
        return float(lower)
    counts, edges = np.histogram(values, _HISTOGRAM_BINS, (low, high))
    # Silverman's rule at the rate that suits a mode, and never so narrow that each whole number is a peak.
    bandwidth = 0.9 * min(values.std(), (upper - lower) / 1.34) * len(values) ** (-1 / 7)
    bandwidth = max(bandwidth, np.median(np.diff(edges[:-1][counts > 0])))
    smooth = gaussian_filter1d(counts.astype(float), bandwidth / (edges[1] - edges[0]), mode="constant")
    density = np.pad(smooth, 1)
    peak = density.argmax()
    if contrast == "t1":
        peak = find_peaks(
            density, _MIN_PEAK_HEIGHT * density[peak], prominence=_MIN_PEAK_PROMINENCE * density[peak]
        )[0][-1]
    return float(edges[peak - 1 : peak + 1].mean())


def fit_landmarks(percentiles: Sequence[ArrayLike]) -> tuple[float, ...]:
    """Nyúl's standard scale: the mean of images' `PERCENTILES`, each stretched to run from 1 to 100."""
    rows = np.array(percentiles, dtype=float)
    if rows.shape[1:] != (len(PERCENTILES),) or not (rows[:, -1] > rows[:, 0]).all():
        raise RadloomError(f"To learn landmarks, give {len(PERCENTILES)} rising percentiles of each image.")
    fractions = (rows - rows[:, :1]) / (rows[:, -1:] - rows[:, :1])
    low, high = _STANDARD_RANGE
    return tuple((low + (high - low) * fractions.mean(axis=0)).tolist())


def to_landmarks(array: NDArray, percentiles: NDArray, landmarks: Sequence[float]) -> NDArray[np.float64]:
    """Map an image's percentiles to the landmarks, linearly between them and beyond the ends."""
    knots, knot_indices = np.unique(percentiles, return_inverse=True)
    targets = np.bincount(knot_indices, landmarks) / np.bincount(knot_indices)
    slopes = np.diff(targets) / np.diff(knots)
    mapped = np.interp(array, knots, targets)
    for end, beyond in ((0, array < knots[0]), (-1, array > knots[-1])):
        mapped[beyond] += slopes[end] * (array[beyond] - knots[end])
    return mapped
