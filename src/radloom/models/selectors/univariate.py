"""Selectors that score each column separately."""

from dataclasses import replace

import numpy as np
from scipy import special, stats

from radloom.models.base import Count, Selector, TrainingTargets, argsort_descending, to_unit_columns
from radloom.models.solvers.losses import CoxLoss


class Ranker(Selector):
    """Base of the selectors that keep the best `keep` columns, or with `None` all that they rank."""

    keep: Count | None = 10

    def rank_columns(self, values: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        units = to_unit_columns(values)
        varying = np.flatnonzero(units.any(axis=0))
        if len(varying) < 2:
            return varying if len(varying) else np.zeros(1, dtype=np.int64)
        units = units if len(varying) == units.shape[1] else units.take(varying, axis=1)
        return varying[self._rank(units, targets, min(max_count, len(varying)))]

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        """Rank two or more centred columns of length 1."""
        raise NotImplementedError


def compute_class_separation(units: np.ndarray, targets: TrainingTargets) -> np.ndarray:
    """The fraction of each column's variance that lies between classes, which rises with F."""
    members = targets.members
    return ((members @ units) ** 2 / members.sum(axis=1, keepdims=True)).sum(axis=0)


def rank_by_class_separation(units: np.ndarray, targets: TrainingTargets) -> np.ndarray:
    return argsort_descending(compute_class_separation(units, targets))


def rank_by_relevance(units: np.ndarray, targets: TrainingTargets) -> np.ndarray:
    """By the F statistic, or for times by Cox's score test."""
    if targets.kind == "survival":
        slopes, variances = CoxLoss(targets.labels, targets.response).compute_score_statistics(units)
        return argsort_descending(slopes**2 / np.maximum(variances, 1e-12))
    if targets.kind == "continuous":
        return argsort_descending(((targets.response - targets.response.mean()) @ units) ** 2)
    return rank_by_class_separation(units, targets)


def compute_fisher_scores(units: np.ndarray, targets: TrainingTargets) -> np.ndarray:
    """The spread of the class means over the sum of the class variances. Classes count equally."""
    row_weights = targets.members / targets.members.sum(axis=1, keepdims=True)
    means = row_weights @ units
    variances = (row_weights @ units**2 - means**2).sum(axis=0)
    return 2 * targets.n_classes * means.var(axis=0) / np.maximum(variances, 1e-6 / len(units))


def scale_to_unit_range(units: np.ndarray) -> np.ndarray:
    return (units - units.min(axis=0)) / np.ptp(units, axis=0)


def compute_mutual_information(levels: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each discrete column's mutual information with `other`, and the sum of the two entropies."""
    level_count = levels.max() + 1
    other_level_count = other.max() + 1
    column_count = levels.shape[1]
    cells = (levels * other_level_count + other[:, None]) * column_count + np.arange(column_count)
    joint = np.bincount(cells.ravel(), minlength=level_count * other_level_count * column_count) / len(levels)
    joint = joint.reshape(level_count, other_level_count, column_count)
    entropy_sum = special.entr(joint.sum(axis=0)).sum(axis=0) + special.entr(joint.sum(axis=1)).sum(axis=0)
    return entropy_sum - special.entr(joint).sum(axis=(0, 1)), entropy_sum


def compute_symmetric_uncertainty(units: np.ndarray, targets: TrainingTargets) -> np.ndarray:
    bin_count = min(max(len(units) // 10, 10), 20)
    levels = np.minimum((scale_to_unit_range(units) * bin_count + 1e-9).astype(int), bin_count - 1)
    information, entropy_sum = compute_mutual_information(levels, targets.labels)
    return 2 * information / entropy_sum


def compute_column_ranks(units: np.ndarray) -> np.ndarray:
    # Rounding restores the ties that scaling may have broken.
    return stats.rankdata(np.ascontiguousarray(units.T).round(12), axis=1).T


class Anova(Ranker):
    """By the F statistic."""

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        return rank_by_class_separation(units, targets)


class KruskalWallis(Ranker):
    """By the H statistic, corrected for ties."""

    cost = 60

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        return rank_by_class_separation(to_unit_columns(compute_column_ranks(units)), targets)


class UnivariateCox(Ranker):
    """By the score test of a Cox model of each column alone."""

    supported_outcomes = ("survival",)
    cost = 10

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        return rank_by_relevance(units, targets)


class Pearson(Ranker):
    """By the size of the correlation with the outcome."""

    supported_outcomes = ("continuous",)

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        return rank_by_relevance(units, targets)


class Spearman(Pearson):
    """By the size of the correlation of ranks."""

    cost = 60

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        ranked = replace(targets, response=stats.rankdata(targets.response))
        return rank_by_relevance(to_unit_columns(compute_column_ranks(units)), ranked)


class Fisher(Ranker):
    """By the Fisher score: for two classes, (μ₁ − μ₀)² / (σ₁² + σ₀²)."""

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        return argsort_descending(compute_fisher_scores(units, targets))


class MutualInformation(Ranker):
    """By 2·I(x; y) / (H(x) + H(y)), on rows / 10 bins of equal width, but from 10 to 20."""

    cost = 20

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        return argsort_descending(compute_symmetric_uncertainty(units, targets))
