"""Selectors that weigh a column against the others, without fitting a classifier."""

from typing import ClassVar

import numpy as np
from scipy.spatial.distance import pdist, squareform

from radloom.models.base import Count, TrainingTargets, argsort_descending
from radloom.models.selectors.univariate import (
    Ranker,
    compute_class_separation,
    compute_column_ranks,
    compute_mutual_information,
    scale_to_unit_range,
)

_MAX_NON_IMPROVING_STEPS = 5


class ReliefF(Ranker):
    """By how much more a column differs to each row's nearest misses than to its nearest hits."""

    neighbours: Count = 20
    cost: ClassVar[float] = 150

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        scaled = scale_to_unit_range(units)
        priors = targets.members.mean(axis=1)
        distances = squareform(pdist(scaled, "cityblock")).round(9)
        # A row's own patient, or its copy from up-sampling, would be a hit that differs in nothing.
        distances[targets.groups[:, None] == targets.groups] = np.inf
        scores = np.zeros(units.shape[1])
        for label, members in enumerate(map(np.flatnonzero, targets.members)):
            nearest = members[distances[:, members].argsort(axis=1, kind="stable")[:, : self.neighbours]]
            is_valid = np.isfinite(np.take_along_axis(distances, nearest, axis=1))
            class_weights = np.where(
                targets.labels == label, -1, priors[label] / (1 - priors[targets.labels])
            )
            neighbour_weights = is_valid * (class_weights / np.maximum(is_valid.sum(axis=1), 1))[:, None]
            for neighbours, weights in zip(nearest.T, neighbour_weights.T, strict=True):
                scores += weights @ np.abs(scaled - scaled[neighbours])
        return argsort_descending(scores)


class Relief(ReliefF):
    """ReliefF with one hit and one miss."""

    neighbours: Count = 1
    cost = 50


class Mrmr(Ranker):
    """Add the column with the most information on the class, less its mean information on those chosen.

    Columns are cut into three equally filled levels, which small cohorts can still count.
    """

    cost = 150

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        levels = ((compute_column_ranks(units) - 0.5) * 3 / len(units)).astype(int)
        relevance = compute_mutual_information(levels, targets.labels)[0]
        redundancy = np.zeros(units.shape[1])
        chosen: list[int] = []
        while len(chosen) < max_count:
            scores = (relevance - redundancy / max(len(chosen), 1)).round(10)
            scores[chosen] = -np.inf
            chosen.append(int(scores.argmax()))
            redundancy += compute_mutual_information(levels, levels[:, chosen[-1]])[0]
        return np.array(chosen)


class Cfs(Ranker):
    """Hall's forward search for columns that correlate with the class but not with each other.

    It keeps only the subset of highest merit, which may be fewer than `keep`.
    """

    cost = 20

    def _rank(self, units: np.ndarray, targets: TrainingTargets, max_count: int) -> np.ndarray:
        relevance = np.sqrt(compute_class_separation(units, targets))
        overlap = np.zeros(units.shape[1])
        chosen: list[int] = []
        best = -1.0
        best_size = 0
        total_overlap = 0.0
        while len(chosen) < min(units.shape[1], best_size + _MAX_NON_IMPROVING_STEPS):
            spread = np.sqrt(len(chosen) + 1 + 2 * (total_overlap + overlap))
            scores = ((relevance[chosen].sum() + relevance) / spread).round(10)
            scores[chosen] = -np.inf
            chosen.append(column := int(scores.argmax()))
            total_overlap += overlap[column]
            overlap += np.abs(units[:, column] @ units)
            if scores[column] > best:
                best = scores[column]
                best_size = len(chosen)
        return np.array(chosen[:best_size])
