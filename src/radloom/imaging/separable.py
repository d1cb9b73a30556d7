"""Weighted sums along one axis: the one loop behind interpolation and separable filters."""

from math import prod

import numpy as np
from numpy.typing import DTypeLike, NDArray

from radloom.core.jit import kernel


def combine_along(
    array: NDArray, axis: int, sources: NDArray, weights: NDArray, dtype: DTypeLike = float
) -> NDArray:
    """Along `axis`, output i is the sum over t of `weights[i, t]` times input `sources[i, t]`."""
    before, after = array.shape[:axis], array.shape[axis + 1 :]
    blocks = np.require(array, dtype, ["C", "W"]).reshape(prod(before), -1, prod(after))
    combined = np.zeros((prod(before), len(sources), prod(after)), dtype)
    sources = np.ascontiguousarray(sources, np.uint64)
    _combine_blocks(blocks, sources, np.broadcast_to(weights, sources.shape).astype(dtype, "C"), combined)
    return combined.reshape(*before, len(sources), *after)


@kernel
def _combine_blocks(blocks: NDArray, sources: NDArray, weights: NDArray, combined: NDArray) -> None:
    block_count, output_count, width = combined.shape
    for block in range(block_count):
        if width == 1:
            for output in range(output_count):
                total = combined[block, output, 0]
                for tap in range(sources.shape[1]):
                    total += weights[output, tap] * blocks[block, sources[output, tap], 0]
                combined[block, output, 0] = total
            continue
        for output in range(output_count):
            for tap in range(sources.shape[1]):
                weight, source = weights[output, tap], sources[output, tap]
                if weight != 0:
                    for column in range(width):
                        combined[block, output, column] += weight * blocks[block, source, column]
