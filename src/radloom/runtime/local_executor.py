"""Worker processes on this machine."""

import os
import signal
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

import psutil

from radloom.runtime.memory import get_free_memory, get_peak_memory, reset_peak_memory

SINGLE_THREAD_ENVIRONMENT = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")
} | {
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}
_DEFAULT_PEAK_BYTES = 500 * 2**20
"""A worker's assumed peak memory until one has been measured."""
_PEAK_HISTORY_LENGTH = 50


def get_max_worker_count() -> int:
    from loky import cpu_count

    return max(min(cpu_count(), get_free_memory() // _DEFAULT_PEAK_BYTES), 1)


def get_process_pool(worker_count: int) -> Any:
    from loky import get_reusable_executor

    return get_reusable_executor(
        worker_count, env=SINGLE_THREAD_ENVIRONMENT, initializer=_initialise_worker, initargs=(os.getpid(),)
    )


class LocalExecutor:
    """Runs no more items at once than fit in memory, if each takes as much as the largest recent one."""

    def __init__(self, function: Callable[[Any], Any], worker_count: int) -> None:
        self._function = function
        self._worker_count = worker_count
        self._memory_budget = get_free_memory()
        self._peaks: deque[int] = deque(maxlen=max(_PEAK_HISTORY_LENGTH, 4 * worker_count))
        self._unfinished: set[Future] = set()
        self._pool: Any = None

    def get_capacity(self) -> int:
        max_item_count = self._memory_budget // max(self._peaks, default=_DEFAULT_PEAK_BYTES)
        # Queue a second item for each worker, so that it is never idle. A queued item needs no memory.
        return 2 * self._worker_count if max_item_count >= self._worker_count else max(max_item_count, 1)

    def submit(self, item: Any) -> Future:
        if not self._unfinished:
            self._pool = get_process_pool(self._worker_count)
        future = self._pool.submit(_call_and_measure_peak, self._function, item, Path.cwd())
        self._unfinished.add(future)
        return future

    def get_result(self, future: Future) -> Any:
        self._unfinished.remove(future)
        result, peak = future.result()
        self._peaks.append(peak)
        return result

    def close(self) -> None:
        if self._unfinished:
            self._pool.shutdown(kill_workers=True)


def _initialise_worker(parent_pid: int) -> None:
    """Ignore SIGINT, which the main process handles, and exit when that process does."""

    def watch_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            main = psutil.Process(parent_pid)
            while main.is_running() and main.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch_parent, daemon=True).start()


def _call_and_measure_peak(
    function: Callable[[Any], Any], item: Any, working_directory: Path
) -> tuple[Any, int]:
    os.chdir(working_directory)  # A reused worker may have another working directory.
    reset_peak_memory()
    return function(item), get_peak_memory()
