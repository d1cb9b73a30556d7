"""Every feature against every variable, corrected for the number of tests."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
import pydantic

from radloom.core.errors import RadloomError
from radloom.io.yaml_files import ConfigModel
from radloom.models.stats.multiple_testing import compute_sorted_q_values, estimate_null_proportion
from radloom.models.stats.rank_tests import MIN_PATIENT_COUNT, PairTests, compare_pairs, compute_centred_ranks
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage
from radloom.runtime.mapping import map_required_items

MAX_PAIRS = 500_000_000
_PERMUTATIONS_PER_TASK = 50


class Correction(ConfigModel):
    """`correction` decides which pairs are significant at `level`. The `most_rows` best pairs are listed."""

    correction: Literal["bh", "storey", "westfall-young"] = "bh"
    level: Annotated[float, pydantic.Field(gt=0, lt=1)] = 0.05
    permutations: Annotated[int, pydantic.Field(ge=1, le=1_000_000)] = 999
    most_rows: pydantic.PositiveInt = 100_000
    seed: pydantic.NonNegativeInt = 0

    @pydantic.model_validator(mode="after")
    def _check_permutation_count(self) -> Self:
        if self.correction == "westfall-young" and 1 / (self.permutations + 1) > self.level:
            raise ValueError(
                f"{self.permutations} permutations cannot reach a level of {self.level}. Use more."
            )
        return self


@dataclass(frozen=True)
class Measurements:
    """The arguments of `compare_pairs`, with one column a patient."""

    features: np.ndarray
    variables: np.ndarray
    n_classes: np.ndarray
    covariates: np.ndarray | None = None


@dataclass(frozen=True)
class Associations:
    tests: PairTests
    listed: tuple[np.ndarray, ...]
    """The feature and the variable of each listed pair, from the least p."""
    adjusted: dict[str, np.ndarray]
    """The listed pairs' adjusted p-values, under each correction that was made."""
    is_significant: np.ndarray
    """Features × variables: whether the pair is significant."""
    n_tests: int
    null_share: float


def find_associations(
    data: Measurements, settings: Correction, context: RunContext | None = None
) -> Associations:
    if (pair_count := len(data.features) * len(data.variables)) > MAX_PAIRS:
        raise RadloomError(
            f"{pair_count:,} pairs are over the limit of {MAX_PAIRS:,}. "
            "Choose fewer with --features, --variables or --most-variable."
        )
    context = context or RunContext(jobs=1)
    tests = compare_pairs(data.features, data.variables, data.n_classes, data.covariates, context)
    p = tests.p.ravel()
    null_proportion = estimate_null_proportion(tests.p)
    q_values = compute_sorted_q_values(p)
    if not (n_tests := len(q_values)):
        raise RadloomError(
            f"No pair can be tested. Each needs {MIN_PATIENT_COUNT} patients with both values, one more for "
            "each column of the covariates, and some variation. Add patients or drop a covariate."
        )
    significant_count = int(
        q_values.searchsorted(
            settings.level / (null_proportion if settings.correction == "storey" else 1), "right"
        )
    )
    listed_count = min(settings.most_rows, n_tests)
    adjusted = {"bh": q_values[:listed_count].copy(), "storey": q_values[:listed_count] * null_proportion}
    del q_values
    ends = [listed_count - 1, max(significant_count - 1, 0)]
    max_listed_p, max_significant_p = np.partition(p, ends)[ends]
    listed = np.flatnonzero(p <= max_listed_p)
    listed = listed[np.lexsort((-np.abs(tests.effect.ravel()[listed]), p[listed]))][:listed_count]
    is_significant = p <= (max_significant_p if significant_count else -1)
    if settings.correction == "westfall-young":
        adjusted["westfall-young"] = _adjust_westfall_young(data, listed, p[listed], settings, context)
        is_significant[:] = False
        is_significant[listed] = adjusted["westfall-young"] <= settings.level
    indices = np.unravel_index(listed, tests.p.shape)
    return Associations(
        tests, indices, adjusted, is_significant.reshape(tests.p.shape), n_tests, null_proportion
    )


def _adjust_westfall_young(
    data: Measurements,
    listed: np.ndarray,
    observed: np.ndarray,
    settings: Correction,
    context: RunContext,
) -> np.ndarray:
    """Step-down by least p, since the statistics of different tests share no scale."""
    permutation_indices = range(settings.permutations)
    tasks = [
        permutation_indices[start : start + _PERMUTATIONS_PER_TASK]
        for start in permutation_indices[::_PERMUTATIONS_PER_TASK]
    ]
    counts = np.ones(len(listed))
    count_exceedances = partial(_count_exceedances, data, listed, observed, settings.seed)
    sizes = [len(task) for task in tasks]
    for _, exceedances in map_required_items(count_exceedances, tasks, context, Stage.PERMUTE, sizes=sizes):
        counts += exceedances
    return np.maximum.accumulate(counts / (settings.permutations + 1))


def _count_exceedances(
    data: Measurements, listed: np.ndarray, observed: np.ndarray, seed: int, permutation_indices: range
) -> np.ndarray:
    """Permute the features' residuals from the covariates (Freedman–Lane), in one order for all features."""
    ranks = compute_centred_ranks(data.features)
    sorted_values = np.sort(data.features)
    explained = _predict_from_covariates(ranks, data.covariates)
    counts = np.zeros(len(listed))
    permuted = np.empty_like(sorted_values)
    for permutation_index in permutation_indices:
        order = np.random.default_rng([seed, permutation_index]).permutation(ranks.shape[1])
        # Each feature keeps its own values, and so its ties, which decide its test.
        np.put_along_axis(
            permuted, (explained + (ranks - explained)[:, order]).argsort(kind="stable"), sorted_values, 1
        )
        p = compare_pairs(permuted, data.variables, data.n_classes, data.covariates).p.ravel()
        listed_p = p[listed]
        p[listed] = 1
        min_p = np.fmin(np.fmin.accumulate(listed_p[::-1])[::-1], np.fmin.reduce(p))
        counts += min_p <= observed * (1 + 1e-9)
    return counts


def _predict_from_covariates(ranks: np.ndarray, covariates: np.ndarray | None) -> np.ndarray:
    if covariates is None:
        return np.zeros(ranks.shape)
    design = np.vstack([covariates, np.ones(ranks.shape[1])]).T
    fits = (np.linalg.lstsq(design[~np.isnan(row)], row[~np.isnan(row)])[0] for row in ranks)
    return np.array(list(fits)) @ design.T
