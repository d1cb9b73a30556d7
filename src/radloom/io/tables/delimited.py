"""CSV and TSV files, line by line."""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from math import inf
from pathlib import Path
from typing import IO

from radloom.core.errors import RadloomError
from radloom.io.tables.table_detection import Line
from radloom.io.tables.workbooks import check_cell_count

MAX_TABLE_BYTES = 1_000_000_000
MAX_LINE_CHARACTERS = 100_000_000
_READ_CHUNK_BYTES = 1 << 20
_DELIMITER_SAMPLE_LINES = 60
_END_OF_FILE = "\0"


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def open_delimited(path: Path) -> Iterator[tuple[Iterator[Line], str]]:
    """The lines of the file, split into cells, and the delimiter."""
    try:
        with _open_text(path) as text:
            lines = _read_lines(text, path)
            head = list(islice(lines, _DELIMITER_SAMPLE_LINES))
            delimiter = _detect_delimiter([line for line in head if line.strip()])
            yield _split_lines(chain(head, lines), delimiter, path), delimiter
    except UnicodeError:
        raise RadloomError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8'."
        ) from None
    except csv.Error as error:
        raise RadloomError(f"{path} is not a CSV table: {error}. Look for an unclosed quote.") from None
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise RadloomError(f"{path} is not a whole gzip file. Copy it again, or drop the '.gz'.") from None
    except OSError as error:
        raise RadloomError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if is_gzip(path) else path.open("rb")


def _read_non_ascii_chunks(path: Path) -> bytes:
    """The parts of a file that can tell its encoding. The library would copy a large file twice."""
    chunks = []
    with _open_bytes(path) as file:
        while chunk := file.read(_READ_CHUNK_BYTES):
            if file.tell() > MAX_TABLE_BYTES:
                raise RadloomError(f"{path} holds over {MAX_TABLE_BYTES:,} bytes. Is it the right file?")
            if not chunk.isascii():
                chunks.append(chunk)
    return b"".join(chunks)


def _open_text(path: Path) -> IO[str]:
    from charset_normalizer import from_bytes

    # With its default scores, which expect prose, the library ranks Windows-1252 above valid UTF-8.
    match = from_bytes(
        _read_non_ascii_chunks(path),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=inf,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise UnicodeError
    return io.TextIOWrapper(_open_bytes(path), match.encoding)


def _read_lines(text: IO[str], path: Path) -> Iterator[str]:
    while line := text.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise RadloomError(
                f"{path} has a line of {len(line):,} characters or more. Is it the right file?"
            )
        if "\0" in line:
            raise UnicodeError
        # Files that were concatenated have a byte-order mark each.
        yield line.removeprefix("\ufeff")


def _detect_delimiter(sample: list[str]) -> str:
    """The delimiter that splits most of the first lines into the same number of cells."""

    def measure_regularity(delimiter: str) -> tuple[int, int]:
        try:
            reader = csv.reader(sample, delimiter=delimiter, skipinitialspace=True)
            widths = Counter(len(row) for row in reader if len(row) > 1)
        except csv.Error:
            return 0, 0
        return max(((count, width) for width, count in widths.items()), default=(0, 1))

    candidates = [
        candidate for candidate in ",;\t|" if candidate == "," or any(candidate in line for line in sample)
    ]
    return max(candidates, key=measure_regularity) if len(candidates) > 1 else ","


def _split_lines(lines: Iterator[str], delimiter: str, path: Path) -> Iterator[Line]:
    reader = csv.reader(chain(lines, [_END_OF_FILE]), delimiter=delimiter, skipinitialspace=True)
    cell_count = 0
    line_number = 1
    for row in reader:
        if row == [_END_OF_FILE]:
            return
        if reader.line_num > line_number and any(_contains_rows(cell, delimiter, len(row)) for cell in row):
            raise RadloomError(
                f"{path}, line {line_number}: a quote opens a cell that takes in the rows below it. "
                "Close the quote, or remove it."
            )
        cell_count += len(row)
        check_cell_count(cell_count, path)
        yield line_number, list(map(str.strip, row))
        line_number = reader.line_num + 1


def _contains_rows(cell: str, delimiter: str, width: int) -> bool:
    """Whether a quoted cell runs to the end of the file, or over whole rows."""
    if cell.endswith(_END_OF_FILE):
        return True
    second_line = cell.partition("\n")[2].partition("\n")[0]
    # In prose, a space follows each comma.
    return width > 2 and second_line.count(delimiter) == width - 1 and f"{delimiter} " not in second_line
