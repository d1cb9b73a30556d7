"""Excel files, to and from rows of text."""

import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from math import isfinite
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from radloom.core.errors import RadloomError
from radloom.io.errors import translate_read_errors
from radloom.io.tables.number_parsing import NUMBER
from radloom.io.tables.text_columns import STORED_NUMBER

MAX_TABLE_CELLS = 100_000_000
MAX_UNPACKED_BYTES = 2_000_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_EXCEL_COLUMNS = 16_384
_MERGE_OR_FORMULA = re.compile(rb"[<:](?:mergeCell|f)[\s/>]")
_RECALCULATION = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
"""Parts of a number format that are printed as they are: a quoted `%` does not scale the value."""


@dataclass(frozen=True)
class Worksheet:
    rows: list[list[str]]
    """All of one length, but for the empty ones."""
    uncomputed_cell: str | None
    """The address of a formula whose result is not stored."""


def check_cell_count(count: int, path: Path) -> None:
    if count > MAX_TABLE_CELLS:
        raise RadloomError(f"{path} has over {MAX_TABLE_CELLS:,} cells. Is it the right file?")


def check_unpacked_size(size: int, path: Path) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise RadloomError(f"{path} unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Is it the right file?")


def read_workbook(path: Path) -> dict[str, Worksheet]:
    """Each visible sheet that has any rows."""
    from openpyxl import load_workbook

    with translate_read_errors(path), path.open("rb") as file:
        archive = ZipFile(file)
        check_unpacked_size(sum(member.file_size for member in archive.infolist()), path)
        book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        parts = (name for name in archive.namelist() if name.endswith("workbook.xml"))
        awaits_calculation = any(_RECALCULATION.search(archive.read(name)) for name in parts)
        sheets = {
            sheet.title: _read_sheet(sheet, path, awaits_calculation)
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
        }
    return {title: sheet for title, sheet in sheets.items() if any(map(any, sheet.rows))}


def _read_sheet(sheet: Any, path: Path, awaits_calculation: bool) -> Worksheet:
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # Other programs write them wrongly.
    rows: list[list[str]] = []
    width = 0
    filled_row_count = 0
    for cells in sheet.iter_rows():
        row = [_format_sheet_cell(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        rows.append(row)
        width = max(width, len(row))
        filled_row_count += bool(row)
        check_cell_count(filled_row_count * width, path)
    while rows and not rows[-1]:
        rows.pop()
    for row in filter(None, rows):
        row += [""] * (width - len(row))
    merged_ranges, uncomputed_cell = _scan_sheet(sheet, awaits_calculation)
    for first_column, first_row, last_column, last_row in map(range_boundaries, merged_ranges):
        if first_row <= len(rows) and first_column <= len(rows[first_row - 1]):
            value = rows[first_row - 1][first_column - 1]
            # Text that spans columns is a title, the name of a group or a remark, and stays in the first.
            is_measurement = NUMBER.fullmatch(value.removeprefix(STORED_NUMBER)) and first_column > 1
            stop = min(last_column, width) if is_measurement else first_column
            for row in filter(None, rows[first_row - 1 : last_row]):
                row[first_column - 1 : stop] = [value] * (stop - first_column + 1)
    return Worksheet(rows, uncomputed_cell)


def _scan_sheet(sheet: Any, awaits_calculation: bool) -> tuple[list[str], str | None]:
    """The merged ranges, and a formula with no result: openpyxl's streaming reader reports neither."""
    with sheet._get_source() as source:
        content = source.read()
    merged_ranges = []
    results: dict[str, str | None] = {}
    if _MERGE_OR_FORMULA.search(content):
        for _, element in iterparse(io.BytesIO(content)):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                merged_ranges.append(element.attrib["ref"])
            elif tag == "c" and element.find("{*}f") is not None:
                result = element.findtext("{*}v")
                is_text = element.get("t") in ("str", "inlineStr")
                results[element.get("r", "?")] = result if result or is_text else None
            elif tag == "row":
                element.clear()
    # XlsxWriter, which pandas uses, stores 0 for every formula and asks Excel to calculate on opening.
    if awaits_calculation and set(results.values()) == {"0"}:
        return merged_ranges, next(iter(results))
    return merged_ranges, next((cell for cell, result in results.items() if result is None), None)


def _format_sheet_cell(cell: Any) -> str:
    """A cell with all its digits. The id 7, shown as 007, keeps its zeros, and 0.1 shown as 10% is `10%`."""
    value = cell.value
    if type(value) in (int, float) and (number_format := cell.number_format or "General") != "General":
        if type(value) is int and re.fullmatch("00+", number_format):
            return str(value).zfill(len(number_format))
        if "%" in _LITERAL.sub("", number_format):
            return f"{STORED_NUMBER}{Decimal(repr(value)).scaleb(2):f}%"
    return format_cell(value)


def format_cell(value: object) -> str:
    """A typed value as the text of a cell."""
    if isinstance(value, timedelta):
        return f"{format_cell(value / timedelta(days=1))} days"
    if isinstance(value, float | Decimal):
        text = str(value).removesuffix(".0") if value == value else ""
        return STORED_NUMBER + text if "." in text else text
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return "" if value is None else str(value).replace("\0", "").strip()


def write_workbook(rows: Iterable[Sequence[object]], path: Path) -> None:
    """Text goes in cells of the type text, so that Excel neither runs it nor makes a number of it."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def to_cell(value: Any) -> Any:
        if isinstance(value, float) and not isfinite(value):
            value = None if value != value else str(value)
        if not isinstance(value, str | float):
            return value
        cell = Cell(sheet, row=1, column=1, value=ILLEGAL_CHARACTERS_RE.sub(" ", str(value)))
        # A number is passed as its digits, since openpyxl would drop the last of them.
        cell.data_type, cell.number_format = ("s", "@") if isinstance(value, str) else ("n", "General")
        return cell

    for row in rows:
        if len(row) > _EXCEL_COLUMNS:
            raise RadloomError(f"Excel takes {_EXCEL_COLUMNS:,} columns, not {len(row):,}. Write a CSV file.")
        sheet.append([to_cell(value) for value in row])
    book.save(path)
