"""Compiled solvers of the two-class problems behind logistic regression and support vector machines.

Linear problems are solved on a *design*: columns × rows, standardised, with a last column of ones. The
penalty of each column is scaled to match, so raw features of any size are as well conditioned as z-scores.
"""

import math

import numpy as np

from radloom.core.jit import kernel, summing_kernel

_MIN_RIDGE = 1e-6
"""Gives separable classes and repeated columns one finite solution."""
_MAX_CHOLESKY_SIZE = 200
"""Factoring costs the cube of the columns. A ridge keeps more of them well enough conditioned to iterate."""


@summing_kernel
def standardise_design(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The design, and each column's mean and inverse standard deviation (0 if it is constant)."""
    row_count, column_count = values.shape
    design = np.ones((column_count + 1, row_count))
    means = np.zeros(column_count + 1)
    scales = np.zeros(column_count + 1)
    for column in range(column_count):
        total = squares = 0.0
        for row in range(row_count):
            total += values[row, column]
        mean = total / row_count
        for row in range(row_count):
            design[column, row] = values[row, column] - mean
            squares += design[column, row] ** 2
        spread = math.sqrt(squares / row_count)
        means[column] = mean
        scales[column] = 1 / spread if spread > 1e-12 * abs(mean) else 0.0
        for row in range(row_count):
            design[column, row] *= scales[column]
    return design, means, scales


@summing_kernel
def _fill_normal_equations(
    design: np.ndarray,
    curvature: np.ndarray,
    residuals: np.ndarray,
    ridge: np.ndarray,
    coef: np.ndarray,
    system: np.ndarray,
) -> None:
    """Fill the lower triangle of `system` with Newton's matrix, and its last row with the right side."""
    size, row_count = design.shape
    for first in range(size):
        for second in range(first + 1):
            total = 0.0
            for row in range(row_count):
                total += design[first, row] * curvature[row] * design[second, row]
            system[first, second] = total
        system[first, first] += ridge[first] + _MIN_RIDGE
        total = 0.0
        for row in range(row_count):
            total += design[first, row] * residuals[row]
        system[size, first] = total - (ridge[first] + _MIN_RIDGE) * coef[first]


@summing_kernel
def _solve_cholesky(system: np.ndarray, step: np.ndarray) -> None:
    """Cholesky's method, in place. Factoring the last row as well is the forward substitution."""
    size = len(step)
    for column in range(size):
        pivot = 1.0
        for row in range(column, size + 1):
            total = system[row, column]
            for earlier in range(column):
                total -= system[row, earlier] * system[column, earlier]
            if row == column:
                # Rounding may leave nothing of a repeated column, which then does not move.
                pivot = math.sqrt(total) if total > 1e-14 * system[row, column] else 1e100
            system[row, column] = pivot if row == column else total / pivot
    for column in range(size - 1, -1, -1):
        step[column] = system[size, column] / system[column, column]
        for earlier in range(column):
            system[size, earlier] -= step[column] * system[column, earlier]


@summing_kernel
def _solve_coordinate_descent(
    system: np.ndarray, lasso: np.ndarray, coef: np.ndarray, step: np.ndarray
) -> None:
    """Coordinate descent on Newton's quadratic plus an L1 penalty."""
    size = len(step)
    for first in range(size):
        step[first] = 0.0
        for second in range(first):
            system[second, first] = system[first, second]
    first_sweep = 0.0
    for sweep in range(500):
        gain = 0.0
        for column in range(size):
            curvature = system[column, column]
            current = coef[column] + step[column]
            unpenalised = current * curvature + system[size, column]
            change = (
                math.copysign(max(abs(unpenalised) - lasso[column], 0.0), unpenalised) / curvature - current
            )
            if change != 0:
                step[column] += change
                gain += curvature * change * change
                for other in range(size):
                    system[size, other] -= change * system[column, other]
        first_sweep = gain if sweep == 0 else first_sweep
        if gain <= 1e-5 * first_sweep:
            break


@summing_kernel
def _project(design: np.ndarray, coef: np.ndarray, margins: np.ndarray) -> None:
    for row in range(len(margins)):
        margins[row] = 0.0
    for column in range(len(coef)):
        weight = coef[column]
        for row in range(len(margins)):
            margins[row] += weight * design[column, row]


@summing_kernel
def _solve_conjugate_gradients(
    design: np.ndarray,
    curvature: np.ndarray,
    row_residuals: np.ndarray,
    ridge: np.ndarray,
    coef: np.ndarray,
    step: np.ndarray,
) -> None:
    """Newton's step by conjugate gradients, which never forms the matrix of columns × columns."""
    size, row_count = design.shape
    residual = np.zeros(size)
    diagonal = np.zeros(size)
    direction = np.zeros(size)
    product = np.zeros(size)
    moves = np.zeros(row_count)
    residual_norm = 0.0
    for column in range(size):
        slope = second_derivative = 0.0
        for row in range(row_count):
            slope += design[column, row] * row_residuals[row]
            second_derivative += design[column, row] ** 2 * curvature[row]
        residual[column] = slope - (ridge[column] + _MIN_RIDGE) * coef[column]
        diagonal[column] = second_derivative + ridge[column] + _MIN_RIDGE
        direction[column] = residual[column] / diagonal[column]
        step[column] = 0.0
        residual_norm += residual[column] * direction[column]
    tolerance = 1e-10 * residual_norm
    for _ in range(size):
        if residual_norm <= tolerance:
            break
        _project(design, direction, moves)
        second_derivative = new_residual_norm = 0.0
        for column in range(size):
            total = 0.0
            for row in range(row_count):
                total += design[column, row] * curvature[row] * moves[row]
            product[column] = total + (ridge[column] + _MIN_RIDGE) * direction[column]
            second_derivative += product[column] * direction[column]
        for column in range(size):
            step[column] += residual_norm / second_derivative * direction[column]
            residual[column] -= residual_norm / second_derivative * product[column]
            new_residual_norm += residual[column] ** 2 / diagonal[column]
        for column in range(size):
            direction[column] = (
                residual[column] / diagonal[column] + new_residual_norm / residual_norm * direction[column]
            )
        residual_norm = new_residual_norm


@kernel
def solve_logistic(
    design: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    ridge: np.ndarray,
    lasso: np.ndarray,
    coef: np.ndarray,
) -> None:
    """Move `coef` to the least weighted log-loss + ridge·coef²/2 + lasso·|coef|, by Newton's method."""
    size, row_count = design.shape
    system = np.zeros((size + 1, size))
    step = np.zeros(size)
    margins = np.zeros(row_count)
    curvature = np.zeros(row_count)
    residuals = np.zeros(row_count)
    best = np.inf
    for _ in range(200):
        _project(design, coef, margins)
        loss = 0.0
        sparse = False
        for row in range(row_count):
            margin = margins[row]
            odds = math.exp(-abs(margin))
            probability = (1.0 if margin > 0 else odds) / (1 + odds)
            loss += weights[row] * (math.log(1 + odds) + max(margin, 0.0) - targets[row] * margin)
            curvature[row] = weights[row] * probability * (1 - probability)
            residuals[row] = weights[row] * (targets[row] - probability)
        for column in range(size):
            loss += (ridge[column] + _MIN_RIDGE) * coef[column] ** 2 / 2 + lasso[column] * abs(coef[column])
            sparse |= lasso[column] > 0
        if loss > best + 1e-9:
            for column in range(size):
                step[column] /= 2
                coef[column] -= step[column]
            continue
        if best - loss < 1e-7 * loss:
            break
        best = loss
        if size > _MAX_CHOLESKY_SIZE and ridge[0] > 0:
            _solve_conjugate_gradients(design, curvature, residuals, ridge, coef, step)
        else:
            _fill_normal_equations(design, curvature, residuals, ridge, coef, system)
            if sparse:
                _solve_coordinate_descent(system, lasso, coef, step)
            else:
                _solve_cholesky(system, step)
        for column in range(size):
            coef[column] += step[column]


@kernel
def solve_linear_svm(
    design: np.ndarray, targets: np.ndarray, weights: np.ndarray, ridge: np.ndarray, coef: np.ndarray
) -> None:
    """Move `coef` from zero to the least weighted hinge loss + ridge·coef²/2, by an interior-point method.

    Unlike the pairwise method below, its number of steps does not grow with the columns' scale.
    """
    size, row_count = design.shape
    system = np.zeros((size + 1, size))
    step = np.zeros(size)
    margins = np.zeros(row_count)
    moves = np.zeros(row_count)
    curvature = np.zeros(row_count)
    residuals = np.zeros(row_count)
    # Each row has a dual in (0, weight), a surplus beyond the margin, and a shortfall from it.
    dual = np.zeros(row_count)
    surplus = np.ones(row_count)
    shortfall = np.ones(row_count)
    changes = np.zeros((3, row_count))
    for row in range(row_count):
        dual[row] = weights[row] / 2
        shortfall[row] = 2.0
    length = 0.5
    for _ in range(80):
        duality_gap = loss = 0.0
        for row in range(row_count):
            duality_gap += dual[row] * surplus[row] + (weights[row] - dual[row]) * shortfall[row]
            loss += weights[row] * shortfall[row]
        for column in range(size):
            loss += (ridge[column] + _MIN_RIDGE) * coef[column] ** 2 / 2
        if duality_gap < 1e-7 * loss:
            break
        barrier = max(0.05, (1 - length) ** 2) * duality_gap / (2 * row_count)
        for row in range(row_count):
            sign = 2 * targets[row] - 1
            headroom = weights[row] - dual[row]
            curvature[row] = 1 / (shortfall[row] / headroom + surplus[row] / dual[row])
            changes[0, row] = curvature[row] * (
                1 - sign * margins[row] - barrier / headroom + barrier / dual[row]
            )
            residuals[row] = sign * (dual[row] + changes[0, row])
        _fill_normal_equations(design, curvature, residuals, ridge, coef, system)
        _solve_cholesky(system, step)
        _project(design, step, moves)
        steepest = 0.98
        for row in range(row_count):
            headroom = weights[row] - dual[row]
            change = changes[0, row] - curvature[row] * (2 * targets[row] - 1) * moves[row]
            changes[0, row] = change
            changes[1, row] = (barrier - surplus[row] * change) / dual[row] - surplus[row]
            changes[2, row] = (barrier + shortfall[row] * change) / headroom - shortfall[row]
            steepest = max(steepest, max(-change / dual[row], change / headroom))
            steepest = max(steepest, max(-changes[1, row] / surplus[row], -changes[2, row] / shortfall[row]))
        length = 0.98 / steepest
        for row in range(row_count):
            dual[row] += length * changes[0, row]
            surplus[row] += length * changes[1, row]
            shortfall[row] += length * changes[2, row]
            margins[row] += length * moves[row]
        for column in range(size):
            coef[column] += length * step[column]


@kernel
def solve_kernel_svm(gram: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, float]:
    """Each row's signed dual and the intercept, by moving the most promising pair of rows at a time."""
    row_count = len(targets)
    dual = np.zeros(row_count)
    slope = np.zeros(row_count)
    for row in range(row_count):
        slope[row] = 2 * targets[row] - 1
    highest = lowest = 0.0
    for _ in range(1000 * row_count):
        highest = -np.inf
        lowest = np.inf
        up_index = 0
        down_index = 0
        best = -1.0
        for row in range(row_count):
            candidate = slope[row] if dual[row] < costs[row] * targets[row] else -np.inf
            if candidate > highest:
                highest = candidate
                up_index = row
        for row in range(row_count):
            candidate = slope[row] if dual[row] > costs[row] * (targets[row] - 1) else np.inf
            lowest = min(lowest, candidate)
            distance = max(gram[up_index, up_index] + gram[row, row] - 2 * gram[up_index, row], 1e-12)
            gain = max(highest - candidate, 0.0) ** 2 / distance
            if gain > best:
                best = gain
                down_index = row
        if highest - lowest < 1e-3:
            break
        distance = max(
            gram[up_index, up_index] + gram[down_index, down_index] - 2 * gram[up_index, down_index], 1e-12
        )
        top = costs[up_index] * targets[up_index]
        bottom = costs[down_index] * (targets[down_index] - 1)
        move = min(
            (highest - slope[down_index]) / distance, min(top - dual[up_index], dual[down_index] - bottom)
        )
        dual[up_index] = top if move == top - dual[up_index] else dual[up_index] + move
        dual[down_index] = bottom if move == dual[down_index] - bottom else dual[down_index] - move
        for row in range(row_count):
            slope[row] -= move * (gram[up_index, row] - gram[down_index, row])
    middle = (highest + lowest) / 2
    return dual, middle if math.isfinite(middle) else 0.0
