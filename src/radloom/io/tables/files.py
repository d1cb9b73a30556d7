"""Tables in CSV, TSV, Excel and Parquet files, read as text so that nothing is lost."""

import csv
import gzip
import io
import re
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from radloom.core.diagnostics import emit_warning
from radloom.core.errors import RadloomError, format_list, suggest_name
from radloom.io.atomic import replace_atomically
from radloom.io.tables import workbooks
from radloom.io.tables.delimited import is_gzip, open_delimited
from radloom.io.tables.headers import count_filled_cells
from radloom.io.tables.number_format import resolve_number_format
from radloom.io.tables.number_parsing import MISSING as MISSING
from radloom.io.tables.number_parsing import NUMBER
from radloom.io.tables.number_parsing import to_numbers as to_numbers
from radloom.io.tables.parquet import build_column, build_float_column, read_parquet
from radloom.io.tables.table_detection import read_columns
from radloom.io.tables.text_columns import TextColumn, release_column

IN_MEMORY = Path("DataFrame")
"""What messages and study files call a table that came as a data frame."""
_SHEET = re.compile(r"(.*\.xls[xm])#(.+)", re.IGNORECASE)
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def read_table(
    path: str | Path, *, joined_to: pd.DataFrame | None = None, float_columns: Collection[str] = ()
) -> pd.DataFrame:
    """Read a table. Every cell is a string without padding; an empty one is `""`.

    Empty rows and columns, a title above the header, units under it, and totals and notes below the table are
    skipped. A column with values but no header is named `Unnamed: N`, by its position from 0. The index
    counts rows from 0. `book.xlsx#Sheet` names one sheet of a workbook.

    A last row labelled like a total is kept if `joined_to` has that label as an id. Those of `float_columns`
    that hold only plain numbers and missing values are returned as floats, which saves memory.
    """
    path = Path(path)
    title = None
    float_columns = frozenset(float_columns)
    if match := _SHEET.fullmatch(str(path)):
        path = Path(match[1])
        title = match[2]
    suffix = path.suffix.lower()
    if suffix in {".xls", ".xlsb", ".ods", ".numbers"}:
        raise RadloomError(f"{path} is a kind of workbook that Radloom does not read. Save it as .xlsx.")
    if suffix in (*workbooks.WORKBOOK_SUFFIXES, ".parquet") and not path.is_file():
        raise RadloomError(f"Cannot read {path}: there is no such file. Check the path.")
    if suffix in workbooks.WORKBOOK_SUFFIXES:
        return _read_workbook(path, title, joined_to)
    if suffix == ".parquet":
        return _build_table(read_parquet(path, float_columns), path, float_columns=float_columns)
    with open_delimited(path) as (lines, delimiter):
        columns = read_columns(lines, path, joined_to)
    for column in columns:
        column.name = _unquote_formula(column.name)
        if "\0'" in column.get_text():
            column.set_text("\0".join(map(_unquote_formula, column.get_text().split("\0"))))
    return _build_table(columns, path, delimiter=delimiter, float_columns=float_columns)


def read_frame(
    frame: pd.DataFrame, path: Path = IN_MEMORY, *, float_columns: Collection[str] = ()
) -> pd.DataFrame:
    """The columns of a data frame, as `read_table` gives those of a file. The index is ignored."""
    float_columns = frozenset(float_columns)
    columns = []
    for label, values in frame.items():
        name = str(label).strip()
        if values.dtype.kind == "f":
            columns.append(build_float_column(name, values.to_numpy(float, na_value=np.nan), float_columns))
        else:
            columns.append(build_column(name, values.to_numpy(object, na_value=None)))
    return _build_table(columns, path, float_columns=float_columns)


def _read_workbook(path: Path, title: str | None, joined_to: pd.DataFrame | None) -> pd.DataFrame:
    """The first sheet that holds a table, joined to those that add columns for the same cases."""
    sheets = workbooks.read_workbook(path) or {"": workbooks.Worksheet([], None)}
    if title is not None:
        if title not in sheets:
            raise RadloomError(f"{path} has no sheet {title!r}. {suggest_name(title, sheets)}")
        sheets = {title: sheets[title]}

    def read_sheet(name: str, other_table: pd.DataFrame | None) -> pd.DataFrame:
        return _build_table(read_columns(enumerate(sheets[name].rows, 1), path, other_table), path)

    def check_formulas(name: str) -> None:
        if cell := sheets[name].uncomputed_cell:
            raise RadloomError(
                f"{path}: the formula in cell {cell} of the sheet {name!r} has no stored result, since the "
                "program that wrote the file does not calculate. Open it in Excel or LibreOffice, "
                "recalculate and save it."
            )

    first_title, *other_titles = sorted(
        sheets, key=lambda name: all(count_filled_cells(row) < 2 for row in sheets[name].rows)
    )
    check_formulas(first_title)
    table = read_sheet(first_title, joined_to)
    unread_titles = []
    for other_title in other_titles:
        try:
            extra_table = read_sheet(other_title, table)
            extra_table.columns = [find_column(table, name) or name for name in extra_table.columns]
        except RadloomError:
            extra_table = pd.DataFrame()
        if not (shared := list(table.columns.intersection(extra_table.columns))):
            unread_titles.append(other_title)
            continue
        check_formulas(other_title)
        added = extra_table.loc[
            ~pd.MultiIndex.from_frame(extra_table[shared]).isin(pd.MultiIndex.from_frame(table[shared])),
            shared,
        ]
        if extra_table.duplicated(shared).any() or (len(added) and len(shared) > 1):
            raise RadloomError(
                f"{path} has tables in the sheets {first_title!r} and {other_title!r}, which cannot be "
                f"joined. Name one after the path, as in '{path.name}#{first_title}', or put all rows in one "
                "sheet."
            )
        table = pd.concat([table, added]).merge(extra_table, "left", shared).fillna("").astype(object)
    if unread_titles:
        message = f"Of {path}, the sheet {first_title!r} was read, but not {format_list(unread_titles)}."
        emit_warning("sheets_not_read", f"{message} Name another as '{path.name}#{unread_titles[0]}'.")
    return table


def _build_table(
    columns: list[TextColumn],
    path: Path,
    *,
    delimiter: str | None = None,
    float_columns: Collection[str] = (),
) -> pd.DataFrame:
    """Empty `columns` into a data frame."""
    for index, column in enumerate(columns):
        if not column.name and not column.is_empty():
            column.name = f"Unnamed: {index}"
    columns = [column for column in columns if column.name]
    header = [column.name for column in columns]
    if repeated := [name for name, count in Counter(header).items() if count > 1]:
        raise RadloomError(
            f"{path} has several columns named {format_list(repeated)}. Give each its own name."
        )
    resolve_number_format(columns, path, delimiter)
    arrays = [release_column(column, float_columns) for column in columns]
    if all(array.dtype == object for array in arrays):
        # One block, since pandas is slow on thousands of separate columns.
        return pd.DataFrame(
            np.array(arrays, dtype=object).T if arrays else None, columns=header, dtype=object
        )
    series = [pd.Series(array, dtype=array.dtype, copy=False) for array in arrays]
    return pd.DataFrame(dict(zip(header, series, strict=True)), copy=False)


@lru_cache(maxsize=65_536)  # A table of genes is searched for some twenty names.
def _fold_name(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).casefold()


def find_column(table: pd.DataFrame, *names: str) -> str | None:
    """The column called by the first of `names` that has one, ignoring case, spaces and joining marks."""
    for name in names:
        if name in table.columns:
            return name
        key = _fold_name(name)
        matches = [column for column in table.columns.tolist() if _fold_name(column) == key]
        if len(matches) > 1:
            raise RadloomError(
                f"The columns {format_list(matches)} could each be {name!r}. Rename all but one."
            )
        if matches:
            return matches[0]
    return None


def write_table(table: pd.DataFrame, path: str | Path | None) -> None:
    """Write a table without its index: to standard output if `path` is None, else atomically.

    The suffixes `.tsv`, `.gz`, `.xlsx` and `.parquet` are honoured. Floats keep every digit, and NaN is an
    empty cell.
    """
    if path is not None and (suffix := Path(path).suffix.lower()) in (".xlsx", ".parquet"):
        with replace_atomically(Path(path)) as temporary_path:
            if suffix == ".parquet":
                table.to_parquet(temporary_path, index=False)
            else:
                cells = table.to_numpy(dtype=object, na_value=None).tolist()
                workbooks.write_workbook([list(table.columns), *cells], temporary_path)
        return
    is_tsv = path is not None and ".tsv" in Path(str(path).lower()).suffixes
    if path is None:
        _write_rows(table, sys.stdout, is_tsv)
        return
    with replace_atomically(Path(path)) as temporary_path, temporary_path.open("wb") as file:
        stream = gzip.GzipFile("", "wb", 6, file, mtime=0) if is_gzip(temporary_path) else file
        with io.TextIOWrapper(stream, encoding="utf-8", newline="") as text:
            _write_rows(table, text, is_tsv)


def _write_rows(table: pd.DataFrame, text: TextIO, is_tsv: bool) -> None:
    """Write in chunks of rows, since a number takes many times its memory as text."""
    writer = csv.writer(text, delimiter="\t" if is_tsv else ",", lineterminator="\n")
    writer.writerow(_format_row(list(table.columns)))
    for start in range(0, len(table), 200):
        writer.writerows(map(_format_row, table.iloc[start : start + 200].to_numpy(dtype=object).tolist()))


def _format_row(row: Sequence[object]) -> list[str]:
    cells = []
    for cell in row:
        if isinstance(cell, str):
            cells.append(_quote_formula(cell))
        else:
            cells.append("" if pd.isna(cell) else str(cell))
    return cells


def _quote_formula(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the text as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell


def _unquote_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
