"""Moran's I and Geary's C over all pairs of voxels, weighted by inverse distance, exactly.

For a compact region the sums are computed from the spectrum of its bounding box. For a small or sparse
region, summing over the pairs directly is faster.
"""

from functools import cache
from itertools import product
from math import sqrt

import numpy as np
from numba import uint64
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from radloom.core.jit import summing_kernel
from radloom.features.result_arrays import Quantities
from radloom.imaging.region import Region

_PAIRS_PER_CELL_BREAK_EVEN = 120
_FREQUENCY_BATCH_SIZE = 1 << 13
_get_threadpool_controller = cache(ThreadpoolController)


def compute_autocorrelation_features(region: Region) -> Quantities:
    values = region.values.astype(float)
    if values.min() == values.max():
        return {"moran_i": np.nan, "geary_c": np.nan}
    z_scores = (values - values.mean()) / values.std()
    inside = region.intensity
    spacing = region.image.grid.spacing
    if len(values) ** 2 / 2 < _PAIRS_PER_CELL_BREAK_EVEN * inside.size:
        indices = np.array(np.unravel_index(np.flatnonzero(inside), inside.shape), order="C")
        weights, products, squares = _sum_pairs(indices * spacing[:, None], z_scores)
    else:
        # With one thread, the last digit does not depend on the number of cores.
        with _get_threadpool_controller().limit(limits=1, user_api="blas"):
            weights, products, squares = _sum_spectra(inside, z_scores, spacing)
    return {"moran_i": products / weights, "geary_c": (1 - 1 / len(values)) * (squares - products) / weights}


@summing_kernel
def _sum_pairs(positions: NDArray, values: NDArray) -> tuple[float, float, float]:
    """Σ w, Σ w x x' and Σ w x² over pairs, up to one common factor."""
    weights = products = squares = 0.0
    for i in range(uint64(len(values))):
        weight_sum = first_moment = second_moment = 0.0
        for j in range(i):
            z, y, x = (
                positions[0, i] - positions[0, j],
                positions[1, i] - positions[1, j],
                positions[2, i] - positions[2, j],
            )
            weight = 1.0 / sqrt(z * z + y * y + x * x)
            weight_sum += weight
            first_moment += weight * values[j]
            second_moment += weight * values[j] * values[j]
        weights += weight_sum
        products += first_moment * values[i]
        squares += (second_moment + weight_sum * values[i] * values[i]) / 2
    return weights, products, squares


def _sum_spectra(inside: NDArray[np.bool_], values: NDArray, spacing: NDArray) -> list[float]:
    """The same sums by Parseval's theorem, from the fields 1, x and x².

    About the box's centre, a field's even part has only cosines, and its odd part only sines. The eight
    parts are transformed by matrix products, which at the sizes of scans are quicker than an FFT.
    """
    # The longest axis goes first, while the padding of the others has not yet been added.
    order = np.argsort(inside.shape, kind="stable")[::-1]
    sizes = [inside.shape[axis] for axis in order]
    field: NDArray = np.zeros(inside.shape)
    field[inside] = values
    field = field.transpose(order).copy()
    inside = inside.transpose(order).copy()
    spectrum = _compute_weight_spectrum(sizes, spacing[order])
    sums = np.zeros(3)
    folded = np.empty(((sizes[0] + 1) // 2, 3, (sizes[1] + 1) // 2, (sizes[2] + 1) // 2))
    planes = np.empty((len(spectrum), *folded.shape[1:]))
    step = _FREQUENCY_BATCH_SIZE // spectrum[0].size + 1
    for (z_sign, along_z), (y_sign, along_y), (x_sign, along_x) in product(*map(_build_fourier_bases, sizes)):
        _fold_octants(inside, field, z_sign, y_sign, x_sign, folded)
        np.matmul(along_z, folded.reshape(len(folded), -1), out=planes.reshape(len(planes), -1))
        x_basis = along_x.T.copy()
        for start in range(0, len(planes), step):
            weights = spectrum[start : start + step]
            partial_spectra = along_y @ planes[start : start + step]
            spectra = partial_spectra.reshape(-1, len(x_basis)) @ x_basis
            _add_products(spectra.reshape(len(weights), 3, -1), weights.reshape(len(weights), -1), sums)
    return sums.tolist()


def _get_frequencies(size: int) -> NDArray[np.float64]:
    """A period of 2(n − 1) suffices: the only offset that wraps aliases to its negative, of equal weight."""
    return np.linspace(0, np.pi, max(size, 2))


def _build_fourier_bases(size: int) -> list[tuple[float, NDArray]]:
    """For the even and the odd part of an axis: its sign, and each frequency's wave on the first half."""
    positions = np.arange((size + 1) // 2) - (size - 1) / 2
    angles = np.outer(_get_frequencies(size), positions)
    # Folding counts the middle voxel twice.
    return [(1.0, np.cos(angles) / (1 + (positions == 0))), (-1.0, np.sin(angles))][:size]


def _compute_weight_spectrum(sizes: list[int], spacing: NDArray) -> NDArray[np.float64]:
    offsets = [np.arange(max(size, 2)) for size in sizes]
    transforms = []
    for offset in offsets:
        # All offsets and frequencies but the first and last represent their negatives too.
        repeats = np.where((offset == 0) | (offset == offset[-1]), 1, 2)
        transforms.append(
            np.cos(np.outer(_get_frequencies(len(offset)), offset)) * np.outer(repeats, repeats)
        )
    z, y, x = (np.square(offset * step) for offset, step in zip(offsets, spacing, strict=True))
    weights = z[:, None, None] + y[:, None] + x
    weights[0, 0, 0] = np.inf
    for plane in weights:
        np.matmul(transforms[1], (1 / np.sqrt(plane)) @ transforms[2].T, out=plane)
    return np.tensordot(transforms[0], weights, 1)


@summing_kernel
def _fold_octants(
    inside: NDArray, field: NDArray, z_sign: float, y_sign: float, x_sign: float, folded: NDArray
) -> None:
    """Add the eight mirror images of the three fields, each with its sign."""
    depth, rows, columns = field.shape
    half = range(uint64(folded.shape[3]))
    end = uint64(columns - 1)
    for z in range(folded.shape[0]):
        for y in range(folded.shape[2]):
            for power in range(3):
                for x in half:
                    folded[z, power, y, x] = 0.0
            for mirror in range(4):
                source_z = uint64(depth - 1 - z if mirror & 1 else z)
                source_y = uint64(rows - 1 - y if mirror & 2 else y)
                sign = (z_sign if mirror & 1 else 1.0) * (y_sign if mirror & 2 else 1.0)
                mirrored_sign = sign * x_sign
                for x in half:
                    value = field[source_z, source_y, x]
                    mirrored_value = field[source_z, source_y, end - x]
                    folded[z, 0, y, x] += (
                        sign * inside[source_z, source_y, x]
                        + mirrored_sign * inside[source_z, source_y, end - x]
                    )
                    folded[z, 1, y, x] += sign * value + mirrored_sign * mirrored_value
                    folded[z, 2, y, x] += (
                        sign * value * value + mirrored_sign * mirrored_value * mirrored_value
                    )


@summing_kernel
def _add_products(spectra: NDArray, weights: NDArray, sums: NDArray) -> None:
    weight_sum = products = squares = 0.0
    for plane in range(len(weights)):
        for k in range(weights.shape[1]):
            weight = weights[plane, k]
            indicator = spectra[plane, 0, k]
            value = spectra[plane, 1, k]
            weight_sum += weight * indicator * indicator
            products += weight * value * value
            squares += weight * indicator * spectra[plane, 2, k]
    sums[0] += weight_sum
    sums[1] += products
    sums[2] += squares
