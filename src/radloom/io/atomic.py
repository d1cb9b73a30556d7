"""Atomic file writes: a reader never sees a partial file."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from radloom.core.errors import RadloomError

DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DiskFullError(RadloomError):
    """The disk is full. This is not the failure of one case, so it ends the whole run."""


@contextmanager
def replace_atomically(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path with the same suffixes, which is renamed to `path` if the block succeeds.

    If `durable` is false, fsync is skipped. A power failure may then corrupt the file: verify it on reading.
    """
    with _reserve_temporary_path(path) as temporary_path:
        try:
            yield temporary_path
        except RuntimeError:  # ITK reports a full disk only in this way, if at all.
            _check_free_space(temporary_path)
            raise
        if durable:
            _check_free_space(temporary_path)
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        temporary_path.replace(path)


def _check_free_space(path: Path) -> None:
    """Raise if `path` cannot grow. It may then be truncated: ITK ignores a failed last write to a NRRD."""
    with path.open("ab") as file:
        size = file.tell()
        file.write(bytes(2**16))
    os.truncate(path, size)


def write_text(path: Path, text: str) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def check_writable(path: Path) -> None:
    """Fail now, before a long run, if `path` could not be written at its end."""
    with _reserve_temporary_path(path) as temporary_path:
        temporary_path.touch()
        with suppress(FileNotFoundError):
            path.open("rb+").close()


@contextmanager
def translate_write_errors(path: Path | str) -> Iterator[None]:
    """Convert an `OSError` from writing `path` into a `RadloomError`."""
    try:
        yield
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror or error}."
        if error.errno in DISK_FULL_ERRORS:
            raise DiskFullError(f"{message} Make room, or choose another disk, and run again.") from error
        raise RadloomError(
            f"{message} Close any program that has it open, or choose another place."
        ) from error


@contextmanager
def _reserve_temporary_path(path: Path) -> Iterator[Path]:
    temporary_path = path.parent / f".{token_hex(4)}.{path.name}"
    try:
        with translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary_path
    finally:
        with suppress(OSError):
            temporary_path.unlink()
