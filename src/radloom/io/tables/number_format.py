"""Deciding a table's number format from all its columns, while it is read.

Only a cell such as `1.273` or `1,273` depends on the format. It is rewritten so that it has one reading, and
every other cell keeps its text. Any part of the table, however reshaped, then converts to the same numbers.
"""

import re
from collections.abc import Sequence
from itertools import filterfalse, islice
from pathlib import Path

from radloom.core.errors import RadloomError
from radloom.io.tables.number_parsing import FORMAT_REMEDY, is_missing_cell, parse_number
from radloom.io.tables.text_columns import STORED_NUMBER, TextColumn
from radloom.io.tables.units import UNIT_SUFFIX

_SAMPLE_SIZE = 25
_START = r"(?<=\x00)[<>≤≥]?=? ?[-+−(]?"
_END = rf"(?=[)-]?(?:{UNIT_SUFFIX})?\x00)"
_AMBIGUOUS = {mark: re.compile(rf"({_START}[1-9]\d{{0,2}})[{mark}](\d{{3}}){_END}") for mark in ".,"}
_PROOF = {
    decimal: re.compile(
        rf"{_START}(?![1-9]\d{{0,2}}[{decimal}]\d{{3}}{_END})"
        rf"(?:(?:\d+(?:[ '’\xa0\u202f]\d{{3}})*)?[{decimal}]\d+{exponent}"
        rf"|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+(?:[{decimal}]\d+|[{group}]\d{{3}})){_END}"
    )
    # A spreadsheet with decimal commas leaves an imported `2.5e-1` as it was.
    for decimal, group, exponent in ((".", ",", ""), (",", ".", r"(?:[eE][+-]?\d+)?"))
}
_TWO_GROUPS = {",": re.compile(r"\.\d\d\d\."), ".": re.compile(r",\d\d\d,")}
_THREE_DIGITS = re.compile(r"\x00-?([1-9]\d\d)(?=\x00)")
_ID_HEADER = re.compile(
    r"(?i)(.*[\W_])?(id|uid|mrn|(patient|subject|case|participant|sample|lesion)[\W_]?(id|no|nr|number|name)?)"
)


def resolve_number_format(columns: Sequence[TextColumn], path: Path, delimiter: str | None) -> None:
    """Rewrite the ambiguous cells of `columns` in place, or refuse. `delimiter` is that of a text file."""
    proofs = {mark: _find_table_proof(columns, mark) for mark in ".,"}
    marks = [mark for mark, proof in proofs.items() if proof]
    for column in columns:
        text = column.get_text()
        if marks == ["."] and "," not in text:
            continue
        if STORED_NUMBER in text and (resolved := _match_stored_numbers(text)) != text:
            column.set_text(text := resolved)
        if not any(mark in text and _AMBIGUOUS[mark].search(text) for mark in ".,") or not _is_numeric(text):
            continue
        column_marks = [mark for mark in marks if _PROOF[mark].search(text)]
        if not column_marks and _ID_HEADER.fullmatch(column.name):
            continue
        if len(column_marks) == 1:
            column.set_text(_rewrite_ambiguous_cells(text, column_marks[0]))
        # In a comma-separated file, a quoted `1,2` may as well be a list.
        elif len(marks) == 1 and (marks == ["."] or delimiter != "," or not _is_point_plausible(text)):
            column.set_text(_rewrite_ambiguous_cells(text, marks[0]))
        elif not column_marks and (cell := _AMBIGUOUS["."].search(text)):
            is_point_default = delimiter == "," if proofs["."] else delimiter != ";" and not proofs[","]
            if not (is_point_default and _is_point_plausible(text)):
                raise RadloomError(_describe_ambiguity(path, column.name, cell[0], proofs))


def _find_table_proof(columns: Sequence[TextColumn], decimal_mark: str) -> str | None:
    """A cell that is a number only if `decimal_mark` marks decimals."""
    for column in columns:
        text = column.get_text()
        if decimal_mark not in text and not _TWO_GROUPS[decimal_mark].search(text):
            continue
        if (proof := _PROOF[decimal_mark].search(text)) and _is_numeric(text):
            return proof[0]
    return None


def _is_numeric(text: str) -> bool:
    """Whether at least half of the column's first cells are numbers."""
    filled = (match[0] for match in re.finditer(rf"[^\x00{STORED_NUMBER}]+", text))
    cells = list(islice(filterfalse(is_missing_cell, filled), _SAMPLE_SIZE))
    return 2 * sum(parse_number(cell) is not None for cell in cells) >= len(cells)


def _is_point_plausible(text: str) -> bool:
    """False for `1.273` beside `867`: a column of whole numbers, of which only the large have a point."""
    whole_numbers = [int(digits) for digits in _THREE_DIGITS.findall(text)]
    thousands = [int(re.sub(r"\D", "", start)) for start, _ in _AMBIGUOUS["."].findall(text)]
    return not (whole_numbers and thousands and max(whole_numbers) > 2 * min(thousands))


def _rewrite_ambiguous_cells(text: str, decimal_mark: str) -> str:
    if decimal_mark == ".":
        return _AMBIGUOUS[","].sub(r"\1\2", text)
    if "." in text:
        text = _AMBIGUOUS["."].sub(r"\1\2", text)
    return _AMBIGUOUS[","].sub(r"\1,\g<2>0", text)


def _match_stored_numbers(text: str) -> str:
    """In a spreadsheet's column of numbers, a `66,9` that was entered as text gets a point like the rest."""
    if not re.search(rf"{STORED_NUMBER}[^\x00]*\.", text):
        return text
    return _PROOF[","].sub(lambda cell: cell[0].replace(".", "").replace(",", "."), text)


def _describe_ambiguity(path: Path, name: str, cell: str, proofs: dict[str, str | None]) -> str:
    if proofs["."] and proofs[","]:
        reason = f"the table writes numbers both as {proofs[',']!r} and as {proofs['.']!r}"
    else:
        reason = "no other number of the table settles it"
    return (
        f"{path}: {name!r} has {cell!r}, whose point may mark decimals or thousands, and {reason}. "
        f"{FORMAT_REMEDY} If the point does mark decimals, write that cell as {cell}0."
    )
