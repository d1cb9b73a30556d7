"""Columns of text while a table is read. A Python string for each cell would take ten times its value."""

from collections.abc import Collection, Iterable, Sequence
from itertools import batched

import numpy as np
import pandas as pd

from radloom.io.tables.number_parsing import parse_plain_numbers

type ColumnArray = np.ndarray | pd.api.extensions.ExtensionArray

STORED_NUMBER = "\x01"
"""Precedes a number that a file stores in binary, and so has no number format."""
MIN_COMPACT_ROWS = 2000
_SAMPLE_CHARACTERS = 2000
_CHUNK_CELLS = 100_000
_MIN_CHUNK_ROWS = 32


class TextColumn:
    """A column's cells in one buffer, with a NUL before and after each."""

    def __init__(self, name: str, cells: Sequence[str] = ()) -> None:
        self.name = name
        self.array: ColumnArray | None = None
        """Holds the cells in place of the buffer, if they were never text."""
        self._buffer = bytearray(b"\0")
        self.extend(cells)

    def extend(self, cells: Sequence[str]) -> None:
        if cells:
            self._buffer += "\0".join(cells).encode() + b"\0"

    def get_text(self) -> str:
        return self._buffer.decode()

    def set_text(self, text: str) -> None:
        self._buffer = bytearray(text.encode())

    def get_cells(self) -> list[str]:
        return self.get_text().replace(STORED_NUMBER, "").split("\0")[1:-1]

    def is_empty(self) -> bool:
        return self.array is None and not self._buffer.strip(b"\0")


def collect_columns(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[TextColumn]:
    columns = [TextColumn(name.replace(STORED_NUMBER, "")) for name in header]
    for chunk in batched(rows, max(_CHUNK_CELLS // len(header), _MIN_CHUNK_ROWS), strict=False):
        for column, cells in zip(columns, zip(*chunk, strict=True), strict=True):
            column.extend(cells)
    return columns


def release_column(column: TextColumn, float_columns: Collection[str]) -> ColumnArray:
    """Move the cells out of `column`, into the smallest array that its readers accept."""
    if column.array is not None:
        return column.array
    text = column.get_text().replace(STORED_NUMBER, "")
    column.set_text("\0")
    if column.name in float_columns and (values := parse_plain_numbers(text.split("\0")[1:-1])) is not None:
        return values
    if text.count("\0") > MIN_COMPACT_ROWS and _starts_with_decimals(text):
        return _pack_cells(text)
    return np.array(text.split("\0")[1:-1], dtype=object)


def pack_floats(values: np.ndarray) -> ColumnArray | None:
    """A long column of binary fractions as text, or None for any other column."""
    import pyarrow as pa

    if len(values) < MIN_COMPACT_ROWS or np.array_equal(values, values.round(), equal_nan=True):
        return None
    text = pa.array(values, from_pandas=True).cast(pa.large_string()).fill_null("")
    # Arrow's own buffers are over-allocated.
    return pd.array(pa.concat_arrays([text]), dtype="str")


def _starts_with_decimals(text: str) -> bool:
    sample = text[:_SAMPLE_CHARACTERS].replace(",", ".").rpartition("\0")[0]
    return "." in sample and parse_plain_numbers(sample.split("\0")) is not None


def _pack_cells(text: str) -> ColumnArray:
    import pyarrow as pa

    content = text.encode()
    separators = np.flatnonzero(np.frombuffer(content, np.uint8) == 0)
    offsets = (separators - np.arange(len(separators))).astype(np.int64)
    buffers = map(pa.py_buffer, (offsets, content.replace(b"\0", b"")))
    return pd.array(pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers), dtype="str")
