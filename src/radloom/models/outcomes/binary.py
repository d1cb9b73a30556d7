"""An outcome of two classes. A score is the probability of the positive one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit

from radloom.models.base import Kind, Positive, TrainingTargets
from radloom.models.classifiers.linear import fit_platt_scaling
from radloom.models.outcomes.base import (
    MARGIN,
    Calibrator,
    FoldPredictions,
    Outcome,
    average_by_patient,
    average_over_trials,
)
from radloom.models.stats import metrics
from radloom.models.stats.bootstrap_auc import iter_bootstrap_aucs
from radloom.models.stats.clustering import compute_rank_design_effect, has_repeated_patients
from radloom.models.stats.metrics import REUSE, Estimate


class BinaryCalibrator(Calibrator):
    kind: ClassVar[Kind] = "binary"

    slope: Positive
    intercept: float
    threshold: float
    """The minimum probability that is classified as positive."""

    def score(self, raw: np.ndarray) -> np.ndarray:
        return expit(self.slope * _compute_log_odds(raw) + self.intercept)

    def to_columns(self, raw: np.ndarray) -> dict[str, np.ndarray]:
        return {"score": self.score(raw), "predicted": self.score(raw) >= self.threshold}


def _compute_log_odds(raw: np.ndarray) -> np.ndarray:
    raw = raw.astype(float)
    return np.log((raw + MARGIN) / (1 - raw + MARGIN))


@dataclass(frozen=True)
class BinaryOutcome(Outcome):
    """A label of 0 or 1 for each row."""

    kind = "binary"
    metric = "auc"

    @classmethod
    def from_labels(cls, labels: np.ndarray, patients: np.ndarray) -> Self:
        return cls._from_rows(np.asarray(labels, dtype=np.int64), patients)

    @property
    def training_targets(self) -> TrainingTargets:
        return TrainingTargets(self.y, 2, np.ones(len(self.y)), self.patients)

    @property
    def counts(self) -> tuple[int, int]:
        """How many patients have a positive row, and how many a negative one."""
        return self._count_patients(self.y == 1), self._count_patients(self.y == 0)

    def describe_counts(self) -> str:
        return "{} positive and {} negative patients".format(*self.counts)

    def _compute_strata(self) -> np.ndarray:
        """0 if negative, 1 if mixed, 2 if positive."""
        positive_fraction = average_by_patient(self.y, self.patients)
        return np.ceil(positive_fraction) + np.floor(positive_fraction)

    @staticmethod
    def extract_scores(outputs: np.ndarray) -> np.ndarray:
        return np.nan_to_num(outputs[..., 1], nan=0.5)

    @property
    def site_weight(self) -> float:
        return float(self.y.sum() * (1 - self.y).sum())

    @property
    def null_variance(self) -> float:
        return self._design_effect * (len(self.y) + 1) / (12 * self.site_weight)

    @property
    def _design_effect(self) -> float:
        return compute_rank_design_effect(self.y - self.y.mean(), self.patients)

    def build_score_interval(self, value: float, inflation: float) -> Estimate:
        """Return the AUC `value` with its score confidence interval, the variance × `inflation`."""
        positive_count = int(self.y.sum())
        negative_count = len(self.y) - positive_count
        return metrics.compute_score_interval(
            value, positive_count, negative_count, inflation * self._design_effect
        )

    def compute_metric(self, scores: np.ndarray) -> float:
        return metrics.compute_auc(self.y, scores)

    def iter_bootstrap_metrics(self, scores: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
        return iter_bootstrap_aucs(self.y, scores, counts)

    def compute_variance(self, scores: np.ndarray, baseline_scores: np.ndarray | None = None) -> float:
        return metrics.compute_delong_variance(self.y, scores, baseline_scores, self.patients)

    def fit_calibrator(self, scores: np.ndarray) -> BinaryCalibrator:
        slope, intercept = fit_platt_scaling(
            _compute_log_odds(scores), self.y.astype(float), np.ones(len(scores))
        )
        calibrator = BinaryCalibrator(slope=slope or 1e-3, intercept=intercept, threshold=0)
        return calibrator.model_copy(
            update={"threshold": metrics.find_youden_threshold(self.y, calibrator.score(scores))}
        )

    def test_estimate(self, scores: np.ndarray) -> Estimate:
        if has_repeated_patients(self.patients):
            return self.build_score_interval(self.compute_metric(scores), 1)
        return metrics.compute_delong_estimate(self.y, scores)

    def compute_resampled_estimate(
        self, value: float, trials: Sequence[FoldPredictions], inflation: float = REUSE
    ) -> Estimate:
        return self.build_score_interval(value, inflation)

    def compute_metrics(self, trials: Sequence[FoldPredictions]) -> dict[str, float]:
        # Each model has its own scale, so only predicted classes and probabilities are pooled, never ranks.
        def average_metric(metric: Callable[[np.ndarray, np.ndarray], float]) -> float:
            return float(average_over_trials(trials, lambda trial: metric(self.y[trial.cases], trial.raw)))

        labels = np.concatenate([self.y[trial.cases] for trial in trials])
        scores = np.concatenate([trial.scores for trial in trials])
        thresholds = np.concatenate([np.full(len(trial.cases), trial.decision.threshold) for trial in trials])
        return {
            "auc": average_metric(metrics.compute_auc),
            **metrics.compute_confusion_metrics(labels, scores >= thresholds),
            "average_precision": average_metric(metrics.compute_average_precision),
            "brier": float(np.mean((scores - labels) ** 2)),
        }
