"""Headers of more than one row: names of groups above the columns' names, and units below them."""

import re
from collections import Counter
from itertools import zip_longest

from radloom.io.tables.number_parsing import is_missing_cell, parse_number
from radloom.io.tables.text_columns import STORED_NUMBER
from radloom.io.tables.units import is_unit_label

_MAX_HEADER_ROWS = 4
_SAMPLE_ROWS = 20
_NO_ID = ("", "-", "unit", "units")


def count_filled_cells(row: list[str]) -> int:
    return len(row) - row.count("")


def count_comment_rows(rows: list[list[str]]) -> int:
    """How many rows that start with `#` precede the header, as in cBioPortal's files.

    A single one is the header itself, and so is the last one if no row of names follows.
    """
    count = next((index for index, row in enumerate(rows) if not row[0].startswith("#")), 0)
    if count < 2 or count + 1 >= len(rows):
        return 0
    row = rows[count]
    body = rows[count + 1 : count + 1 + _SAMPLE_ROWS]
    is_header = all(row) and not any(map(_is_number, row)) and not _has_case_id(row, body)
    return count if is_header and not _has_recurring_value(row, body) else 0


def split_header(rows: list[list[str]]) -> tuple[list[str], int]:
    """The name of each column, and how many of `rows` the header takes."""
    header = rows[0]
    row_count = 1
    while row_count < min(len(rows) - 1, _MAX_HEADER_ROWS):
        row = rows[row_count]
        body = rows[row_count + 1 : row_count + 1 + _SAMPLE_ROWS]
        if any(_is_number(cell) and cell != "1" for cell in row) or _has_case_id(row, body):
            break
        if _is_name_row(row, header, body):
            header = _combine_names(header, row)
        elif any(map(_is_number, header[1:])) and _is_id_name(row[0]):
            break  # pandas numbers the columns of a transposed table, whose ids come next.
        elif not _is_unit_row(row, body):
            break
        row_count += 1
    return header, row_count


def _is_number(cell: str) -> bool:
    return parse_number(cell.removeprefix(STORED_NUMBER)) is not None


def _is_id_name(cell: str) -> bool:
    return bool(re.fullmatch(r"(?i)(\D*[\W_])?(id|identifier|barcode)", cell))


def _has_case_id(row: list[str], body: list[list[str]]) -> bool:
    """Whether `row` starts with an id that differs from the next row's only in its digits."""
    pattern, digit_run_count = re.subn(r"\d+", "0", row[0])
    return digit_run_count > 0 and pattern == re.sub(r"\d+", "0", body[0][0])


def _get_column(rows: list[list[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and not is_missing_cell(row[index])]


def _has_recurring_value(row: list[str], body: list[list[str]]) -> bool:
    """Whether a text of `row` recurs in its column, as a case's class does and a name does not."""
    cases = [other for other in body if any(map(_is_number, other))] or body
    return any(cell != "1" and cell in _get_column(cases, index) for index, cell in enumerate(row))


def _find_labels_above_numbers(row: list[str], body: list[list[str]]) -> list[str]:
    """The text that `row` has in numeric columns."""
    labels = []
    body = [other for other in body if any(map(_is_number, other))]
    for index, cell in enumerate(row):
        if is_missing_cell(cell) or cell == "1":
            continue
        column = _get_column(body, index)
        if 2 * sum(map(_is_number, column)) > len(column):
            labels.append(cell)
    return labels


def _is_unit_row(row: list[str], body: list[list[str]]) -> bool:
    """Units or descriptions. A first patient whose age is `unknown` has neither, and has an id."""
    if _has_recurring_value(row, body):
        return False
    labels = _find_labels_above_numbers(row, body)
    id_index = min(index for other in body for index, cell in enumerate(other) if cell)
    id_cell = "".join(row[id_index : id_index + 1])
    lacks_id = id_cell.casefold() in _NO_ID and all(any(other[id_index : id_index + 1]) for other in body)
    if not labels:
        return lacks_id and all(is_missing_cell(cell) or cell == "1" or is_unit_label(cell) for cell in row)
    # `Patient ID, Age at diagnosis, Volume`, but not the row of ids in a transposed table.
    is_description = (
        len(set(labels)) == len(labels) > 1
        and any(" " in label and not re.search(r"\d", label) for label in labels)
        and _is_id_name(id_cell)
    )
    return lacks_id or is_description or 2 * sum(map(is_unit_label, labels)) > len(labels)


def _is_name_row(row: list[str], header: list[str], body: list[list[str]]) -> bool:
    """Whether `row` names the columns that `header` leaves blank or only puts in groups."""
    if "1" in row or _has_recurring_value(row, body):
        return False
    pairs = list(zip_longest(header, row, fillvalue=""))
    first_named = next(index for index, name in enumerate(header) if name)
    unnamed = [index for index, (above, below) in enumerate(pairs) if below and not above]
    if 2 * count_filled_cells(header) <= count_filled_cells(row) >= max(map(count_filled_cells, body)):
        return True
    # pandas writes the name of the index on a row of its own, under a header of several levels.
    if unnamed and len(unnamed) == count_filled_cells(row):
        return all(above for above, _ in pairs[unnamed[-1] + 1 :]) and not is_unit_label(row[unnamed[0]])
    names = [name for name in header if name]
    has_groups = len(set(names)) < len(names) or any(index > first_named for index in unnamed)
    return has_groups and bool(_find_labels_above_numbers(row, body))


def _combine_names(header: list[str], row: list[str]) -> list[str]:
    """The lower name of each column. A name that repeats gets its group's in front: `PET_mean`."""
    pairs = list(zip_longest(header, row, fillvalue=""))
    names = [below or above for above, below in pairs]
    upper_counts = Counter(header)
    for index, (above, below) in enumerate(pairs):
        is_group = upper_counts[above] > 1 or header[index + 1 : index + 2] == [""]
        if above and not is_group and is_unit_label(below):
            names[index] = above
    groups: list[str] = []
    for above, _ in pairs:
        groups.append(above or "".join(groups[-1:]))
    counts = Counter(names)
    return [
        f"{group}_{name}" if name and counts[name] > 1 and group not in ("", name) else name
        for group, name in zip(groups, names, strict=True)
    ]
