"""Validation results. A trial is pipelines selected on some patients, and their scores for the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from radloom.models.outcomes import FoldPredictions, Outcome
from radloom.models.outcomes.base import average_by_case
from radloom.models.search.fitting import FittedPipeline
from radloom.models.search.searcher import Choice, SearchResult
from radloom.models.stats.metrics import Difference, Estimate
from radloom.models.stats.p_values import compute_permutation_p
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.strategies import ValidationStrategy, create_strategy
from radloom.models.validation.within_site import WithinSites


@dataclass(frozen=True)
class Trial(FoldPredictions):
    members: np.ndarray
    set_metrics: np.ndarray
    """The metric on the same cases of what was chosen within each feature set. Empty for a single set."""
    set_scores: Sequence[np.ndarray]


@dataclass(frozen=True)
class HeldOutResult:
    """Scores for held-out cases, from a study or from a frozen model."""

    config: ValidationConfig
    outcome: Outcome
    """At case level."""
    estimate: Estimate
    trials: Sequence[FoldPredictions]
    """Ordered by repeat."""
    within: WithinSites | None
    """Present if each trial is a site."""

    @property
    def strategy(self) -> ValidationStrategy:
        return create_strategy(self.config)

    @property
    def reuse(self) -> float:
        """The factor on a variance that allows for patients being used for both training and testing."""
        return self.strategy.variance_inflation

    @property
    def interval_basis(self) -> tuple[np.ndarray, float]:
        """The cases that determine a confidence interval's width, and its variance inflation factor."""
        cases = self.strategy.get_interval_cases(self.outcome, self.trials)
        return cases, self.reuse * (self.within.widening if self.within else 1)

    @property
    def separation_p(self) -> float | None:
        return None

    def blend_with_training(self, value: float, cases: np.ndarray, *, is_site: bool) -> float:
        """The estimate for `cases` whose mean held-out metric is `value`. Only .632+ changes it."""
        return value


@dataclass(frozen=True)
class ValidationResult(HeldOutResult):
    trials: list[Trial]
    metrics: np.ndarray
    """Repeats × trials."""
    set_trials: list[Trial]
    """The trials that compare feature sets. They exclude a hold-out, which only the model may see."""
    rows: np.ndarray
    """The rows of the final search and model: all, but for a hold-out."""
    search: SearchResult
    choice: Choice
    final: list[FittedPipeline]
    training_scores: np.ndarray
    """The final model's raw scores for its own cases."""
    selections: list[list[np.ndarray]]
    """For each of several training sets, the columns that each chosen pipeline used."""
    permuted: np.ndarray
    """The best metric that the search reached on each permutation of the outcome."""
    separations: np.ndarray
    """The outcome's `separation` by what the search chose, on each permutation."""
    new_site: Estimate | None
    """With sites left out: the estimate with the 95% prediction interval of a new site."""

    def blend_with_training(self, value: float, cases: np.ndarray, *, is_site: bool) -> float:
        def compute_apparent() -> float:
            group = self.outcome.take_rows(cases).as_test_set()
            scores = self.training_scores[cases]
            return group.compute_metric(group.remove_site_offset(scores) if is_site else scores)

        return self.strategy.correct_estimate(value, self.outcome.chance, compute_apparent)

    @property
    def p_value(self) -> float | None:
        return compute_permutation_p(self.search.metrics.max(), self.permuted)

    @property
    def separation_p(self) -> float | None:
        return compute_permutation_p(
            self.search.outcome.compute_separation(self.choice.scores), self.separations
        )

    def compare_feature_sets(self) -> dict[tuple[int, int], Difference]:
        """Return the paired test of each two feature sets, keyed by their indices."""
        trials = self.set_trials
        set_indices = range(len(trials[0].set_metrics))
        pairs = list(combinations(set_indices, 2))
        if self.within:
            scores = [
                average_by_case(trials, [trial.set_scores[index] for trial in trials])[1]
                for index in set_indices
            ]
            return dict(zip(pairs, self.within.compute_differences(scores, pairs), strict=True))
        metrics = np.array([trial.set_metrics for trial in trials])
        strategy = self.strategy
        return {
            (first, second): strategy.test_paired_difference(metrics[:, first] - metrics[:, second])
            for first, second in pairs
        }

    def compute_gain_over(self, baseline: ValidationResult) -> Difference:
        """Test this model against `baseline`, which was validated with the same outcome, config and seed."""
        differences = self.metrics - baseline.metrics
        return self.strategy.compare_models(
            self.outcome, self.trials, baseline.trials, differences, self.within
        )
