"""Running one function over many items: in this process, on this machine's cores, or on a cluster."""

import gc
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from radloom.core.errors import RadloomError
from radloom.core.interrupts import redeliver_interrupts
from radloom.runtime.cancellation import CancellationToken, RunCancelled

if TYPE_CHECKING:
    from radloom.runtime.dask_executor import DaskConnection


_CONNECTION: ContextVar[DaskConnection | None] = ContextVar("connection", default=None)


@dataclass(frozen=True)
class WorkerCrash:
    """Stands in for the result of an item whose worker process died."""


class Executor(Protocol):
    """Processes that run one function. `submit` and `get_result` raise `BrokenExecutor` if one died."""

    def get_capacity(self) -> int:
        """The maximum number of unfinished items at this moment."""

    def submit(self, item: Any) -> Future: ...

    def get_result(self, future: Future) -> Any: ...

    def close(self) -> None:
        """Cancel the unfinished items."""


@contextmanager
def cluster(address: Any) -> Iterator[None]:
    """Send the work inside a `with` block to a Dask cluster, regardless of `jobs`.

    Parameters
    ----------
    address
        The scheduler's address, such as "tcp://host:8786", or a Dask cluster object. None runs on this
        machine.

    Returns
    -------
    ContextManager[None]
        Connects on entry, and disconnects on exit.
    """
    connection = None
    if address is not None:
        try:
            from radloom.runtime.dask_executor import DaskConnection
        except ModuleNotFoundError as error:
            raise RadloomError(
                f"A cluster needs Dask ({error}). Install it: pip install 'radloom[cluster]'."
            ) from None
        connection = DaskConnection(address)
    token = _CONNECTION.set(connection)
    try:
        with redeliver_interrupts():
            yield
    finally:
        _CONNECTION.reset(token)
        if connection:
            connection.close()


def get_worker_count(jobs: int | None) -> int:
    """The number of workers that `jobs` asks for; `None` means as many as cores and free memory allow."""
    from radloom.runtime.local_executor import get_max_worker_count

    if jobs is not None and jobs < 1:
        raise RadloomError(f"The number of jobs must be 1 or more, not {jobs}.")
    connection = _CONNECTION.get()
    return connection.get_worker_count() if connection else jobs or get_max_worker_count()


def load_modules(*names: str) -> None:
    """Import `names` and freeze the objects created, so that the garbage collector does not rescan them."""
    if any(name not in sys.modules for name in names):
        gc.disable()
        try:
            for name in names:
                import_module(name)
        finally:
            gc.freeze()
            gc.enable()


def start_workers(jobs: int | None, *modules: str) -> None:
    """Let local workers import what their tasks will need, while this process does the same."""
    from radloom.runtime.local_executor import get_process_pool

    if not _CONNECTION.get() and (worker_count := get_worker_count(jobs)) > 1:
        for _ in range(worker_count):
            get_process_pool(worker_count).submit(load_modules, *modules)


def run_tasks[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    jobs: int | None = None,
    cancellation: CancellationToken | None = None,
) -> Iterator[tuple[int, Result | WorkerCrash]]:
    """Yield each item's index and result, in the order that they finish.

    An exception in `function` is raised here. A worker that dies costs only the item that killed it.
    On a cluster, `function` and any large part that several tuples in `items` share go to each worker once.
    After a cancellation, tasks that have started are still yielded, and then `RunCancelled` is raised.
    """
    from radloom.runtime.local_executor import LocalExecutor

    cancellation = cancellation or CancellationToken()
    worker_count = get_worker_count(jobs)
    connection = _CONNECTION.get()
    if len(items) <= 1 or (jobs == 1 and not connection):
        for index, item in enumerate(items):
            cancellation.raise_if_cancelled()
            yield index, function(item)
        return
    executor: Executor = (
        connection.create_executor(function, items) if connection else LocalExecutor(function, worker_count)
    )
    pending = deque(range(len(items)))
    with closing(executor):
        while pending:
            retry_indices: list[int] = []
            yield from _run_until_crash(executor, items, pending, retry_indices, cancellation)
            # A crash also fails the other running items, so each is retried alone to find the cause.
            for retry_index in retry_indices:
                crashed_indices: list[int] = []
                yield from _run_until_crash(
                    executor, items, deque([retry_index]), crashed_indices, cancellation
                )
                if crashed_indices:
                    yield retry_index, WorkerCrash()


def _run_until_crash(
    executor: Executor,
    items: Sequence[Any],
    pending: deque[int],
    crashed_indices: list[int],
    cancellation: CancellationToken,
) -> Iterator[tuple[int, Any]]:
    running: dict[Future, int] = {}
    while running or (pending and not crashed_indices):
        if cancellation.is_cancelled:
            running = {future: index for future, index in running.items() if not future.cancel()}
            if not running:
                raise RunCancelled
        # Asked on every pass, since this is also what notices a cluster with no worker or scheduler.
        capacity = 0 if cancellation.is_cancelled else executor.get_capacity()
        while pending and not crashed_indices and len(running) < capacity:
            index = pending.popleft()
            try:
                running[executor.submit(items[index])] = index
            except BrokenExecutor:
                crashed_indices.append(index)
        # Workers may join a cluster while all of its tasks are still running.
        for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
            index = running.pop(future)
            try:
                result = executor.get_result(future)
            except BrokenExecutor:
                crashed_indices.append(index)
            else:
                yield index, result
