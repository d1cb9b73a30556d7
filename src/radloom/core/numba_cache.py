"""Numba's cache of compiled code, made safe for concurrent processes, full disks and upgrades."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import config
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import is_jitted

from radloom import __version__
from radloom.core.environment import get_cache_directory
from radloom.core.locks import acquire_lock

_LOCK_TIMEOUT_SECONDS = 300
"""After this timeout, the process that holds the compile lock is assumed to be suspended."""


def enable_disk_cache(dispatcher: Any) -> None:
    """Cache in Numba's default directory, else in Radloom's cache directory, else not at all."""
    if not is_jitted(dispatcher) or not (disk_cache := _open_cache(dispatcher.py_func)):
        return
    compile_or_load = dispatcher.compile

    def compile_with_lock(signature: Any) -> Any:
        with global_compiler_lock, disk_cache.compile_lock:
            return compile_or_load(signature)

    dispatcher._cache = disk_cache
    dispatcher.compile = compile_with_lock


def _open_cache(function: Callable[..., Any]) -> _Cache | None:
    with suppress(RuntimeError):  # Numba found no writable directory.
        return _Cache(function)
    default_directory = config.CACHE_DIR
    config.CACHE_DIR = str(get_cache_directory() / "compiled")
    try:
        return _Cache(function)
    except RuntimeError:
        return None
    finally:
        config.CACHE_DIR = default_directory


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.compile_lock = ExitStack()
        # Numba writes the index before the code. Without the hash in the file name, a process that is
        # killed between the two writes would leave a new index that points to stale code.
        source_hash = _compute_source_hash(inspect.getmodule(function))
        self._stem = f"{self._impl.filename_base}.{source_hash}"
        self._cache_file = IndexDataCacheFile(self.cache_path, self._stem, source_hash)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """On a cache miss, take the compile lock, so that only one process compiles `signature`."""
        with suppress(Exception):
            # Numba's `load_overload` first imports the whole compiler, which cached code does not need.
            rtsys.initialize(context)
            if (overload := self._load_overload(signature, context)) is not None:
                return overload
        self.compile_lock.enter_context(
            acquire_lock(Path(self.cache_path, f"{self._stem}.lock"), _LOCK_TIMEOUT_SECONDS)
        )
        try:
            return super().load_overload(signature, context)
        except Exception:  # The cache is corrupt: delete it and recompile.
            with suppress(OSError):
                for path in Path(self.cache_path).glob(f"{self._stem}.*nb[ic]"):
                    path.unlink()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@cache
def _compute_source_hash(module: ModuleType) -> str:
    """Hash `module` and the modules of the kernels that it imports. Numba tracks only the former."""
    dependencies = {inspect.getmodule(value.py_func) for value in vars(module).values() if is_jitted(value)}
    dependency_hashes = sorted(_compute_source_hash(dependency) for dependency in dependencies - {module})
    source = Path(inspect.getfile(module)).read_bytes()
    return hashlib.sha256(repr([__version__, dependency_hashes]).encode() + source).hexdigest()[:12]
