"""Inter-process file locks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def acquire_lock(path: Path, timeout_seconds: float | None = None) -> Iterator[bool]:
    """Acquire a lock that is released even if this process is killed, and yield whether it is held.

    It is not held after `timeout_seconds` of waiting, nor on a file system without locks.
    """
    from locket import LockError, lock_file

    with ExitStack() as stack:
        is_held = False
        with suppress(OSError, LockError):
            stack.enter_context(lock_file(path.absolute(), timeout=timeout_seconds))
            is_held = True
        yield is_held
