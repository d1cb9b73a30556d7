"""The GLCM's maximal correlation coefficient: the second largest singular value of p(i, j) / √(p(i) p(j))."""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from radloom.core.jit import kernel
from radloom.features.result_arrays import create_nan_records, create_record_dtype
from radloom.features.texture.counts import Counts
from radloom.features.texture.eigenvalues import LARGEST_SIDE_BY_SIDE, compute_second_eigenvalue_magnitudes

_RECORD = create_record_dtype("mcc")
_BATCH_CELLS = 1 << 14
_LANES = 16
_MAX_VOXELS_IGNORING_EPSILON = 2000


def compute_maximal_correlation(counts: Counts, is_constant: bool, pyradiomics: bool) -> NDArray:
    """A matrix of one level has no second value: it gets 1 if `is_constant`, else 0, as in PyRadiomics.

    That tool also adds an epsilon to p(i) p(j), which shows in the sixth digit for a large region.
    """
    records = create_nan_records(_RECORD, counts.voxels.size)
    values = records["mcc"]
    sizes = np.zeros(len(records), np.uint16)
    ranks = np.empty_like(counts.cells)
    is_disconnected = np.zeros(len(records), bool)
    level_ranks = np.full(counts.shape[0], -1)
    parents = np.empty(2 * counts.shape[0], np.uint64)
    _rank_levels(
        counts.starts, counts.cells, counts.counts, level_ranks, parents, ranks, sizes, is_disconnected
    )
    if pyradiomics:
        is_disconnected &= counts.voxels.ravel() <= _MAX_VOXELS_IGNORING_EPSILON
    values[sizes == 1] = float(is_constant)
    values[is_disconnected] = 1.0
    pending = np.flatnonzero((sizes > 1) & ~is_disconnected)
    pending = pending[sizes[pending].argsort(kind="stable")[::-1]]
    while len(pending):
        # The smaller matrices of a batch, and its last SIMD vector, are zero-padded.
        size = int(sizes[pending[0]])
        lanes = _LANES if size <= LARGEST_SIDE_BY_SIDE else 1
        batch, pending = np.split(pending, [(_BATCH_CELLS // (size * size * lanes) + 1) * lanes])
        dense = np.zeros((size, size, len(batch) + -len(batch) % lanes))
        epsilon = np.spacing(1) if pyradiomics else 0.0
        _fill_normalised_matrices(counts.starts, ranks, counts.counts, batch, epsilon, np.empty(size), dense)
        values[batch] = compute_second_eigenvalue_magnitudes(dense)[: len(batch)]
    return records


@kernel
def _rank_levels(
    starts: NDArray,
    cells: NDArray,
    counts: NDArray,
    level_ranks: NDArray,
    parents: NDArray,
    ranks: NDArray,
    sizes: NDArray,
    is_disconnected: NDArray,
) -> None:
    """Number each matrix's levels, and find those whose value is 1 without any eigenvalue.

    That is so when the graph that joins rows to columns is disconnected, as it is in most small windows.
    """
    for matrix in range(len(sizes)):
        entries = range(uint64(starts[matrix]), uint64(starts[matrix + 1]))
        size = edges = joins = 0
        for entry in entries:
            used = counts[entry] != 0
            edges += used
            for side in range(2):
                rank = level_ranks[cells[entry, side]]
                is_new = (rank < 0) & used
                rank = level_ranks[cells[entry, side]] = size if is_new else rank
                ranks[entry, side] = max(rank, 0)
                size += is_new
        for entry in entries:
            level_ranks[cells[entry, 0]] = level_ranks[cells[entry, 1]] = -1
        # It takes as many entries as there are levels to join them all.
        if edges >= size:
            for node in range(2 * size):
                parents[node] = node
            for entry in entries:
                if joins == 2 * size - 1:
                    break
                for side in range(2 if counts[entry] else 0):
                    row, column = uint64(ranks[entry, side]), uint64(ranks[entry, 1 - side] + size)
                    while parents[row] != row:
                        row = parents[row]
                    while parents[column] != column:
                        column = parents[column]
                    joins += row != column
                    parents[max(row, column)] = min(row, column)
        sizes[matrix] = size
        is_disconnected[matrix] = joins < 2 * size - 1


@kernel
def _fill_normalised_matrices(
    starts: NDArray,
    ranks: NDArray,
    counts: NDArray,
    batch: NDArray,
    epsilon: float,
    margins: NDArray,
    dense: NDArray,
) -> None:
    """The lower triangle of each matrix of the batch, divided by the root of its margins' product."""
    for i in range(len(batch)):
        entries = range(uint64(starts[batch[i]]), uint64(starts[batch[i] + 1]))
        total = 0.0
        for rank in range(len(margins)):
            margins[rank] = 0.0
        for entry in entries:
            margins[ranks[entry, 0]] += counts[entry]
            margins[ranks[entry, 1]] += counts[entry]
            total += 2 * counts[entry]
        for entry in entries:
            row, column = max(ranks[entry, 0], ranks[entry, 1]), min(ranks[entry, 0], ranks[entry, 1])
            product = margins[row] * margins[column] + epsilon * total * total
            dense[row, column, i] += counts[entry] * (1 + (row == column)) / np.sqrt(product)
