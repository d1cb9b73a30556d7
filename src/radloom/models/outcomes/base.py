"""The base class of outcomes: patients, cases, splits and the interface of metrics.

Models are fitted to *rows*, and evaluated on *cases*. A case is a patient, with the mean of their rows'
scores, unless some patient's rows (lesions, say) differ in outcome: then each row is a case.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from radloom.core.errors import RadloomError
from radloom.io.yaml_files import ConfigModel
from radloom.models.base import Kind, TrainingTargets
from radloom.models.outcomes import splitting
from radloom.models.outcomes.splitting import Split
from radloom.models.stats.clustering import compute_leverage_corrections, sum_by_patient
from radloom.models.stats.metrics import REUSE, Estimate
from radloom.models.stats.permutation import permute_patient_rows

MIN_CLASS_PATIENT_COUNT = 5
MARGIN = 0.005
"""Added to a probability before its logarithm, so that a tree's 0 and 1 stay finite and keep their order."""
_MAX_BOOTSTRAP_ATTEMPTS = 10_000


class Calibrator(ConfigModel):
    """Converts a raw score to a prediction. It is fitted to training patients' held-out scores."""

    kind: ClassVar[Kind]

    @abstractmethod
    def score(self, raw: np.ndarray) -> np.ndarray:
        """The calibrated score."""

    @abstractmethod
    def to_columns(self, raw: np.ndarray) -> dict[str, np.ndarray]:
        """Return the prediction columns, `score` first."""


@dataclass(frozen=True)
class FoldPredictions:
    """The scores that one model gave to cases that it never saw."""

    cases: np.ndarray
    raw: np.ndarray
    decision: Any
    """The `Calibrator` of the outcome's kind."""
    weight: float = field(default=1.0, kw_only=True)
    """The weight in a mean over trials: 1 for a fold, and for a site its `site_weight`."""
    training_sd: float = field(default=1.0, kw_only=True)
    """The SD of the model's out-of-fold raw scores in training, which puts different models on one scale."""

    @property
    def scores(self) -> np.ndarray:
        return self.decision.score(self.raw)


def average_over_trials(trials: Sequence[FoldPredictions], compute_value: Callable[[Any], Any]) -> Any:
    """Return the weighted mean of `compute_value` over the trials, skipping those of zero weight."""
    weighted_trials = [trial for trial in trials if trial.weight]
    return np.average(
        [*map(compute_value, weighted_trials)], axis=0, weights=[trial.weight for trial in weighted_trials]
    )


def average_by_case(
    trials: Sequence[FoldPredictions], values: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The cases that were tested, and the mean of each one's values over the trials that held it out."""
    cases = np.concatenate([trial.cases for trial in trials])
    return np.unique(cases), average_by_patient(np.concatenate(values).astype(float).T, cases).T


@dataclass(frozen=True)
class Outcome(ABC):
    """The target of each row of a table, and the metrics that evaluate predictions of it."""

    kind: ClassVar[Kind]
    metric: ClassVar[str]
    chance: ClassVar[float] = 0.5
    """The metric of uninformative scores."""
    min_count: ClassVar[int] = MIN_CLASS_PATIENT_COUNT
    """The minimum of each of `counts`."""
    min_count_per_fold: ClassVar[int] = 1
    count_description: ClassVar[str] = "of each"

    y: np.ndarray
    patients: np.ndarray
    by_patient: bool
    """Whether the cases are patients."""

    @classmethod
    def _from_rows(cls, y: np.ndarray, patients: np.ndarray, **fields: Any) -> Self:
        _, first, codes = np.unique(patients, return_index=True, return_inverse=True)
        return cls(y, codes, bool((y == y[first][codes]).all()), **fields)

    @property
    @abstractmethod
    def training_targets(self) -> TrainingTargets:
        """What the steps are fitted to."""

    @property
    @abstractmethod
    def counts(self) -> tuple[int, ...]:
        """The numbers of patients that limit what can be learned: of each class, or with an event."""

    @abstractmethod
    def describe_counts(self) -> str:
        """The counts, in words."""

    @abstractmethod
    def _compute_strata(self) -> np.ndarray:
        """Return each patient's stratum. Splits divide each stratum evenly."""

    @property
    def trend(self) -> np.ndarray | None:
        """A value per row that should increase with the score, if the outcome is ordered."""
        return self.y

    @property
    def can_evaluate(self) -> bool:
        return min(self.counts) > 0

    def _count_patients(self, rows: np.ndarray) -> int:
        return len(np.unique(self.patients[rows]))

    def check_size(self, fold_count: int, name: str) -> None:
        min_count = max(fold_count * self.min_count_per_fold, self.min_count)
        if min(self.counts) < min_count:
            remedy = "Add patients" + (", or use fewer folds" if min_count > self.min_count else "")
            raise RadloomError(
                f"{name} has {self.describe_counts()} with features. "
                f"Validation needs at least {min_count} {self.count_description}. {remedy}."
            )

    def check_split(self, split: Split) -> None:
        """Raise RadloomError if the training or the test set of `split` is too small."""
        for name, rows, min_count in zip(
            ("training", "hold-out"), split, (MIN_CLASS_PATIENT_COUNT, 2), strict=True
        ):
            part = self.take_rows(rows)
            is_large_enough = min(part.counts) >= min_count
            if not is_large_enough or not part.can_evaluate:
                condition = ", whose outcomes can be told apart" if is_large_enough else ""
                raise RadloomError(
                    f"The {name} set has {part.describe_counts()}, and needs at least {min_count} "
                    f"{self.count_description}{condition}. Split otherwise, or use nested cross-validation."
                )

    def take_rows(self, rows: np.ndarray) -> Self:
        return replace(self, y=self.y[rows], patients=self.patients[rows])

    def as_test_set(self) -> Self:
        """These cases as a test set in its own right, and not as one fold of a cohort."""
        return self

    def permute(self, random: np.random.Generator) -> Self:
        """The outcomes permuted among the patients."""
        if not self.by_patient:
            return replace(self, y=self.y[permute_patient_rows(self.patients, random)])
        return replace(self, y=random.permutation(self.to_case_level().y)[self._get_patient_indices()])

    def _get_patient_indices(self) -> np.ndarray:
        return np.unique(self.patients, return_inverse=True)[1]

    def make_splits(self, fold_count: int, random: np.random.Generator) -> list[Split]:
        """Return at most `fold_count` stratified splits that together test each row once."""
        fold_count = min(fold_count, *self.counts)
        return splitting.make_k_fold_splits(
            self._compute_strata(), self._get_patient_indices(), fold_count, random
        )

    def make_hold_out_split(self, test_fraction: float, random: np.random.Generator) -> Split:
        return splitting.make_hold_out_split(
            self._compute_strata(), self._get_patient_indices(), test_fraction, random
        )

    def draw_bootstrap_split(self, random: np.random.Generator) -> Split:
        """Return the rows of a bootstrap sample of patients, and the out-of-bag rows."""
        samples = splitting.iter_bootstrap_counts(self._compute_strata(), self._get_patient_indices(), random)
        for row_counts in islice(samples, _MAX_BOOTSTRAP_ATTEMPTS):
            # The sample must be large enough to cross-validate.
            if (
                self.take_rows(row_counts == 0).can_evaluate
                and min(self.take_rows(row_counts > 0).counts) > 1
            ):
                return splitting.build_bootstrap_split(row_counts)
        raise RadloomError(f"{self.describe_counts()} are too few to bootstrap. Use nested cross-validation.")

    @staticmethod
    def extract_scores(outputs: np.ndarray) -> np.ndarray:
        """The scores in a learner's outputs, whose last two axes are the rows and the outputs."""
        return np.nan_to_num(outputs[..., 0]).clip(-1e15, 1e15)

    def get_cases(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The cases that these rows, or all rows, belong to, sorted."""
        cases = self._get_patient_indices() if self.by_patient else np.arange(len(self.y))
        return np.unique(cases if rows is None else cases[rows])

    def pool_rows(self, scores: np.ndarray, axis: int = 0) -> np.ndarray:
        """Average `scores` along `axis` over the rows of each case."""
        if not self.by_patient or (np.diff(self.patients) > 0).all():
            return scores
        return np.moveaxis(average_by_patient(np.moveaxis(scores, axis, -1), self.patients), -1, axis)

    def to_case_level(self) -> Self:
        """Return the outcome with one row per case. The methods below require such an outcome."""
        if not self.by_patient:
            return self
        return replace(self.take_rows(np.unique(self.patients, return_index=True)[1]), by_patient=False)

    @property
    @abstractmethod
    def site_weight(self) -> float:
        """How much these cases count as one site among several: the pairs whose outcomes differ."""

    @property
    def null_variance(self) -> float:
        """The variance of a rank metric for random scores, with the design effect of clustered rows."""
        raise NotImplementedError

    def remove_site_offset(self, scores: np.ndarray) -> np.ndarray:
        """The scores without the part that a whole site shares, if the metric would see it."""
        return scores

    @abstractmethod
    def compute_metric(self, scores: np.ndarray) -> float:
        """The metric, higher being better."""

    @abstractmethod
    def iter_bootstrap_metrics(self, scores: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
        """The metric of candidates × cases, for each row of `counts`: how often each case was drawn."""

    @abstractmethod
    def compute_variance(self, scores: np.ndarray, baseline_scores: np.ndarray | None = None) -> float:
        """Return the variance of the metric on one test set, or of its difference for `baseline_scores`."""

    def _compute_clustered_variance(self, influences: np.ndarray) -> float:
        """Return the variance from each case's influence on a metric, clustered by patient."""
        totals = sum_by_patient(influences * compute_leverage_corrections(self.patients), self.patients)
        return float(totals @ totals)

    @abstractmethod
    def fit_calibrator(self, scores: np.ndarray) -> Calibrator: ...

    @abstractmethod
    def test_estimate(self, scores: np.ndarray) -> Estimate:
        """The metric on one test set, with its interval."""

    @abstractmethod
    def compute_resampled_estimate(
        self, value: float, trials: Sequence[FoldPredictions], inflation: float = REUSE
    ) -> Estimate:
        """Return a resampled metric `value` with its confidence interval, the variance × `inflation`."""

    @abstractmethod
    def compute_metrics(self, trials: Sequence[FoldPredictions]) -> dict[str, float]:
        """Every metric that is reported, over several test sets."""

    def compute_separation(self, scores: np.ndarray) -> float:
        """A second statistic for the permutation test, if the kind has one. Higher is better."""
        return np.nan

    def get_observed_columns(self) -> dict[str, np.ndarray]:
        """The outcome as columns of a table."""
        return {"outcome": self.y}

    def get_predicted_columns(self, decision: Any, raw: np.ndarray) -> dict[str, np.ndarray]:
        """The predictions that can be averaged over trials, as columns of a table."""
        return {"score": decision.score(raw)}


def average_by_patient(values: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Average the last axis over each patient's rows. Patients come out sorted."""
    order = np.argsort(patients, kind="stable")
    _, starts, counts = np.unique(patients[order], return_index=True, return_counts=True)
    return np.add.reduceat(values[..., order], starts, axis=-1) / counts.astype(np.float32)
