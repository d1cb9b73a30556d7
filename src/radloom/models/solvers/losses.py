"""What regression and survival learners minimise, and the one solver of their penalised linear models."""

from abc import ABC, abstractmethod

import numpy as np

from radloom.core.jit import kernel, summing_kernel

_MIN_RIDGE = 1e-7
"""Gives repeated columns, and scores in perfect order, one finite solution."""
_MIN_WORKING_SET_GROWTH = 16
_MAX_ITERATIONS = 100


class Loss(ABC):
    """A function of one score for each training row."""

    @abstractmethod
    def evaluate(self, scores: np.ndarray) -> float: ...

    @abstractmethod
    def compute_residuals(self, scores: np.ndarray) -> np.ndarray:
        """Return the negative gradient with respect to `scores`."""

    @abstractmethod
    def compute_hessian(self, design: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The second derivatives in the coefficients of `design`, which is rows × columns."""

    def solve(self, design: np.ndarray, ridge: np.ndarray, lasso: np.ndarray) -> np.ndarray:
        """The b that minimises the loss of `design @ b`, plus `ridge @ b² / 2 + lasso @ |b|`."""
        coef = np.zeros(design.shape[1])
        ridge = ridge + _MIN_RIDGE
        if not lasso.any():
            return self._minimise(design, ridge, lasso, coef)
        # Solve on a working set, adding the columns that violate the optimality conditions.
        working = np.zeros(len(coef), dtype=bool)
        while True:
            excess = np.abs(self.compute_residuals(design @ coef) @ design) - lasso
            violating = np.flatnonzero((excess > 0) & ~working)
            if not len(violating):
                return coef
            count = max(_MIN_WORKING_SET_GROWTH, np.count_nonzero(coef))
            working[violating[np.argsort(-excess[violating], kind="stable")[:count]]] = True
            coef[working] = self._minimise(design[:, working], ridge[working], lasso[working], coef[working])

    def _minimise(
        self, design: np.ndarray, ridge: np.ndarray, lasso: np.ndarray, coef: np.ndarray
    ) -> np.ndarray:
        """Newton's method, halving any step that increases the objective."""

        def compute_objective(point: np.ndarray) -> float:
            return self.evaluate(design @ point) + ridge @ point**2 / 2 + lasso @ np.abs(point)

        objective_value = compute_objective(coef)
        is_sparse = lasso.any()
        for _ in range(_MAX_ITERATIONS):
            scores = design @ coef
            negative_gradient = self.compute_residuals(scores) @ design - ridge * coef
            matrix = self.compute_hessian(design, scores)
            matrix.flat[:: len(coef) + 1] += ridge
            step = (
                _compute_sparse_step(matrix, negative_gradient, lasso, coef)
                if is_sparse
                else np.linalg.solve(matrix, negative_gradient)
            )
            if abs(step @ matrix @ step) < 1e-8:
                return coef + step
            while not (new_value := compute_objective(coef + step)) <= objective_value:
                step /= 2
                if not np.abs(step).max() > 1e-12:
                    return coef
            coef = coef + step
            objective_value = new_value
        return coef


@summing_kernel
def _compute_sparse_step(
    matrix: np.ndarray, negative_gradient: np.ndarray, lasso: np.ndarray, coef: np.ndarray
) -> np.ndarray:
    """Coordinate descent on a quadratic with an L1 penalty."""
    moved = coef.copy()
    remaining_gradient = negative_gradient.copy()
    for _ in range(1000):
        largest = 0.0
        for column in range(len(coef)):
            unpenalised = remaining_gradient[column] + matrix[column, column] * moved[column]
            new = np.sign(unpenalised) * max(abs(unpenalised) - lasso[column], 0.0) / matrix[column, column]
            change = new - moved[column]
            if change != 0:
                for other in range(len(coef)):
                    remaining_gradient[other] -= change * matrix[column, other]
                moved[column] = new
                largest = max(largest, change * change * matrix[column, column])
        if largest < 1e-14:
            break
    return moved - coef


class SquaredLoss(Loss):
    """Half the squared distance to the outcome's z-scores, so that no penalty depends on its unit."""

    def __init__(self, values: np.ndarray) -> None:
        self.mean = float(values.mean())
        self.unit = float(values.std()) or 1.0
        self.targets = (values - self.mean) / self.unit

    def evaluate(self, scores: np.ndarray) -> float:
        return float(((self.targets - scores) ** 2).sum()) / 2

    def compute_residuals(self, scores: np.ndarray) -> np.ndarray:
        return self.targets - scores

    def compute_hessian(self, design: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return design.T @ design


class CoxLoss(Loss):
    """Minus the logarithm of Cox's partial likelihood, with Breslow's treatment of ties."""

    mean = 0.0
    unit = 1.0

    def __init__(self, events: np.ndarray, times: np.ndarray) -> None:
        self.events = events.astype(float)
        self.times, self.event_counts = np.unique(times[events > 0], return_counts=True)
        """The distinct times of events, and the number at each."""
        self.risk_set_counts = self.times.searchsorted(times, "right")
        """At how many of those times each row was at risk."""

    def sum_over_risk_sets(self, values: np.ndarray) -> np.ndarray:
        """For each time of an event, the sum of `values` over the rows then at risk."""
        table = np.ascontiguousarray(values.reshape(len(values), -1))
        return _sum_at_risk(table, np.ones(len(values)), self.risk_set_counts).reshape(-1, *values.shape[1:])

    def evaluate(self, scores: np.ndarray) -> float:
        totals = _compute_risks(scores, self.risk_set_counts, self.event_counts)[1]
        return self.event_counts @ np.log(totals) - self.events @ (scores - scores.max())

    def compute_residuals(self, scores: np.ndarray) -> np.ndarray:
        return self.events - _compute_risks(scores, self.risk_set_counts, self.event_counts)[2]

    def compute_risk_set_means(self, design: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Times × columns: the mean of those at risk, each weighted by its risk."""
        risks, totals, _ = _compute_risks(scores, self.risk_set_counts, self.event_counts)
        return _sum_at_risk(np.ascontiguousarray(design), risks, self.risk_set_counts) / totals[:, None]

    def compute_hessian(self, design: np.ndarray, scores: np.ndarray) -> np.ndarray:
        means = self.compute_risk_set_means(design, scores)
        expected = _compute_risks(scores, self.risk_set_counts, self.event_counts)[2]
        return (design.T * expected) @ design - (means.T * self.event_counts) @ means

    def compute_score_statistics(self, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each column alone, the likelihood's slope at no effect, and that slope's variance."""
        _, counts, expected = _compute_risks(np.zeros(len(design)), self.risk_set_counts, self.event_counts)
        variances = (
            expected @ design**2 - self.event_counts / counts**2 @ self.sum_over_risk_sets(design) ** 2
        )
        return (self.events - expected) @ design, np.maximum(variances, 0)

    def compute_baseline_hazard(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The times of events, and Breslow's cumulative hazard at each for a score of 0."""
        return self.times, np.cumsum(
            self.event_counts / self.sum_over_risk_sets(np.exp(scores.clip(-300, 300)))
        )


@kernel
def _sum_at_risk(table: np.ndarray, weights: np.ndarray, risk_set_counts: np.ndarray) -> np.ndarray:
    sums = np.zeros((risk_set_counts.max(), table.shape[1]))
    for row in range(len(table)):
        for column in range(table.shape[1] if risk_set_counts[row] else 0):
            sums[risk_set_counts[row] - 1, column] += weights[row] * table[row, column]
    for time in range(len(sums) - 1, 0, -1):
        for column in range(table.shape[1]):
            sums[time - 1, column] += sums[time, column]
    return sums


@kernel
def _compute_risks(
    scores: np.ndarray, risk_set_counts: np.ndarray, event_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows' risks relative to the highest, the risk set sums, and the rows' expected events."""
    risks = np.empty(len(scores))
    highest = scores.max()
    totals = np.zeros(len(event_counts) + 1)
    hazards = np.zeros(len(event_counts) + 1)
    expected = np.empty(len(scores))
    for row in range(len(scores)):
        risks[row] = np.exp(max(scores[row] - highest, -600.0))
        totals[risk_set_counts[row]] += risks[row]
    for time in range(len(event_counts), 1, -1):
        totals[time - 1] += totals[time]
    for time in range(len(event_counts)):
        hazards[time + 1] = hazards[time] + event_counts[time] / totals[time + 1]
    for row in range(len(scores)):
        expected[row] = risks[row] * hazards[risk_set_counts[row]]
    return risks, totals[1:], expected
