"""The baselines of a model: clinical variables only, radiomic features only, and site only."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from radloom.models.evaluation.group_metrics import estimate_within_sites, tabulate_groups
from radloom.models.outcomes import Outcome
from radloom.models.search.grid import SearchGrid
from radloom.models.search.space import FeatureSet, SearchSpace
from radloom.models.stats.metrics import Difference, Estimate
from radloom.models.validation.config import ValidationConfig
from radloom.models.validation.results import HeldOutResult, ValidationResult
from radloom.models.validation.validator import validate_search
from radloom.runtime.context import RunContext

_SITE_LEARNERS = {
    "continuous": {"kind": "ridge_regression", "penalty": 0.05},
    "survival": {"kind": "ridge_cox", "penalty": 0.05},
}


def summarise_estimate(estimate: Estimate) -> dict[str, float]:
    return {"estimate": estimate.value, "low": estimate.low, "high": estimate.high}


@dataclass(frozen=True)
class BaselineComparison:
    estimate: Estimate
    gain: Difference | None
    """The model's metric minus the baseline's, if both were validated on the same splits."""

    def to_summary(self) -> dict[str, Any]:
        names = ("gain", "gain_low", "gain_high", "gain_p")
        gain = dict(zip(names, vars(self.gain).values(), strict=True)) if self.gain else dict.fromkeys(names)
        return summarise_estimate(self.estimate) | gain


@dataclass(frozen=True)
class AddedValue:
    clinical: BaselineComparison
    radiomics: BaselineComparison
    both: Estimate

    @property
    def p(self) -> float:
        """One-sided: features that only add noise do make a model worse, which is not a result."""
        gain = self.clinical.gain
        assert gain is not None
        return gain.p / 2 if gain.value > 0 else 1 - gain.p / 2

    def to_summary(self) -> dict[str, Any]:
        return {
            "clinical_only": self.clinical.to_summary(),
            "radiomics_only": self.radiomics.to_summary(),
            "both": summarise_estimate(self.both),
            "added_value_p": self.p,
        }


def compute_added_value(
    both: ValidationResult,
    space: SearchSpace,
    grid: SearchGrid,
    clinical: np.ndarray,
    validate_baseline: Callable[[str, SearchSpace], ValidationResult],
) -> AddedValue:
    """All three get the same grid, so that a gain is that of the columns and not of a better learner."""
    radiomics_sets = [
        replace(feature_set, columns=np.setdiff1d(feature_set.columns, clinical))
        for feature_set in space.sets
    ]
    clinical_result = validate_baseline(
        "Clinical only", SearchSpace.from_grid(grid, [FeatureSet("clinical", clinical)])
    )
    radiomics_result = validate_baseline("Radiomics only", SearchSpace.from_grid(grid, radiomics_sets))
    return AddedValue(
        clinical=BaselineComparison(clinical_result.estimate, both.compute_gain_over(clinical_result)),
        radiomics=BaselineComparison(radiomics_result.estimate, both.compute_gain_over(radiomics_result)),
        both=both.estimate,
    )


def validate_site_baseline(
    outcome: Outcome, sites: np.ndarray, plan: ValidationConfig, test_rows: np.ndarray | None, seed: int
) -> ValidationResult:
    """Validate a linear model whose only input is each row's site."""
    values = (sites[:, None] == np.unique(sites)).astype(float)
    steps = {"select": "none", "classify": _SITE_LEARNERS.get(outcome.kind, "ridge")}
    grid = SearchGrid.parse(steps, "The site's grid").resolve_for_outcome(outcome.kind)
    space = SearchSpace.from_grid(grid, [FeatureSet("site", np.arange(values.shape[1]))])
    plan = plan.model_copy(update={"permutations": 0})
    return validate_search(
        values, outcome, space, plan, test_rows=test_rows, seed=seed, context=RunContext(jobs=1)
    )


@dataclass(frozen=True)
class SiteResults:
    table: pd.DataFrame
    within: Estimate
    site_baseline: BaselineComparison | None
    new_site: Estimate | None
    """With sites left out: the estimate with the 95% prediction interval of a new site."""

    @classmethod
    def from_result(
        cls, result: HeldOutResult, sites: np.ndarray, site_baseline: BaselineComparison | None
    ) -> SiteResults:
        """`sites` has one entry per case."""
        table = tabulate_groups(result, sites, are_sites=True)
        new_site = result.new_site if isinstance(result, ValidationResult) else None
        return cls(table, estimate_within_sites(result, sites, table), site_baseline, new_site)

    def to_summary(self) -> dict[str, Any]:
        return {
            "within_sites": summarise_estimate(self.within),
            "new_site": self.new_site and summarise_estimate(self.new_site),
            "site_only": self.site_baseline and self.site_baseline.to_summary(),
            "by_site": self.table.to_dict("records"),
        }
