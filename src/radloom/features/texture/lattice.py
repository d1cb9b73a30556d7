"""The layout that texture kernels walk: a flat, zero-padded box in which a direction is an offset."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np
from numpy.typing import DTypeLike, NDArray

from radloom.core.jit import kernel

Directions = tuple[tuple[int, ...], ...]
# Kernels process the box in blocks of this many cells, which fit in the CPU cache.
_CACHE_BLOCK = np.uint64(4096)
_MIN_SKIP_LENGTH = np.uint64(192)


@cache
def get_half_shell_directions(distance: int, in_plane: bool) -> Directions:
    """One of each opposite pair of steps at this Chebyshev distance: 13 at distance 1, or 4 in a plane."""
    span = range(-distance, distance + 1)
    steps = product([0] if in_plane else span, span, span)
    return tuple(step for step in steps if step > (0, 0, 0) and max(map(abs, step)) == distance)


def pad_mask(inside: NDArray[np.bool_], border: int = 1) -> NDArray[np.bool_]:
    """As `np.pad`, which takes longer than a small region's texture does."""
    padded = np.zeros([size + 2 * border for size in inside.shape], bool)
    padded[(slice(border, -border),) * inside.ndim] = inside
    return padded


@dataclass(frozen=True, eq=False)
class Lattice:
    """The voxels of a padded mask, in consecutive *parts* that each get their own matrices.

    A part is the whole region, one of its slices, or one window of a feature map.
    """

    inside: NDArray[np.bool_]
    voxels: NDArray[np.uint64]
    bounds: NDArray[np.int64]

    @classmethod
    def from_mask(cls, inside: NDArray[np.bool_]) -> Lattice:
        voxels = np.flatnonzero(inside)
        return cls(inside, voxels.view(np.uint64), np.array([0, len(voxels)]))

    def split_by_slice(self) -> Lattice:
        slice_starts = np.arange(len(self.inside) + 1, dtype=np.uint64) * self.inside[0].size
        return Lattice(self.inside, self.voxels, np.unique(self.voxels.searchsorted(slice_starts)))

    def has_voxel_pair(self, direction: tuple[int, ...]) -> NDArray[np.bool_]:
        """For each part, whether some line of this direction passes through two of its voxels."""
        indices = np.array(np.unravel_index(self.voxels.view(np.int64), self.inside.shape))
        leading_axis = int(np.flatnonzero(direction)[0])
        intercepts = indices - np.outer(direction, indices[leading_axis] * direction[leading_axis])
        parts = np.arange(len(self.sizes)).repeat(np.diff(self.bounds))
        intercepts -= intercepts.min(axis=1, keepdims=True)
        lines = np.unique(
            np.ravel_multi_index((*intercepts, parts), (*intercepts.max(axis=1) + 1, len(self.sizes)))
        )
        return np.bincount(lines % len(self.sizes)) < self.sizes

    @cached_property
    def sizes(self) -> NDArray[np.float64]:
        """The number of voxels in each part."""
        return (self.bounds[1:] - self.bounds[:-1]).astype(float)

    @cached_property
    def blocks(self) -> NDArray[np.uint64]:
        """The starts and stops of index ranges that cover every voxel and skip long empty runs."""
        blocks = np.empty((self.inside.size // int(_MIN_SKIP_LENGTH) + 1, 2), np.uint64)
        return blocks[: _find_blocks(self.voxels, blocks)]

    def allocate_buffer(self, dtype: DTypeLike = np.uint16) -> NDArray:
        """A flat box that is not cleared: only what a kernel writes at the voxels counts."""
        return np.empty(self.inside.size, dtype)

    @property
    def longest(self) -> int:
        """No run is longer than this."""
        return min(max(self.inside.shape), int(self.sizes.max()))

    def get_offsets(self, directions: Directions) -> list[int]:
        _, rows, columns = self.inside.shape
        return [(z * rows + y) * columns + x for z, y, x in directions]

    def fill_levels(self, levels: NDArray[np.uint16]) -> NDArray[np.uint16]:
        """The flat box with the voxels' grey levels in place, and 0 everywhere else."""
        box = np.zeros(self.inside.size, np.uint16)
        box[self.inside.ravel()] = levels
        return box


@kernel
def _find_blocks(voxels: NDArray, blocks: NDArray) -> int:
    count = 0
    start = voxels[0]
    previous = voxels[0]
    for k in range(len(voxels)):
        if voxels[k] - previous > _MIN_SKIP_LENGTH or voxels[k] - start >= _CACHE_BLOCK:
            blocks[count, 0] = start
            blocks[count, 1] = previous + np.uint64(1)
            count = count + 1
            start = voxels[k]
        previous = voxels[k]
    blocks[count, 0] = start
    blocks[count, 1] = previous + np.uint64(1)
    return count + 1
