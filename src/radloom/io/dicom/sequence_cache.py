"""Skipping unused sequences that are identical in every slice.

A sequence of undefined length must be parsed to find its end, and that can take a third of a header's time.
"""

from typing import BinaryIO

UNDEFINED_LENGTH = 0xFFFFFFFF
END_OF_ITEMS = b"\xfe\xff\xdd\xe0\0\0\0\0"
_MAX_CACHED_BYTES = 10_000
_ELEMENT_HEADER_LENGTHS = (8, 12)

cached_sequences: dict[tuple[int, str | None], bytes] = {}
"""By tag and value representation, the bytes of the last such sequence that was parsed."""


class SequenceCache:
    """Tracks the parser through one file. A sequence is skipped only if its bytes equal the cached ones."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.pending: tuple[tuple[int, str | None], int] | None = None

    def skip(self, tag: int, value_representation: str | None) -> None:
        """Call at the start of a sequence's value. If it is cached, seek to its end: it parses as empty."""
        start = self._file.tell()
        cached = cached_sequences.get((tag, value_representation))
        if cached and self._file.read(len(cached)) == cached:
            self._file.seek(start + len(cached) - len(END_OF_ITEMS))
        else:
            self._file.seek(start)
            self.pending = (tag, value_representation), start

    def store_sequence(self) -> None:
        """Call after the header of the next element, to cache the sequence that was just parsed."""
        assert self.pending is not None
        key, start = self.pending
        self.pending = None
        if (length := self._file.tell() - start) > _MAX_CACHED_BYTES:
            return
        self._file.seek(start)
        content = self._file.read(length)
        for header_length in _ELEMENT_HEADER_LENGTHS:
            if content[:-header_length].endswith(END_OF_ITEMS):
                cached_sequences[key] = content[:-header_length]
                return
