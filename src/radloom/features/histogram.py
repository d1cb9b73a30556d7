"""Features of the distribution of values: statistics, the grey-level histogram and the volume histogram."""

from dataclasses import dataclass
from math import log2, sqrt
from typing import Literal

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from radloom.core.errors import RadloomError
from radloom.core.jit import helper, kernel, summing_kernel
from radloom.features.result_arrays import (
    Quantities,
    create_nan_records,
    create_record_dtype,
    to_part_quantities,
)
from radloom.imaging.intensity.discretise import Discretise, as_reals
from radloom.imaging.intensity.resegment import Range


@dataclass(frozen=True, eq=False)
class Histogram:
    """The distinct values of each part, ascending. Value i has the voxels `ranks[i]` to `ranks[i + 1]`."""

    bounds: NDArray[np.int64]
    values: NDArray[np.float64]
    ranks: NDArray[np.int64]

    @classmethod
    def from_values(cls, values: NDArray, bounds: NDArray[np.int64]) -> Histogram:
        """From values that `bounds` divides into parts."""
        # Sorting is fastest in the narrowest type that holds the values.
        values = as_reals(values)
        if len(bounds) == 2:
            values = np.sort(values)
        else:
            sizes = np.diff(bounds)
            used = np.arange(sizes.max()) < sizes[:, None]
            rows = np.full(used.shape, np.inf, values.dtype)
            rows[used] = values
            values = np.sort(rows)[used]
        return cls._from_sorted(values, bounds)

    @classmethod
    def _from_sorted(cls, values: NDArray, bounds: NDArray[np.int64]) -> Histogram:
        changes = np.empty(len(values) + 1, bool)
        np.not_equal(values[1:], values[:-1], out=changes[1:-1])
        changes[bounds] = True
        ranks = np.flatnonzero(changes)
        return cls(ranks.searchsorted(bounds), values.take(ranks[:-1]).astype(np.float64, copy=False), ranks)

    def map_to_levels(self, levels: NDArray) -> Histogram:
        """The histogram in which `values[i]` is replaced by `levels[i]`."""
        coarse = self._from_sorted(levels, self.bounds)
        return Histogram(coarse.bounds, coarse.values, self.ranks[coarse.ranks])


_STATISTICS = create_record_dtype(
    "mean var skew kurt median min p10 p90 max iqr range mad rmad medad cov qcod energy rms voxels"
)


def compute_statistics(histogram: Histogram) -> NDArray:
    features = create_nan_records(_STATISTICS, len(histogram.bounds) - 1)
    _fill_statistics(histogram.bounds, histogram.values, histogram.ranks, features)
    return features


@helper
def _compute_percentile(values: NDArray, ranks: NDArray, first: int, last: int, fraction: float) -> float:
    """Interpolates linearly between the two nearest ranks, as NumPy does."""
    position = (ranks[last] - ranks[first] - 1) * fraction
    below = np.int64(position)
    rank = ranks[first] + below
    while last - first > 1:
        middle = (first + last) >> 1
        first, last = (middle, last) if ranks[middle] <= rank else (first, middle)
    if position == below or rank + 1 < ranks[last]:
        return values[first]
    return values[first] + (values[last] - values[first]) * (position - below)


@summing_kernel
def _fill_statistics(bounds: NDArray, values: NDArray, ranks: NDArray, features: NDArray) -> None:
    for part in range(len(features)):
        first = bounds[part]
        last = bounds[part + 1]
        out = features[part]
        entries = range(uint64(first), uint64(last))
        size = out.voxels = ranks[last] - ranks[first]
        lowest = out.min = values[first]
        out.max = values[last - 1]
        out.range = out.max - lowest
        median = out.median = _compute_percentile(values, ranks, first, last, 0.5)
        p10 = out.p10 = _compute_percentile(values, ranks, first, last, 0.1)
        p90 = out.p90 = _compute_percentile(values, ranks, first, last, 0.9)
        lower = _compute_percentile(values, ranks, first, last, 0.25)
        upper = _compute_percentile(values, ranks, first, last, 0.75)
        out.iqr = upper - lower
        out.qcod = out.iqr / (upper + lower) if upper + lower else np.nan
        total = energy = central_total = central_size = 0.0
        for i in entries:
            value = values[i]
            count = np.float64(np.int32(ranks[i + uint64(1)] - ranks[i]))
            central = count if (value >= p10) & (value <= p90) else 0.0
            total += count * value
            energy += count * value * value
            central_total += central * value
            central_size += central
        mean = total / size if out.range else lowest
        central_mean = central_total / central_size
        moment_2 = moment_3 = moment_4 = mean_deviation = median_deviation = robust_deviation = 0.0
        for i in entries:
            value = values[i]
            count = np.float64(np.int32(ranks[i + uint64(1)] - ranks[i]))
            deviation = value - mean
            moment_2 += count * deviation * deviation
            moment_3 += count * deviation * deviation * deviation
            moment_4 += count * deviation * deviation * deviation * deviation
            mean_deviation += count * abs(deviation)
            median_deviation += count * abs(value - median)
            robust_deviation += count * abs(value - central_mean) if (value >= p10) & (value <= p90) else 0.0
        variance = out.var = moment_2 / size
        out.mean = mean
        out.energy = energy
        out.rms = sqrt(energy / size)
        out.skew = moment_3 / (size * variance * sqrt(variance)) if variance else 0.0
        out.kurt = moment_4 / (size * variance * variance) - 3 if variance else 0.0
        out.mad = mean_deviation / size
        out.medad = median_deviation / size
        out.rmad = robust_deviation / central_size
        out.cov = sqrt(variance) / mean if mean else np.nan


_LEVEL_FEATURES = create_record_dtype("mode entropy uniformity max_grad max_grad_g min_grad min_grad_g")


def compute_histogram_features(histogram: Histogram, level_count: int) -> NDArray:
    """The grey-level histogram features that `compute_statistics` does not give."""
    features = create_nan_records(_LEVEL_FEATURES, len(histogram.bounds) - 1)
    levels = histogram.values.astype(np.int64)
    _fill_level_features(histogram.bounds, levels, histogram.ranks, np.zeros(level_count + 1), features)
    return features


@kernel
def _fill_level_features(
    bounds: NDArray, levels: NDArray, ranks: NDArray, dense: NDArray, features: NDArray
) -> None:
    level_count = len(dense) - 1
    for part in range(len(features)):
        entries = range(bounds[part], bounds[part + 1])
        out = features[part]
        size = ranks[bounds[part + 1]] - ranks[bounds[part]]
        level_total = entropy = squares = 0.0
        for i in entries:
            count = dense[levels[i]] = ranks[i + 1] - ranks[i]
            level_total += count * levels[i]
            entropy += count * log2(size / count)
            squares += np.float64(count) * count
        out.entropy = entropy / size
        out.uniformity = squares / size / size
        # Of several modes, IBSI takes the one nearest to the mean, and then the lower.
        mode = levels[bounds[part]]
        for i in entries:
            nearer = abs(levels[i] * size - level_total) < abs(mode * size - level_total)
            if dense[levels[i]] > dense[mode] or (dense[levels[i]] == dense[mode] and nearer):
                mode = levels[i]
        out.mode = mode
        for level in range(1, level_count + 1 if level_count > 1 else 1):
            below, above = max(level - 1, 1), min(level + 1, level_count)
            gradient = (dense[above] - dense[below]) / (above - below)
            if level == 1 or gradient > out.max_grad:
                out.max_grad = gradient
                out.max_grad_g = level
            if level == 1 or gradient < out.min_grad:
                out.min_grad = gradient
                out.min_grad_g = level
        for i in entries:
            dense[levels[i]] = 0.0


VolumeBins = Discretise | Literal["integers"]


def compute_ivh_features(histogram: Histogram, bins: VolumeBins, limits: Range, source: str) -> Quantities:
    """Intensity-volume histogram features. `limits` is the re-segmentation range.

    The curve is never built, since its steps can be counted from the sorted values.
    """
    values = histogram.values
    ranks = histogram.ranks
    lowest, highest = values[histogram.bounds[:-1]], values[histogram.bounds[1:] - 1]
    lengths = np.diff(histogram.bounds)
    low = lowest if limits[0] is None else np.full_like(lowest, limits[0])
    high = highest if limits[1] is None else np.full_like(highest, limits[1])
    if bins == "integers":
        if (values != np.rint(values)).any():
            raise RadloomError(
                f"{source} holds fractions, but `ivh` is `integers`. Give it a `width` or `bins`."
            )
        first = np.ceil(low)
        width = 1.0
        steps = values - first.repeat(lengths)
        last_step = np.floor(high) - first
    elif bins.width is not None:
        low = low if bins.origin is None else np.full_like(low, bins.origin)
        width = bins.width
        first = low + width / 2
        steps = np.floor((values - low.repeat(lengths)) / width)
        last_step = np.floor((high - low) / width) if limits[1] is None else np.ceil((high - low) / width) - 1
    else:
        assert bins.bins is not None
        span = np.where(highest > lowest, highest - lowest, 1)
        first = np.ones_like(low)
        width = 1.0
        last_step = np.full_like(low, bins.bins - 1)
        steps = np.floor(bins.bins * (values - lowest.repeat(lengths)) / span.repeat(lengths))
    steps = steps.clip(0, last_step.repeat(lengths))
    below, above = ranks[histogram.bounds[:-1]], ranks[histogram.bounds[1:]]
    features = {}
    for percent in (10, 90):
        reached = steps * 100 >= (percent * last_step).repeat(lengths)
        volume = np.add.reduceat(np.diff(ranks) * reached, histogram.bounds[:-1]) / (above - below)
        features[f"v{percent}"] = np.where(last_step > 0, volume, np.nan)
        # The lowest step with at most `percent` of the voxels is one above the brightest remaining voxel.
        brightest_of_rest = above - (above - below) * percent // 100 - 1
        step = steps[ranks.searchsorted(brightest_of_rest, "right") - 1] + 1
        features[f"i{percent}"] = first + width * np.minimum(step, last_step)
    features["diff_v10_v90"], features["diff_i10_i90"] = (
        features["v10"] - features["v90"],
        features["i10"] - features["i90"],
    )
    return to_part_quantities(features)
