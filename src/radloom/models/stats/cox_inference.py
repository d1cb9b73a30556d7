"""Robust variances of Cox score statistics, for rows that share patients (Lin and Wei's sandwich)."""

from dataclasses import dataclass

import numpy as np

from radloom.models.solvers.losses import CoxLoss
from radloom.models.stats.clustering import sum_by_patient

_MAX_LEVERAGE = 0.75


@dataclass(frozen=True)
class ScoreContributions:
    """Each patient's part in the score of one variable, and in its information."""

    residuals: np.ndarray
    informations: np.ndarray

    @classmethod
    def from_fit(
        cls,
        loss: CoxLoss,
        values: np.ndarray,
        coefficient: float,
        patients: np.ndarray,
        time_weights: np.ndarray | float = 1.0,
    ) -> ScoreContributions:
        """For the score of `values` × `time_weights`, in a model of `values` with this `coefficient`.

        `time_weights` has an entry for each distinct event time.
        """
        scores = values * coefficient
        risks = np.exp((scores - scores.max()).clip(min=-600))
        means = loss.compute_risk_set_means(values[:, None], scores)[:, 0]
        hazards = loss.event_counts / loss.sum_over_risk_sets(risks)

        def get_at_exit(by_event_time: np.ndarray) -> np.ndarray:
            return np.append(0, by_event_time)[loss.risk_set_counts]

        def integrate(by_event_time: np.ndarray | float) -> np.ndarray:
            """Over each row's cumulative hazard."""
            return risks * get_at_exit(np.cumsum(hazards * by_event_time))

        weights = np.broadcast_to(time_weights, means.shape)
        observed = loss.events * get_at_exit(weights) * (values - get_at_exit(means))
        expected = values * integrate(weights) - integrate(weights * means)
        squares = weights**2
        informations = (
            values**2 * integrate(squares)
            - 2 * values * integrate(squares * means)
            + integrate(squares * means**2)
        )
        return cls(sum_by_patient(observed - expected, patients), sum_by_patient(informations, patients))

    @property
    def variance(self) -> float:
        """For a score test."""
        return float(self.residuals @ self.residuals)

    @property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's, where each residual's variance is proportional to the patient's information."""
        return max(float(self.informations.sum() ** 2 / (self.informations @ self.informations)) - 1, 1.0)

    @property
    def corrected_variance(self) -> float:
        """For a Wald interval. A fit shrinks each patient's residual by their leverage, which this undoes."""
        leverages = (self.informations / self.informations.sum()).clip(max=_MAX_LEVERAGE)
        return float(((self.residuals / (1 - leverages)) ** 2).sum())
