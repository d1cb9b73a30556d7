"""The sliding windows of a feature map, laid side by side so that each is one part of a lattice."""

from collections.abc import Iterator, Set

import numpy as np
from numpy.typing import NDArray

from radloom.features.sample import Layout, get_slice_first_axes
from radloom.features.texture.lattice import Lattice, pad_mask
from radloom.features.texture.neighbours import Neighbours
from radloom.imaging.region import Region

# Enough to hide Python's overhead, and few enough for the cache.
_BATCH_CELLS = 1 << 15


def iter_window_layouts(
    region: Region,
    centres: NDArray[np.bool_],
    radius: int,
    in_plane: bool,
    neighbours: Neighbours,
    families: Set[str],
) -> Iterator[tuple[Layout, NDArray[np.int32]]]:
    """Batches of windows around the `centres`, in layout order, each cut to the region.

    With a layout comes, for each of its voxels, the position of that voxel among the region's.
    """
    order = get_slice_first_axes(region)
    padding = max(neighbours.distances)
    inside = pad_mask(region.intensity.transpose(order), radius)
    positions = np.full(inside.size, -1, np.int32)
    positions[inside.ravel()] = np.arange(np.count_nonzero(inside))
    outline = pad_mask(region.morphological.transpose(order), radius).ravel()

    radii = np.array([0 if in_plane else radius, radius, radius])
    window = tuple(2 * radii + 1)
    offsets = np.tensordot(inside.strides, np.indices(window) - radii[:, None, None, None], 1)
    # Consecutive rows, slices and windows share their padding. In-plane windows need none along axis 0.
    cell = (window[0] if in_plane else window[0] + padding, window[1] + padding, window[2] + padding)
    centre_indices = np.flatnonzero(pad_mask(centres.transpose(order), radius))
    batch_size = max(_BATCH_CELLS // np.prod(cell), 1)

    def tile_windows(present: NDArray[np.bool_]) -> NDArray[np.bool_]:
        mosaic = np.zeros((len(present) * cell[0] + 2 * (padding + 1), *cell[1:]), bool)
        mosaic[padding + 1 : -padding - 1].reshape(-1, *cell)[:, : window[0], : window[1], : window[2]] = (
            present
        )
        return mosaic

    for start in range(0, len(centre_indices), batch_size):
        indices = centre_indices[start : start + batch_size, None, None, None] + offsets
        voxel_indices = positions.take(indices)
        present = voxel_indices >= 0
        mosaic = tile_windows(present)
        bounds = np.concatenate([[0], np.count_nonzero(present.reshape(len(present), -1), axis=1).cumsum()])
        lattice = Lattice(mosaic, np.flatnonzero(mosaic).view(np.uint64), bounds)
        tiled_outline = tile_windows(outline.take(indices)) if "dzm" in families else None
        yield (
            Layout(lattice, tiled_outline, region.image.grid.spacing[order], neighbours, "rlm" in families),
            voxel_indices[present],
        )
