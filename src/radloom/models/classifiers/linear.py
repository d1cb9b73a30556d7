"""Classifiers whose log-odds are a weighted sum of the columns."""

from typing import ClassVar

import numpy as np
from scipy.special import expit

from radloom.models.base import Classifier, Fraction, Invariance, Positive, TrainingTargets
from radloom.models.solvers.binary import solve_linear_svm, solve_logistic, standardise_design

_FIRST_WORKING_SET = 32


def to_one_vs_rest_probabilities(log_odds: np.ndarray) -> np.ndarray:
    """Probabilities from the rows × outputs log-odds of one-against-the-rest problems."""
    if log_odds.shape[1] == 1:
        return expit(log_odds * (-1.0, 1.0))
    return softmax(-np.logaddexp(0, -log_odds))


def softmax(logits: np.ndarray) -> np.ndarray:
    probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def fit_platt_scaling(margins: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The slope and intercept that turn margins into log-odds. The slope never reverses their order."""
    positive_count = targets.sum()
    low = 1 / (len(targets) - positive_count + 2)
    high = 1 - 1 / (positive_count + 2)
    design, means, scales = standardise_design(margins.reshape(-1, 1))
    coef = np.zeros(2)
    zeros = np.zeros(2)
    solve_logistic(design, low + (high - low) * targets, weights, zeros, zeros, coef)
    slope = max(coef[0], 0.01) * scales[0]
    return slope, coef[1] - slope * means[0]


def solve_sparse_logistic(
    design: np.ndarray, targets: np.ndarray, weights: np.ndarray, lasso: np.ndarray, coef: np.ndarray
) -> None:
    """L1 logistic regression from `coef`. A wide table is solved on a working set of columns."""
    if len(coef) <= _FIRST_WORKING_SET:
        solve_logistic(design, targets, weights, np.zeros(len(coef)), lasso, coef)
        return
    working = coef != 0
    working[-1] = True
    for attempt in range(len(coef)):
        excess = np.abs(design @ (weights * (targets - expit(coef @ design)))) - lasso * (1 + 1e-6)
        violating = np.flatnonzero((excess > 0) & ~working)
        if attempt and not len(violating):
            return
        max_added = max(_FIRST_WORKING_SET, np.count_nonzero(coef))
        working[violating[np.argsort(-excess[violating], kind="stable")[:max_added]]] = True
        part = coef[working]
        solve_logistic(design[working], targets, weights, np.zeros(len(part)), lasso[working], part)
        coef[working] = part


class Linear(Classifier):
    """Base of the linear classifiers that set each class against the rest."""

    arrays: ClassVar = {"coef_": ("float64", "outputs", "columns"), "intercept_": ("float64", "outputs")}
    invariance = Invariance.SHIFT
    cost = 80
    is_rotation_invariant: ClassVar[bool] = True
    """Whether the fit is rotation invariant, so that a wide table can be solved in the span of its rows."""

    def _solve(
        self, design: np.ndarray, scales: np.ndarray, y: np.ndarray, targets: TrainingTargets
    ) -> np.ndarray:
        raise NotImplementedError

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        self.coef_: np.ndarray
        self.intercept_: np.ndarray
        if self.is_rotation_invariant and values.shape[1] > len(values):
            mean = values.mean(axis=0)
            centred = values - mean
            if self.invariance == Invariance.SHIFT_AND_SCALE:
                scales = standardise_design(values)[2][:-1]
            else:
                scales = np.ones(len(mean))
            centred *= scales
            variances, axes = np.linalg.eigh(centred @ centred.T)
            is_nonzero = variances >= 1e-12 * variances[-1]
            lengths = np.sqrt(np.maximum(variances[is_nonzero], 1e-300))
            self._fit_one_vs_rest(np.ascontiguousarray(axes[:, is_nonzero] * lengths), targets)
            self.coef_ = (self.coef_ / lengths) @ axes[:, is_nonzero].T @ centred * scales
            self.intercept_ = self.intercept_ - self.coef_ @ mean
        else:
            self._fit_one_vs_rest(values, targets)

    def _fit_one_vs_rest(self, values: np.ndarray, targets: TrainingTargets) -> None:
        design, means, scales = standardise_design(values)
        solved = np.array([self._solve(design, scales, y, targets) for y in targets.binary_targets])
        self.coef_ = solved[:, :-1] * scales[:-1]
        self.intercept_ = solved[:, -1] - self.coef_ @ means[:-1]

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        return to_one_vs_rest_probabilities(values @ self.coef_.T + self.intercept_)


class Logistic(Linear):
    """Logistic regression with no penalty, but for a trace that keeps separable classes finite."""

    invariance = Invariance.SHIFT_AND_SCALE

    def _solve(
        self, design: np.ndarray, scales: np.ndarray, y: np.ndarray, targets: TrainingTargets
    ) -> np.ndarray:
        coef = np.zeros(len(design))
        zeros = np.zeros(len(design))
        solve_logistic(design, y, targets.weights, zeros, zeros, coef)
        return coef


class RidgeLogistic(Linear):
    """Logistic regression with an L2 penalty. A smaller `C` is a stronger penalty."""

    C: Positive = 1.0

    def _solve(
        self, design: np.ndarray, scales: np.ndarray, y: np.ndarray, targets: TrainingTargets
    ) -> np.ndarray:
        coef = np.zeros(len(design))
        solve_logistic(design, y, targets.weights, scales**2 / self.C, np.zeros(len(design)), coef)
        return coef


class LassoLogistic(Linear):
    """Logistic regression with an L1 penalty. A smaller `C` keeps fewer columns."""

    C: Positive = 1.0
    is_rotation_invariant = False

    def _solve(
        self, design: np.ndarray, scales: np.ndarray, y: np.ndarray, targets: TrainingTargets
    ) -> np.ndarray:
        coef = np.zeros(len(design))
        solve_sparse_logistic(design, y, targets.weights, scales / self.C, coef)
        return coef


class LinearSvm(Linear):
    """A linear support vector machine, with Platt's probabilities fitted to its training margins."""

    C: Positive = 1.0
    cost = 150

    def _solve(
        self, design: np.ndarray, scales: np.ndarray, y: np.ndarray, targets: TrainingTargets
    ) -> np.ndarray:
        coef = np.zeros(len(design))
        solve_linear_svm(design, y, targets.weights, scales**2 / self.C, coef)
        slope, intercept = fit_platt_scaling(coef @ design, y, targets.weights)
        coef *= slope
        coef[-1] += intercept
        return coef


class Lda(Classifier):
    """Linear discriminant analysis. `shrinkage` draws the correlations within classes towards zero."""

    shrinkage: Fraction = 0.0
    arrays: ClassVar = {"coef_": ("float64", "classes", "columns"), "intercept_": ("float64", "classes")}
    invariance = Invariance.SHIFT_AND_SCALE
    cost = 60

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        design, means, scales = standardise_design(values)
        row_weights = targets.members * (targets.weights / targets.weights.sum())
        priors = row_weights.sum(axis=1)
        centres = design[:-1] @ row_weights.T / priors
        within = (design[:-1] - centres[:, targets.labels]) * np.sqrt(row_weights.sum(axis=0))
        diagonal = self.shrinkage * np.einsum("ij,ij->i", within, within) + 1e-8
        within *= np.sqrt(1 - self.shrinkage)
        if len(within) <= len(values):
            solved = np.linalg.solve(within @ within.T + np.diag(diagonal), centres)
        else:
            # Woodbury's identity solves a wide table with a matrix of rows × rows.
            scaled = within / diagonal[:, None]
            inner = np.linalg.solve(within.T @ scaled + np.eye(len(values)), scaled.T @ centres)
            solved = centres / diagonal[:, None] - scaled @ inner
        self.coef_ = solved.T * scales[:-1]
        self.intercept_ = np.log(priors) - (solved * centres).sum(axis=0) / 2 - self.coef_ @ means[:-1]

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        return softmax(values @ self.coef_.T + self.intercept_)
