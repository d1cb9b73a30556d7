"""The time to an event, which some patients had not reached when follow-up ended. A score is a risk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pydantic

from radloom.core.errors import RadloomError
from radloom.models.base import Kind, Positive, TrainingTargets
from radloom.models.outcomes.base import Calibrator, FoldPredictions, Outcome, average_by_patient
from radloom.models.solvers.losses import CoxLoss
from radloom.models.stats import metrics, survival
from radloom.models.stats.concordance import ComparablePairs
from radloom.models.stats.metrics import REUSE, Estimate

MIN_HORIZON_PATIENT_COUNT = 3
_BRIER_TIME_COUNT = 51
_MAX_LOG_HAZARD = 50


class SurvivalCalibrator(Calibrator):
    """A Cox model of the raw score."""

    kind: ClassVar[Kind] = "survival"

    slope: Positive
    centre: float
    """The median raw score. Above it is the high-risk group."""
    times: tuple[float, ...] = pydantic.Field(min_length=1)
    hazards: tuple[pydantic.NonNegativeFloat, ...]
    """The cumulative hazard at `times` of a patient at the centre."""
    follow_up: float
    """The longest time that was seen."""

    @pydantic.model_validator(mode="after")
    def _check_steps(self) -> Self:
        if len(self.times) != len(self.hazards) or (np.diff([self.times, self.hazards]) < 0).any():
            raise ValueError("times and hazards must be equally many, and rise.")
        return self

    def score(self, raw: np.ndarray) -> np.ndarray:
        """The logarithm of the hazard ratio to the median training patient."""
        return self.slope * (raw.astype(float) - self.centre)

    def predict_survival(self, raw: np.ndarray, times: Sequence[float] | np.ndarray) -> np.ndarray:
        """Cases × times: the survival probability."""
        hazards = np.append(0, self.hazards)[np.searchsorted(self.times, times, "right")]
        return np.exp(-np.exp(self.score(raw).clip(max=_MAX_LOG_HAZARD))[:, None] * hazards)

    def to_columns(self, raw: np.ndarray, horizons: Sequence[float] = ()) -> dict[str, np.ndarray]:
        if unsupported := [time for time in horizons if not 0 < time <= self.follow_up]:
            raise RadloomError(
                f"The model cannot give survival at {unsupported[0]:g}: its patients were followed for "
                f"at most {self.follow_up:g}. Give a horizon above 0 and up to that, in the same unit."
            )
        by_horizon = zip(horizons, self.predict_survival(raw, horizons).T, strict=True)
        return {"score": self.score(raw), "high_risk": raw > self.centre} | {
            f"survival_{time:.12g}": probabilities for time, probabilities in by_horizon
        }


@dataclass(frozen=True)
class SurvivalOutcome(Outcome):
    """For each row: 1 for an event or 0 for censoring, and then the time."""

    kind = "survival"
    metric = "c_index"
    min_count = 10
    min_count_per_fold = 2
    count_description = "with an event"

    horizon: float
    """The time at which, or up to which, the other metrics are taken. It is the same in every fold."""

    @classmethod
    def from_labels(cls, y: np.ndarray, patients: np.ndarray, horizon: float | None = None) -> Self:
        outcome = cls._from_rows(np.asarray(y, dtype=float), patients, horizon=horizon or 0.0)
        cases = outcome.to_case_level()
        if horizon or not cases.events.any():
            return outcome
        middle = float(np.median(cases.times[cases.events]))
        rounded = replace(outcome, horizon=float(f"{middle:.2g}"))
        is_supported = min(rounded.horizon_counts) >= MIN_HORIZON_PATIENT_COUNT
        return rounded if is_supported else replace(outcome, horizon=middle)

    @property
    def events(self) -> np.ndarray:
        return self.y[:, 0] > 0

    @property
    def times(self) -> np.ndarray:
        return self.y[:, 1]

    @property
    def training_targets(self) -> TrainingTargets:
        return TrainingTargets.from_times(self.events, self.times, self.patients)

    @property
    def trend(self) -> np.ndarray:
        """The martingale residuals of the null model: observed minus expected events."""
        return CoxLoss(self.events, self.times).compute_residuals(np.zeros(len(self.y)))

    @property
    def counts(self) -> tuple[int]:
        return (self._count_patients(self.events),)

    @property
    def horizon_counts(self) -> tuple[int, int]:
        """How many patients had an event by the horizon, and how many were followed beyond it."""
        beyond = self.times > self.horizon
        return self._count_patients(self.events & ~beyond), self._count_patients(beyond)

    @property
    def can_evaluate(self) -> bool:
        keys = survival.compute_follow_up_keys(self.events, self.times)
        return bool(self.events.any() and keys[self.events].min() < keys.max())

    def describe_counts(self) -> str:
        return f"{self.counts[0]} events in {len(np.unique(self.patients))} patients"

    def check_size(self, fold_count: int, name: str) -> None:
        super().check_size(fold_count, name)
        self.check_horizon(name)

    def check_horizon(self, name: str) -> None:
        before, after = self.horizon_counts
        if min(before, after) < MIN_HORIZON_PATIENT_COUNT or not self.horizon:
            first = np.sort(self.times[self.events])[MIN_HORIZON_PATIENT_COUNT - 1 :][:1]
            last = np.sort(self.times)[::-1][MIN_HORIZON_PATIENT_COUNT - 1 :][:1]
            remedy = "Add patients"
            if first.size and first < last:
                remedy = f"Give a horizon from {first[0]:g} to under {last[0]:g}, in the unit of the times"
            raise RadloomError(
                f"{name} has {before} events by the horizon of {self.horizon:g}, and {after} patients "
                f"followed beyond it. It needs {MIN_HORIZON_PATIENT_COUNT} of each. {remedy}."
            )

    def _compute_strata(self) -> np.ndarray:
        """Censored, with a late event, or with an early one: so every fold has a comparable pair."""
        has_event = average_by_patient(self.y[:, 0], self.patients) > 0
        times = average_by_patient(self.times, self.patients)
        return has_event * (1 + (times <= np.median(times[has_event])))

    def get_pairs(self) -> ComparablePairs:
        return survival.build_harrell_pairs(self.events, self.times)

    @property
    def site_weight(self) -> float:
        return self.get_pairs().count

    @property
    def null_variance(self) -> float:
        return self.get_pairs().compute_null_variance(self.patients)

    def compute_metric(self, scores: np.ndarray) -> float:
        return float(np.nan_to_num(self.get_pairs().compute_concordance(scores), nan=self.chance))

    def iter_bootstrap_metrics(self, scores: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
        return (
            np.nan_to_num(concordances, nan=self.chance)
            for concordances in self.get_pairs().iter_bootstrap_concordances(scores, counts)
        )

    def compute_variance(self, scores: np.ndarray, baseline_scores: np.ndarray | None = None) -> float:
        pairs = self.get_pairs()
        return self._compute_clustered_variance(
            pairs.compute_influences(scores)
            - (0 if baseline_scores is None else pairs.compute_influences(baseline_scores))
        )

    def fit_calibrator(self, scores: np.ndarray) -> SurvivalCalibrator:
        loss = CoxLoss(self.events, self.times)
        centre = float(np.median(scores))
        spread = scores.std() or 1.0
        z_scores = (scores - centre) / spread
        # The penalty keeps a perfect order finite. The slope never reverses the order.
        slope = max(loss.solve(z_scores[:, None], np.ones(1), np.zeros(1))[0], 0.01)
        times, hazards = loss.compute_baseline_hazard(slope * z_scores)
        return SurvivalCalibrator(
            slope=slope / spread,
            centre=centre,
            times=times.tolist(),
            hazards=hazards.tolist(),
            follow_up=self.times.max(),
        )

    def compute_interval(self, value: float, pairs: ComparablePairs, inflation: float) -> Estimate:
        """Return the concordance `value` with its confidence interval, which is NaN without `pairs`."""
        if np.isnan(value + pairs.compute_concordance(self.times)):
            return Estimate(value, np.nan, np.nan)
        return metrics.compute_concordance_interval(
            value, pairs.compute_null_variance(self.patients), inflation
        )

    def test_estimate(self, scores: np.ndarray) -> Estimate:
        return self.compute_interval(self.compute_metric(scores), self.get_pairs(), 1)

    def compute_resampled_estimate(
        self, value: float, trials: Sequence[FoldPredictions], inflation: float = REUSE
    ) -> Estimate:
        return self.compute_interval(value, self.get_pairs(), inflation)

    def get_pairs_by_metric(self) -> dict[str, ComparablePairs]:
        """Return the comparable pairs of each rank metric. Censoring is estimated from all these cases."""
        weights = survival.compute_event_weights(self.events, self.times)
        return {
            "c_index": self.get_pairs(),
            "uno_c": survival.build_uno_pairs(self.events, self.times, weights, self.horizon),
            "auc_at_horizon": survival.build_horizon_pairs(self.times, weights, self.horizon),
        }

    def compute_brier_errors(self, trials: Sequence[FoldPredictions]) -> dict[str, list[np.ndarray]]:
        """For each trial, what each of its cases adds to each Brier score."""
        grid = np.linspace(0, self.horizon, _BRIER_TIME_COUNT)
        is_event_free = self.times[:, None] > grid
        weights = survival.compute_brier_weights(self.events, self.times, grid)
        errors = [
            weights[trial_errors.cases]
            * (
                is_event_free[trial_errors.cases]
                - trial_errors.decision.predict_survival(trial_errors.raw, grid)
            )
            ** 2
            for trial_errors in trials
        ]
        return {
            "brier_at_horizon": [trial_errors[:, -1] for trial_errors in errors],
            "integrated_brier": [np.trapezoid(trial_errors, grid) / self.horizon for trial_errors in errors],
        }

    def compute_metrics(self, trials: Sequence[FoldPredictions]) -> dict[str, float]:
        concordances = {
            name: compute_mean_concordance(pairs, trials)
            for name, pairs in self.get_pairs_by_metric().items()
        }
        errors = self.compute_brier_errors(trials)
        return concordances | {
            name: float(np.concatenate(trial_errors).mean()) for name, trial_errors in errors.items()
        }

    def compute_separation(self, scores: np.ndarray) -> float:
        return survival.compute_log_rank_z(self.events, self.times, scores > np.median(scores))

    def get_observed_columns(self) -> dict[str, np.ndarray]:
        return {"outcome": self.events.astype(int), "time": self.times}

    def get_predicted_columns(self, decision: Any, raw: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "score": decision.score(raw),
            f"survival_{self.horizon:.12g}": decision.predict_survival(raw, [self.horizon])[:, 0],
        }


def compute_mean_concordance(pairs: ComparablePairs, trials: Sequence[FoldPredictions]) -> float:
    """Return the weighted mean concordance of the trials that have a comparable pair."""
    concordances = np.array(
        [pairs.take_cases(trial.cases).compute_concordance(trial.raw) for trial in trials]
    )
    weights = np.array([trial.weight for trial in trials]) * np.isfinite(concordances)
    return float(np.average(np.nan_to_num(concordances), weights=weights)) if weights.any() else np.nan
