"""Bases of the learners that give one number for each row."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from radloom.models.base import SerialisableEstimator, TrainingTargets, split_survival_target
from radloom.models.solvers.losses import CoxLoss, SquaredLoss
from radloom.models.stats.survival import build_harrell_pairs


class Learner(SerialisableEstimator):
    """`apply_unchecked` returns one column."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._fit_response(X, y)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.apply_unchecked(self._validate_input(X, reset=False))[:, 0]


class Regressor(RegressorMixin, Learner):
    supported_outcomes = ("continuous",)


class SurvivalLearner(Learner):
    """Predicts a log hazard ratio that averages 0 in training, so that folds and pipelines share a scale.

    `y` is rows × (event, time), or a structured array of a boolean field and a time.
    """

    supported_outcomes = ("survival",)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Harrell's C."""
        return build_harrell_pairs(*split_survival_target(y)).compute_concordance(self.predict(X))


def create_loss(targets: TrainingTargets) -> SquaredLoss | CoxLoss:
    return (
        CoxLoss(targets.labels, targets.response)
        if targets.kind == "survival"
        else SquaredLoss(targets.response)
    )
