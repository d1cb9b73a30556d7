"""Rank tests of every feature against every variable, each pair on the rows that have both values.

Arrays here hold one feature or variable a row, and one patient a column. Missing values are NaN.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np
from scipy import special

from radloom.core.jit import kernel
from radloom.models.stats.tail_probabilities import compute_fisher_p_values, compute_spearman_p_values
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage

MIN_PATIENT_COUNT = 5
"""A pair is tested if it has this many patients, and one more for each column of the covariates."""

_BLOCK_CELLS = 2**19


class RankTest(IntEnum):
    NONE = 0
    SPEARMAN = 1
    MANN_WHITNEY = 2
    KRUSKAL_WALLIS = 3
    FISHER = 4
    SCORE = 5

    @property
    def title(self) -> str:
        return ("", "Spearman", "Mann–Whitney", "Kruskal–Wallis", "Fisher", "Robust score")[self]


@dataclass(frozen=True)
class PairTests:
    """Arrays of features × variables. A pair that could not be tested has NaN."""

    p: np.ndarray
    effect: np.ndarray
    """Spearman's correlation, or 2 AUC − 1 for two classes, or the correlation ratio of ranks for more.

    With covariates it is the partial correlation, or the partial correlation ratio, of ranks.
    """
    method: np.ndarray


def compare_pairs(
    features: np.ndarray,
    variables: np.ndarray,
    n_classes: np.ndarray,
    covariates: np.ndarray | None = None,
    context: RunContext | None = None,
) -> PairTests:
    """`n_classes` is 0 for a numeric variable; any other holds class numbers. Covariates have no NaN."""
    shape = len(features), len(variables)
    tests = PairTests(np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape, np.uint8))
    feature_order = features.argsort(axis=1)
    variable_order = variables.argsort(axis=1)
    feature_groups = list(_group_by_missingness(features, np.zeros(len(features)), len(features)))
    width = max(_BLOCK_CELLS // len(features), 1)
    context = context or RunContext()
    with context.track_stage(Stage.TEST, len(variables)) as advance:
        for variable_indices, variable_rows in _group_by_missingness(variables, n_classes, width):
            for feature_indices, feature_rows in feature_groups:
                rows = feature_rows & variable_rows
                if rows.sum() < MIN_PATIENT_COUNT:
                    continue
                basis = None if covariates is None else _compute_centred_basis(covariates[:, rows])
                if basis is not None and rows.sum() - len(basis) < MIN_PATIENT_COUNT:
                    continue
                ranks = _rank_rows(features, feature_order, feature_indices, rows)
                other_ranks = _rank_rows(variables, variable_order, variable_indices, rows)
                cells = np.ix_(feature_indices, variable_indices)
                tests.p[cells], tests.effect[cells], tests.method[cells] = _test_block(
                    ranks, other_ranks, int(n_classes[variable_indices[0]]), basis
                )
            advance(len(variable_indices))
            context.cancellation.raise_if_cancelled()
    return tests


def compute_centred_ranks(values: np.ndarray) -> np.ndarray:
    """Each row's ranks less their mean. Ties share a rank, and NaN stays."""
    ranks = np.full(values.shape, np.nan)
    order = values.argsort(axis=1)
    for members, rows in _group_by_missingness(values, np.zeros(len(values)), len(values)):
        ranks[np.ix_(members, rows)] = _rank_rows(values, order, members, rows)[0]
    return ranks


def _group_by_missingness(
    values: np.ndarray, kinds: np.ndarray, max_group_size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Groups of one kind with the same missing values, and the patients that each group has."""
    is_present = ~np.isnan(values)
    groups: dict[tuple[float, bytes], list[int]] = {}
    for index, (kind, row) in enumerate(zip(kinds.tolist(), is_present, strict=True)):
        groups.setdefault((kind, row.tobytes()), []).append(index)
    for members in groups.values():
        for start in range(0, len(members), max_group_size):
            yield np.array(members[start : start + max_group_size]), is_present[members[0]]


Ranks = tuple[np.ndarray, np.ndarray]
"""Centred ranks, and whether each row has heavy ties: it has two values, or one fills over half of it."""


@kernel
def _rank_rows(values: np.ndarray, order: np.ndarray, members: np.ndarray, rows: np.ndarray) -> Ranks:
    output_indices = np.cumsum(rows) - 1
    n = output_indices[-1] + 1
    ranks = np.empty((len(members), n))
    has_ties = np.zeros(len(members), np.bool_)
    sorted_rows = np.empty(n, np.int64)
    for out, member in enumerate(members):
        count = 0
        for row in order[member]:
            if rows[row]:
                sorted_rows[count] = row
                count += 1
        start = level_count = 0
        for stop in range(1, n + 1):
            if stop == n or values[member, sorted_rows[stop]] != values[member, sorted_rows[start]]:
                for tied in range(start, stop):
                    ranks[out, output_indices[sorted_rows[tied]]] = (start + stop - n) / 2
                has_ties[out] |= 2 * (stop - start) > n
                start = stop
                level_count = level_count + 1
        has_ties[out] |= level_count == 2
    return ranks, has_ties


def _compute_centred_basis(rows: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span the given ones, once those are centred."""
    _, sizes, directions = np.linalg.svd(rows - rows.mean(axis=1, keepdims=True), full_matrices=False)
    return directions[sizes > 1e-7]


def _project_out(rows: np.ndarray, basis: np.ndarray | None) -> np.ndarray:
    return rows if basis is None else rows - rows @ basis.T @ basis


def _normalise_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows scaled to length 1, and their lengths. One that does not vary becomes 0, with a length of NaN."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    varies = lengths > 1e-6
    return rows / np.where(varies, lengths, np.inf)[:, None], np.where(varies, lengths, np.nan)


def _test_block(
    features: Ranks, variables: Ranks, n_classes: int, basis: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    ranks, has_ties = features
    other_ranks, other_has_ties = variables
    units, lengths = _normalise_rows(_project_out(ranks, basis))
    other_units, other_lengths = _normalise_rows(_project_out(other_ranks, basis))
    if n_classes > 2:
        method = RankTest.KRUSKAL_WALLIS
        other_has_ties = np.ones_like(other_has_ties)
        p, effect = np.array(
            [_test_kruskal_wallis(units, classes, basis) for classes in other_ranks]
        ).transpose(1, 2, 0)
    elif n_classes and basis is None:
        method = RankTest.MANN_WHITNEY
        p, effect = _test_mann_whitney(ranks, lengths, other_ranks > 0)
    else:
        method = RankTest.SPEARMAN
        effect = (units @ other_units.T).clip(-1, 1)
        adjusted_effect = (
            effect
            if basis is None
            else effect / np.sqrt(_compute_variance_inflation(units**2, other_units**2, basis))
        )
        p = compute_spearman_p_values(adjusted_effect, ranks.shape[1] - (0 if basis is None else len(basis)))
    methods = np.full(p.shape, method, np.uint8)
    if has_ties.any() and other_has_ties.any():
        # A few shared patients decide such a pair, so no smooth curve gives its tail.
        cells = np.ix_(has_ties, other_has_ties)
        variable_ranks = other_ranks[other_has_ties]
        if basis is None:
            test = partial(_test_fisher, _split_at_median(ranks[has_ties]))
            p[cells] = _test_by_class(test, variable_ranks, n_classes)
            methods[cells] = RankTest.FISHER
        else:
            test = partial(_test_robust_score, units[has_ties], basis)
            p[cells] = np.maximum(p[cells], _test_by_class(test, variable_ranks, n_classes))
            methods[cells] = RankTest.SCORE
    for array, fill_value in ((p, np.nan), (effect, np.nan), (methods, RankTest.NONE)):
        array[np.isnan(lengths)] = array[:, np.isnan(other_lengths)] = fill_value
    return p, effect, methods


def _test_mann_whitney(
    ranks: np.ndarray, lengths: np.ndarray, positive: np.ndarray
) -> tuple[np.ndarray, ...]:
    """By the normal approximation, corrected for ties and for continuity."""
    n = ranks.shape[1]
    positive_count = positive.sum(axis=1)
    pair_count = (positive_count * (n - positive_count)).clip(1)
    excess = ranks @ positive.T.astype(float)
    errors = np.outer(lengths, np.sqrt(pair_count / (n * (n - 1))))
    return 2 * special.ndtr(-(np.abs(excess) - 0.5).clip(0) / errors), 2 * excess / pair_count


def _build_class_masks(classes: np.ndarray) -> np.ndarray:
    return np.unique(classes)[:, None] == classes


def _test_kruskal_wallis(units: np.ndarray, classes: np.ndarray, basis: np.ndarray | None) -> np.ndarray:
    contrasts = _compute_centred_basis(_project_out(_build_class_masks(classes).astype(float), basis))
    explained_fractions = ((units @ contrasts.T) ** 2).sum(axis=1).clip(max=1)
    contrast_count = max(len(contrasts), 1)
    statistics = (len(classes) - 1) * explained_fractions
    if basis is not None:
        leverages = (contrasts**2).sum(axis=0, keepdims=True) / contrast_count
        statistics = (
            (len(classes) - 1 - len(basis))
            * explained_fractions
            / _compute_variance_inflation(units**2, leverages, basis)[:, 0]
        )
    return np.array([special.chdtrc(contrast_count, statistics), np.sqrt(explained_fractions)])


def _split_at_median(ranks: np.ndarray) -> np.ndarray:
    """Each row cut just above or just below its median, whichever parts it more evenly."""
    medians = np.median(ranks, axis=1, keepdims=True)
    above = ranks > medians
    below = ranks < medians
    return np.where((above.sum(axis=1) >= below.sum(axis=1))[:, None], above, below)


def _test_fisher(halves: np.ndarray, variable_ranks: np.ndarray) -> np.ndarray:
    return compute_fisher_p_values(halves, _split_at_median(variable_ranks))


def _test_robust_score(units: np.ndarray, basis: np.ndarray, variable_ranks: np.ndarray) -> np.ndarray:
    """The sum of the residuals' products, over the root of the sum of their squares."""
    residuals = _project_out(variable_ranks - variable_ranks.mean(axis=1, keepdims=True), basis)
    errors = np.sqrt(units**2 @ residuals.T**2).clip(1e-9)
    return 2 * special.ndtr(-np.abs(units @ residuals.T) / errors)


def _test_by_class(
    test: Callable[[np.ndarray], np.ndarray], variable_ranks: np.ndarray, n_classes: int
) -> np.ndarray:
    """With over two classes, test each against the rest, with Bonferroni's correction."""
    if n_classes <= 2:
        return test(variable_ranks)
    class_p_values = (test(_build_class_masks(classes).astype(float)) for classes in variable_ranks)
    return np.array([p.min(axis=1) * p.shape[1] for p in class_p_values]).T.clip(max=1)


def _compute_variance_inflation(
    squares: np.ndarray, other_squares: np.ndarray, basis: np.ndarray
) -> np.ndarray:
    """How much a correlation's variance grows because both sides scatter more at the same sites or ages."""
    return 1 + (basis.shape[1] * (squares @ basis.T) @ (other_squares @ basis.T).T).clip(0)
