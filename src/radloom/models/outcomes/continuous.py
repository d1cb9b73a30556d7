"""A continuous outcome. A score is the predicted value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pydantic
from scipy import special

from radloom.models.base import Kind, TrainingTargets
from radloom.models.outcomes.base import (
    Calibrator,
    FoldPredictions,
    Outcome,
    average_by_case,
    average_by_patient,
    average_over_trials,
)
from radloom.models.stats import metrics
from radloom.models.stats.clustering import compute_degrees_of_freedom
from radloom.models.stats.metrics import REUSE, Estimate

_CANDIDATE_CHUNK_SIZE = 20_000
_MAX_METRICS_PER_CHUNK = 10_000_000
_MAX_STRATUM_COUNT = 4


class ContinuousCalibrator(Calibrator):
    kind: ClassVar[Kind] = "continuous"

    reach: pydantic.NonNegativeFloat
    """95% of the out-of-fold errors were within this."""

    def score(self, raw: np.ndarray) -> np.ndarray:
        return raw.astype(float)

    def to_columns(self, raw: np.ndarray) -> dict[str, np.ndarray]:
        return {"score": self.score(raw), "low": raw - self.reach, "high": raw + self.reach}


def compute_r2_interval(value: float, log_error: float, degrees_of_freedom: float) -> Estimate:
    """Return a confidence interval that is symmetric in log(1 − R²), and so never exceeds 1."""
    factor = float(np.exp(min(special.stdtrit(degrees_of_freedom, (1 + metrics.LEVEL) / 2) * log_error, 50)))
    return Estimate(value, 1 - (1 - value) * factor, 1 - (1 - value) / factor)


@dataclass(frozen=True)
class ContinuousOutcome(Outcome):
    kind = "continuous"
    metric = "r2"
    chance = 0.0
    min_count = 20
    min_count_per_fold = 2
    count_description = "patients"

    spread: float
    """The variance in the denominator of R². Folds keep the cohort's, because their own is too noisy."""

    @classmethod
    def from_labels(cls, values: np.ndarray, patients: np.ndarray) -> Self:
        return cls._from_rows(np.asarray(values, dtype=float), patients, spread=1.0).as_test_set()

    def as_test_set(self) -> Self:
        return replace(self, spread=float(self.to_case_level().y.var()))

    @property
    def training_targets(self) -> TrainingTargets:
        return TrainingTargets.from_values(self.y, self.patients)

    @property
    def counts(self) -> tuple[int]:
        return (len(np.unique(self.patients)),)

    @property
    def can_evaluate(self) -> bool:
        return len(np.unique(self.y)) > 1

    def describe_counts(self) -> str:
        return f"{self.counts[0]} patients"

    def _compute_strata(self) -> np.ndarray:
        means = average_by_patient(self.y, self.patients)
        stratum_count = min(_MAX_STRATUM_COUNT, max(len(means) // 5, 1))
        # Equal sizes, even among ties: a small stratum is seldom out of the bag, which would inflate R².
        return means.argsort(kind="stable").argsort() * stratum_count // len(means)

    @property
    def site_weight(self) -> float:
        return float(len(self.y) * self.y.var()) if self.can_evaluate else 0.0

    def remove_site_offset(self, scores: np.ndarray) -> np.ndarray:
        return scores - scores.mean(dtype=float) + self.y.mean()

    def compute_metric(self, scores: np.ndarray) -> float:
        return 1 - float(np.mean((scores - self.y) ** 2)) / self.spread

    def iter_bootstrap_metrics(self, scores: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
        case_weights = counts / counts.sum(axis=1, keepdims=True)
        size = max(_MAX_METRICS_PER_CHUNK // len(scores), 1)
        parts = np.array_split(scores, len(scores) // _CANDIDATE_CHUNK_SIZE + 1)
        for start in range(0, len(counts), size):
            errors = [case_weights[start : start + size] @ ((part - self.y) ** 2).T for part in parts]
            yield from 1 - np.hstack(errors) / self.spread

    def _compute_influences(self, errors: np.ndarray) -> np.ndarray:
        """Return the influences of squared `errors` on R², allowing for sampling error in the variance."""
        squares = (self.y - self.y.mean()) ** 2
        return (squares * errors.mean() / (squares.mean() or 1) - errors) / (self.spread * len(errors))

    def compute_variance(self, scores: np.ndarray, baseline_scores: np.ndarray | None = None) -> float:
        errors = (scores - self.y) ** 2 - (0 if baseline_scores is None else (baseline_scores - self.y) ** 2)
        return self._compute_clustered_variance(self._compute_influences(errors))

    def fit_calibrator(self, scores: np.ndarray) -> ContinuousCalibrator:
        errors = np.sort(np.abs(scores - self.y))
        rank = min(int(np.ceil(metrics.LEVEL * (len(errors) + 1))), len(errors))
        return ContinuousCalibrator(reach=errors[rank - 1])

    def _build_interval(self, value: float, errors: np.ndarray, inflation: float) -> Estimate:
        error = np.sqrt(inflation * self._compute_clustered_variance(self._compute_influences(errors)))
        return compute_r2_interval(
            value, error * self.spread / (errors.mean() or 1), compute_degrees_of_freedom(self.patients)
        )

    def test_estimate(self, scores: np.ndarray) -> Estimate:
        return self._build_interval(self.compute_metric(scores), (scores - self.y) ** 2, 1)

    def compute_resampled_estimate(
        self, value: float, trials: Sequence[FoldPredictions], inflation: float = REUSE
    ) -> Estimate:
        cases, errors = average_by_case(trials, [(trial.raw - self.y[trial.cases]) ** 2 for trial in trials])
        return self.take_rows(cases)._build_interval(value, errors, inflation)

    def compute_metrics(self, trials: Sequence[FoldPredictions]) -> dict[str, float]:
        observed = np.concatenate([self.y[trial.cases] for trial in trials])
        errors = np.concatenate([trial.scores for trial in trials]) - observed
        # Folds differ in their training means, which would bias a pooled correlation.
        correlation = average_over_trials(
            trials,
            lambda trial: np.nan_to_num(
                metrics.compute_rank_correlations(trial.raw[:, None], self.y[trial.cases])[0]
            ),
        )
        return {
            "r2": 1 - float(np.mean(errors**2) / observed.var()),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "mae": float(np.abs(errors).mean()),
            "spearman": float(correlation),
        }
