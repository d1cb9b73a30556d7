"""Clinical and semantic variables as columns of numbers: a category becomes columns `variable=level`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radloom.core.errors import RadloomError, format_list
from radloom.io.tables.files import to_numbers
from radloom.tabular.category_levels import compute_level_keys
from radloom.tabular.column_selection import match_columns
from radloom.tabular.follow_up import is_follow_up
from radloom.tabular.missing_labels import UNKNOWN_OUTCOME
from radloom.tabular.numeric_variables import (
    describe_mixed_units,
    fill_booleans,
    find_variable_code,
    has_subgrades,
)
from radloom.tabular.patient_table import PatientTable, normalise_label
from radloom.tabular.variables import MAX_CLASS_COUNT, encode_classes

_CATEGORICAL_REMEDY = (
    "To train on it as a category, name it with --categorical (`categorical` in a study file)."
)


@dataclass(frozen=True)
class EncodedVariables:
    values: pd.DataFrame
    """By row of the table. A missing value is NaN in all of its variable's columns."""
    classes: Mapping[str, pd.Series]
    """Each category's level in each row."""

    def get_levels(self, patients: Collection[str]) -> dict[str, tuple[str, ...]]:
        """Return each category's levels that occur among `patients`."""
        return {
            name: tuple(sorted(cells[cells.index.isin(list(patients))].dropna().unique()))
            for name, cells in self.classes.items()
        }


def resolve_columns(patient_table: PatientTable, names: Iterable[str], key: str) -> list[str]:
    """Return the columns that `names` select. A name may be a pattern, such as `VASARI_*`."""
    columns: list[str] = []
    for name in names:
        if "*" in name:
            matches = sorted(match_columns([name], patient_table.table.columns, key, patient_table.path))
            if (
                key == "clinical"
                and not is_follow_up(name)
                and (follow_up_columns := [*filter(is_follow_up, matches)])
            ):
                raise RadloomError(
                    f"{patient_table.path}: "
                    f"the clinical pattern {name!r} matches {format_list(follow_up_columns)}, named like "
                    "something known only after the scan. Use a narrower pattern, or give each variable's "
                    "exact name."
                )
            columns += matches
        else:
            columns.append(patient_table.get_column(name, f"a {key} variable"))
    return list(dict.fromkeys(columns))


def normalise_levels(cells: pd.Series) -> pd.Series:
    """Each cell in its class's one spelling, or None if it is unknown."""
    numbers, names = encode_classes(cells)
    return pd.Series(
        [None if np.isnan(index) else names[int(index)] for index in numbers], cells.index, dtype=object
    )


def match_levels(cells: pd.Series, training_levels: Iterable[str]) -> pd.Series:
    """As `normalise_levels`, but a class that is among `training_levels` is spelled as it is there."""
    training_levels = list(training_levels)
    keys = compute_level_keys([*training_levels, *cells.unique()])
    first_spellings = {key: cell for cell, key in reversed(keys.items())}
    spellings = {
        cell: _match_level(cell, training_levels) or (first_spellings[keys[cell]] if cell in keys else None)
        for cell in cells.unique()
    }
    return pd.Series([spellings[cell] for cell in cells], cells.index, dtype=object)


def _match_level(cell: str, levels: list[str]) -> str | None:
    # The exact meaning comes first: a stored model may have levels that would now be merged, or be missing.
    if exact := next((level for level in levels if normalise_label(level) == normalise_label(cell)), None):
        return exact
    keys = compute_level_keys([*levels, cell])
    return next((level for level in levels if cell in keys and keys.get(level) == keys[cell]), None)


def make_indicator(levels: pd.Series, level: str) -> np.ndarray:
    return np.where(levels.isna(), np.nan, levels == level)


def read_numbers(patient_table: PatientTable, column: str) -> np.ndarray:
    numbers, words = _parse_cells(patient_table, column)
    if not words:
        return numbers
    if (booleans := fill_booleans(numbers, patient_table.table[column].tolist(), words)) is not None:
        return booleans
    raise RadloomError(
        f"{patient_table.path}: the variable {column!r} is taken for a number, but holds text, such as "
        f"{words[0]!r}. Give a plain number, or a blank if it is unknown. {_CATEGORICAL_REMEDY}"
    )


def _parse_cells(patient_table: PatientTable, column: str) -> tuple[np.ndarray, list[str]]:
    numbers, texts = to_numbers(patient_table.table[[column]], patient_table.path)
    values = numbers[column].to_numpy()
    words = [word for word in texts.get(column, ()) if normalise_label(word) not in UNKNOWN_OUTCOME]
    if description := describe_mixed_units(words, int(np.isfinite(values).sum())):
        raise RadloomError(
            f"{patient_table.path}: the variable {column!r} {description}. Write every value in one unit. "
            f"{_CATEGORICAL_REMEDY}"
        )
    return values, words


def _is_numeric(patient_table: PatientTable, column: str) -> bool:
    numbers, words = _parse_cells(patient_table, column)
    return len(words) <= np.isfinite(numbers).sum() and not has_subgrades(numbers, words)


def _check_missing_code(patient_table: PatientTable, column: str, values: np.ndarray) -> None:
    # A patient's several rows would make any value frequent.
    is_repeat = pd.MultiIndex.from_arrays([patient_table.table.index, values]).duplicated()
    if (code := find_variable_code(values[~is_repeat])) is not None:
        raise RadloomError(
            f"{patient_table.path}: the variable {column!r} has {code:.0f}, "
            "which looks like a code for unknown. "
            f"Leave those cells blank or, if it is a real value, give --trust {column!r} (`trust` in a "
            "study file)."
        )


def encode_variables(
    patient_table: PatientTable,
    columns: Sequence[str],
    categorical: Collection[str],
    trust: Collection[str] = (),
) -> EncodedVariables:
    """A column that is mostly text is a category. Of two levels, only the second gets a column.

    A number such as 999 is refused as a code for unknown, unless its column is in `trust`.
    """
    values = {}
    classes = {}
    for column in columns:
        if column not in categorical and _is_numeric(patient_table, column):
            values[column] = read_numbers(patient_table, column)
            if column not in trust:
                _check_missing_code(patient_table, column, values[column])
            continue
        classes[column] = normalise_levels(patient_table.table[column])
        names = encode_classes(patient_table.table[column])[1]
        if not 0 < len(names) <= MAX_CLASS_COUNT:
            raise RadloomError(
                f"{patient_table.path}: the category {column!r} must have 1 to {MAX_CLASS_COUNT} levels, "
                "but it has "
                f"{len(names)}: {format_list(names, 3)}. Merge some, or leave it out."
            )
        for level in names[len(names) == 2 :]:
            values[f"{column}={level}"] = make_indicator(classes[column], level)
    return EncodedVariables(pd.DataFrame(values, patient_table.table.index), classes)
