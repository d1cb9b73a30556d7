"""Finding a table among the lines of a file or a sheet: without its title, totals and notes."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from radloom.core.errors import RadloomError
from radloom.io.tables.headers import count_comment_rows, count_filled_cells, split_header
from radloom.io.tables.text_columns import TextColumn, collect_columns
from radloom.io.tables.totals import drop_subtotals, find_summary_label, is_summary_row

type Line = tuple[int, list[str]]
"""The number and the cells of a line."""

_WINDOW_LINES = 100
"""How many lines at each end of a file are searched for titles and notes."""


def read_columns(lines: Iterable[Line], path: Path, joined_to: pd.DataFrame | None) -> list[TextColumn]:
    """The columns of the table in `lines`. Only the lines at each end are held in memory as cells."""
    footer: list[Line] = []
    body = (line for line in _split_footer(lines, footer) if any(line[1]))
    head = _drop_title(list(islice(body, _WINDOW_LINES)))
    del head[: count_comment_rows([row for _, row in head])]
    if not head:
        raise RadloomError(f"{path} is empty. It needs a header, then one row a case.")
    header, header_count = split_header([row for _, row in head])
    header_rows = [row for _, row in head[:header_count]]
    # Files that were concatenated repeat their header.
    data_lines = (line for line in chain(head[header_count:], body) if line[1] not in header_rows)
    columns = collect_columns(header, _align_rows(data_lines, header, head[0][0], path))
    is_set_apart = False
    for line in footer:
        if not any(line[1]):
            is_set_apart = True
        elif is_summary_row(line[1], columns, joined_to, is_set_apart=is_set_apart):
            break
        else:
            for column, cell in zip(
                columns, next(_align_rows([line], header, head[0][0], path)), strict=True
            ):
                column.extend([cell])
    drop_subtotals(columns, joined_to)
    return columns


def _split_footer(lines: Iterable[Line], footer: list[Line]) -> Iterator[Line]:
    """Yield all but the closing notes, and the closing rows that may be totals, which go into `footer`."""
    window: deque[Line] = deque()
    for line in lines:
        if any(line[1]) or (window and any(window[-1][1])):
            window.append(line)
        if len(window) > _WINDOW_LINES:
            yield window.popleft()
    tail = _drop_notes(list(window))
    end = len(tail)
    for index in reversed(range(3, len(tail))):
        if find_summary_label(tail[index][1]) is not None:
            end = index if any(tail[index - 1][1]) else index - 1
        elif count_filled_cells(tail[index][1]) > 1:
            break
    data_tail = _drop_notes(tail[:end]) if end < len(tail) else tail
    footer += tail[end:]
    yield from data_tail


def _drop_notes(lines: list[Line]) -> list[Line]:
    """Drop closing lines that fill only one cell, and stand apart or read as prose."""
    full_indices = [index for index, (_, row) in enumerate(lines) if count_filled_cells(row) > 1]
    for index in range(full_indices[-1] + 1 if full_indices else len(lines), len(lines)):
        text = "".join(lines[index][1])
        if not text or text.startswith(("#", "*", "```")) or len(text.split()) > 3:
            return lines[:index]
    return lines


def _measure_extent(row: list[str]) -> int:
    """The length of a row, up to its last filled cell."""
    return next(index + 1 for index in reversed(range(len(row))) if row[index])


def _drop_title(lines: list[Line]) -> list[Line]:
    """Drop leading lines that reach at most half as far as the rows below them."""
    extents = [_measure_extent(row) for _, row in lines]
    typical = sorted(extents)[len(extents) // 2] if len(extents) > 2 else min(extents, default=0)
    return lines[next((index for index, extent in enumerate(extents) if 2 * extent > typical), 0) :]


def _align_rows(
    lines: Iterable[Line], header: list[str], header_line: int, path: Path
) -> Iterator[list[str]]:
    named_count = _measure_extent(header)
    width = len(header)
    for number, row in lines:
        if len(row) == width:
            yield row
        elif len(row) >= named_count and _measure_extent(row) <= width:
            yield row[:width] + [""] * (width - len(row))
        else:
            raise RadloomError(
                f"{path}, line {number}: {len(row)} cells, but the header (line {header_line}) has {width}. "
                "Give every row a cell for each column, and put quotes round any cell that holds a comma."
            )
