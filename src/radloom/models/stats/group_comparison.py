"""The table that sets training and test patients side by side."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from radloom.core.errors import RadloomError
from radloom.models.stats.p_values import is_at_floor

_RANDOM_TABLE_COUNT = 9999
_COLUMNS = ["variable", "level", "training", "test", "n_training", "n_test", "p", "method"]


def compare_patients(
    variables: pd.DataFrame, in_test: ArrayLike, categorical: Collection[str] = ()
) -> pd.DataFrame:
    """One row for each numeric variable and for each level of a categorical one. NaN or None is missing.

    `training` and `test` are text: the median (quartiles), or the count (%). `n_training` and `n_test`
    count the known values. `p` and `method` stand on a variable's first row. Text, and numbers with at
    most two values, are categorical without being named so.
    """
    is_test = np.asarray(in_test, dtype=bool)
    if is_test.shape != (len(variables),) or is_test.all() or not is_test.any():
        raise RadloomError(f"Mark some, but not all, of the {len(variables)} patients as test patients.")
    rows = []
    for name, column in variables.items():
        is_present = (column.notna() & ~column.isin(["", np.inf, -np.inf])).to_numpy()
        groups = column[is_present & ~is_test], column[is_present & is_test]
        numeric = pd.api.types.is_numeric_dtype(column) and column[is_present].nunique() > 2
        describe = _compare_numeric if numeric and name not in categorical else _compare_categorical
        cells, p, method = describe(*groups)
        for level_index, row in enumerate(cells):
            test_result = (p, method) if level_index == 0 else (np.nan, "")
            rows.append((name, *row, *map(len, groups), *test_result))
    return pd.DataFrame(rows, columns=_COLUMNS)


def format_quantile(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _compare_numeric(*groups: pd.Series) -> tuple[list[tuple[str, ...]], float, str]:
    def format_quartiles(group: pd.Series) -> str:
        numbers = group.astype(float).quantile([0.5, 0.25, 0.75])
        texts = map(format_quantile, numbers)
        return "{} ({} to {})".format(*texts) if len(group) else "–"

    samples = [group.to_numpy(dtype=float) for group in groups]
    p = stats.mannwhitneyu(*samples).pvalue if all(map(len, groups)) else np.nan
    return [("", *map(format_quartiles, groups))], float(p), "Mann–Whitney"


def _compare_categorical(*groups: pd.Series) -> tuple[list[tuple[str, ...]], float, str]:
    levels = pd.concat(groups).unique().tolist()
    levels.sort(key=lambda level: (isinstance(level, str), level))
    counts = np.array([[(group == level).sum() for group in groups] for level in levels]).reshape(-1, 2)
    totals = counts.sum(axis=0)
    cells = [
        (
            f"{level:.12g}" if isinstance(level, float) else str(level),
            *(f"{n} ({n / total:.0%})" if total else "–" for n, total in zip(row, totals, strict=True)),
        )
        for level, row in zip(levels, counts, strict=True)
    ]
    if len(levels) < 2 or not totals.all():
        return cells, np.nan, ""
    if len(levels) == 2:
        return cells, float(stats.fisher_exact(counts).pvalue), "Fisher"
    sampling = stats.MonteCarloMethod(n_resamples=_RANDOM_TABLE_COUNT, rng=np.random.default_rng(0))
    p_value = float(stats.fisher_exact(counts, method=sampling).pvalue)
    bound = ": an upper bound" if is_at_floor(p_value, _RANDOM_TABLE_COUNT) else ""
    return cells, p_value, f"Fisher, by simulation{bound}"
