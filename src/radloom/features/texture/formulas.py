"""The texture formulas. Each is written once, for sparse counts of any origin.

A function takes `Counts` and returns a record for each matrix, whose fields the catalogue names.
A matrix without entries gets NaN.
"""

from math import exp, log2, sqrt

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from radloom.core.jit import helper, kernel
from radloom.features.result_arrays import create_nan_records, create_record_dtype
from radloom.features.texture.counts import Counts

FLAT_COARSENESS = 1e6

_N_LOG_N = np.arange(1024) * np.log2(np.arange(1024).clip(1))


@helper
def _compute_n_log_n(count: float) -> float:
    """Entropy is (f(total) − Σ f(count)) / total with this f, and most counts are small whole numbers."""
    integer = np.int64(count)
    if integer == count and integer < len(_N_LOG_N):
        return _N_LOG_N[uint64(integer)]
    return count * log2(count)


_GLCM_RECORD = create_record_dtype("""
    joint_max joint_avg joint_var joint_entr diff_avg diff_var diff_entr sum_avg sum_var sum_entr energy
    contrast inv_diff inv_diff_norm inv_diff_mom inv_diff_mom_norm inv_var corr auto_corr clust_shade
    clust_prom info_corr1 info_corr2
""")


def compute_glcm_features(counts: Counts) -> NDArray:
    """GLCM features."""
    level_count = counts.shape[0] - 1
    difference = np.arange(level_count, dtype=float)
    inverse_weights = np.empty((level_count, 5))
    inverse_weights.T[:] = (
        1 + difference,
        1 + difference / level_count,
        1 + difference**2,
        1 + (difference / level_count) ** 2,
        difference**2,
    )
    inverse_weights[0, 4] = np.inf
    features = create_nan_records(_GLCM_RECORD, counts.voxels.size)
    margins = np.zeros((3, 2 * level_count + 1))
    _fill_glcm_features(counts.starts, counts.cells, counts.counts, 1 / inverse_weights, margins, features)
    return features


@kernel
def _fill_glcm_features(
    starts: NDArray,
    cells: NDArray,
    counts: NDArray,
    inverse_weights: NDArray,
    margins: NDArray,
    features: NDArray,
) -> None:
    by_level, by_difference, by_sum = margins[0], margins[1], margins[2]
    for matrix in range(len(features)):
        entries = range(uint64(starts[matrix]), uint64(starts[matrix + 1]))
        pairs = level_total = difference_total = largest = squares = joint_logs = 0.0
        for entry in entries:
            low = cells[entry, 0]
            high = cells[entry, 1]
            count = counts[entry]
            by_level[low] += count
            by_level[high] += count
            by_difference[high - low] += count
            by_sum[high + low] += count
            pairs += count
            level_total += count * np.int64(high + low)
            difference_total += count * np.int64(high - low)
            # In the symmetric matrix, an entry is two cells, or one of twice the count on the diagonal.
            on_diagonal = np.float64(low == high)
            cell = count + count * on_diagonal
            largest = max(largest, cell)
            squares += cell * count
            joint_logs += _compute_n_log_n(cell) * (2.0 - on_diagonal)
        if pairs == 0:
            continue
        inverse_total = 1.0 / pairs
        sum_mean, difference_mean = level_total / pairs, difference_total / pairs
        sum_2 = sum_3 = sum_4 = difference_2 = level_logs = difference_logs = sum_logs = 0.0
        inv_diff = inv_diff_norm = inv_diff_mom = inv_diff_mom_norm = inv_var = 0.0
        for entry in entries:
            low = cells[entry, 0]
            high = cells[entry, 1]
            count = counts[entry]
            difference, total = high - low, high + low
            deviation = np.int64(total) - sum_mean
            sum_2 += count * deviation * deviation
            sum_3 += count * deviation * deviation * deviation
            sum_4 += count * deviation * deviation * deviation * deviation
            difference_2 += (
                count * (np.int64(difference) - difference_mean) * (np.int64(difference) - difference_mean)
            )
            inv_diff += count * inverse_weights[difference, 0]
            inv_diff_norm += count * inverse_weights[difference, 1]
            inv_diff_mom += count * inverse_weights[difference, 2]
            inv_diff_mom_norm += count * inverse_weights[difference, 3]
            inv_var += count * inverse_weights[difference, 4]
            # Each margin is read once and cleared, which readies it for the next matrix.
            level_logs += _compute_n_log_n(by_level[low])
            by_level[low] = 0.0
            level_logs += _compute_n_log_n(by_level[high])
            difference_logs += _compute_n_log_n(by_difference[difference])
            sum_logs += _compute_n_log_n(by_sum[total])
            by_level[high] = by_difference[difference] = by_sum[total] = 0.0
        out = features[matrix]
        out.joint_max = largest * inverse_total / 2
        out.joint_avg = sum_mean / 2
        out.sum_avg = sum_mean
        out.sum_var = sum_2 * inverse_total
        out.clust_shade = sum_3 * inverse_total
        out.clust_prom = sum_4 * inverse_total
        out.diff_avg = difference_mean
        out.diff_var = difference_2 * inverse_total
        out.contrast = out.diff_var + difference_mean * difference_mean
        out.joint_var = (out.sum_var + out.contrast) / 4
        covariance = (out.sum_var - out.contrast) / 4
        out.corr = covariance / out.joint_var if out.joint_var > 0 else 1.0
        out.auto_corr = covariance + out.joint_avg * out.joint_avg
        out.energy = squares * inverse_total * inverse_total / 2
        out.inv_diff = inv_diff * inverse_total
        out.inv_diff_norm = inv_diff_norm * inverse_total
        out.inv_diff_mom = inv_diff_mom * inverse_total
        out.inv_diff_mom_norm = inv_diff_mom_norm * inverse_total
        out.inv_var = inv_var * inverse_total
        out.diff_entr = (_compute_n_log_n(pairs) - difference_logs) * inverse_total
        out.sum_entr = (_compute_n_log_n(pairs) - sum_logs) * inverse_total
        out.joint_entr = (_compute_n_log_n(2 * pairs) - joint_logs) * inverse_total / 2
        level_entropy = (_compute_n_log_n(2 * pairs) - level_logs) * inverse_total / 2
        information = 2 * level_entropy - out.joint_entr
        # The square root below would turn rounding noise of 1e-15 into 4e-8.
        information = information if information > 1e-13 else 0.0
        out.info_corr1 = -information / level_entropy if information else 0.0
        out.info_corr2 = sqrt(1 - exp(-2 * information))


_SIZE_RECORD = create_record_dtype("""
    small large low high small_low small_high large_low large_high level_nu level_nu_norm size_nu
    size_nu_norm percentage level_var size_var entropy energy
""")


def compute_size_features(counts: Counts) -> NDArray:
    """GLRLM, GLSZM, GLDZM and NGLDM features, whose "size" is a length, size, distance or dependence."""
    features = create_nan_records(_SIZE_RECORD, counts.voxels.size)
    margins = np.zeros(counts.shape[0]), np.zeros(counts.shape[1])
    _fill_size_features(counts.starts, counts.cells, counts.counts, counts.voxels.ravel(), *margins, features)
    return features


@kernel
def _fill_size_features(
    starts: NDArray,
    cells: NDArray,
    counts: NDArray,
    voxels: NDArray,
    by_level: NDArray,
    by_size: NDArray,
    features: NDArray,
) -> None:
    for matrix in range(len(features)):
        entries = range(uint64(starts[matrix]), uint64(starts[matrix + 1]))
        total = level_total = size_total = 0.0
        for entry in entries:
            count = counts[entry]
            by_level[cells[entry, 0]] += count
            by_size[cells[entry, 1]] += count
            total += count
            level_total += count * cells[entry, 0]
            size_total += count * cells[entry, 1]
        if total == 0:
            continue
        level_mean, size_mean = level_total / total, size_total / total
        small = large = low = high = small_low = small_high = large_low = large_high = 0.0
        level_squares = size_squares = level_var = size_var = logs = squares = 0.0
        for entry in entries:
            row = cells[entry, 0]
            column = cells[entry, 1]
            count = counts[entry]
            level = np.float64(row)
            size = np.float64(column)
            level_2, size_2 = level * level, size * size
            for_low, for_small = count / level_2, count / size_2
            small += for_small
            large += count * size_2
            low += for_low
            high += count * level_2
            small_low += for_low / size_2
            small_high += for_small * level_2
            large_low += for_low * size_2
            large_high += count * level_2 * size_2
            level_var += count * (level - level_mean) * (level - level_mean)
            size_var += count * (size - size_mean) * (size - size_mean)
            logs += _compute_n_log_n(count)
            squares += count * count
            level_squares += by_level[row] * by_level[row]
            size_squares += by_size[column] * by_size[column]
            by_level[row] = by_size[column] = 0.0
        out = features[matrix]
        out.small = small / total
        out.large = large / total
        out.low = low / total
        out.high = high / total
        out.small_low = small_low / total
        out.small_high = small_high / total
        out.large_low = large_low / total
        out.large_high = large_high / total
        out.level_nu = level_squares / total
        out.level_nu_norm = level_squares / (total * total)
        out.size_nu = size_squares / total
        out.size_nu_norm = size_squares / (total * total)
        out.level_var = level_var / total
        out.size_var = size_var / total
        out.percentage = total / voxels[matrix]
        out.entropy = (_compute_n_log_n(total) - logs) / total
        out.energy = squares / (total * total)


_NGTDM_RECORD = create_record_dtype("coarseness contrast busyness complexity strength")


def compute_ngtdm_features(counts: Counts) -> NDArray:
    """NGTDM features. Entries come in pairs: a level's voxels, then its summed difference."""
    features = create_nan_records(_NGTDM_RECORD, counts.voxels.size)
    _fill_ngtdm_features(counts.starts, counts.cells, counts.counts, features)
    return features


@kernel
def _fill_ngtdm_features(starts: NDArray, cells: NDArray, counts: NDArray, features: NDArray) -> None:
    for matrix in range(len(features)):
        first, last = starts[matrix], starts[matrix + 1]
        if first == last:
            continue
        voxels = differences = weighted = spread = busyness_divisor = complexity = strength = 0.0
        for i in range(first, last, 2):
            level = np.float64(cells[i, 0])
            n = counts[i]
            s = counts[i + 1]
            voxels += n
            differences += s
            weighted += n * s
            # IBSI sums over both orders of each pair of levels, hence the twos.
            for j in range(first, i, 2):
                difference = abs(level - cells[j, 0])
                spread += 2 * n * counts[j] * difference * difference
                busyness_divisor += 2 * abs(level * n - cells[j, 0] * counts[j])
                complexity += 2 * difference * (n * s + counts[j] * counts[j + 1]) / (n + counts[j])
                strength += 2 * (n + counts[j]) * difference * difference
        level_count = (last - first) / 2
        out = features[matrix]
        out.coarseness = voxels / weighted if weighted else FLAT_COARSENESS
        out.contrast = (
            spread * differences / (voxels * voxels * voxels * level_count * (level_count - 1))
            if spread
            else 0.0
        )
        out.busyness = weighted / busyness_divisor if busyness_divisor else 0.0
        out.complexity = complexity / voxels
        out.strength = strength / (voxels * differences) if differences else 0.0
