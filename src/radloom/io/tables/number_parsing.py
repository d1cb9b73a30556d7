"""Parsing cells as numbers. `number_format` has already rewritten the ambiguous ones."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from radloom.core.errors import RadloomError
from radloom.io.tables.units import UNIT_SUFFIX, normalise_unit

MISSING = frozenset(
    {
        "",
        "-",
        "--",
        "–",
        "—",
        ".",
        "?",
        "na",
        "n/a",
        "nan",
        "none",
        "null",
        "#n/a",
        "#div/0!",
        "#num!",
        "#value!",
    }
)
"""What people and programs write, in any case, where a number or an outcome is not known."""

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?inf(inity)?", re.IGNORECASE | re.ASCII)
FORMAT_REMEDY = (
    "Save the table with decimal points and no thousands separators, or as .xlsx with numeric cells."
)

_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?", re.ASCII)
_AMBIGUOUS_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}", re.ASCII)
_DOUBTFUL_COMMA = re.compile(r"\x00[+-]?[1-9]\d{0,2},\d{3}\x00|,\x00")
_GROUPED = {
    decimal: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{decimal}]\d+)?", re.ASCII)
    for group, decimal in (",.", ".,")
}
_SPACED = re.compile(r"[+-]?\d{1,3}([ '’]\d{3})+([.,]\d+)?")
_NEGATIVE = re.compile(r"\((\d[\d.,]*[.,]\d+(?:[eE][+-]?\d+)?)\)|(\d[\d.,]*(?:[eE][+-]?\d+)?)-")
_QUANTITY = re.compile(rf"(.*?\d)({UNIT_SUFFIX})")
_MAX_NUMBER_LENGTH = 400


class ParsedNumber(NamedTuple):
    value: float
    decimal_mark: str = ""
    """`.` or `,` if the spelling implies one."""
    unit: str = ""
    is_ambiguous: bool = False
    """As `1,273` is. Its `value` takes the comma for a decimal mark."""


def is_missing_cell(cell: str) -> bool:
    return cell.casefold() in MISSING or cell == "<NA>"


def parse_number(cell: str) -> ParsedNumber | None:
    """The number that `cell` spells, with any unit, or None if it is text."""
    if NUMBER.fullmatch(cell):
        return ParsedNumber(float(cell), "." if "." in cell and "e" not in cell.lower() else "")
    if len(cell) > _MAX_NUMBER_LENGTH:
        return None
    text = normalize("NFKC", cell).replace("−", "-")
    unit = ""
    if not _DECIMAL_COMMA.fullmatch(text) and (quantity := _QUANTITY.fullmatch(text)):
        text = quantity[1]
        unit = normalise_unit(quantity[2])
    if negative := _NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if _SPACED.fullmatch(text):
        text = re.sub("[ '’]", "", text)
    if NUMBER.fullmatch(text):
        return ParsedNumber(float(text), "." if "." in text else "", unit)
    if _DECIMAL_COMMA.fullmatch(text):
        return ParsedNumber(float(text.replace(",", ".")), ",", unit, bool(_AMBIGUOUS_COMMA.fullmatch(text)))
    if _GROUPED["."].fullmatch(text):
        return ParsedNumber(float(text.replace(",", "")), ".", unit)
    if _GROUPED[","].fullmatch(text):
        return ParsedNumber(float(text.replace(".", "").replace(",", ".")), ",", unit)
    return None


def parse_plain_numbers(cells: Sequence[object] | np.ndarray) -> np.ndarray | None:
    """The fast path: floats, if every cell is missing or is a number as Python writes one."""
    if isinstance(cells, np.ndarray) and cells.dtype == np.float64:
        return cells
    try:
        # Python would read a lesion's label, `12_3`, as 123.
        if "_" in "".join(map(str, cells)):
            return None
        try:
            return np.array(cells, dtype=float)
        except ValueError:
            return np.array([np.nan if is_missing_cell(str(cell)) else float(str(cell)) for cell in cells])
    except ValueError, TypeError, OverflowError:
        return None


def _parse_decimal_commas(cells: list[str]) -> np.ndarray | None:
    """The fast path for a column that is plain but for its decimal commas."""
    text = "\0".join(["", *cells, ""])
    if "," not in text or "." in text or _DOUBTFUL_COMMA.search(text):
        return None
    return parse_plain_numbers(text.replace(",", ".").split("\0")[1:-1])


def to_numbers(table: pd.DataFrame, source: object) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Turn every column into floats; `source` names the table in messages.

    Also gives, for each column that has any, the cells that are neither numbers nor marks for a missing
    value. They become NaN, and the caller handles them. A unit that a column's cells share is dropped, so
    `10%` is 10.
    """
    if all(dtype == np.float64 for dtype in table.dtypes):
        return table.copy(deep=False), {}
    values = np.full(table.shape, np.nan, order="F")
    texts: dict[str, list[str]] = {}
    examples: dict[str, str] = {}
    plain_indices = []
    for index, cells in enumerate(_iterate_columns(table)):
        if (parsed := parse_plain_numbers(cells)) is not None:
            values[:, index] = parsed
            plain_indices.append(index)
            continue
        strings = list(map(str, cells))
        if (parsed := _parse_decimal_commas(strings)) is not None:
            values[:, index] = parsed
            examples.setdefault(",", next(cell for cell in strings if "," in cell))
            continue
        name = table.columns[index]
        values[:, index], words = _parse_column(strings, f"{source}: {name!r}", examples)
        if words:
            texts[name] = words
    if "," in examples:
        for cells in _iterate_columns(table.iloc[:, plain_indices].select_dtypes(exclude="number")):
            if point := next(
                (cell for cell in map(str, cells) if "." in cell[1:] and "e" not in cell.lower()), ""
            ):
                examples.setdefault(".", point)
                break
        if "." in examples:
            raise RadloomError(
                f"{source} writes numbers both as {examples[',']!r} and as {examples['.']!r}. {FORMAT_REMEDY}"
            )
    return pd.DataFrame(values, index=table.index, columns=table.columns, copy=False), texts


def _iterate_columns(table: pd.DataFrame) -> Iterator[np.ndarray]:
    """Columns that are stored compactly become Python objects one at a time."""
    if all(dtype == np.dtype(object) for dtype in table.dtypes):
        yield from table.to_numpy(dtype=object).T
    else:
        yield from (np.asarray(column) for _, column in table.items())


def _parse_column(cells: list[str], label: str, examples: dict[str, str]) -> tuple[list[float], list[str]]:
    """The values, and the cells that are text. `examples` gains a cell for each decimal mark that is used."""
    parsed = {cell: parse_number(cell) for cell in dict.fromkeys(cells) if not is_missing_cell(cell)}
    numbers = {cell: number for cell, number in parsed.items() if number is not None}
    if not _has_single_unit(list(numbers.values())):
        numbers = {cell: number for cell, number in numbers.items() if not number.unit}
    words = [cell for cell in cells if cell in parsed and cell not in numbers]
    # A stray `1,2` in a column of notes says nothing about the table's numbers.
    if 2 * len(words) <= sum(cell in parsed for cell in cells):
        for cell, number in numbers.items():
            if number.is_ambiguous:
                raise RadloomError(
                    f"{label} has {cell!r}, whose comma may mark decimals or thousands. {FORMAT_REMEDY}"
                )
            examples.setdefault(number.decimal_mark, cell)
    return [numbers[cell].value if cell in numbers else np.nan for cell in cells], words


def _has_single_unit(numbers: list[ParsedNumber]) -> bool:
    """A bare number beside `3 weeks` has an unknown unit. Beside `10%`, only a fraction is in doubt."""
    units = {number.unit for number in numbers if number.unit}
    if len(units) != 1:
        return not units
    bare_values = [number.value for number in numbers if not number.unit and number.value != 0]
    if units == {"%"}:
        return all(abs(value) > 1 for value in bare_values)
    return not bare_values
