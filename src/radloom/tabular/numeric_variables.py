"""Cells of a clinical or molecular variable that stand for numbers, but are not written as plain ones."""

import re
from collections.abc import Sequence

import numpy as np

from radloom.io.tables.number_parsing import parse_number
from radloom.tabular.category_levels import BOOLEAN_LABELS
from radloom.tabular.missing_labels import find_missing_code, is_missing_code
from radloom.tabular.patient_table import normalise_label

_DETECTION_LIMIT = re.compile(r"([<≤>≥])=?\s*(.+)")
_SUBGRADE = re.compile(r"\d ?(?:[a-d]\d?|\++)", re.IGNORECASE)
_MAX_GRADE = 4


def find_variable_code(values: np.ndarray) -> float | None:
    """As `find_missing_code`, but also among the few values of a grade or a flag: 0, 1 and 999."""
    if (code := find_missing_code(values)) is not None:
        return code
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    is_grade = np.isin(distinct, range(_MAX_GRADE + 1))
    if is_grade.sum() < 2 or not all(is_missing_code(f"{value:.12g}") for value in distinct[~is_grade]):
        return None
    for value, count in zip(distinct[~is_grade], counts[~is_grade], strict=True):
        # -1 is a loss beside the gain 1, and one patient may have 9 lesions.
        if value != -1 and (value != 9 or count > 1 or is_grade.sum() == 2):
            return float(value)
    return None


def has_subgrades(values: np.ndarray, words: Sequence[str]) -> bool:
    """Whether `words` such as `1a` or `2+` are levels of the scale whose other levels are `values`."""
    return any(map(_SUBGRADE.fullmatch, words)) and bool(np.isin(values[~np.isnan(values)], range(10)).all())


def describe_mixed_units(words: Sequence[str], number_count: int) -> str | None:
    """Name the cause if a column is mostly quantities, which `to_numbers` left as `words` for their units."""
    numbers = {word: parse_number(word) for word in dict.fromkeys(words)}
    examples = {number.unit: word for word, number in numbers.items() if number is not None}
    quantity_count = sum(numbers[word] is not None for word in words)
    if not examples or 2 * (quantity_count + number_count) <= len(words) + number_count:
        return None
    first, *other_examples = examples.values()
    return f"has {first!r} beside {repr(other_examples[0]) if other_examples else 'numbers with no unit'}"


def fill_booleans(values: np.ndarray, cells: Sequence[str], words: Sequence[str]) -> np.ndarray | None:
    """Return `values` with `TRUE` or `yes` as 1 and their opposites as 0; None if the column has more."""
    labels = {word: BOOLEAN_LABELS.get(normalise_label(word)) for word in set(words)}
    if None in labels.values() or not np.isin(values[~np.isnan(values)], (0, 1)).all():
        return None
    return np.array([labels.get(cell, value) for cell, value in zip(cells, values, strict=True)], dtype=float)


def fill_detection_limits(values: np.ndarray, cells: Sequence[str], words: Sequence[str]) -> list[str]:
    """Give `<0.1` and `>500` their limit in `values`, in place, and return the other `words`.

    This gives the right rank only if no measured value lies beyond the limit, so other cells stay words.
    """
    measured = values[~np.isnan(values)]
    substitutes = {}
    for word in set(words):
        match = _DETECTION_LIMIT.fullmatch(word)
        limit = parse_number(match[2]) if match else None
        if match is None or limit is None or limit.is_ambiguous or not len(measured):
            continue
        if match[1] in "<≤" and limit.value <= measured.min():
            substitutes[word] = min(limit.value, np.nextafter(measured.min(), -np.inf))
        elif match[1] in ">≥" and limit.value >= measured.max():
            substitutes[word] = max(limit.value, np.nextafter(measured.max(), np.inf))
    values[:] = [substitutes.get(cell, value) for cell, value in zip(cells, values, strict=True)]
    return [word for word in words if word not in substitutes]
