"""Steps that impute, normalise and reduce columns. Each is a scikit-learn transformer."""

from typing import ClassVar

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags

from radloom.models.base import (
    EVERY_KIND,
    ROUNDING,
    Count,
    Fraction,
    Invariance,
    Selector,
    TrainingTargets,
    Transformer,
    to_unit_columns,
)
from radloom.models.selectors.univariate import rank_by_relevance

MAX_MAGNITUDE = 1e100
"""Values are held below this, so that no later square overflows."""
_PRUNING_BLOCK = 256


class Fill(OneToOneFeatureMixin, Transformer):
    """Impute NaN and infinities with the training median. An empty column becomes zeros."""

    arrays: ClassVar = {"median_": ("float64", "columns")}

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        finite = np.isfinite(values)
        count = finite.sum(axis=0)
        columns = np.arange(values.shape[1])
        ordered = np.sort(np.where(finite, values, np.inf), axis=0)
        middle = ordered[(count - 1) // 2, columns] / 2 + ordered[count // 2, columns] / 2
        self.median_ = np.where(count > 0, middle, 0.0)

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(values), values, self.median_).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Rescale(OneToOneFeatureMixin, Transformer):
    """Base of the normalisers that shift and scale each column. A constant one becomes zeros."""

    arrays: ClassVar = {"centre_": ("float64", "columns"), "factor_": ("float64", "columns")}

    def _compute_location_and_scale(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        self.centre_, spread = self._compute_location_and_scale(values)
        self.factor_ = 1 / np.where(
            spread > ROUNDING * np.abs(self.centre_) + 1 / MAX_MAGNITUDE, spread, np.inf
        )

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre_) * self.factor_


class MinMax(Rescale):
    """(x − minimum) / range."""

    def _compute_location_and_scale(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values.min(axis=0), np.ptp(values, axis=0)


class MeanNormalise(Rescale):
    """(x − mean) / range."""

    def _compute_location_and_scale(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values.mean(axis=0), np.ptp(values, axis=0)


class ZScore(Rescale):
    """(x − mean) / the population standard deviation."""

    def _compute_location_and_scale(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values.mean(axis=0), values.std(axis=0)


class Robust(Rescale):
    """z / √(1 + z²/6), where z is from the median, in the standard deviations that the middle 80% implies.

    Texture features have long tails. This is a z-score near the middle, and never passes ±2.45.
    """

    def _compute_location_and_scale(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ordered = np.sort(values, axis=0)
        last = len(values) - 1
        spread = ordered[last - last // 10] - ordered[last // 10]
        median = ordered[last // 2] / 2 + ordered[last - last // 2] / 2
        return median, np.where(spread > 0, spread, ordered[last] - ordered[0]) / 2.563

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        scores = super().apply_unchecked(values).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        return scores / np.sqrt(1 + scores * scores * (1 / 6))


class Pca(Transformer):
    """Principal components, largest first: all that vary, or the first `components`."""

    components: Count | None = None
    arrays: ClassVar = {"mean_": ("float64", "columns"), "axes_": ("float64", "columns", "components")}
    invariance = Invariance.SHIFT
    cost = 30

    def fit_unchecked(self, values: np.ndarray, targets: TrainingTargets) -> None:
        self.mean_ = values.mean(axis=0)
        centred = values - self.mean_
        if is_wide := values.shape[1] > len(values):
            # A wide table has the singular values of a small triangle.
            vectors, singular, _ = np.linalg.svd(np.transpose(np.linalg.qr(centred.T, mode="r")))
        else:
            _, singular, vectors = np.linalg.svd(centred, full_matrices=False)
        count = min(max(1, (singular > 1e-7 * singular[0]).sum()), self.components or len(singular))
        axes = (
            centred.T @ (vectors[:, :count] / np.maximum(singular[:count], 1e-300))
            if is_wide
            else vectors[:count].T
        )
        self.axes_ = np.ascontiguousarray(axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)]))

    def apply_unchecked(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean_) @ self.axes_


class Pcc(Selector):
    """Drop constant columns, and each whose Pearson correlation with a kept one passes `threshold`.

    Columns are visited from the largest F statistic or Cox score down, so the most relevant of a group
    survives whatever their order. With `keep`, the visit ends once so many are kept.
    """

    threshold: Fraction = 0.99
    keep: Count | None = None
    supported_outcomes = EVERY_KIND
    cost = 150

    def rank_columns(self, values: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        units = to_unit_columns(values)
        order = rank_by_relevance(units, targets)
        varying = order[np.asarray(units.any(axis=0))[order]]
        columns = np.ascontiguousarray(units.T)
        selected: list[int] = []
        for start in range(0, len(varying), _PRUNING_BLOCK):
            block = varying[start : start + _PRUNING_BLOCK]
            block = block[~self._flag_correlated(columns[block], columns[selected]).any(axis=1)]
            is_correlated = np.triu(self._flag_correlated(columns[block], columns[block]), 1)
            redundant = np.zeros(len(block), dtype=bool)
            for position in np.flatnonzero(is_correlated.any(axis=1)):
                if not redundant[position]:
                    redundant |= is_correlated[position]
            selected += block[~redundant].tolist()
            if len(selected) >= max_count:
                break
        # A classifier needs a column even when none varies; it then predicts the prevalence.
        return np.array(selected or order[:1])

    def _flag_correlated(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        correlations = first @ second.T
        return np.abs(correlations, out=correlations) > self.threshold + ROUNDING
