"""Adapters that let any scikit-learn estimator join a grid."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from radloom.core.errors import RadloomError
from radloom.models.base import Classifier, TrainingTargets, Transformer
from radloom.models.classifiers.linear import fit_platt_scaling, to_one_vs_rest_probabilities
from radloom.models.learners.base import Learner

_COST = 10_000


def fit_weighted(estimator: Any, values: np.ndarray, targets: TrainingTargets) -> None:
    """Fit any classifier or pipeline, passing on the rows' weights unless they are all 1."""
    if (targets.weights == 1).all():
        estimator.fit(values, targets.labels)
    elif isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            head = estimator[:-1]
            values = np.ascontiguousarray(head.fit_transform(values, targets.labels), dtype=float)
            estimator.steps[:-1] = head.steps
        fit_weighted(estimator[-1], values, targets)
    elif isinstance(estimator, Classifier):
        estimator.fit_unchecked(values, targets)
        estimator.classes_ = np.arange(targets.n_classes)
        estimator.n_features_in_ = values.shape[1]
    elif has_fit_parameter(estimator, "sample_weight"):
        estimator.fit(values, targets.labels, sample_weight=targets.weights)
    else:
        raise RadloomError(f"{estimator!r} takes no sample_weight. Balance with 'up' in place of 'weights'.")


def _clone_with_seed(estimator: Any) -> Any:
    """An estimator without a seed gets one, so that a study repeats."""
    unseeded = [
        name for name, seed in estimator.get_params().items() if "random_state" in name and seed is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, 0))


class SklearnTransformerAdapter(Transformer):
    estimator: Any = None
    cost = _COST

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        self.estimator_ = _clone_with_seed(self.estimator).fit(values.copy(), targets.y)

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        # Other pipelines share `values`, and the estimator may work in place.
        return np.ascontiguousarray(self.estimator_.transform(values.copy()), dtype=float)


class SklearnLearnerAdapter(Learner):
    """A regressor, or a survival model whose `predict` gives a risk."""

    estimator: Any = None
    supported_outcomes = ("continuous", "survival")
    cost = _COST

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        self.estimator_ = _clone_with_seed(self.estimator).fit(values.copy(), targets.y)
        self.centre_ = self.estimator_.predict(values.copy()).mean() if targets.kind == "survival" else 0.0

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        return self.estimator_.predict(values.copy()).reshape(-1, 1) - self.centre_


class SklearnClassifierAdapter(Classifier):
    """A classifier that gives only margins gets Platt's probabilities."""

    estimator: Any = None
    cost = _COST

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        self.estimator_ = _clone_with_seed(self.estimator)
        fit_weighted(self.estimator_, values.copy(), targets)
        if not hasattr(self.estimator_, "predict_proba"):
            pairs = zip(self._compute_margins(values).T.copy(), targets.binary_targets, strict=True)
            self.links_ = np.transpose([fit_platt_scaling(*pair, targets.weights) for pair in pairs])

    def _compute_margins(self, values: np.ndarray) -> np.ndarray:
        return self.estimator_.decision_function(values.copy()).reshape(len(values), -1).astype(float)

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        if hasattr(self.estimator_, "predict_proba"):
            return self.estimator_.predict_proba(values.copy())
        return to_one_vs_rest_probabilities(self._compute_margins(values) * self.links_[0] + self.links_[1])
