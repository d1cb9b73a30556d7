"""Distinguishing a row of totals from a patient whose id is `Sum`, or a feature named `Mean`."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, compress, islice, repeat

import numpy as np
import pandas as pd

from radloom.io.tables.number_parsing import is_missing_cell, parse_number
from radloom.io.tables.text_columns import STORED_NUMBER, TextColumn

type Statistic = Callable[[np.ndarray], float]

_SUM = r"(?:grand |sub)?totals?|sum|summe|gesamt|totale|totaal|somme|suma|soma|итого|合计|合計|总计"
_CENTRE = r"mean|average|avg|median|mittelwert|durchschnitt|moyenne|media|promedio|平均"
_STATISTICS: dict[str, tuple[Statistic, ...]] = {
    _SUM: (np.sum, len),
    _CENTRE: (np.mean, np.median),
    r"sd|std|stdev|std\.? ?dev\.?|standard deviation": (np.std, partial(np.std, ddof=1)),
    r"min|minimum": (np.min,),
    r"max|maximum": (np.max,),
    r"n|count": (len,),
    "": (np.sum, np.mean),
}
_LABEL_SUFFIX = r"(?: ?\(.*\)| ?(?:±|\+/?-) ?\w+)? ?:?"
# Excel names a group's subtotal `Site A Total`. `Total energy` is a feature.
_SUBTOTAL = re.compile(
    rf"(?i)(?:{_SUM}|(?:sub-?total|sous-total|zwischensumme)\b.*|.+ (?:total|ergebnis)|gesamtergebnis):?"
)
_LABEL_COLUMNS = 3
_MAX_COLUMNS = 30


def find_summary_label(row: list[str]) -> str | None:
    """The cell that names `row` like a statistic; `""` if it has only numbers, and no id."""
    texts = [cell for cell in row if not is_missing_cell(cell) and _parse_cell(cell) is None]
    if not texts:
        return "" if any(row) and not row[0] else None
    return texts[0] if _find_pattern(texts[0]) else None


def is_summary_row(
    row: list[str], columns: Sequence[TextColumn], joined_to: pd.DataFrame | None, *, is_set_apart: bool
) -> bool:
    """Whether `row` summarises `columns`. Its numbers decide; if they do not, the ids of `joined_to` do."""
    if (label := find_summary_label(row)) is None:
        return is_set_apart
    if not _may_name_summary(row, label, columns):
        return False
    pattern = _find_pattern(label)
    matches = []
    outlier_flags = []
    leaves_blank = False
    has_case_text = False
    for column, cell in zip(columns, chain(row, repeat("")), strict=False):
        cells = column.get_cells()
        if is_missing_cell(cell):
            leaves_blank |= not cell and all(cells)
        elif (number := _parse_cell(cell)) is None:
            has_case_text |= cell in cells
        elif len(values := _parse_cells(cells)) > 1:
            matches.append(_matches_statistic(cell, number, values, _STATISTICS[pattern]))
            outlier_flags.append(_is_unlike_case(number, values, may_be_sum=pattern != _CENTRE))
        if len(matches) == _MAX_COLUMNS:
            break
    is_computed = 2 * sum(matches) > len(matches)
    if is_computed and len(matches) > 1 and (any(outlier_flags) or not label):
        return True
    if label != next(filter(None, row)) or has_case_text:
        return False
    if joined_to is not None and _has_cell(joined_to, label):
        return False
    if is_set_apart or len(row) < len(columns):
        return True
    if pattern in (_SUM, _CENTRE):
        return is_computed or not matches or leaves_blank or 2 * sum(outlier_flags) > len(outlier_flags)
    # `Max`, `Min` and `SD` are also names and initials.
    return len(matches) > 1 and all(matches)


def drop_subtotals(columns: Sequence[TextColumn], joined_to: pd.DataFrame | None) -> None:
    """Remove each row that is labelled as a total, and whose numbers all summarise the group above it."""
    labels = _find_subtotal_labels(columns)
    if joined_to is not None:
        ids = {label for label in set(labels.values()) if _has_cell(joined_to, label)}
        labels = {index: label for index, label in labels.items() if label not in ids}
    if not labels:
        return
    cells = [column.get_cells() for column in columns[:_MAX_COLUMNS]]
    values = np.array([[_parse_cell(cell) for cell in column] for column in cells], dtype=float)
    is_case = np.ones(values.shape[1], bool)
    start = 0
    for index, label in labels.items():
        # A total right below a subtotal covers every group.
        group = np.arange(start, index) if start < index else np.flatnonzero(is_case[:index])
        start = index + 1
        matches = [
            _matches_statistic(column[index], numbers[index], group_values, _STATISTICS[_SUM])
            for column, numbers in zip(cells, values, strict=True)
            if np.isfinite(numbers[index])
            and len(group_values := numbers[group][np.isfinite(numbers[group])])
        ]
        # One sum may match by chance, and `Sum` is also a name.
        is_case[index] = not (all(matches) and len(matches) > ("total" not in label.casefold()))
    if not is_case.all():
        for column in columns:
            column.set_text("\0".join(["", *compress(column.get_text().split("\0")[1:-1], is_case), ""]))


def _find_subtotal_labels(columns: Sequence[TextColumn]) -> dict[int, str]:
    """By row index, in order. A label is the first filled cell, unlike the resection `Subtotal`."""
    rows = zip(*(column.get_cells() for column in columns[:_LABEL_COLUMNS]), strict=True)
    first_cells = (next(filter(None, row), "") for row in rows)
    return {index: cell for index, cell in enumerate(first_cells) if _SUBTOTAL.fullmatch(cell)}


def _may_name_summary(row: list[str], label: str, columns: Sequence[TextColumn]) -> bool:
    """False if `label` is a level of its column, such as `n` for no, or if a row with no label has an id."""
    if label:
        index = row.index(label)
        return index < len(columns) and columns[index].get_cells().count(label) < 2
    filled = ((column, cell) for column, cell in zip(columns, row, strict=False) if not column.is_empty())
    return any(not cell and all(column.get_cells()) for column, cell in islice(filled, 1))


def _find_pattern(label: str) -> str:
    patterns = filter(None, _STATISTICS)
    return next(
        (pattern for pattern in patterns if re.fullmatch(f"(?i:{pattern}){_LABEL_SUFFIX}", label)), ""
    )


def _parse_cell(cell: str) -> float | None:
    number = parse_number(cell.removeprefix(STORED_NUMBER))
    return None if number is None else number.value


def _parse_cells(cells: list[str]) -> np.ndarray:
    values = np.array([_parse_cell(cell) for cell in cells], dtype=float)
    return values[np.isfinite(values)]


def _matches_statistic(cell: str, number: float, values: np.ndarray, statistics: Sequence[Statistic]) -> bool:
    """To the digits that `cell` shows, and allowing for the rounding of `values`."""
    decimals = re.search(r"[.,](\d+)", cell)
    tolerance = 0.5 * 10.0 ** -len(decimals[1] if decimals else "") + 1e-3 * abs(number)
    with np.errstate(all="ignore"):
        return any(abs(statistic(values) - number) <= tolerance for statistic in statistics)


def _is_unlike_case(number: float, values: np.ndarray, *, may_be_sum: bool) -> bool:
    """A fraction among whole numbers, or a sum far outside the column's range."""
    is_fraction = not number.is_integer() and bool((values == values.round()).all())
    return is_fraction or (may_be_sum and abs(number) / 2 > np.abs(values).max())


def _has_cell(table: pd.DataFrame, label: str) -> bool:
    return bool((table.select_dtypes(exclude="number") == label).any(axis=None))
