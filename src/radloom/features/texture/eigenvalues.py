"""The second largest magnitude among the eigenvalues of each of many symmetric matrices.

LAPACK takes microseconds over even the smallest matrix. Here the matrices lie side by side along the last
axis, so that each step of Householder's reduction and of Sturm's bisection is one vector operation.
"""

from math import copysign, sqrt

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from radloom.core.jit import kernel

LARGEST_SIDE_BY_SIDE = 64
# Just above 1, and no round number, so that bisection does not land on an eigenvalue such as 1/2.
_BOUND = 1 + 1e-9 * np.pi
_BISECTION_STEPS = 48
_NEGLIGIBLE = 1e-60


def compute_second_eigenvalue_magnitudes(lower: NDArray[np.float64]) -> NDArray[np.float64]:
    """Overwrites `lower`. Each `lower[:, :, m]` is a non-negative lower triangle with eigenvalues ≤ 1."""
    size, _, count = lower.shape
    if size > LARGEST_SIDE_BY_SIDE:
        eigenvalues = np.linalg.eigvalsh(lower.transpose(2, 0, 1))
        return np.maximum(np.abs(eigenvalues[:, 0]), np.abs(eigenvalues[:, -2]))
    squares = np.zeros((size, count))
    magnitudes = np.zeros(count)
    _tridiagonalise(lower, squares, np.empty((size, count)), np.empty((2, count)))
    _bisect_magnitudes(lower, squares, np.empty((3, count)), magnitudes)
    return np.minimum(magnitudes, 1.0)


@kernel
def _tridiagonalise(lower: NDArray, squares: NDArray, products: NDArray, scalars: NDArray) -> None:
    """Leaves a tridiagonal matrix's diagonal in place, and the squares of the off-diagonal entries."""
    lanes = range(uint64(lower.shape[2]))
    for row in range(len(lower) - 1, 0, -1):
        k = uint64(row)
        last = uint64(row - 1)
        for i in range(k):
            for m in lanes:
                squares[k, m] += lower[k, i, m] * lower[k, i, m]
        # Row k becomes the Householder vector.
        for m in lanes:
            length = copysign(sqrt(squares[k, m]), lower[k, last, m])
            half_norm = squares[k, m] + lower[k, last, m] * length
            lower[k, last, m] += length
            scalars[0, m] = 1.0 / half_norm if half_norm > _NEGLIGIBLE else 0.0
            scalars[1, m] = 0.0
        for i in range(k):
            for m in lanes:
                products[i, m] = lower[i, i, m] * lower[k, i, m]
            for j in range(i):
                for m in lanes:
                    products[i, m] += lower[i, j, m] * lower[k, j, m]
                for m in lanes:
                    products[j, m] += lower[i, j, m] * lower[k, i, m]
        for i in range(k):
            for m in lanes:
                scalars[1, m] += products[i, m] * lower[k, i, m] * scalars[0, m]
        for i in range(k):
            for m in lanes:
                products[i, m] = (products[i, m] - 0.5 * scalars[1, m] * lower[k, i, m]) * scalars[0, m]
            for j in range(i + uint64(1)):
                for m in lanes:
                    lower[i, j, m] -= lower[k, i, m] * products[j, m] + products[i, m] * lower[k, j, m]


@kernel
def _bisect_magnitudes(diagonals: NDArray, squares: NDArray, state: NDArray, magnitudes: NDArray) -> None:
    """The positive pivots of T − x and of −T − x count the eigenvalues whose magnitude is above x."""
    lanes = range(uint64(len(magnitudes)))
    step = _BOUND
    for _ in range(_BISECTION_STEPS):
        step /= 2
        for m in lanes:
            state[0, m] = 1.0
            state[1, m] = 1.0
            state[2, m] = 0.0
        for i in range(uint64(len(squares))):
            for m in lanes:
                up = state[0, m]
                down = state[1, m]
                x = magnitudes[m] + step
                shared = squares[i, m] / (up * down)
                up, down = diagonals[i, i, m] - x - shared * down, -diagonals[i, i, m] - x - shared * up
                state[0, m], state[1, m] = up - _NEGLIGIBLE, down - _NEGLIGIBLE
                state[2, m] += (1.0 if up > 0 else 0.0) + (1.0 if down > 0 else 0.0)
        for m in lanes:
            magnitudes[m] += step if state[2, m] > 1 else 0.0
