"""Balancing the classes of the training rows, and undoing its effect on the probabilities."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from radloom.models.base import Classifier, Count, Seed, TrainingTargets, to_unit_columns
from radloom.models.classifiers.linear import RidgeLogistic
from radloom.models.sklearn_adapters import fit_weighted


class Balancer(Classifier):
    """Base of the wrappers that fit a classifier or pipeline to balanced classes.

    Its probabilities would then suit equally common classes, so they are moved back to the real prevalence.
    Used alone, `estimator` is what is wrapped. In a grid it is the rest of the pipeline.
    """

    estimator: Any = None
    arrays: ClassVar = {"priors_": ("float64", "classes")}

    def balance_rows(
        self, values: np.ndarray, targets: TrainingTargets
    ) -> tuple[np.ndarray, TrainingTargets]:
        """Return the balanced rows, and store the original prevalence in `priors_`."""
        self.priors_ = targets.priors
        return self._balance(values, targets)

    def _balance(self, values: np.ndarray, targets: TrainingTargets) -> tuple[np.ndarray, TrainingTargets]:
        raise NotImplementedError

    def restore_prevalence(self, probabilities: np.ndarray) -> np.ndarray:
        weighted = probabilities * self.priors_
        return weighted / weighted.sum(axis=-1, keepdims=True)

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        self.estimator_ = RidgeLogistic() if self.estimator is None else clone(self.estimator)
        fit_weighted(self.estimator_, *self.balance_rows(values, targets))

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        return self.restore_prevalence(self.estimator_.predict_proba(values))

    def resample(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The balanced rows and their classes."""
        values, targets = self._balance(np.asarray(X, dtype=float), TrainingTargets.from_classes(y))
        return values, np.unique(y)[targets.labels]

    def _check_state(self, sizes: dict[str, int]) -> None:
        if self.priors_.min() <= 0:
            raise ValueError("priors_ must be above 0")


class ClassWeights(Balancer):
    """Weigh each row by the inverse of its class's prevalence."""

    def _balance(self, values: np.ndarray, targets: TrainingTargets) -> tuple[np.ndarray, TrainingTargets]:
        return values, replace(
            targets, weights=targets.weights / (targets.n_classes * targets.priors[targets.labels])
        )


class DownSample(Balancer):
    """Keep, at random, as many rows of each class as the smallest has."""

    seed: Seed = 0

    def _balance(self, values: np.ndarray, targets: TrainingTargets) -> tuple[np.ndarray, TrainingTargets]:
        random = np.random.default_rng(self.seed)
        size = targets.members.sum(axis=1).min()
        samples = [random.choice(np.flatnonzero(members), size, replace=False) for members in targets.members]
        rows = np.sort(np.concatenate(samples))
        return values[rows], targets.take_rows(rows)


class UpSample(Balancer):
    """Repeat random rows of each class, until it is as large as the largest."""

    seed: Seed = 0

    def _balance(self, values: np.ndarray, targets: TrainingTargets) -> tuple[np.ndarray, TrainingTargets]:
        random = np.random.default_rng(self.seed)
        size = targets.members.sum(axis=1).max()
        rows = [np.arange(len(values))]
        parts = [values]
        for members in map(np.flatnonzero, targets.members):
            sampled = random.integers(len(members), size=size - len(members))
            rows.append(members[sampled])
            parts.append(self._generate_rows(values, members, sampled, random))
        return np.concatenate(parts), targets.take_rows(np.concatenate(rows))

    def _generate_rows(
        self, values: np.ndarray, members: np.ndarray, sampled: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        return values[members[sampled]]


class Smote(UpSample):
    """Add points between a row and one of its nearest `neighbours` of the same class.

    Nearness is in z-scores, since a column with large units would otherwise decide it alone.
    """

    neighbours: Count = 5

    def _generate_rows(
        self, values: np.ndarray, members: np.ndarray, sampled: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        starts = values[members[sampled]]
        if len(members) < 2 or not len(sampled):
            return starts
        units = to_unit_columns(values)[members]
        distances = (units**2).sum(axis=1) - 2 * units @ units.T
        np.fill_diagonal(distances, np.inf)
        nearest = distances.argsort(axis=1, kind="stable")[:, : min(self.neighbours, len(members) - 1)]
        ends = values[members[nearest[sampled, random.integers(nearest.shape[1], size=len(sampled))]]]
        return starts + random.random((len(sampled), 1)) * (ends - starts)
