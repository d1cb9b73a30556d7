"""A Gaussian kernel density for each class, and a uniform density for novelty."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from radloom.core.jit import kernel, summing_kernel
from radloom.models.base import Classifier, Positive, TrainingTargets

NEGLIGIBLE_DENSITY = 1e-8
"""A density below this may be given as 0. That of novelty is 1."""
_MIN_DEVIATION = 1e-3
"""As a fraction of the unit cube. It keeps a kernel finite along a constant channel."""
_LEAF_SIZE = 64
_PADDING_COORDINATE = 1e6
_LATTICE_STEP = 0.6
"""Of the lattice, in kernel widths."""


class KernelDensity(Classifier):
    """For rows scaled to the unit cube. The last class is novelty, whose training rows are not needed.

    A kernel has the covariance of its class, times the square of `widening` × Silverman's factor.
    """

    widening: Positive = 1.0
    arrays: ClassVar = {
        "vectors_": ("float64", "rows", "columns"),
        "labels_": ("int64", "rows"),
        "whitening_": ("float64", "tissues", "columns", "columns"),
    }

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        is_tissue = targets.labels < targets.n_classes - 1
        self.vectors_ = values[is_tissue]
        self.labels_ = targets.labels[is_tissue]
        whitening = []
        size = values.shape[1]
        for rows in (values[class_mask] for class_mask in targets.members[:-1]):
            factor = self.widening * (len(rows) * (size + 2) / 4) ** (-1 / (size + 4))
            centred = rows - rows.mean(axis=0)
            variances, axes = np.linalg.eigh(centred.T @ centred / max(len(rows) - 1, 1))
            whitening.append(axes / (factor * np.sqrt(variances.clip(_MIN_DEVIATION**2))))
        self.whitening_ = np.array(whitening)

    def compute_densities(self, values: np.ndarray) -> NDArray[np.float64]:
        """Rows × classes."""
        densities = np.ones((len(self.whitening_) + 1, len(values)))
        for label, whitening in enumerate(self.whitening_):
            rows = self.vectors_[self.labels_ == label]
            densities[label] = _estimate_density(values, rows, whitening)
        return densities.T

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        densities = self.compute_densities(values)
        densities /= densities.sum(axis=1, keepdims=True)
        return densities

    def _check_state(self, sizes: dict[str, int]) -> None:
        if sizes["tissues"] != sizes["classes"] - 1 or set(self.labels_) != set(range(sizes["tissues"])):
            raise ValueError("labels_ must hold every class but novelty")
        if not np.linalg.det(self.whitening_).all():
            raise ValueError("whitening_ must be invertible")


def _estimate_density(values: NDArray, rows: NDArray, whitening: NDArray) -> NDArray[np.float64]:
    """Where there are more values than nodes of a lattice, it is summed at the nodes and interpolated."""
    size = len(whitening)
    centre = rows.mean(axis=0)
    points = (rows - centre) @ whitening
    peak = abs(np.linalg.det(whitening)) / (2 * np.pi) ** (size / 2)
    squared_radius = max(2 * np.log(peak / NEGLIGIBLE_DENSITY), 1)
    first = points.min(axis=0) - np.sqrt(squared_radius)
    shape = np.ceil((points.max(axis=0) + np.sqrt(squared_radius) - first) / _LATTICE_STEP).astype(int) + 1
    if size > 3 or len(values) <= shape.prod():
        return peak * _average_kernels((values - centre) @ whitening, points, squared_radius)
    nodes = first + _LATTICE_STEP * np.indices(shape).reshape(size, -1).T
    logs = np.log(
        np.maximum(peak * _average_kernels(nodes, points, squared_radius), NEGLIGIBLE_DENSITY / 100)
    )
    # An axis that the values lack has three equal nodes, and every value lies on the middle one.
    lattice = np.tile(logs.reshape(*shape, *[1] * (3 - size)), [1] * size + [3] * (3 - size))
    to_nodes = np.zeros((size, 3))
    offset = np.ones(3)
    to_nodes[:, :size] = whitening / _LATTICE_STEP
    offset[:size] = -(centre @ whitening + first) / _LATTICE_STEP
    return _interpolate_densities(values, to_nodes, offset, lattice)


@kernel
def _interpolate_densities(
    values: NDArray, to_nodes: NDArray, offset: NDArray, logs: NDArray
) -> NDArray[np.float64]:
    """By parabolas through the logs, which is exact for a single kernel."""
    densities = np.zeros(len(values))
    weights = np.empty((3, 3))
    nearest = np.empty(3, np.uint64)
    for row in range(len(values)):
        for axis in range(3):
            position = offset[axis]
            for column in range(values.shape[1]):
                position += values[row, column] * to_nodes[column, axis]
            if not 0.5 <= position < logs.shape[axis] - 1.5:
                break
            nearest[axis] = int(position - 0.5)
            fraction = position - nearest[axis] - 1
            weights[axis, 0] = fraction * (fraction - 1) / 2
            weights[axis, 1] = 1 - fraction**2
            weights[axis, 2] = fraction * (fraction + 1) / 2
        else:
            total = 0.0
            one = np.uint64(1)
            two = np.uint64(2)
            for i in range(3):
                for j in range(3):
                    x = nearest[0] + np.uint64(i)
                    y = nearest[1] + np.uint64(j)
                    z = nearest[2]
                    line = weights[2, 0] * logs[x, y, z] + weights[2, 1] * logs[x, y, z + one]
                    total += weights[0, i] * weights[1, j] * (line + weights[2, 2] * logs[x, y, z + two])
            densities[row] = np.exp(total)
    return densities


def _average_kernels(queries: NDArray, points: NDArray, squared_radius: float) -> NDArray[np.float64]:
    leaves = _split_into_leaves(points)
    size = points.shape[1]
    # Unused slots of a leaf get a distant coordinate, whose kernel value is 0.
    packed = np.full((len(leaves), size, _LEAF_SIZE), _PADDING_COORDINATE, np.float32)
    for slots, leaf in zip(packed, leaves, strict=True):
        slots[:, : len(leaf)] = leaf.T
    bounds = np.array([[leaf.min(axis=0), leaf.max(axis=0)] for leaf in leaves], np.float32)
    queries, sums = queries.clip(-1e5, 1e5).astype(np.float32, order="C"), np.empty(len(queries))
    _sum_kernels(queries, packed, bounds, float(squared_radius), (0,) * size, sums)
    return sums / len(points)


def _split_into_leaves(points: NDArray) -> list[NDArray]:
    """Compact groups of points, all full but the last, so that a far group can be skipped."""
    if len(points) <= _LEAF_SIZE:
        return [points]
    points = points[points[:, np.ptp(points, axis=0).argmax()].argsort()]
    half = _LEAF_SIZE * ((len(points) + _LEAF_SIZE - 1) // _LEAF_SIZE // 2)
    return _split_into_leaves(points[:half]) + _split_into_leaves(points[half:])


@summing_kernel
def _sum_kernels(
    queries: NDArray,
    points: NDArray,
    bounds: NDArray,
    squared_radius: float,
    axes: tuple[int, ...],
    sums: NDArray,
) -> None:
    """Sum exp(−distance²/2) over the leaves within a squared distance of `squared_radius`.

    The length of `axes` is known when compiling, which lets the loop over a leaf run in vector registers.
    """
    float32 = np.float32
    for row in range(len(queries)):
        total = float32(0)
        for leaf in range(len(points)):
            box_distance = float32(0)
            for axis in range(len(axes)):
                coordinate = queries[row, axis]
                box_distance += (
                    max(bounds[leaf, 0, axis] - coordinate, coordinate - bounds[leaf, 1, axis], float32(0))
                    ** 2
                )
            if box_distance > squared_radius:
                continue
            leaf_sum = float32(0)
            for slot in range(points.shape[2]):
                squared = float32(0)
                for axis in range(len(axes)):
                    squared += (points[leaf, axis, slot] - queries[row, axis]) ** 2
                # exp(t)⁶⁴ by its series, since a call of exp would not be vectorised.
                t = max(squared * float32(-1 / 128), float32(-1))
                term = float32(1 / 6) + t * (float32(1 / 24) + t * float32(1 / 120))
                term = float32(1) + t * (float32(1) + t * (float32(1 / 2) + t * term))
                for _ in range(6):
                    term *= term
                leaf_sum += term
            total += leaf_sum
        sums[row] = total
