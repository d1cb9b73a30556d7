"""Evaluating scores within each site, so that a model gains nothing by identifying the site."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radloom.core.errors import RadloomError
from radloom.models.outcomes import ContinuousOutcome, Outcome, Split
from radloom.models.outcomes.base import MIN_CLASS_PATIENT_COUNT
from radloom.models.outcomes.continuous import compute_r2_interval
from radloom.models.stats import metrics
from radloom.models.stats.clustering import compute_degrees_of_freedom
from radloom.models.stats.metrics import Difference, Estimate

MAX_SITES = 100
UNKNOWN_SITE = ""
MIN_PATIENTS_FOR_R2 = 4


def compute_site_metric(site: Outcome, raw: np.ndarray) -> float:
    """Return the metric of one site's cases, or NaN if they have no comparable pair."""
    return site.as_test_set().compute_metric(site.remove_site_offset(raw)) if site.site_weight else np.nan


@dataclass(frozen=True)
class WithinSites:
    """The mean of the sites' metrics, each weighted by its pairs. Scores are of all the cases."""

    outcome: Outcome
    """At case level."""
    sites: np.ndarray

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        return {str(name): np.flatnonzero(self.sites == name) for name in np.unique(self.sites)}

    @cached_property
    def parts(self) -> list[Outcome]:
        return [self.outcome.take_rows(cases) for cases in self.groups.values()]

    @cached_property
    def weights(self) -> np.ndarray:
        return np.array([part.site_weight for part in self.parts])

    def _compute_weighted_metrics(self, raw: np.ndarray) -> np.ndarray:
        pairs = zip(self.parts, self.groups.values(), strict=True)
        return self.weights * np.nan_to_num([compute_site_metric(part, raw[cases]) for part, cases in pairs])

    def compute_metric(self, raw: np.ndarray) -> float:
        return float(self._compute_weighted_metrics(raw).sum() / (self.weights.sum() or np.nan))

    def compute_influences(self, raw: np.ndarray) -> np.ndarray:
        """Return each patient's influence on the metric, by the jackknife, which suits small sites too."""
        terms = self._compute_weighted_metrics(raw)
        replicates = []
        for site_index, (part, cases) in enumerate(zip(self.parts, self.groups.values(), strict=True)):
            for patient in np.unique(part.patients):
                remaining_cases = cases[part.patients != patient]
                remaining = self.outcome.take_rows(remaining_cases)
                weight = remaining.site_weight if len(remaining_cases) else 0
                term = weight and weight * compute_site_metric(remaining, raw[remaining_cases])
                total = self.weights.sum() - self.weights[site_index] + weight
                replicates.append(
                    (terms.sum() - terms[site_index] + term) / total if total else self.outcome.chance
                )
        return (replicates - np.mean(replicates)) * np.sqrt(1 - 1 / len(replicates))

    @cached_property
    def null_variance(self) -> float:
        weighted_parts = zip(self.weights / self.weights.sum(), self.parts, strict=True)
        return sum(fraction**2 * part.null_variance for fraction, part in weighted_parts if fraction)

    @property
    def widening(self) -> float:
        """The variance of the metric, as a multiple of that with the pairs of different sites too."""
        if isinstance(self.outcome, ContinuousOutcome):
            return 1.0
        return max(self.null_variance / self.outcome.null_variance, 1.0)

    def estimate(self, raw: np.ndarray, inflation: float) -> Estimate:
        if np.isnan(value := self.compute_metric(raw)):
            return Estimate(np.nan, np.nan, np.nan)
        if isinstance(self.outcome, ContinuousOutcome):
            influences = self.compute_influences(raw)
            error = np.sqrt(inflation * influences @ influences)
            # Centring each site uses up one of the patients.
            fraction_left = (len(influences) - len(self.groups)) / max(len(influences) - 1, 1)
            degrees_of_freedom = fraction_left * compute_degrees_of_freedom(self.outcome.patients)
            return compute_r2_interval(value, error / ((1 - value) or 1), max(degrees_of_freedom, 1))
        return metrics.compute_concordance_interval(value, self.null_variance, inflation)

    def compute_differences(
        self, scores: Sequence[np.ndarray], pairs: Sequence[tuple[int, int]]
    ) -> list[Difference]:
        """The paired test of each pair of positions in `scores`, which came from leaving sites out."""
        values = [*map(self.compute_metric, scores)]
        influences = [*map(self.compute_influences, scores)]
        return [
            Difference.from_variance(
                values[first] - values[second],
                metrics.REUSE * ((influences[first] - influences[second]) ** 2).sum(),
                compute_degrees_of_freedom(self.outcome.patients),
            )
            for first, second in pairs
        ]


def get_case_sites(outcome: Outcome, sites: np.ndarray) -> np.ndarray:
    """The site of each case, from that of each row. A patient has one site."""
    return sites[np.unique(outcome.patients, return_index=True)[1]] if outcome.by_patient else sites


def make_site_splits(outcome: Outcome, sites: np.ndarray) -> list[Split]:
    """Return one split per site, which tests that site, in the order of the site names."""
    splits = {
        str(name): (np.flatnonzero(sites != name), np.flatnonzero(sites == name)) for name in np.unique(sites)
    }
    if len(splits) < 2:
        raise RadloomError("All the patients are of one site, so none can be left out. Use another method.")
    for name, (train, _) in splits.items():
        if (
            min((remaining := outcome.take_rows(train)).counts) < MIN_CLASS_PATIENT_COUNT
            or not remaining.can_evaluate
        ):
            raise RadloomError(
                f"Without the site {name!r}, there are {remaining.describe_counts()} to learn from, and "
                f"at least {MIN_CLASS_PATIENT_COUNT} {outcome.count_description} are needed. "
                "Use nested cross-validation."
            )
    # With one such site, its model would be trained where the outcome equals the site.
    site_count = np.count_nonzero(
        WithinSites(outcome.to_case_level(), get_case_sites(outcome, sites)).weights
    )
    if site_count < 2:
        raise RadloomError(
            f"{'Only one' if site_count else 'No'} site has two patients whose outcomes differ, so the "
            "outcome is confounded with the site. Add patients, or check the column of sites."
        )
    return list(splits.values())


def permute_within_sites(outcome: Outcome, sites: np.ndarray, random: np.random.Generator) -> Outcome:
    """Permute the outcomes within each site, which preserves the association of outcome and site."""
    permuted = outcome.take_rows(np.arange(len(sites)))
    for name in np.unique(sites):
        rows = np.flatnonzero(sites == name)
        permuted.y[rows] = outcome.take_rows(rows).permute(random).y
    return permuted
