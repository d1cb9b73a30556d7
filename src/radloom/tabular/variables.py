"""Tables of genes and other variables: their orientation, and their columns as numbers or classes."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from radloom.cohort.patient_ids import ID_NAMES, check_id_spellings, compute_near_match_key, normalise_id
from radloom.core.errors import RadloomError, format_list
from radloom.io.problems import DiagnosticLog
from radloom.io.tables.files import find_column, read_frame, read_table, to_numbers
from radloom.tabular.category_levels import compute_level_keys
from radloom.tabular.column_selection import warn_of_unparsed_cells
from radloom.tabular.missing_labels import UNKNOWN_OUTCOME
from radloom.tabular.numeric_variables import (
    describe_mixed_units,
    fill_booleans,
    fill_detection_limits,
    find_variable_code,
    has_subgrades,
)
from radloom.tabular.patient_table import PatientTable, index_by_patient, normalise_label

type Source = str | Path | pd.DataFrame

MAX_CLASS_COUNT = 20
_MISSING_CODES = (-9999, -999, -99, 99, 999, 9999)
_MIN_CODE_REPEATS = 3


@dataclass(frozen=True)
class Variables:
    values: pd.DataFrame
    """One row a patient. A column of classes holds their numbers, from 0."""
    classes: dict[str, list[str]]
    left_out: dict[str, str]


def as_text(source: Source, title: str, joined_to: pd.DataFrame | None = None) -> tuple[pd.DataFrame, Path]:
    """A file's table, or a data frame as if it were one. An index that does not just count is a column."""
    if not isinstance(source, pd.DataFrame):
        return read_table(source, joined_to=joined_to), Path(source)
    if source.index.name is not None or not source.index.equals(pd.RangeIndex(len(source))):
        names = source.rename(columns=str)
        label = source.index.name or ("patient_id" if find_column(names, *ID_NAMES) is None else None)
        source = source if label is None or label in source.columns else source.reset_index(names=label)
    header = _make_names_unique([str(name).strip() for name in source.columns])
    return read_frame(source.set_axis(header, axis=1), Path(title)), Path(title)


def orient_by_patient(
    table: pd.DataFrame, path: Path, patients: pd.Index, id_name: str | None, diagnostics: DiagnosticLog
) -> PatientTable:
    """Key a table by patient, transposing it first if the ids of `patients` are in its header."""
    if table.empty:
        return index_by_patient(table, path, None)
    first = table.columns[0]
    column = find_column(table, *filter(None, [id_name]), *ID_NAMES)
    # Near misses count here, so that the join can name them.
    patient_keys = {compute_near_match_key(patient) for patient in patients}
    in_column, in_header = (
        [compute_near_match_key(id_) in patient_keys for id_ in ids]
        for ids in (table[column or first], table)
    )
    column_match_fraction = np.mean(in_column)
    header_match_fraction = np.mean(in_header)
    if header_match_fraction <= column_match_fraction:
        # Numbers under another heading may match the ids by chance.
        names_patients = column_match_fraction > 0 and _has_text(table[first])
        return index_by_patient(table, path, column or (first if names_patients else None))
    if not len(label_columns := table.columns[np.logical_not(in_header)]):
        raise RadloomError(
            f"{path} has one column a patient, but none that names the rows. Add one in front."
        )
    label = next((name for name in label_columns if _has_text(table[name])), label_columns[0])
    names = [name or f"row {row + 1}" for row, name in enumerate(table[label])]
    table = table.drop(columns=label)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        diagnostics.add_warning(
            f"{path.name} has several rows for {format_list(repeated)}. Each is tested, under a number."
        )
    ids = [*map(normalise_id, table.columns)]
    check_id_spellings(ids, path)
    return PatientTable(
        path, pd.DataFrame(table.to_numpy().T, ids, _make_names_unique(names), dtype=object), None
    )


def _has_text(cells: pd.Series) -> bool:
    return bool(pd.to_numeric(cells, errors="coerce").isna().mean() > 0.5)


def _make_names_unique(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for name in names:
        new = name
        while new in taken:
            repeats[name] += 1
            new = f"{name} ({repeats[name] + 1})"
        taken[new] = None
    return list(taken)


def read_variables(
    table: pd.DataFrame,
    path: Path,
    categorical: Collection[str],
    diagnostics: DiagnosticLog,
    *,
    refuse_codes: bool = False,
    trust: Collection[str] = (),
) -> Variables:
    """Text, and numbers with two values, are classes. A patient's rows become one.

    A code such as 999 is refused with `refuse_codes`. Otherwise it is missing, except in the columns `trust`.
    """
    numbers, texts = to_numbers(table, path)
    values = np.where(np.isfinite(numbers), numbers, np.nan)
    if refuse_codes:
        _check_missing_codes(values, table.columns, categorical, path)
    else:
        for name, column in zip(table.columns, values.T, strict=True):
            while name not in {*categorical, *trust} and (code := find_variable_code(column)) is not None:
                column[column == code] = np.nan
    classes = {}
    exclusion_reasons = {}
    unread: dict[str, list[str]] = {}
    for index, name in enumerate(table.columns):
        column = values[:, index]
        words = [word for word in texts.get(name, ()) if normalise_label(word) not in UNKNOWN_OUTCOME]
        number_count = int(np.count_nonzero(~np.isnan(column)))
        if words and name not in categorical:
            if description := describe_mixed_units(words, number_count):
                exclusion_reasons[name] = "mixed units"
                diagnostics.add_warning(
                    f"{name!r} was not tested, since it {description}. Write every value in one unit."
                )
                continue
            if len(np.unique(column[~np.isnan(column)])) > 2:
                words = fill_detection_limits(column, table[name].tolist(), words)
        is_observed = ~np.isnan(column)
        levels = np.unique(column[is_observed])
        is_boolean = bool(words) and fill_booleans(column, table[name].tolist(), words) is not None
        is_category = name in categorical or has_subgrades(column, words)
        if is_boolean or len(words) > is_observed.sum() or (words and is_category):
            column[:], names = encode_classes(table[name])
        else:
            unread |= {name: words} if words else {}
            if len(levels) != 2 and name not in categorical:
                continue
            column[is_observed] = levels.searchsorted(column[is_observed])
            names = [f"{level:.12g}" for level in levels]
        if len(names) > min(MAX_CLASS_COUNT, max(table.index.nunique() / 2, 2)):
            exclusion_reasons[name] = "too many classes"
        else:
            classes[name] = names
    warn_of_unparsed_cells(unread, diagnostics)
    rows = pd.DataFrame(values, table.index, table.columns).drop(columns=list(exclusion_reasons))
    return Variables(average_patient_rows(rows, path, diagnostics, classes), classes, exclusion_reasons)


def _check_missing_codes(
    values: np.ndarray, names: pd.Index, categorical: Collection[str], path: Path
) -> None:
    """Among thousands of genes some count is 999 by chance, so a code must also repeat."""
    for index in np.flatnonzero(np.isin(values, _MISSING_CODES).sum(axis=0) >= _MIN_CODE_REPEATS):
        if (
            names[index] not in categorical
            and (code := find_variable_code(values[:, index])) in _MISSING_CODES
        ):
            raise RadloomError(
                f"{path}: {names[index]!r} has {code:.0f}, which looks like a code for unknown. Leave those "
                "cells blank, or leave the variable out with --ignore."
            )


def encode_classes(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    keys = compute_level_keys(cells.unique())
    spellings = {key: cell for cell, key in reversed(keys.items())}
    # A plus sorts before a minus, but is the positive class.
    order = sorted(spellings, key=lambda key: (key.endswith("+"), key))
    indices = {key: index for index, key in enumerate(order)}
    numbers = {cell: indices[key] for cell, key in keys.items()}
    return np.array([numbers.get(cell, np.nan) for cell in cells]), [spellings[key] for key in order]


def average_patient_rows(
    rows: pd.DataFrame, path: Path, diagnostics: DiagnosticLog, classes: Collection[str] = ()
) -> pd.DataFrame:
    """The mean of each patient's rows, since rows of one patient are no independent evidence."""
    if rows.index.is_unique or rows.empty:
        return rows[~rows.index.duplicated()]
    repeated = rows.index[rows.index.duplicated()].unique()
    message = (
        f"{path.name} has several rows for {format_list(repeated, 3)}. "
        "Each patient counts once, by their mean."
    )
    if message not in diagnostics.warnings:
        diagnostics.add_warning(message, patients=repeated, cause=f"Has several rows in {path.name}.")
    groups = rows.groupby(level=0, sort=False)
    lowest = groups.min()
    differ = groups.max() > lowest
    # The mean of equal values may be a digit off, which would break a tie.
    means = groups.mean().where(differ, lowest)
    has_conflict = differ & rows.columns.isin(list(classes))
    if has_conflict.any(axis=None):
        patients = has_conflict.index[has_conflict.any(axis=1)]
        diagnostics.add_warning(
            f"The rows of {format_list(patients, 3)} disagree on "
            f"{format_list(has_conflict.columns[has_conflict.any()], 3)}. "
            "Such a class counts as unknown.",
            patients=patients,
            cause="Has rows that disagree on a class.",
        )
    return means.mask(has_conflict)
