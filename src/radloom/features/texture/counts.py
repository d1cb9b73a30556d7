"""Sparse count matrices: tallying them, and adding them up."""

from dataclasses import dataclass, replace

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from radloom.core.jit import kernel

_UNROLL_LENGTH = np.uint64(8)


@dataclass(frozen=True, eq=False)
class Counts:
    """Sparse matrices, one for each layer (usually a direction) and part.

    Matrix m has the entries `starts[m]` to `starts[m + 1]`: a grey level and a column in `cells`, and a
    number in `counts`. `voxels` has the shape (layers, parts), and holds how many voxels each was made from.
    """

    starts: NDArray[np.int64]
    cells: NDArray[np.uint32]
    counts: NDArray[np.float64]
    voxels: NDArray[np.float64]
    shape: tuple[int, int]

    def apply_weights(self, weights: NDArray) -> Counts:
        """Each matrix times its weight, by layer and part. Formulas skip one whose weight is 0."""
        weights = np.broadcast_to(weights, self.voxels.shape)
        counts = self.counts * weights.ravel().repeat(np.diff(self.starts))
        return Counts(self.starts, self.cells, counts, self.voxels * weights, self.shape)

    def __add__(self, other: Counts) -> Counts:
        """The sum of corresponding matrices, as if both were counted in one region."""
        stacked = Counts(
            np.concatenate([self.starts, other.starts[1:] + self.starts[-1]]),
            np.concatenate([self.cells, other.cells]),
            np.concatenate([self.counts, other.counts]),
            np.stack([self.voxels.ravel(), other.voxels.ravel()]),
            (max(self.shape[0], other.shape[0]), max(self.shape[1], other.shape[1])),
        )
        return replace(stacked.merge_layers(), voxels=self.voxels + other.voxels)

    def merge_layers(self) -> Counts:
        """One layer: the sum of all."""
        part_count = self.voxels.shape[1]
        starts = np.zeros(part_count + 1, np.int64)
        cells = np.empty_like(self.cells)
        counts = np.zeros_like(self.counts)
        _merge_entries(
            self.starts, self.cells, self.counts, np.zeros(self.shape, np.uint32), starts, cells, counts
        )
        entry_count = starts[-1]
        return Counts(
            starts,
            cells[:entry_count],
            counts[:entry_count],
            self.voxels.sum(axis=0, keepdims=True),
            self.shape,
        )


class Tally:
    """Counts the voxels of each part by grey level and by one other number, layer after layer."""

    def __init__(
        self, bounds: NDArray[np.int64], sizes: NDArray, shape: tuple[int, int], layer_count: int
    ) -> None:
        self._bounds = bounds
        self._sizes = sizes
        self._shape = shape
        self._table = np.zeros(shape[0] * shape[1], np.uint32)
        capacity = layer_count * min(int(bounds[-1]), len(sizes) * len(self._table)) + 1
        self._starts = np.zeros(layer_count * len(sizes) + 1, np.int64)
        self._cells = np.empty((capacity, 2), np.uint32)
        self._counts = np.empty(capacity)
        self._layer_count = 0

    def add_layer(
        self, levels: NDArray, columns: NDArray, voxels: NDArray, width: int, mirror_up_to: int = 0
    ) -> None:
        """Add a layer whose columns are all below `width`. Column 0 is not counted.

        Columns up to `mirror_up_to` are grey levels too, and each such cell is joined with its mirror image.
        """
        table = self._table[: self._shape[0] * width]
        starts = self._starts[self._layer_count * len(self._sizes) :]
        _count_cells(
            levels,
            columns,
            voxels,
            self._bounds,
            mirror_up_to,
            table,
            width,
            starts,
            self._cells,
            self._counts,
        )
        self._layer_count += 1

    def to_counts(self) -> Counts:
        entry_count = self._starts[-1]
        voxels = self._sizes[None].repeat(self._layer_count, axis=0)
        return Counts(
            self._starts, self._cells[:entry_count], self._counts[:entry_count], voxels, self._shape
        )


@kernel
def _count_cells(
    levels: NDArray,
    columns: NDArray,
    voxels: NDArray,
    bounds: NDArray,
    mirror_up_to: int,
    table: NDArray,
    width: int,
    starts: NDArray,
    cells: NDArray,
    counts: NDArray,
) -> None:
    stride = uint64(width)
    entry_count = uint64(starts[0])
    for part in range(len(bounds) - 1):
        first, last = uint64(bounds[part]), uint64(bounds[part + 1])
        index = first
        while index < last:
            # Most voxels are contiguous, and a fixed-length run is unrolled and needs no index look-ups.
            voxel = voxels[index]
            if (
                index + _UNROLL_LENGTH <= last
                and voxels[index + _UNROLL_LENGTH - uint64(1)] - voxel < _UNROLL_LENGTH
            ):
                for step in range(_UNROLL_LENGTH):
                    table[levels[voxel + step] * stride + columns[voxel + step]] += 1
                index += _UNROLL_LENGTH
            else:
                table[levels[voxel] * stride + columns[voxel]] += 1
                index += uint64(1)
        # Empty the table again, by visiting its cells or the voxels, whichever are fewer.
        by_cell = len(table) < last - first
        row, column = uint64(0), uint64(0)
        for k in range(uint64(len(table) - 1) if by_cell else last - first):
            if not by_cell:
                row, column = uint64(levels[voxels[first + k]]), uint64(columns[voxels[first + k]])
            elif column + uint64(1) < stride:
                column += uint64(1)
            else:
                row, column = row + uint64(1), uint64(0)
            # `mirrored` is unpredictable, so it is computed without a branch.
            mirrored = (column < row) & (mirror_up_to > 0)
            low, high = (column, row) if mirrored else (row, column)
            cell = low * stride + high
            transposed_cell = high * stride + low if high - uint64(1) < uint64(mirror_up_to) else cell
            count = uint64(table[cell])
            table[cell] = 0
            count += table[transposed_cell]
            table[transposed_cell] = 0
            cells[entry_count, 0] = low
            cells[entry_count, 1] = high
            counts[entry_count] = np.int64(count)
            entry_count += uint64((count != 0) & (low != 0) & (high != 0))
        starts[part + 1] = entry_count


@kernel
def _merge_entries(
    starts: NDArray,
    cells: NDArray,
    counts: NDArray,
    slots: NDArray,
    new_starts: NDArray,
    new_cells: NDArray,
    new_counts: NDArray,
) -> None:
    part_count = len(new_starts) - 1
    entry_count = 0
    for part in range(part_count):
        for matrix in range(part, len(starts) - 1, part_count):
            for entry in range(starts[matrix], starts[matrix + 1]):
                row, column = cells[entry, 0], cells[entry, 1]
                if slots[row, column] <= new_starts[part]:
                    new_cells[entry_count, 0] = row
                    new_cells[entry_count, 1] = column
                    entry_count += 1
                    slots[row, column] = entry_count
                new_counts[slots[row, column] - 1] += counts[entry]
        new_starts[part + 1] = entry_count
