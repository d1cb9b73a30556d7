"""Forests and boosted trees, of a number or of a time to an event."""

from math import isqrt
from typing import ClassVar

import numpy as np

from radloom.models.base import Count, Invariance, Positive, Seed, TrainingTargets
from radloom.models.learners.base import Learner, Regressor, SurvivalLearner, create_loss
from radloom.models.solvers.classification_tree import Trees, average_leaves, check_trees, join_trees
from radloom.models.solvers.losses import CoxLoss
from radloom.models.solvers.regression_tree import grow_regression_trees

_NO_TIMES = np.empty(0, dtype=np.int64)
_MIN_HAZARD = 0.01
"""Added before a logarithm, since a leaf without events has no hazard at all."""


def sort_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    columns = np.ascontiguousarray(values.T)
    order = columns.argsort()
    ranks = np.empty(columns.shape, np.int64)
    np.put_along_axis(ranks, order, np.arange(len(values)), axis=1)
    return columns, order, ranks


class LeafMean(Learner):
    """Base of the learners that average the leaves of trees."""

    arrays: ClassVar = {
        "roots_": ("int32", "trees"),
        "left_": ("int32", "nodes"),
        "split_": ("int32", "nodes"),
        "threshold_": ("float64", "nodes"),
        "leaves_": ("float64", "nodes", "outputs"),
        "intercept_": ("float64",),
    }
    invariance = Invariance.SHIFT_AND_SCALE

    def _store_trees(self, trees: Trees, values: np.ndarray, mean: float) -> None:
        """Store the trees, shifted so that the training rows average `mean`."""
        self.roots_, self.left_, self.split_, self.threshold_, self.leaves_ = trees
        self.intercept_ = np.array(mean - self._predict_uncentred(values).mean())

    def _predict_uncentred(self, values: np.ndarray) -> np.ndarray:
        return average_leaves(values, self.roots_, self.left_, self.split_, self.threshold_, self.leaves_)

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        return self._predict_uncentred(values) + self.intercept_

    def _check_state(self, sizes: dict[str, int]) -> None:
        check_trees(self.roots_, self.left_, self.split_, sizes["columns"])


class Bagged(LeafMean):
    """Trees on bootstrap samples, whose nodes each try the square root of the number of columns."""

    trees: Count = 200
    depth: Count | None = None
    leaf: Count = 3
    seed: Seed = 0
    cost = 3000

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        loss = create_loss(targets)
        row_count, column_count = values.shape
        samples = np.random.default_rng(self.seed).integers(row_count, size=(self.trees, row_count))
        sample_counts = np.bincount(
            (samples + row_count * np.arange(self.trees)[:, None]).ravel(), minlength=samples.size
        )
        if isinstance(loss, CoxLoss):
            rows = np.argsort(loss.risk_set_counts, kind="stable")
            values = values[rows]
            responses = loss.events[rows]
            risk_set_counts = loss.risk_set_counts[rows]
        else:
            responses = loss.targets
            risk_set_counts = _NO_TIMES
        columns, order, ranks = sort_columns(values)
        masses = sample_counts.reshape(samples.shape).astype(float)
        candidate_count = isqrt(column_count)
        max_depth = self.depth or row_count
        roots, left, split, threshold, leaves = grow_regression_trees(
            columns,
            order,
            ranks,
            responses,
            risk_set_counts,
            masses,
            candidate_count,
            max_depth,
            self.leaf,
            self.seed,
        )
        self._store_trees((roots, left, split, threshold, leaves * loss.unit), values, loss.mean)


class Boosted(LeafMean):
    """Friedman's gradient boosting: each tree fits the residuals, and `rate` of it is added."""

    trees: Count = 100
    rate: Positive = 0.1
    depth: Count = 2
    leaf: Count = 5
    cost = 3000

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        loss = create_loss(targets)
        columns, order, ranks = sort_columns(values)
        scores = np.zeros(len(values))
        unit_masses = np.ones((1, len(values)))
        grown = []
        for _ in range(self.trees):
            tree = grow_regression_trees(
                columns,
                order,
                ranks,
                loss.compute_residuals(scores),
                _NO_TIMES,
                unit_masses,
                values.shape[1],
                self.depth,
                self.leaf,
                0,
            )
            scores += self.rate * average_leaves(values, *tree)[:, 0]
            grown.append(tree)
        roots, left, split, threshold, leaves = join_trees(grown)
        self._store_trees(
            (roots, left, split, threshold, leaves * (self.rate * self.trees * loss.unit)), values, loss.mean
        )


class RegressionForest(Regressor, Bagged):
    """A random forest that cuts by squared error."""


class BoostedRegression(Regressor, Boosted):
    """Boosted trees on the squared error."""


class SurvivalForest(SurvivalLearner, Bagged):
    """Ishwaran's random survival forest, which cuts by the log-rank test.

    The score is the logarithm of the leaves' cumulative hazard, averaged over the training event times.
    """

    def _predict_uncentred(self, values: np.ndarray) -> np.ndarray:
        return np.log(super()._predict_uncentred(values) + _MIN_HAZARD)

    def _check_state(self, sizes: dict[str, int]) -> None:
        super()._check_state(sizes)
        if self.leaves_.min() < 0:
            raise ValueError("leaves_ must not be negative")


class BoostedCox(SurvivalLearner, Boosted):
    """Boosted trees on Cox's partial likelihood."""
