"""Selectors that read the weights of a linear classifier. With several classes, each faces the rest."""

import numpy as np
from scipy import optimize, sparse

from radloom.models.base import Fraction, Positive, TrainingTargets, argsort_descending
from radloom.models.classifiers.linear import solve_sparse_logistic
from radloom.models.selectors.univariate import Ranker, compute_fisher_scores, rank_by_class_separation
from radloom.models.solvers.binary import solve_kernel_svm, standardise_design

_MAX_ITERATIONS = 20
_PENALTIES = np.geomspace(0.95, 0.04, 12)
"""As fractions of the smallest penalty that keeps no column."""


def _compute_svm_weights(
    columns: np.ndarray, gram: np.ndarray, targets: TrainingTargets, C: float
) -> np.ndarray:
    """The size of each column's weight in a linear support vector machine. `columns` is columns × rows."""
    duals = [solve_kernel_svm(gram, y, C * targets.weights)[0] for y in targets.binary_targets]
    return np.sqrt(sum((columns @ dual) ** 2 for dual in duals))


class Rfe(Ranker):
    """Recursive elimination of the smallest weights of a linear support vector machine.

    Each round drops the fraction `step` of the starting columns, but at most a third of those left.
    """

    step: Fraction = 0.05
    C: Positive = 1.0
    cost = 80

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        order = np.arange(units.shape[1])
        columns = np.ascontiguousarray(units.T)
        gram = units @ units.T
        size = len(order)
        while size > 1:
            remaining = order[:size]
            order[:size] = remaining[
                argsort_descending(_compute_svm_weights(columns[remaining], gram, targets, self.C))
            ]
            dropped_count = max(1, min(int(self.step * len(order)), size // 3))
            dropped = columns[order[size - dropped_count : size]]
            gram -= dropped.T @ dropped
            size -= dropped_count
        return order


class L0(Ranker):
    """Weston's approach to the fewest columns: scale each by its SVM weight, refit, and repeat."""

    C: Positive = 1.0
    cost = 100

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        columns = np.ascontiguousarray(units.T) * np.sqrt(len(units))
        scales = np.ones(len(columns))
        survived_rounds = np.zeros(len(columns))
        remaining = np.arange(len(columns))
        for _ in range(_MAX_ITERATIONS):
            scaled = columns[remaining] * scales[remaining, None]
            weights = scales[remaining] * _compute_svm_weights(scaled, scaled.T @ scaled, targets, self.C)
            if not weights.any():
                break
            scales[remaining] = weights / weights.max()
            remaining = remaining[scales[remaining] > 1e-3]
            survived_rounds[remaining] += 1
        return np.lexsort((-scales.round(12), -survived_rounds))


class Fsv(Ranker):
    """Bradley and Mangasarian's concave minimisation, with a soft margin, by successive linear programmes.

    `sparsity` is the weight of the count of columns against the errors. The rest follow by Fisher score.
    """

    sparsity: Fraction = 0.05
    cost = 3000

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        scores = units * np.sqrt(len(units))
        weights = sum(self._solve_weights(scores, y) for y in targets.binary_targets)
        return np.lexsort((-compute_fisher_scores(units, targets).round(9), -np.round(weights, 9)))

    def _solve_weights(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        steepness = 5.0
        signs = 2 * y - 1
        signed = scores * signs[:, None]
        caps = (1 - self.sparsity) / np.where(y, y.sum(), len(y) - y.sum())
        weights = np.zeros(scores.shape[1])
        working = np.zeros(scores.shape[1], dtype=bool)
        duals = caps
        for _ in range(_MAX_ITERATIONS):
            prices = self.sparsity * steepness * np.exp(-steepness * weights)
            solution = None
            # The dual programme has a constraint for each column, and few of them bind.
            while True:
                excess = np.abs(duals @ signed) - prices
                violating = np.flatnonzero((excess > 1e-7) & ~working)
                if solution is not None and not len(violating):
                    break
                working[violating[np.argsort(-excess[violating], kind="stable")[:64]]] = True
                if not working.any():
                    return weights
                limits = sparse.csr_array(np.vstack([signed[:, working].T, -signed[:, working].T]))
                bounds = np.column_stack([np.zeros(len(caps)), caps])
                solution = optimize.linprog(
                    -np.ones(len(caps)), limits, np.tile(prices[working], 2), signs[None], [0], bounds
                )
                if not solution.success:
                    return weights
                duals = solution.x
            previous = weights
            weights = np.zeros(len(weights))
            weights[working] = np.abs(solution.ineqlin.marginals).reshape(2, -1).sum(axis=0)
            if np.abs(weights - previous).sum() <= 1e-5 * weights.sum():
                break
        return weights


class Lasso(Ranker):
    """The columns that L1 logistic regression uses, largest weight first. They may be fewer than `keep`.

    The penalty is the one of twelve with the least log-loss in a 5-fold cross-validation.
    """

    cost = 800

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        design = standardise_design(units)[0]
        residuals = (
            targets.binary_targets
            - (targets.binary_targets @ targets.weights / targets.weights.sum())[:, None]
        )
        penalties = (
            _PENALTIES * np.abs((residuals * targets.weights) @ design.T).max() / targets.weights.sum()
        )
        losses = np.zeros(len(penalties))
        for test in (folds := targets.make_fold_masks(5)):
            path = _compute_lasso_path(
                np.ascontiguousarray(design[:, ~test]), targets.take_rows(~test), penalties
            )
            negative_margins = (path @ design[:, test]) * (1 - 2 * targets.binary_targets[:, test])
            losses += (np.logaddexp(0, negative_margins) @ targets.weights[test]).sum(axis=1)
        best = losses.argmin() if folds else len(penalties) // 2
        weights = np.abs(_compute_lasso_path(design, targets, penalties[: best + 1])[-1, :, :-1]).sum(axis=0)
        used_count = np.count_nonzero(weights > 1e-9)
        return (
            argsort_descending(weights)[:used_count]
            if used_count
            else rank_by_class_separation(units, targets)[:1]
        )


def _compute_lasso_path(design: np.ndarray, targets: TrainingTargets, penalties: np.ndarray) -> np.ndarray:
    """Penalties × outputs × coefficients, each solution starting from the one before."""
    path = np.zeros((len(penalties), len(targets.binary_targets), len(design)))
    penalised = np.append(np.full(len(design) - 1, targets.weights.sum()), 0)
    for position, penalty in enumerate(penalties):
        path[position] = path[max(position - 1, 0)]
        for y, coef in zip(targets.binary_targets, path[position], strict=True):
            solve_sparse_logistic(design, y, targets.weights, penalty * penalised, coef)
    return path
