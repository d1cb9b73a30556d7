"""The validation methods: one strategy class for each value of `ValidationConfig.method`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from radloom.core.errors import RadloomError
from radloom.models.outcomes import FoldPredictions, Outcome, Split
from radloom.models.outcomes.base import average_by_case
from radloom.models.stats.clustering import compute_degrees_of_freedom, has_repeated_patients
from radloom.models.stats.metrics import REUSE, Difference, Estimate, compute_632_plus
from radloom.models.validation.config import Method, ValidationConfig
from radloom.models.validation.site_heterogeneity import estimate_across_sites
from radloom.models.validation.within_site import (
    WithinSites,
    compute_site_metric,
    get_case_sites,
    make_site_splits,
)


@dataclass(frozen=True)
class ValidationStrategy(ABC):
    """How one method splits the patients, and turns its trials into an estimate."""

    variance_inflation: ClassVar[float] = REUSE
    """The factor on a variance that allows for patients being used for both training and testing."""
    is_resampled: ClassVar[bool] = True
    """Whether the trials are random resamples of one cohort, as opposed to test sets in their own right."""
    is_hold_out: ClassVar[bool] = False
    """Whether the test cases are withheld from the final model."""
    has_outer_folds: ClassVar[bool] = False
    """Whether the test sets of each repeat partition the cases."""
    has_separate_final_search: ClassVar[bool] = True
    """Whether the final model has its own search, after those of the trials. If not, it uses the first."""
    fits_provider_per_fold: ClassVar[bool] = False
    """Whether image steps are refitted in each inner fold, because the estimate comes from those folds."""

    config: ValidationConfig

    @property
    def repeat_count(self) -> int:
        return self.config.repeats or 1

    def build_within_sites(self, outcome: Outcome, sites: np.ndarray | None) -> WithinSites | None:
        """Return the cases grouped by site, if each trial is a site."""
        return None

    @abstractmethod
    def make_outer_splits(
        self,
        outcome: Outcome,
        sites: np.ndarray | None,
        test_rows: np.ndarray | None,
        random: np.random.Generator,
    ) -> list[Split]:
        """Return the splits on which the search's choice is refitted and scored."""

    def list_search_rows(self, splits: Sequence[Split], all_rows: np.ndarray) -> list[np.ndarray]:
        """Return the rows of each search, starting with one search for each of `splits`."""
        return [*(train for train, _ in splits), all_rows]

    def needs_bootstrap(self, *, is_final_search: bool, compares_sets: bool) -> bool:
        """Whether trials are drawn by bootstrapping a search's out-of-fold scores."""
        return False

    def compute_trial_metric(self, cases: Outcome, raw: np.ndarray) -> float:
        return cases.compute_metric(raw)

    def correct_estimate(self, value: float, chance: float, compute_apparent: Callable[[], float]) -> float:
        """Return the estimate for a held-out metric `value`. `compute_apparent` gives the training one."""
        return value

    def estimate_performance(
        self,
        cases: Outcome,
        trials: Sequence[FoldPredictions],
        mean_metric: float,
        training_scores: np.ndarray,
        within: WithinSites | None,
    ) -> tuple[Estimate, Estimate | None]:
        """Return the estimate with its confidence interval, and with any new-site prediction interval."""
        value = self.correct_estimate(
            mean_metric, cases.chance, lambda: cases.compute_metric(training_scores)
        )
        return cases.compute_resampled_estimate(value, trials), None

    def get_interval_cases(self, cases: Outcome, trials: Sequence[FoldPredictions]) -> np.ndarray:
        """Return the indices of the cases that determine the width of a confidence interval."""
        return np.arange(len(cases.y))

    def compute_difference_variance(self, differences: np.ndarray) -> float:
        return differences.var(ddof=1)

    def test_paired_difference(self, differences: np.ndarray) -> Difference:
        """Test the mean of one difference per trial, allowing for the patients that trials share."""
        variance = self.compute_difference_variance(differences)
        return Difference.from_variance(differences.mean(), variance, differences.size - 1)

    def compare_models(
        self,
        cases: Outcome,
        trials: Sequence[FoldPredictions],
        baseline_trials: Sequence[FoldPredictions],
        differences: np.ndarray,
        within: WithinSites | None,
    ) -> Difference:
        """Test a model against a baseline on the same splits. `differences` are in the trials' metrics."""
        return self.test_paired_difference(differences)


class NestedCrossValidation(ValidationStrategy):
    """A whole search inside each outer fold."""

    has_outer_folds = True

    def make_outer_splits(
        self,
        outcome: Outcome,
        sites: np.ndarray | None,
        test_rows: np.ndarray | None,
        random: np.random.Generator,
    ) -> list[Split]:
        return [
            split
            for _ in range(self.repeat_count)
            for split in outcome.make_splits(self.config.folds, random)
        ]

    def compute_difference_variance(self, differences: np.ndarray) -> float:
        # One fold's variance is `folds` times that of a test set of all the patients.
        return differences.var(ddof=1) * REUSE / self.config.folds


class BootstrapBiasCorrection(ValidationStrategy):
    """One search per repeat, whose out-of-fold scores are bootstrapped to correct for selection (BBC-CV)."""

    has_separate_final_search = False
    fits_provider_per_fold = True

    def make_outer_splits(
        self,
        outcome: Outcome,
        sites: np.ndarray | None,
        test_rows: np.ndarray | None,
        random: np.random.Generator,
    ) -> list[Split]:
        return []

    def list_search_rows(self, splits: Sequence[Split], all_rows: np.ndarray) -> list[np.ndarray]:
        return [all_rows] * self.repeat_count

    def needs_bootstrap(self, *, is_final_search: bool, compares_sets: bool) -> bool:
        return True


class Bootstrap632Plus(ValidationStrategy):
    """A whole search on each bootstrap sample; the out-of-bag metric is blended with the apparent one."""

    def make_outer_splits(
        self,
        outcome: Outcome,
        sites: np.ndarray | None,
        test_rows: np.ndarray | None,
        random: np.random.Generator,
    ) -> list[Split]:
        split_count = self.repeat_count * (self.config.draws or 0)
        return [outcome.draw_bootstrap_split(random) for _ in range(split_count)]

    def correct_estimate(self, value: float, chance: float, compute_apparent: Callable[[], float]) -> float:
        return compute_632_plus(compute_apparent(), value, chance)


class HoldOut(ValidationStrategy):
    """A test set that is scored once. With repeats, the final model is that of the first split."""

    variance_inflation = 1.0
    is_resampled = False
    is_hold_out = True
    has_separate_final_search = False

    def make_outer_splits(
        self,
        outcome: Outcome,
        sites: np.ndarray | None,
        test_rows: np.ndarray | None,
        random: np.random.Generator,
    ) -> list[Split]:
        if test_rows is None:
            test_fraction = self.config.test_share or 0
            splits = [outcome.make_hold_out_split(test_fraction, random) for _ in range(self.repeat_count)]
        else:
            splits = [(np.setdiff1d(np.arange(len(outcome.patients)), test_rows), test_rows)]
        for split in splits:
            outcome.check_split(split)
        return splits

    def list_search_rows(self, splits: Sequence[Split], all_rows: np.ndarray) -> list[np.ndarray]:
        return [train for train, _ in splits]

    def needs_bootstrap(self, *, is_final_search: bool, compares_sets: bool) -> bool:
        # Feature sets are compared on the training patients, because only the model may see the test set.
        return is_final_search and compares_sets

    def compute_trial_metric(self, cases: Outcome, raw: np.ndarray) -> float:
        return cases.as_test_set().compute_metric(raw)

    def estimate_performance(
        self,
        cases: Outcome,
        trials: Sequence[FoldPredictions],
        mean_metric: float,
        training_scores: np.ndarray,
        within: WithinSites | None,
    ) -> tuple[Estimate, Estimate | None]:
        estimates = [cases.take_rows(trial.cases).as_test_set().test_estimate(trial.raw) for trial in trials]
        low, high = np.mean([(estimate.low, estimate.high) for estimate in estimates], axis=0).tolist()
        return Estimate(mean_metric, low, high), None

    def get_interval_cases(self, cases: Outcome, trials: Sequence[FoldPredictions]) -> np.ndarray:
        return trials[0].cases

    def compare_models(
        self,
        cases: Outcome,
        trials: Sequence[FoldPredictions],
        baseline_trials: Sequence[FoldPredictions],
        differences: np.ndarray,
        within: WithinSites | None,
    ) -> Difference:
        variances = [
            cases.take_rows(trial.cases).as_test_set().compute_variance(trial.raw, baseline_trial.raw)
            for trial, baseline_trial in zip(trials, baseline_trials, strict=True)
        ]
        patients = cases.patients[trials[0].cases]
        # The degrees of freedom of a cluster-robust variance depend on the patients, who may be few.
        degrees_of_freedom = (
            compute_degrees_of_freedom(patients) if has_repeated_patients(patients) else np.inf
        )
        return Difference.from_variance(differences.mean(), float(np.mean(variances)), degrees_of_freedom)


class LeaveOneSiteOut(ValidationStrategy):
    """Each site is the test set of a search on the other sites. Cases are compared only within a site."""

    is_resampled = False
    has_outer_folds = True

    def build_within_sites(self, outcome: Outcome, sites: np.ndarray | None) -> WithinSites:
        if sites is None:
            raise RadloomError("To leave out one site at a time, name their column with --site.")
        return WithinSites(outcome.to_case_level(), get_case_sites(outcome, sites))

    def make_outer_splits(
        self,
        outcome: Outcome,
        sites: np.ndarray | None,
        test_rows: np.ndarray | None,
        random: np.random.Generator,
    ) -> list[Split]:
        assert sites is not None
        return make_site_splits(outcome, sites)

    def compute_trial_metric(self, cases: Outcome, raw: np.ndarray) -> float:
        return compute_site_metric(cases, raw)

    def estimate_performance(
        self,
        cases: Outcome,
        trials: Sequence[FoldPredictions],
        mean_metric: float,
        training_scores: np.ndarray,
        within: WithinSites | None,
    ) -> tuple[Estimate, Estimate | None]:
        assert within is not None
        intervals = estimate_across_sites(within, _collect_raw_scores(trials))
        return intervals.mean, intervals.new_site

    def compare_models(
        self,
        cases: Outcome,
        trials: Sequence[FoldPredictions],
        baseline_trials: Sequence[FoldPredictions],
        differences: np.ndarray,
        within: WithinSites | None,
    ) -> Difference:
        assert within is not None
        scores = [_collect_raw_scores(trials), _collect_raw_scores(baseline_trials)]
        return within.compute_differences(scores, [(0, 1)])[0]


def _collect_raw_scores(trials: Sequence[FoldPredictions]) -> np.ndarray:
    """Return each case's raw score from the trial that tested it."""
    return average_by_case(trials, [trial.raw for trial in trials])[1]


_STRATEGIES: dict[Method, Callable[[ValidationConfig], ValidationStrategy]] = {
    "nested": NestedCrossValidation,
    "bbc": BootstrapBiasCorrection,
    "632+": Bootstrap632Plus,
    "holdout": HoldOut,
    "sites": LeaveOneSiteOut,
}


def create_strategy(config: ValidationConfig) -> ValidationStrategy:
    """Return the strategy for `config.method`, which `ValidationConfig.with_defaults` sets."""
    if config.method is None:
        raise ValueError("config.method is None. Call ValidationConfig.with_defaults first.")
    return _STRATEGIES[config.method](config)
