"""Co-occurrence, run and neighbourhood counts.

Each takes the flat box of grey levels from `Lattice.fill_levels`. A branch-free pass over the box, which
the compiler vectorises, works out each voxel's column; `Tally` then counts the region's voxels.
"""

import numpy as np
from numba import uint16, uint64
from numpy.typing import NDArray

from radloom.core.jit import kernel
from radloom.features.histogram import Histogram
from radloom.features.texture.counts import Counts, Tally
from radloom.features.texture.lattice import Directions, Lattice


def count_pairs(lattice: Lattice, levels: NDArray, level_count: int, directions: Directions) -> Counts:
    """GLCM, with each pair once and its lower level as the row."""
    tally = Tally(lattice.bounds, lattice.sizes, (level_count + 1, level_count + 1), len(directions))
    for offset in lattice.get_offsets(directions):
        tally.add_layer(levels, levels[offset:], lattice.voxels, level_count + 1, mirror_up_to=level_count)
    return tally.to_counts()


def count_pairs_and_runs(
    lattice: Lattice, levels: NDArray, level_count: int, directions: Directions, level_counts: Histogram
) -> tuple[Counts, Counts]:
    """GLCM and GLRLM. One increment per voxel gives both.

    A voxel that differs from its predecessor counts that pair. The last voxel of a longer run counts the run.
    The pairs of equal levels and the runs of one voxel follow from those and from `level_counts`.
    """
    tally = Tally(
        lattice.bounds, lattice.sizes, (level_count + 1, level_count + lattice.longest + 1), len(directions)
    )
    run_lengths = lattice.allocate_buffer()
    columns = lattice.allocate_buffer()
    for offset in lattice.get_offsets(directions):
        highest = _assign_pair_or_run_columns(
            levels, lattice.blocks, offset, level_count, run_lengths, columns
        )
        tally.add_layer(
            levels, columns, lattice.voxels, max(highest, level_count) + 1, mirror_up_to=level_count
        )
    combined = tally.to_counts()
    capacity = len(combined.counts) + len(directions) * len(level_counts.values)
    starts = np.zeros((2, len(combined.starts)), np.int64)
    cells = np.empty((2, capacity, 2), np.uint32)
    counts = np.empty((2, capacity))
    _split_pairs_and_runs(
        combined.starts,
        combined.cells,
        combined.counts,
        level_counts.bounds,
        level_counts.values,
        level_counts.ranks,
        np.zeros((level_count + 1, 2)),
        starts,
        cells,
        counts,
    )
    pairs, runs = (
        Counts(
            starts[i],
            cells[i, : starts[i, -1]],
            counts[i, : starts[i, -1]],
            combined.voxels,
            (level_count + 1, width),
        )
        for i, width in enumerate((level_count + 1, lattice.longest + 1))
    )
    return pairs, runs


@kernel
def _assign_pair_or_run_columns(
    levels: NDArray, blocks: NDArray, offset: int, level_count: int, run_lengths: NDArray, columns: NDArray
) -> int:
    step = uint64(offset)
    highest = uint16(0)
    runs_from = uint16(level_count)
    for block in range(len(blocks)):
        first, last = blocks[block, 0], blocks[block, 1]
        if offset == 1:
            # Along a row each length depends on the previous one, so the length stays in a register.
            length = np.int64(run_lengths[first - step])
            for k in range(first, last):
                length = run_lengths[k] = (length & -int(levels[k] == levels[k - step])) + 1
        else:
            for k in range(first, last):
                run_lengths[k] = uint16(
                    run_lengths[k - step] * uint16(levels[k] == levels[k - step]) + uint16(1)
                )
        for k in range(first, last):
            level = levels[k]
            before = levels[k - step]
            ends_run = uint16((level != levels[k + step]) & (level != 0))
            run = uint16(uint16(run_lengths[k] + runs_from) * ends_run)
            columns[k] = run if level == before else before
            highest = max(highest, run)
    return int(highest)


@kernel
def _split_pairs_and_runs(
    starts: NDArray,
    cells: NDArray,
    counts: NDArray,
    level_bounds: NDArray,
    level_values: NDArray,
    ranks: NDArray,
    in_runs: NDArray,
    new_starts: NDArray,
    new_cells: NDArray,
    new_counts: NDArray,
) -> None:
    """Index 0 of the new arrays takes the pairs, and index 1 the runs."""
    level_count = uint64(len(in_runs) - 1)
    part_count = len(level_bounds) - 1
    pair_count = run_count = uint64(0)
    for matrix in range(len(starts) - 1):
        for entry in range(uint64(starts[matrix]), uint64(starts[matrix + 1])):
            row = cells[entry, 0]
            column = uint64(cells[entry, 1])
            count = counts[entry]
            if column <= level_count:
                new_cells[0, pair_count, 0] = row
                new_cells[0, pair_count, 1] = column
                new_counts[0, pair_count] = count
                pair_count += uint64(1)
            else:
                length = np.int64(column - level_count)
                new_cells[1, run_count, 0] = row
                new_cells[1, run_count, 1] = length
                new_counts[1, run_count] = count
                run_count += uint64(1)
                in_runs[row, 0] += count * (length - 1)
                in_runs[row, 1] += count * length
        for i in range(
            uint64(level_bounds[matrix % part_count]), uint64(level_bounds[matrix % part_count + 1])
        ):
            row = np.uint32(np.int32(level_values[i]))
            equal_pairs = in_runs[row, 0]
            single_runs = ranks[i + uint64(1)] - ranks[i] - in_runs[row, 1]
            new_cells[0, pair_count, 0] = row
            new_cells[0, pair_count, 1] = row
            new_counts[0, pair_count] = equal_pairs
            new_cells[1, run_count, 0] = row
            new_cells[1, run_count, 1] = 1
            new_counts[1, run_count] = single_runs
            pair_count += uint64(equal_pairs > 0)
            run_count += uint64(single_runs > 0)
            in_runs[row, 0] = in_runs[row, 1] = 0.0
        new_starts[0, matrix + 1] = pair_count
        new_starts[1, matrix + 1] = run_count


def count_dependence(
    lattice: Lattice, levels: NDArray, level_count: int, directions: Directions, coarseness: int
) -> Counts:
    """NGLDM: voxels by grey level and by dependence count, which includes the voxel itself."""
    dependence = lattice.allocate_buffer()
    _count_dependent_neighbours(
        levels, lattice.blocks, np.array(lattice.get_offsets(directions), np.uint64), coarseness, dependence
    )
    tally = Tally(lattice.bounds, lattice.sizes, (level_count + 1, 2 * len(directions) + 2), 1)
    tally.add_layer(levels, dependence, lattice.voxels, 2 * len(directions) + 2)
    return tally.to_counts()


@kernel
def _count_dependent_neighbours(
    levels: NDArray, blocks: NDArray, offsets: NDArray, coarseness: int, dependence: NDArray
) -> None:
    limit = uint16(coarseness)
    span = uint16(2 * coarseness)
    for block in range(len(blocks)):
        cells = range(blocks[block, 0], blocks[block, 1])
        for k in cells:
            dependence[k] = 1
        for step in offsets:
            for k in cells:
                level = levels[k]
                before = levels[k - step]
                after = levels[k + step]
                # In 16 bits, a level below `low` wraps around, so one comparison checks both ends.
                low = uint16(level - limit)
                dependence[k] += uint16((uint16(before - low) <= span) & (before != 0))
                dependence[k] += uint16((uint16(after - low) <= span) & (after != 0))


def count_differences(
    lattice: Lattice, levels: NDArray, level_count: int, directions: Directions, count_lone_voxels: bool
) -> Counts:
    """NGTDM: for each grey level, its voxels and then their summed difference from their neighbours' mean."""
    # One narrow integer holds both the neighbours' summed levels and, in its low bits, their number.
    bits = (2 * len(directions)).bit_length()
    packed = np.promote_types(np.min_scalar_type((2 * len(directions) * level_count + 1) << bits), np.uint16)
    sums = lattice.allocate_buffer(packed)
    offsets = np.array(lattice.get_offsets(directions), np.uint64)
    _add_neighbours(levels, lattice.blocks, offsets, packed.type(1 << bits), sums)
    part_count = len(lattice.sizes)
    capacity = 2 * min(len(lattice.voxels), part_count * level_count)
    starts = np.zeros(part_count + 1, np.int64)
    cells = np.empty((capacity, 2), np.uint32)
    counts = np.empty(capacity)
    totals = np.zeros((level_count + 1, 2))
    _sum_differences(
        levels,
        sums,
        bits,
        lattice.voxels,
        lattice.bounds,
        count_lone_voxels,
        totals,
        starts,
        cells,
        counts,
    )
    return Counts(
        starts, cells[: starts[-1]], counts[: starts[-1]], lattice.sizes[None], (level_count + 1, 3)
    )


@kernel
def _add_neighbours(
    levels: NDArray, blocks: NDArray, offsets: NDArray, unit: np.unsignedinteger, sums: NDArray
) -> None:
    for block in range(len(blocks)):
        cells = range(blocks[block, 0], blocks[block, 1])
        for k in cells:
            sums[k] = 0
        for step in offsets:
            for k in cells:
                before, after = levels[k - step], levels[k + step]
                sums[k] += (before + after) * unit + uint16(before != 0) + uint16(after != 0)


@kernel
def _sum_differences(
    levels: NDArray,
    sums: NDArray,
    bits: int,
    voxels: NDArray,
    bounds: NDArray,
    count_lone_voxels: bool,
    totals: NDArray,
    starts: NDArray,
    cells: NDArray,
    counts: NDArray,
) -> None:
    entry_count = 0
    for part in range(len(bounds) - 1):
        for k in range(uint64(bounds[part]), uint64(bounds[part + 1])):
            level = levels[voxels[k]]
            packed = np.int64(sums[voxels[k]])
            neighbour_count = packed & ((1 << bits) - 1)
            if neighbour_count:
                totals[level, 0] += 1.0
                totals[level, 1] += (
                    abs(np.int64(level) * neighbour_count - (packed >> bits)) / neighbour_count
                )
            elif count_lone_voxels:
                totals[level, 0] += 1.0
        for row in range(len(totals)):
            if totals[row, 0]:
                for column in range(2):
                    cells[entry_count, 0] = row
                    cells[entry_count, 1] = column + 1
                    counts[entry_count] = totals[row, column]
                    totals[row, column] = 0.0
                    entry_count += 1
        starts[part + 1] = entry_count
