"""Statistics of times to an event. `events` is boolean, and false where follow-up ended first."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from radloom.models.solvers.losses import CoxLoss
from radloom.models.stats.clustering import compute_degrees_of_freedom, has_repeated_patients
from radloom.models.stats.concordance import ComparablePairs
from radloom.models.stats.cox_inference import ScoreContributions
from radloom.models.stats.metrics import LEVEL, Difference

_TOLERANCE = 1e-9


@dataclass(frozen=True)
class KaplanMeier:
    """A curve that starts at 1, with its 95% band from Greenwood's variance on the log-log scale."""

    times: np.ndarray
    survival: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """Each holds the value from its time on. The first time is 0, and the last ends the follow-up."""

    @classmethod
    def from_events(cls, events: np.ndarray, times: np.ndarray, inflation: float = 1) -> KaplanMeier:
        """`inflation` multiplies the variance, for rows that are not independent."""
        steps, event_counts, _, at_risk = _build_life_table(events, times)
        survival = np.cumprod(1 - event_counts / at_risk)
        with np.errstate(all="ignore"):
            error = np.sqrt(
                inflation * np.cumsum(event_counts / (at_risk * (at_risk - event_counts)))
            ) / -np.log(survival)
        power = np.exp(special.ndtri((1 + LEVEL) / 2) * np.nan_to_num(error))
        return cls(
            np.append(0, steps), *(np.append(1, survival**exponent) for exponent in (1, power, 1 / power))
        )

    def find_indices(self, times: float | np.ndarray) -> np.ndarray:
        return self.times.searchsorted(np.asarray(times), "right") - 1

    def compute_quantile(self, probability: float) -> float:
        """The time by which the event has this `probability`, or NaN if follow-up ends before that.

        Where the curve is flat at exactly that level, it is the middle of the flat part.
        """
        level = 1 - probability
        reached = self.times[self.survival <= level + _TOLERANCE]
        passed = self.times[self.survival < level - _TOLERANCE]
        if not len(reached):
            return np.nan
        return float((reached[0] + passed[0]) / 2 if len(passed) else reached[0])


def _build_life_table(
    events: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct time, its events, its censorings, and the number at risk."""
    steps, time_indices, exit_counts = np.unique(times, return_inverse=True, return_counts=True)
    event_counts = np.bincount(time_indices, events, len(steps))
    return steps, event_counts, exit_counts - event_counts, exit_counts[::-1].cumsum()[::-1]


def _estimate_censoring_survival(events: np.ndarray, times: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The Kaplan–Meier curve of censoring. At a shared time, events come first."""
    steps, event_counts, censored, at_risk = _build_life_table(events, times)
    curve = np.cumprod(1 - censored / np.maximum(at_risk - event_counts, 1))
    return np.append(1, curve)[steps.searchsorted(at, "right")]


def compute_event_weights(events: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the inverse probability of censoring weight of each event, and 0 for censored rows."""
    followed = _estimate_censoring_survival(events, times, times)
    return events / np.where(followed > 0, followed, np.inf)


def compute_brier_weights(events: np.ndarray, times: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Cases × grid: Graf's weights, by which those whose state is known stand in for the censored."""
    later = 1 / _estimate_censoring_survival(events, times, grid)
    return np.where(times[:, None] > grid, later, compute_event_weights(events, times)[:, None])


def compute_follow_up_keys(events: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return sort keys that increase with time. At equal times, censoring comes after an event."""
    return 2 * np.sort(times).searchsorted(times) + ~events


def build_harrell_pairs(events: np.ndarray, times: np.ndarray) -> ComparablePairs:
    return ComparablePairs(compute_follow_up_keys(events, times), events.astype(float))


def build_uno_pairs(
    events: np.ndarray, times: np.ndarray, weights: np.ndarray, horizon: float
) -> ComparablePairs:
    return ComparablePairs(compute_follow_up_keys(events, times), weights**2 * (times < horizon))


def build_horizon_pairs(times: np.ndarray, weights: np.ndarray, horizon: float) -> ComparablePairs:
    """Events by the horizon against those followed beyond it: the cumulative, dynamic AUC."""
    return ComparablePairs(times > horizon, weights * (times <= horizon))


def compute_log_rank_z(
    events: np.ndarray, times: np.ndarray, group: np.ndarray, patients: np.ndarray | None = None
) -> float:
    """The log-rank z, which is positive if `group` has more events than expected.

    If rows share `patients`, its variance is the robust one.
    """
    loss = CoxLoss(events, times)
    at_risk = loss.sum_over_risk_sets(np.ones(len(times)))
    group_fraction = loss.sum_over_risk_sets(group.astype(float)) / at_risk
    variance = loss.event_counts @ (
        group_fraction * (1 - group_fraction) * (at_risk - loss.event_counts) / np.maximum(at_risk - 1, 1)
    )
    if variance and patients is not None and has_repeated_patients(patients):
        variance = ScoreContributions.from_fit(loss, group.astype(float), 0, patients).variance
    return (
        float((events[group].sum() - loss.event_counts @ group_fraction) / np.sqrt(variance))
        if variance
        else 0.0
    )


def compute_log_rank_p(
    events: np.ndarray, times: np.ndarray, group: np.ndarray, patients: np.ndarray
) -> float:
    """The one-sided p-value that `group` has more events than expected."""
    degrees_of_freedom = compute_degrees_of_freedom(patients) if has_repeated_patients(patients) else np.inf
    return float(special.stdtr(degrees_of_freedom, -compute_log_rank_z(events, times, group, patients)))


@dataclass(frozen=True)
class HazardRatio:
    """For one unit of a variable, in a Cox model of it alone. NaN where there is no finite estimate."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    proportional_p: float = np.nan
    """Grambsch and Therneau's score test that the ratio does not drift with the rank of time."""

    @classmethod
    def fit(
        cls,
        events: np.ndarray,
        times: np.ndarray,
        values: np.ndarray,
        inflation: float = 1,
        patients: np.ndarray | None = None,
        rows_per_case: float = 1,
    ) -> HazardRatio:
        """`inflation` multiplies the variance of the ratio. Rows may share `patients`.

        `rows_per_case` is how often each case is listed, as when repeats of a validation are pooled.
        """
        is_finite = np.isfinite(values)
        events = events[is_finite]
        times = times[is_finite]
        values = values[is_finite].astype(float)
        if not events.any() or not np.ptp(values):
            return cls()
        loss = CoxLoss(events, times)
        unit = values.std()
        design = ((values - values.mean()) / unit)[:, None]
        coef = loss.solve(design, np.zeros(1), np.zeros(1))
        means, squares = loss.compute_risk_set_means(np.hstack([design, design**2]), design @ coef).T
        variances = loss.event_counts * (squares - means**2)
        if variances.sum() < 1e-3:
            return cls()
        # Schoenfeld's residuals, against the ranks of their times.
        residuals = (
            np.bincount(loss.risk_set_counts[events] - 1, design[events, 0]) - loss.event_counts * means
        )
        ranks = np.sort(times).searchsorted(loss.times, "left") + np.sort(times).searchsorted(
            loss.times, "right"
        )
        drift = ranks - ranks @ variances / variances.sum()
        spread = drift**2 @ variances
        information = variances.sum()
        score_variance = information
        degrees_of_freedom = np.inf
        if patients is not None and has_repeated_patients(patients[is_finite]):
            patients = patients[is_finite]
            drift_contributions = ScoreContributions.from_fit(loss, design[:, 0], coef[0], patients, drift)
            contributions = ScoreContributions.from_fit(loss, design[:, 0], coef[0], patients)
            # With few patients the sandwich is noisy, so the model's variance is a lower limit.
            spread = max(drift_contributions.variance, spread)
            score_variance = max(contributions.corrected_variance, rows_per_case * information)
            degrees_of_freedom = min(contributions.degrees_of_freedom, compute_degrees_of_freedom(patients))
        variance = inflation * score_variance / (information * unit) ** 2
        log_ratio = Difference.from_variance(coef[0] / unit, variance, degrees_of_freedom)
        p = stats.chi2.sf((drift @ residuals) ** 2 / spread, 1) if spread > 1e-9 else np.nan
        value, low, high = np.exp(
            np.clip([log_ratio.value, log_ratio.low, log_ratio.high], -700, 700)
        ).tolist()
        return cls(value, low, high, float(p))
