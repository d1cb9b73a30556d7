"""Separable convolution inside a box, sharing the passes that several responses have in common."""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from itertools import permutations, product
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from radloom.core.geometry import Box
from radloom.imaging.filters.base import fold_indices
from radloom.imaging.separable import combine_along

Kernel = tuple[float, ...]
"""Of odd length, centred on its middle."""
Cascade = tuple[Kernel, ...]
"""Kernels that act on one axis, one after another."""
Bank = tuple[Cascade, ...]
"""A cascade for each filtered axis: one response."""
Pooling = Literal["max", "mean"]


def convolve_banks(
    array: NDArray,
    box: Box,
    axes: Sequence[int],
    banks: Sequence[Bank],
    boundary: str,
    dtype: DTypeLike = float,
) -> Iterator[NDArray]:
    """Each bank's response in `box`. Consecutive banks with a common prefix share its passes."""

    @cache
    def get_taps(axis: int, cascade: Cascade) -> tuple[NDArray, NDArray]:
        return _compute_taps(cascade, box[axis], array.shape[axis], boundary)

    input_box = list(box)
    for position, axis in enumerate(axes):
        sources = [get_taps(axis, cascade)[0] for cascade in {bank[position] for bank in banks}]
        input_box[axis] = slice(min(map(np.min, sources)), max(map(np.max, sources)) + 1)
    passes = [np.ascontiguousarray(array[tuple(input_box)], dtype)]
    previous: Bank = ()
    for bank in banks:
        shared_count = next(
            (i for i, cascade in enumerate(bank) if previous[i : i + 1] != (cascade,)), len(bank)
        )
        del passes[shared_count + 1 :]
        for axis, cascade in zip(axes[shared_count:], bank[shared_count:], strict=True):
            indices, weights = get_taps(axis, cascade)
            passes.append(combine_along(passes[-1], axis, indices - input_box[axis].start, weights, dtype))
        previous = bank
        yield passes[-1]


def _compute_taps(cascade: Cascade, side: slice, size: int, boundary: str) -> tuple[NDArray, NDArray]:
    """The input indices and weights of each output. `boundary` is applied again before each kernel."""
    sources = np.arange(side.start, side.stop)[:, None]
    weights = np.ones((side.stop - side.start, 1))
    for kernel in map(np.array, reversed(cascade)):
        # A kernel much finer than a slice may be all zeros.
        nonzero = np.flatnonzero(kernel) if kernel.any() else np.zeros(1, int)
        sources, is_valid = fold_indices(sources[..., None] + len(kernel) // 2 - nonzero, size, boundary)
        weights = (weights[..., None] * kernel[nonzero] * is_valid).reshape(len(sources), -1)
        sources = sources.reshape(weights.shape)
        if weights.shape[1] > len(nonzero):
            sources, weights = _merge_duplicate_taps(sources, weights)
    return sources, weights


def _merge_duplicate_taps(sources: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    first = sources.min()
    dense = np.zeros((len(sources), sources.max() + 1 - first))
    np.add.at(dense, (np.arange(len(sources))[:, None], sources - first), weights)
    columns = np.argsort(dense == 0, axis=1, kind="stable")[
        :, : max(np.count_nonzero(dense, axis=1).max(), 1)
    ]
    return columns + first, np.take_along_axis(dense, columns, axis=1)


def pool_rotations(
    array: NDArray, box: Box, axes: Sequence[int], bank: Bank, boundary: str, pooling: Pooling
) -> NDArray:
    """The maximum or mean response of a bank under the 24 right-angle rotations, or the 4 of a plane."""
    rotated_banks = sorted(
        tuple(tuple(kernel[::sign] for kernel in bank[i]) for i, sign in zip(order, signs, strict=True))
        for order in permutations(range(len(axes)))
        for signs in product((1, -1), repeat=len(axes))
        if np.linalg.det(np.eye(len(axes))[list(order)] * signs) > 0
    )
    responses = convolve_banks(array, box, axes, rotated_banks, boundary)
    return (
        reduce(np.maximum, responses) if pooling == "max" else reduce(np.add, responses) / len(rotated_banks)
    )


def compute_box_mean(array: NDArray, box: Box, axes: Sequence[int], size: int, boundary: str) -> NDArray:
    return next(convolve_banks(array, box, axes, [(((1 / size,) * size,),) * len(axes)], boundary))
