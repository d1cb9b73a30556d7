"""A decision tree, and the ensembles that are made of them."""

from math import isqrt
from typing import ClassVar

import numpy as np

from radloom.models.base import Classifier, Count, Invariance, Seed, TrainingTargets
from radloom.models.classifiers.linear import softmax
from radloom.models.solvers.classification_tree import (
    Trees,
    average_leaves,
    check_trees,
    grow_classification_trees,
    join_trees,
)

_RANDOM_CUTS = np.empty((0, 0), dtype=np.int64)


class TreeEnsemble(Classifier):
    """Base of the classifiers that average the leaves of one or more trees."""

    arrays: ClassVar = {
        "roots_": ("int32", "trees"),
        "left_": ("int32", "nodes"),
        "split_": ("int32", "nodes"),
        "threshold_": ("float64", "nodes"),
        "shares_": ("float64", "nodes", "classes"),
    }
    invariance = Invariance.SHIFT_AND_SCALE
    leaves_are_probabilities: ClassVar[bool] = True

    def _store_trees(self, trees: Trees) -> None:
        self.roots_, self.left_, self.split_, self.threshold_, self.shares_ = trees

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        return average_leaves(values, self.roots_, self.left_, self.split_, self.threshold_, self.shares_)

    def _check_state(self, sizes: dict[str, int]) -> None:
        check_trees(self.roots_, self.left_, self.split_, sizes["columns"])
        if self.shares_.min() < 0 or (self.leaves_are_probabilities and self.shares_.max() > 1 + 1e-9):
            raise ValueError("shares_ must be shares of the classes")


class Tree(TreeEnsemble):
    """One tree, grown by Gini impurity until `depth`, or until its leaves are pure or hold `leaf` rows."""

    depth: Count | None = None
    leaf: Count = 1
    seed: Seed = 0
    cost = 60

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        columns = np.ascontiguousarray(values.T)
        self._store_trees(
            grow_classification_trees(
                columns,
                columns.argsort(),
                targets.labels,
                targets.weights,
                targets.n_classes,
                tree_count=1,
                candidate_count=len(columns),
                max_depth=self.depth or len(values),
                min_leaf_size=self.leaf,
                bootstrap=False,
                seed=self.seed,
            )
        )


class Forest(TreeEnsemble):
    """A random forest: trees on bootstrap samples, each node trying √(column count) columns."""

    trees: Count = 200
    depth: Count | None = None
    leaf: Count = 1
    seed: Seed = 0
    bagged: ClassVar[bool] = True
    cost = 1500

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        columns = np.ascontiguousarray(values.T)
        order = columns.argsort() if self.bagged else _RANDOM_CUTS
        self._store_trees(
            grow_classification_trees(
                columns,
                order,
                targets.labels,
                targets.weights,
                targets.n_classes,
                tree_count=self.trees,
                candidate_count=isqrt(len(columns)),
                max_depth=self.depth or len(values),
                min_leaf_size=self.leaf,
                bootstrap=self.bagged,
                seed=self.seed,
            )
        )


class ExtraTrees(Forest):
    """Extremely randomised trees: each sees every row, and cuts each tried column at random."""

    bagged = False


class AdaBoost(TreeEnsemble):
    """SAMME boosting of up to `trees` decision stumps."""

    trees: Count = 50
    leaves_are_probabilities = False
    cost = 4000

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        columns = np.ascontiguousarray(values.T)
        n_classes = targets.n_classes
        order = columns.argsort()
        weights = targets.weights / targets.weights.sum()
        stumps: list[Trees] = []
        stump_weights = []
        for _ in range(self.trees):
            stump = grow_classification_trees(
                columns, order, targets.labels, weights, n_classes, 1, len(columns), 1, 1, False, 0
            )
            wrong = average_leaves(values, *stump).argmax(axis=1) != targets.labels
            error = weights @ wrong
            informative = 0 < error < 1 - 1 / n_classes
            if informative or error == 0 or not stumps:
                stumps.append(stump)
                stump_weights.append(np.log((1 - error) / error * (n_classes - 1)) if informative else 1.0)
            if not informative:
                break
            weights = weights * np.exp(stump_weights[-1] * wrong)
            weights /= weights.sum()
        roots, left, split, threshold, proportions = join_trees(stumps)
        sizes = [len(stump[1]) for stump in stumps]
        votes = (
            np.eye(n_classes)[proportions.argmax(axis=1)]
            * np.repeat(stump_weights / np.mean(stump_weights), sizes)[:, None]
        )
        self._store_trees((roots, left, split, threshold, votes * n_classes / (n_classes - 1) ** 2))

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        return softmax(super().apply_unchecked(values))
