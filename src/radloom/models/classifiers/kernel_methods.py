"""Classifiers that classify a row by the training rows, or the class densities, around it."""

from itertools import product
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from radloom.models.base import Classifier, Count, Invariance, Positive, TrainingTargets
from radloom.models.classifiers.linear import fit_platt_scaling, softmax, to_one_vs_rest_probabilities
from radloom.models.solvers.binary import solve_kernel_svm

_COSTS = (0.25, 1.0, 4.0, 16.0, 64.0)
_GAMMAS = (1 / 16, 1 / 4, 1.0, 4.0)
"""As multiples of 1 / the columns' total variance."""
_MAX_DISTANCES_PER_CHUNK = 4_000_000


def _split_into_chunks(values: np.ndarray, stored_count: int) -> list[np.ndarray]:
    return np.array_split(
        values, min(len(values), 1 + len(values) * stored_count // _MAX_DISTANCES_PER_CHUNK)
    )


class RbfSvm(Classifier):
    """A support vector machine with the kernel exp(−gamma·distance²), and Platt's probabilities.

    `C` and `gamma`, where not given, are tuned by the log-loss of a 3-fold cross-validation.
    """

    C: Positive | None = None
    gamma: Positive | None = None
    arrays: ClassVar = {
        "vectors_": ("float64", "rows", "columns"),
        "dual_": ("float64", "outputs", "rows"),
        "intercept_": ("float64", "outputs"),
        "gamma_": ("float64",),
    }
    invariance = Invariance.SHIFT
    cost = 10_000

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        centred = values - values.mean(axis=0)
        lengths = np.einsum("ij,ij->i", centred, centred)
        distances = np.maximum(lengths[:, None] + lengths - 2 * centred @ centred.T, 0)
        unit = 1 / (lengths.mean() or 1)
        self.C_, self.gamma_, links = self._tune(distances, unit, targets)
        gram = np.exp(-self.gamma_ * distances)
        duals, intercepts = _fit_svms(gram, targets, self.C_)
        slopes, shifts = (
            _fit_platt_links(duals @ gram + intercepts[:, None], targets) if links is None else links
        )
        support = duals.any(axis=0)
        self.vectors_ = values[support]
        self.dual_ = duals[:, support] * slopes[:, None]
        self.intercept_ = intercepts * slopes + shifts

    def _tune(
        self, distances: np.ndarray, unit: float, targets: TrainingTargets
    ) -> tuple[float, float, np.ndarray | None]:
        best = (self.C or 1.0, self.gamma or unit, None)
        best_loss = np.inf
        if not (folds := targets.make_fold_masks(3)):
            return best
        gammas = [self.gamma] if self.gamma else [unit * multiple for multiple in _GAMMAS]
        for gamma, C in product(gammas, [self.C] if self.C else _COSTS):
            gram = np.exp(-gamma * distances)
            margins = np.zeros(targets.binary_targets.shape)
            for test in folds:
                train = np.flatnonzero(~test)
                duals, intercepts = _fit_svms(gram[train].take(train, axis=1), targets.take_rows(train), C)
                margins[:, test] = duals @ gram[train][:, test] + intercepts[:, None]
            links = _fit_platt_links(margins, targets)
            log_odds = margins * links[0, :, None] + links[1, :, None]
            loss = (np.logaddexp(0, log_odds * (1 - 2 * targets.binary_targets)) @ targets.weights).sum()
            if loss < best_loss:
                best, best_loss = (C, gamma, links), loss  # type: ignore[assignment]
        return best

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        margins = [
            np.exp(-self.gamma_ * cdist(block, self.vectors_, "sqeuclidean")) @ self.dual_.T
            for block in _split_into_chunks(values, len(self.vectors_))
        ]
        return to_one_vs_rest_probabilities(np.concatenate(margins) + self.intercept_)

    def _check_state(self, sizes: dict[str, int]) -> None:
        if self.gamma_ <= 0:
            raise ValueError("gamma_ must be above 0")


def _fit_svms(gram: np.ndarray, targets: TrainingTargets, C: float) -> tuple[np.ndarray, np.ndarray]:
    solved = [solve_kernel_svm(gram, y, C * targets.weights) for y in targets.binary_targets]
    return np.array([dual for dual, _ in solved]), np.array([intercept for _, intercept in solved])


def _fit_platt_links(margins: np.ndarray, targets: TrainingTargets) -> np.ndarray:
    return np.transpose(
        [
            fit_platt_scaling(*pair, targets.weights)
            for pair in zip(margins, targets.binary_targets, strict=True)
        ]
    )


class NearestNeighbours(Classifier):
    """The class proportions among the nearest training rows."""

    neighbours: Count = 5
    arrays: ClassVar = {"vectors_": ("float64", "rows", "columns"), "votes_": ("float64", "rows", "classes")}
    invariance = Invariance.SHIFT
    cost = 100

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        self.vectors_ = values.copy()
        self.votes_ = (targets.members * targets.weights).T

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        last = min(self.neighbours, len(self.vectors_)) - 1
        votes = []
        for block in _split_into_chunks(values, len(self.vectors_)):
            distances = cdist(block, self.vectors_, "sqeuclidean")
            # All rows at the last distance vote, so their order does not matter.
            votes.append((distances <= np.partition(distances, last)[:, [last]] * (1 + 1e-9)) @ self.votes_)
        total = np.concatenate(votes)
        return total / total.sum(axis=1, keepdims=True)

    def _check_state(self, sizes: dict[str, int]) -> None:
        if self.votes_.min() < 0 or not self.votes_.any(axis=1).all():
            raise ValueError("votes_ must give each row a weight above 0")


class NaiveBayes(Classifier):
    """Gaussian naive Bayes."""

    arrays: ClassVar = {
        "mean_": ("float64", "classes", "columns"),
        "precision_": ("float64", "classes", "columns"),
        "intercept_": ("float64", "classes"),
    }
    invariance = Invariance.SHIFT_AND_SCALE
    cost = 40

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        row_weights = targets.members * targets.weights
        row_weights /= row_weights.sum(axis=1, keepdims=True)
        self.mean_ = row_weights @ values
        varies = np.ptp(values, axis=0) > 0
        variance = row_weights @ (values - self.mean_[targets.labels]) ** 2 + 1e-9 * values.var(axis=0)
        variance = np.where(varies, np.maximum(variance, 1e-300), 1)
        self.precision_ = varies / variance
        self.intercept_ = np.log(targets.priors) - np.log(variance).sum(axis=1) / 2

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        classes = zip(self.mean_, self.precision_, strict=True)
        distances = np.column_stack([(values - mean) ** 2 @ precision for mean, precision in classes])
        return softmax(self.intercept_ - distances / 2)
