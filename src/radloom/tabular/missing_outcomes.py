"""Refusing outcomes whose missing values depend on the outcome, so that leaving them out would bias it."""

import numpy as np
import pandas as pd
from scipy import stats

from radloom.core.errors import RadloomError, format_list
from radloom.tabular.missing_labels import DASHES
from radloom.tabular.patient_table import PatientTable, normalise_label
from radloom.tabular.targets import Target

_MIN_PATIENT_COUNT = 3
_SIGNIFICANCE_LEVEL = 0.01
_MIN_SIGNIFICANT_DIFFERENCE = 0.2
"""Between the fractions of missing times with and without an event, if Fisher's test is significant."""
_MIN_LARGE_DIFFERENCE = 0.5
_LAST_FOLLOW_UP = "A patient with no event needs the time of their last follow-up."


def check_missing_outcomes(target: Target, patient_table: PatientTable, patients: pd.Index) -> None:
    """Raise if the outcomes or times missing from `patient_table` remove a class, or most of one."""
    source = f"{patient_table.path}: the target {target.column!r}"
    rows = target.cells.assign(
        is_dash=patient_table.table[target.column].map(normalise_label).isin(DASHES).to_numpy()
    )
    rows = rows[rows.index.isin(patients)]
    if rows[target.column].isna().all():
        return
    # A patient may have the outcome on one row and blanks on the others.
    has_label = rows[target.column].notna()
    rows = rows[has_label | ~rows.index.isin(rows.index[has_label])]
    labels = rows[target.column]
    unlabelled = patients.unique().difference(labels.dropna().index)
    if target.time:
        _check_missing_times(labels, rows[target.time], f"{patient_table.path}: the time {target.time!r}")
    if target.positive is not None and labels.nunique() == 1 and _is_material(unlabelled, patients):
        raise RadloomError(
            f"{source} has one value, and {len(unlabelled)} patients have none: "
            f"{format_list(unlabelled, 3)}. A blank is unknown, never negative or censored. Give these "
            "patients their value, such as 0 for no event, or remove their rows from the data if it is "
            "unknown."
        )
    if target.time:
        is_ambiguous = labels.isna() & (rows[target.time].notna() | rows["is_dash"])
        reference_count = labels.index[labels == 0].nunique()
    elif target.kind == "multiclass":
        is_ambiguous = labels.isna() & rows["is_dash"]
        reference_count = labels.value_counts().max()
    else:
        return
    ambiguous_ids = rows.index[is_ambiguous].unique()
    if len(ambiguous_ids) >= _MIN_PATIENT_COUNT and len(ambiguous_ids) > reference_count:
        reference = "are marked as having no event" if target.time else "are in any class"
        raise RadloomError(
            f"{source} is blank or a dash for {len(ambiguous_ids)} patients, more than {reference}: "
            f"{format_list(ambiguous_ids, 3)}. If that means 'none', give them a value of their own. "
            "If it means "
            "unknown, remove their rows."
        )


def _is_material(unlabelled: pd.Index, patients: pd.Index) -> bool:
    return len(unlabelled) >= min(_MIN_PATIENT_COUNT, patients.nunique() / 10)


def _check_missing_times(events: pd.Series, times: pd.Series, source: str) -> None:
    # A time of 0 contributes to no risk set, so it removes a patient just as a blank does.
    has_time = (times > 0).groupby([events.to_numpy(), events.index]).any()
    counts = np.zeros((2, 2), dtype=int)
    np.add.at(counts, (has_time.index.get_level_values(0).astype(int), has_time.to_numpy(dtype=int)), 1)
    totals = counts.sum(axis=1)
    if not totals.all():
        return
    missing_counts = counts[:, 0]
    fractions = missing_counts / totals
    worse = int(fractions.argmax())
    difference = np.ptp(fractions)
    is_removed = fractions[worse] == 1 and difference > 0
    is_large = difference >= _MIN_LARGE_DIFFERENCE and missing_counts[worse] >= _MIN_PATIENT_COUNT
    is_significant = (
        difference >= _MIN_SIGNIFICANT_DIFFERENCE and stats.fisher_exact(counts).pvalue < _SIGNIFICANCE_LEVEL
    )
    if is_removed or is_large or is_significant:
        remedy = "A patient with an event needs the time of that event." if worse else _LAST_FOLLOW_UP
        raise RadloomError(
            f"{source} is missing or 0 for {missing_counts[0]} of {totals[0]} patients with no event, and "
            f"for {missing_counts[1]} of {totals[1]} with one. Leaving them out would bias every estimate. "
            f"{remedy} Fill it in, or name a column that has both kinds of time with --time."
        )
