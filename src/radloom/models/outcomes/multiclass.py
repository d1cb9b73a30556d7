"""An outcome of three or more classes. A score is a probability for each class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pydantic
from scipy import optimize

from radloom.core.errors import RadloomError
from radloom.models.base import Kind, Positive, TrainingTargets
from radloom.models.classifiers.linear import softmax
from radloom.models.outcomes.base import MARGIN, Calibrator, FoldPredictions, Outcome, average_over_trials
from radloom.models.outcomes.binary import BinaryOutcome
from radloom.models.stats import metrics
from radloom.models.stats.bootstrap_auc import iter_bootstrap_aucs
from radloom.models.stats.concordance import ComparablePairs
from radloom.models.stats.metrics import REUSE, Estimate

MAX_CLASSES = 20


class MulticlassCalibrator(Calibrator):
    kind: ClassVar[Kind] = "multiclass"

    classes: tuple[str, ...] = pydantic.Field(min_length=3, max_length=MAX_CLASSES)
    slope: Positive
    intercepts: tuple[float, ...]

    @pydantic.model_validator(mode="after")
    def _check_classes(self) -> Self:
        if not len(self.intercepts) == len(self.classes) == len(set(self.classes)):
            raise ValueError("each class needs its own name and intercept.")
        return self

    def score(self, raw: np.ndarray) -> np.ndarray:
        return softmax(self.slope * np.log(raw.astype(float) + MARGIN) + self.intercepts)

    def to_columns(self, raw: np.ndarray) -> dict[str, np.ndarray]:
        probabilities = self.score(raw)
        predicted = np.array(self.classes, dtype=object)[probabilities.argmax(axis=1)]
        return {"score": probabilities.max(axis=1), "predicted": predicted} | self.to_class_columns(
            probabilities
        )

    def to_class_columns(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        return {
            f"probability_{name}": column for name, column in zip(self.classes, probabilities.T, strict=True)
        }


@dataclass(frozen=True)
class MulticlassOutcome(Outcome):
    """For each row, the position of its class in `classes`."""

    kind = "multiclass"
    metric = "macro_auc"

    classes: tuple[str, ...]

    @classmethod
    def from_labels(cls, labels: np.ndarray, patients: np.ndarray, classes: Sequence[str]) -> Self:
        return cls._from_rows(np.asarray(labels, dtype=np.int64), patients, classes=tuple(classes))

    @property
    def training_targets(self) -> TrainingTargets:
        return TrainingTargets(self.y, len(self.classes), np.ones(len(self.y)), self.patients)

    @property
    def trend(self) -> None:
        return None

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(self._count_patients(members) for members in self.training_targets.members)

    def describe_counts(self) -> str:
        parts = [f"{count} {name!r}" for name, count in zip(self.classes, self.counts, strict=True)]
        return f"{', '.join(parts[:-1])} and {parts[-1]} patients"

    def check_size(self, fold_count: int, name: str) -> None:
        try:
            super().check_size(fold_count, name)
        except RadloomError as error:
            raise RadloomError(
                f"{error} A rare class can also be merged with another, or left blank."
            ) from None

    def _compute_strata(self) -> np.ndarray:
        """A patient goes with the rarest class among their rows."""
        rarity = np.argsort(np.argsort(self.counts, kind="stable"))
        codes = self._get_patient_indices()
        strata = np.full(codes.max() + 1, len(rarity))
        np.minimum.at(strata, codes, rarity[self.y])
        return strata

    @staticmethod
    def extract_scores(outputs: np.ndarray) -> np.ndarray:
        return np.nan_to_num(outputs, nan=1 / outputs.shape[-1])

    def get_one_vs_rest_labels(self) -> dict[int, np.ndarray]:
        """Return the one-vs-rest labels of each class that has both positive and negative cases."""
        members = self.training_targets.members.astype(np.int64)
        return {
            label: is_member
            for label, is_member in enumerate(members)
            if 0 < is_member.sum() < len(is_member)
        }

    def compute_class_aucs(self, scores: np.ndarray) -> dict[int, float]:
        return {
            label: metrics.compute_auc(y, scores[:, label])
            for label, y in self.get_one_vs_rest_labels().items()
        }

    def compute_metric(self, scores: np.ndarray) -> float:
        return float(np.mean([*self.compute_class_aucs(scores).values()] or self.chance))

    def iter_bootstrap_metrics(self, scores: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
        class_iterators = [
            iter_bootstrap_aucs(y, scores[..., label], counts)
            for label, y in self.get_one_vs_rest_labels().items()
        ]
        return (np.mean(aucs, axis=0) for aucs in zip(*class_iterators, strict=True))

    def _build_class_pairs(self) -> dict[int, ComparablePairs]:
        return {
            label: ComparablePairs(1 - y, y.astype(float))
            for label, y in self.get_one_vs_rest_labels().items()
        }

    def compute_variance(self, scores: np.ndarray, baseline_scores: np.ndarray | None = None) -> float:
        def compute_mean_influences(class_scores: np.ndarray) -> np.ndarray:
            return np.mean(
                [
                    pairs.compute_influences(class_scores[:, label])
                    for label, pairs in self._build_class_pairs().items()
                ],
                axis=0,
            )

        return self._compute_clustered_variance(
            compute_mean_influences(scores)
            - (0 if baseline_scores is None else compute_mean_influences(baseline_scores))
        )

    def fit_calibrator(self, scores: np.ndarray) -> MulticlassCalibrator:
        """One slope for the logarithms of the raw probabilities, and an intercept for each class."""
        logs = np.log(scores.astype(float) + MARGIN)
        members = self.training_targets.members.T
        # As in Platt's method, targets short of 0 and 1 keep the slope finite for separable classes.
        smoothing = (1 / (members.sum(axis=0) + 2))[self.y, None]
        targets = np.where(members, 1 - smoothing, smoothing / (len(self.classes) - 1))

        def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            probabilities = softmax(parameters[0] * logs + parameters[1:])
            residuals = probabilities - targets
            return -(targets * np.log(probabilities + 1e-300)).sum(), np.append(
                (residuals * logs).sum(), residuals.sum(axis=0)
            )

        bounds = [(0.01, 100), *[(None, None)] * len(self.classes)]
        slope, *intercepts = optimize.minimize(
            compute_loss_and_gradient, np.eye(len(bounds))[0], jac=True, bounds=bounds
        ).x
        return MulticlassCalibrator(classes=self.classes, slope=slope, intercepts=tuple(intercepts))

    @property
    def site_weight(self) -> float:
        return float(len(self.y) ** 2 - (np.bincount(self.y) ** 2).sum()) / 2

    @property
    def null_variance(self) -> float:
        # The probabilities sum to 1, so K classes hold K − 1 comparisons.
        variances = [
            BinaryOutcome(labels, self.patients, by_patient=False).null_variance
            for labels in self.get_one_vs_rest_labels().values()
        ]
        return float(np.mean(variances)) / (len(variances) - 1)

    def _build_interval(self, value: float, inflation: float) -> Estimate:
        return metrics.compute_concordance_interval(value, self.null_variance, inflation)

    def test_estimate(self, scores: np.ndarray) -> Estimate:
        return self._build_interval(self.compute_metric(scores), 1)

    def compute_resampled_estimate(
        self, value: float, trials: Sequence[FoldPredictions], inflation: float = REUSE
    ) -> Estimate:
        return self._build_interval(value, inflation)

    def compute_confusion_matrix(self, trials: Sequence[FoldPredictions]) -> np.ndarray:
        """True classes × predicted classes, counted over all the trials."""
        size = len(self.classes)
        cells = np.concatenate([self.y[trial.cases] * size + trial.scores.argmax(axis=1) for trial in trials])
        return np.bincount(cells, minlength=size * size).reshape(size, size)

    def compute_metrics(self, trials: Sequence[FoldPredictions]) -> dict[str, float]:
        counts = self.compute_confusion_matrix(trials)
        correct_counts = np.diag(counts)
        true_counts = counts.sum(axis=1)
        predicted_counts = counts.sum(axis=0)
        members = self.training_targets.members.T
        errors = np.concatenate([trial.scores - members[trial.cases] for trial in trials])
        return {
            "macro_auc": float(
                average_over_trials(
                    trials, lambda trial: self.take_rows(trial.cases).compute_metric(trial.raw)
                )
            ),
            "accuracy": float(correct_counts.sum() / true_counts.sum()),
            "balanced_accuracy": float(
                np.mean(correct_counts[true_counts > 0] / true_counts[true_counts > 0])
            ),
            "macro_f1": float(
                np.mean(
                    2 * correct_counts[true_counts > 0] / (true_counts + predicted_counts)[true_counts > 0]
                )
            ),
            "brier": float((errors**2).sum(axis=1).mean()),
        }

    def get_observed_columns(self) -> dict[str, np.ndarray]:
        return {"outcome": np.array(self.classes, dtype=object)[self.y]}

    def get_predicted_columns(self, decision: Any, raw: np.ndarray) -> dict[str, np.ndarray]:
        probabilities = decision.score(raw)
        return {"score": probabilities.max(axis=1)} | decision.to_class_columns(probabilities)
