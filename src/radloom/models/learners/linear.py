"""Learners whose score is a weighted sum of the columns."""

from typing import ClassVar

import numpy as np
from scipy import special

from radloom.models.base import Count, Fraction, Invariance, Positive, TrainingTargets, argsort_descending
from radloom.models.learners.base import Learner, Regressor, SurvivalLearner, create_loss
from radloom.models.solvers.binary import standardise_design
from radloom.models.solvers.losses import CoxLoss, Loss


class WeightedSum(Learner):
    arrays: ClassVar = {"coef_": ("float64", "columns"), "intercept_": ("float64",)}
    invariance = Invariance.SHIFT_AND_SCALE
    cost = 150

    def _solve(self, units: np.ndarray, scales: np.ndarray, loss: Loss) -> np.ndarray:
        """The weights of the z-scores `units`, which are the centred columns times `scales`."""
        raise NotImplementedError

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        design, means, scales = standardise_design(values)
        loss = create_loss(targets)
        self.coef_ = self._solve(design[:-1].T, scales[:-1], loss) * scales[:-1] * loss.unit
        self.intercept_ = np.array(loss.mean - self.coef_ @ means[:-1])

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        return (values @ self.coef_ + self.intercept_)[:, None]


def _fit_in_subspace(units: np.ndarray, axes: np.ndarray, loss: Loss, ridge: float = 0) -> np.ndarray:
    """The best weights among the combinations of `axes`, which are columns × components."""
    zeros = np.zeros(axes.shape[1])
    return axes @ loss.solve(units @ axes, zeros + ridge, zeros) if len(zeros) else np.zeros(len(axes))


def _compute_principal_axes(centred: np.ndarray) -> np.ndarray:
    """Columns × components, of length 1, largest first."""
    variances, vectors = np.linalg.eigh(centred @ centred.T)
    nonzero = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1]
    return centred.T @ (vectors[:, nonzero] / np.sqrt(variances[nonzero]))


class Unpenalised(WeightedSum):
    def _solve(self, units: np.ndarray, scales: np.ndarray, loss: Loss) -> np.ndarray:
        if units.shape[1] > len(units):
            return _fit_in_subspace(units, _compute_principal_axes(units), loss)
        return loss.solve(units, np.zeros(len(scales)), np.zeros(len(scales)))


class Penalised(WeightedSum):
    """Adds `penalty` × (l1 Σ|b| + (1 − l1) Σb² / 2) to the mean loss, where l1 is `_get_l1_ratio()`."""

    penalty: Positive = 0.1
    invariance = Invariance.SHIFT

    def _get_l1_ratio(self) -> float:
        return 0.0

    def _solve(self, units: np.ndarray, scales: np.ndarray, loss: Loss) -> np.ndarray:
        total = self.penalty * len(units)
        l1_ratio = self._get_l1_ratio()
        if l1_ratio or units.shape[1] <= len(units):
            return loss.solve(units, total * (1 - l1_ratio) * scales**2, total * l1_ratio * scales)
        # Ridge weights lie in the span of the rows, which for a wide table is the smaller problem.
        spreads = 1 / np.where(scales > 0, scales, np.inf)
        centred = units * spreads
        return _fit_in_subspace(centred, _compute_principal_axes(centred), loss, total) * spreads


class Sparse(Penalised):
    def _get_l1_ratio(self) -> float:
        return 1.0


class Elastic(Penalised):
    l1_share: Fraction = 0.5

    def _get_l1_ratio(self) -> float:
        return self.l1_share


class PartialLeastSquares(WeightedSum):
    components: Count = 2
    cost = 20

    def _compute_pls_targets(self, loss: Loss, row_count: int) -> np.ndarray:
        return loss.compute_residuals(np.zeros(row_count))

    def _solve(self, units: np.ndarray, scales: np.ndarray, loss: Loss) -> np.ndarray:
        # The first k components span X'y, (X'X) X'y, and so on.
        axes = np.zeros((units.shape[1], 0))
        direction = self._compute_pls_targets(loss, len(units)) @ units
        for _ in range(min(self.components, *units.shape)):
            length = np.linalg.norm(direction)
            for _ in range(2):
                direction = direction - axes @ (direction @ axes)
            if np.linalg.norm(direction) <= 1e-8 * length:
                break
            axes = np.column_stack([axes, direction / np.linalg.norm(direction)])
            direction = (units @ axes[:, -1]) @ units
        return _fit_in_subspace(units, axes, loss)


class LeastSquares(Regressor, Unpenalised):
    """Linear regression with no penalty."""


class RidgeRegression(Regressor, Penalised):
    """Linear regression with an L2 penalty."""


class LassoRegression(Regressor, Sparse):
    """Linear regression with an L1 penalty."""


class ElasticNet(Regressor, Elastic):
    """Linear regression whose penalty is L1 by `l1_share`, and otherwise L2."""


class Pls(Regressor, PartialLeastSquares):
    """Partial least squares on z-scores."""


class Cox(SurvivalLearner, Unpenalised):
    """Cox's proportional hazards with no penalty. `coef_` holds the logarithms of the hazard ratios."""


class RidgeCox(SurvivalLearner, Penalised):
    """Cox's model with an L2 penalty."""


class LassoCox(SurvivalLearner, Sparse):
    """Cox's model with an L1 penalty."""


class ElasticCox(SurvivalLearner, Elastic):
    """Cox's model whose penalty is L1 by `l1_share`, and otherwise L2."""


class PlsCox(SurvivalLearner, PartialLeastSquares):
    """Cox's model of the partial-least-squares components of the null model's deviance residuals."""

    def _compute_pls_targets(self, loss: Loss, row_count: int) -> np.ndarray:
        assert isinstance(loss, CoxLoss)
        excess = loss.compute_residuals(np.zeros(row_count))
        deviances = -2 * (excess + special.xlogy(loss.events, loss.events - excess))
        return np.sign(excess) * np.sqrt(np.maximum(deviances, 0))


class SuperPc(SurvivalLearner, WeightedSum):
    """Bair and Tibshirani's supervised principal components: of the `features` with the best Cox scores."""

    features: Count = 20
    components: Count = 1
    cost = 20

    def _solve(self, units: np.ndarray, scales: np.ndarray, loss: Loss) -> np.ndarray:
        assert isinstance(loss, CoxLoss)
        slopes, variances = loss.compute_score_statistics(units)
        errors = np.sqrt(variances)
        selected = argsort_descending(np.abs(slopes) / (errors + np.median(errors) + 1e-300))[: self.features]
        coef = np.zeros(len(scales))
        part = units[:, selected]
        coef[selected] = _fit_in_subspace(part, _compute_principal_axes(part)[:, : self.components], loss)
        return coef
