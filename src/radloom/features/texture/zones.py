"""Zones: connected voxels of one grey level, counted by size or by distance from the region's edge."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import uint16, uint32, uint64
from numpy.typing import NDArray

from radloom.core.jit import helper, kernel
from radloom.features.texture.counts import Counts, Tally
from radloom.features.texture.lattice import Directions, Lattice


@dataclass(frozen=True, eq=False)
class Zones:
    """The grey level, size and least depth of each zone. `bounds` divides them among the lattice's parts."""

    lattice: Lattice
    level_count: int
    bounds: NDArray[np.int64]
    levels: NDArray[np.uint16]
    sizes: NDArray[np.uint32]
    depths: NDArray[np.uint16]

    def count_by_size(self) -> Counts:
        """GLSZM. Sizes can be huge but few differ, so they are tallied by rank."""
        ranks = np.zeros(int(self.sizes.max()) + 1, np.uint16)
        ranks[self.sizes] = 1
        distinct = np.flatnonzero(ranks.astype(bool))
        ranks[distinct] = np.arange(1, len(distinct) + 1)
        ranked = self._count_by_column(ranks.take(self.sizes), len(distinct))
        ranked.cells[:, 1] = distinct[ranked.cells[:, 1] - 1]
        return Counts(
            ranked.starts, ranked.cells, ranked.counts, ranked.voxels, (self.level_count + 1, len(ranks))
        )

    def count_by_distance(self) -> Counts:
        """GLDZM."""
        return self._count_by_column(self.depths, int(self.depths.max()))

    def _count_by_column(self, columns: NDArray[np.uint16], largest: int) -> Counts:
        tally = Tally(self.bounds, self.lattice.sizes, (self.level_count + 1, largest + 1), 1)
        tally.add_layer(self.levels, columns, np.arange(len(columns), dtype=np.uint64), largest + 1)
        return tally.to_counts()


def find_zones(
    lattice: Lattice, levels: NDArray, level_count: int, directions: Directions, depth: NDArray | None
) -> Zones:
    """Join equal neighbours. `depth` is the flat box from `compute_depth_map`, or `None`."""
    offsets = np.array([*lattice.get_offsets(directions), 0], np.uint64)
    equal = lattice.allocate_buffer()
    _mark_equal(levels, lattice.blocks, offsets[:-1], equal)
    capacity = len(lattice.voxels) + 1
    bounds = np.zeros_like(lattice.bounds)
    zone_levels = np.empty(capacity, np.uint16)
    zone_sizes = np.zeros(capacity, np.uint32)
    zone_depths = np.full(capacity, 0xFFFF, np.uint16)
    labels = lattice.allocate_buffer(np.uint32)
    parents = np.empty(capacity, np.uint32)
    first_link, other_links = _build_link_tables(directions)
    depth = levels if depth is None else depth
    _label_zones(
        levels,
        depth,
        equal,
        lattice.voxels,
        lattice.bounds,
        offsets,
        first_link,
        other_links,
        labels,
        parents,
        bounds,
        zone_levels,
        zone_sizes,
        zone_depths,
    )
    used = slice(bounds[-1])
    return Zones(lattice, level_count, bounds, zone_levels[used], zone_sizes[used], zone_depths[used])


@cache
def _build_link_tables(directions: Directions) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    """For each set of equal earlier neighbours, as bits: the first to join, and those left to join then.

    Equal neighbours that touch each other are in one zone already, so joining one joins them all.
    """
    steps = np.array(directions)
    touching = (np.abs(steps[:, None] - steps).max(axis=2) <= 1) @ (1 << np.arange(len(steps)))
    sets = np.arange(1 << len(steps))
    adjacent = np.zeros_like(sets)
    for bit, neighbours in enumerate(touching):
        adjacent |= (sets >> bit & 1) * neighbours
    joined = sets & -sets
    first = np.bitwise_count((joined - 1) & sets[-1])
    for _ in steps:
        joined = adjacent[joined] & sets
    return first.astype(np.uint8), (sets & ~joined).astype(np.uint16)


@kernel
def _mark_equal(levels: NDArray, blocks: NDArray, offsets: NDArray, equal: NDArray) -> None:
    for block in range(len(blocks)):
        cells = range(blocks[block, 0], blocks[block, 1])
        for k in cells:
            equal[k] = 0
        for direction in range(len(offsets)):
            step = offsets[direction]
            bit = uint16(1 << direction)
            for k in cells:
                equal[k] |= bit if levels[k] == levels[k - step] else uint16(0)


@helper
def _find_root(parents: NDArray, label: int) -> int:
    while parents[label] != label:
        parents[label] = parents[parents[label]]
        label = parents[label]
    return label


@kernel
def _label_zones(
    levels: NDArray,
    depth: NDArray,
    equal: NDArray,
    voxels: NDArray,
    bounds: NDArray,
    offsets: NDArray,
    first_link: NDArray,
    other_links: NDArray,
    labels: NDArray,
    parents: NDArray,
    zone_bounds: NDArray,
    zone_levels: NDArray,
    zone_sizes: NDArray,
    zone_depths: NDArray,
) -> None:
    zone_count = uint64(0)
    for part in range(len(bounds) - 1):
        next_label = zone_count
        for k in range(uint64(bounds[part]), uint64(bounds[part + 1])):
            voxel = voxels[k]
            links = equal[voxel]
            # With no equal neighbour the link has offset 0, and finds the fresh label just written.
            labels[voxel] = parents[next_label] = next_label
            next_label += uint64(links == 0)
            label = labels[voxel] = labels[voxel - offsets[first_link[links]]]
            zone_levels[label] = levels[voxel]
            zone_sizes[label] += uint32(1)
            zone_depths[label] = min(zone_depths[label], depth[voxel])
            links = other_links[links]
            while links:
                root = _find_root(parents, label)
                other_root = _find_root(parents, labels[voxel - offsets[first_link[links]]])
                parents[max(root, other_root)] = min(root, other_root)
                links = other_links[links]
        # Parents come before their children, so one pass numbers the zones and sums their components.
        for component in range(zone_count, next_label):
            level, size, min_depth = zone_levels[component], zone_sizes[component], zone_depths[component]
            zone_sizes[component] = 0
            zone_depths[component] = 0xFFFF
            is_root = parents[component] == component
            zone = parents[component] = zone_count if is_root else uint64(parents[parents[component]])
            zone_count += uint64(is_root)
            zone_levels[zone] = level
            zone_sizes[zone] += size
            zone_depths[zone] = min(zone_depths[zone], min_depth)
        zone_bounds[part + 1] = zone_count


def compute_depth_map(inside: NDArray[np.bool_], in_plane: bool) -> NDArray[np.uint16]:
    """City-block steps out of a padded mask, as a flat box: 1 at its edge."""
    depth = inside.ravel() * np.uint16(0xFFFE)
    row = inside.shape[2]
    _sweep_depth(depth, np.flatnonzero(inside), row, row if in_plane else inside[0].size)
    return depth


@kernel
def _sweep_depth(depth: NDArray, voxels: NDArray, row: int, plane: int) -> None:
    for sign in (1, -1):
        for k in range(len(voxels)):
            voxel = voxels[k if sign > 0 else len(voxels) - 1 - k]
            nearest = min(depth[voxel - sign], depth[voxel - sign * row], depth[voxel - sign * plane])
            depth[voxel] = min(depth[voxel], nearest + 1)
