"""Worker processes on a Dask cluster.

Shared data is stored on the scheduler, from which each worker fetches what it needs, once. Unlike scattered
data, it survives the death of any worker, reaches those that join late, and pins no task to a worker.
"""

import asyncio
import hashlib
import io
import logging
import os
import pickle
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import chdir, contextmanager, suppress
from functools import cache
from pathlib import Path
from secrets import token_hex
from typing import Any, NamedTuple

import cloudpickle
from distributed import Client, KilledWorker, get_client, get_worker
from threadpoolctl import threadpool_limits

from radloom.core.diagnostics import emit_warning
from radloom.core.environment import get_versions
from radloom.core.errors import RadloomError
from radloom.runtime.local_executor import SINGLE_THREAD_ENVIRONMENT

_LOG = logging.getLogger("distributed.client")
_METADATA_KEY = "radloom"
"""In the scheduler's metadata: shared data by client, stage and digest."""
_MIN_SHARED_BYTES = 10_000
_TASKS_PER_WORKER = 4
_WORKER_POLL_SECONDS = 2
_FETCH_POLL_SECONDS = 0.1
_MAX_LOST_RESULTS = 1
_WORKER_CACHE: dict[str, dict[str, Any]] = {}
"""On a worker: shared data by client and digest."""


class DaskConnection:
    def __init__(self, address: Any) -> None:
        self.address = getattr(address, "scheduler_address", address)
        try:
            if not self.address.strip():
                raise ValueError("the address is empty")
            self.client = Client(address, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise RadloomError(
                f"Cannot reach a Dask scheduler at {self.address!r}: {error}. Start one with "
                "`dask scheduler`, and give the address that it prints, such as tcp://host:8786."
            ) from None
        # Dask logs tracebacks when it loses the scheduler, which we report as one `RadloomError`.
        self._log_filter = lambda record: not record.exc_info or self.client.status == "running"
        _LOG.addFilter(self._log_filter)
        self._worker_count = 1
        self._last_poll_time = -float("inf")
        try:
            self._check_workers()
        except BaseException:
            self.close()
            raise

    def _check_workers(self) -> None:
        try:
            with self.translate_connection_errors():
                clients = self.client.run_on_scheduler(_clear_stale_metadata)
                responses = self.client.run(_describe_worker, clients, on_error="return")
            for worker, response in responses.items():
                if isinstance(response, ImportError):
                    raise response
                if not isinstance(response, Exception):  # Ignore a worker that is shutting down.
                    thread_count, worker_versions = response
                    _check_worker(worker, thread_count, worker_versions, get_versions())
        except ImportError as error:
            raise self.build_import_error(error) from None

    def build_import_error(self, error: ImportError) -> RadloomError:
        return RadloomError(
            f"The cluster at {self.address} cannot import what this run needs: {error}. "
            "Start its scheduler and workers from the same environment as this command."
        )

    @contextmanager
    def translate_connection_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CancelledError | ConnectionError):
                raise
            raise RadloomError(
                f"Lost the Dask scheduler at {self.address}. Start it again and repeat the command, "
                "which resumes."
            ) from error

    def get_worker_count(self) -> int:
        """At least 1. Work waits for workers, which a batch system may be slow to start."""
        if time.monotonic() - self._last_poll_time > _WORKER_POLL_SECONDS:
            with self.translate_connection_errors():
                count = len(self.client.nthreads())
            if self._worker_count and not count:
                message = f"The scheduler at {self.address} has no worker now. Waiting for one."
                emit_warning("no_worker", message)
            self._worker_count = count
            self._last_poll_time = time.monotonic()
        return self._worker_count or 1

    def create_executor(self, function: Callable[[Any], Any], items: Sequence[Any]) -> DaskExecutor:
        return DaskExecutor(self, function, items)

    def close(self) -> None:
        if self.client.status == "running":
            with suppress(Exception):  # The next connection clears any leftovers.
                self.client.run(_evict_clients, [self.client.id], on_error="ignore")
        self.client.close()
        _LOG.removeFilter(self._log_filter)


class _StageMetadata(NamedTuple):
    """The metadata that is sent to a worker with each task."""

    client: str
    name: str
    digests: frozenset[str]
    versions: dict[str, str]
    working_directory: Path


class DaskExecutor:
    def __init__(
        self, connection: DaskConnection, function: Callable[[Any], Any], items: Sequence[Any]
    ) -> None:
        self._connection = connection
        self._function = function
        client = connection.client
        self._unfinished = set[Future]()
        self._digests: dict[int, str] = {}
        name = token_hex(8)
        for part in (function, *_find_shared_parts(items)):
            if len(content := cloudpickle.dumps(part)) >= _MIN_SHARED_BYTES:
                self._digests[id(part)] = digest = hashlib.sha256(content).hexdigest()[:32]
                with connection.translate_connection_errors():
                    client.set_metadata([_METADATA_KEY, client.id, name, digest], content)
        self._stage = _StageMetadata(
            client.id, name, frozenset(self._digests.values()), get_versions(), Path.cwd()
        )

    def get_capacity(self) -> int:
        return _TASKS_PER_WORKER * self._connection.get_worker_count()

    def submit(self, item: Any) -> Future:
        task = io.BytesIO()
        pickler = _TaskPickler(task)
        pickler.digests = self._digests
        pickler.dump((self._function, item))
        client = self._connection.client
        with self._connection.translate_connection_errors():
            event_loop = client.loop.asyncio_loop  # type: ignore[union-attr]
            coroutine = _run_and_fetch(client, pickle.dumps(self._stage), task.getvalue())
            future = asyncio.run_coroutine_threadsafe(coroutine, event_loop)
        self._unfinished.add(future)
        return future

    def get_result(self, future: Future) -> Any:
        self._unfinished.remove(future)
        try:
            with self._connection.translate_connection_errors():
                return pickle.loads(future.result())
        except KilledWorker:
            raise BrokenExecutor from None
        except ImportError as error:
            raise self._connection.build_import_error(error) from None

    def close(self) -> None:
        client = self._connection.client
        if client.status == "running":
            with suppress(Exception):
                for future in self._unfinished:
                    future.cancel()
                client.set_metadata([_METADATA_KEY, client.id, self._stage.name], {})


async def _run_and_fetch(client: Client, pickled_stage: bytes, task: bytes) -> bytes:
    """Run one task, on the client's event loop. Raises `BrokenExecutor` if its result is lost repeatedly.

    Dask's own executor never resolves a future whose result is lost and whose reruns fail.
    """
    future = client.submit(run_radloom_task, pickled_stage, task, pure=False)
    try:
        await future.exception(asynchronous=True)  # Returns when the task has ended, in any way.
        # Never cancelled, since concurrent fetches share one request. Releasing `future` ends it.
        fetch = asyncio.ensure_future(client.gather(future, asynchronous=True))
        fetch.add_done_callback(lambda done: done.cancelled() or done.exception())
        loss_count = 0
        while not (await asyncio.wait([fetch], timeout=_FETCH_POLL_SECONDS))[0]:
            if not future.done():
                # Dask reruns a lost result without limit, since it counts only deaths during a task.
                loss_count += 1
                if loss_count > _MAX_LOST_RESULTS:
                    raise BrokenExecutor
                # An abandoned rerun could kill the worker of an item that is being retried alone.
                await future.exception(asynchronous=True)
        return fetch.result()
    finally:
        future.release()


def _find_shared_parts(items: Sequence[Any]) -> list[Any]:
    parts = [part for item in items if isinstance(item, tuple) for part in item]
    uses = Counter(map(id, parts))
    return list({id(part): part for part in parts if uses[id(part)] > 1}.values())


class _TaskPickler(cloudpickle.Pickler):
    digests: Mapping[int, str]

    def persistent_id(self, part: object) -> str | None:
        return self.digests.get(id(part))


class _TaskUnpickler(pickle.Unpickler):
    stage: _StageMetadata

    def persistent_load(self, digest: str) -> Any:
        fetched = _WORKER_CACHE[self.stage.client]
        if digest not in fetched:
            key_path = [_METADATA_KEY, self.stage.client, self.stage.name, digest]
            fetched[digest] = pickle.loads(get_client().get_metadata(key_path))
        return fetched[digest]


def run_radloom_task(pickled_stage: bytes, task: bytes) -> bytes:
    """Runs on a worker. The arguments are bytes, so that Dask neither traverses nor deserialises them."""
    worker = get_worker()
    unpickler = _TaskUnpickler(io.BytesIO(task))
    unpickler.stage = stage = pickle.loads(pickled_stage)
    _check_worker(worker.address, worker.state.nthreads, get_versions(), stage.versions)
    _limit_to_one_thread()
    cached = _WORKER_CACHE.get(stage.client, {})
    _WORKER_CACHE[stage.client] = {digest: cached[digest] for digest in stage.digests & cached.keys()}
    # A search reads no file, so it needs no shared file system.
    with chdir(stage.working_directory if os.access(stage.working_directory, os.X_OK) else Path.cwd()):
        function, item = unpickler.load()
        return cloudpickle.dumps(function(item))


def _check_worker(
    address: str, thread_count: int, worker_versions: Mapping[str, str], client_versions: Mapping[str, str]
) -> None:
    mismatches = [
        f"{name} {worker_versions.get(name)}, not {expected}"
        for name, expected in client_versions.items()
        if worker_versions.get(name) != expected
    ]
    if mismatches:
        raise RadloomError(
            f"The worker at {address} has {'; '.join(mismatches)}, so its values could differ. "
            "Start the workers again, from the same environment as this command."
        )
    # A task changes the working directory and the `warnings` filters, which all threads of a process share.
    if thread_count > 1:
        raise RadloomError(
            f"The worker at {address} has {thread_count} threads, but Radloom needs a process for each core. "
            f"Start it with --nworkers {thread_count} --nthreads 1."
        )


@cache
def _limit_to_one_thread() -> None:
    """Limit loaded libraries directly, and those that load later through the environment."""
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    threadpool_limits(1)
    if itk := sys.modules.get("SimpleITK"):
        itk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)


def _clear_stale_metadata(dask_scheduler: Any) -> list[str]:
    """Delete the shared data of disconnected clients from the scheduler, and return the connected clients."""
    metadata = dask_scheduler.get_metadata([_METADATA_KEY], default={})
    for client in metadata.keys() - dask_scheduler.clients.keys():
        del metadata[client]
    return list(dask_scheduler.clients)


def _describe_worker(clients: Collection[str], dask_worker: Any) -> tuple[int, dict[str, str]]:
    _evict_clients(set(_WORKER_CACHE) - set(clients))
    return dask_worker.state.nthreads, get_versions()


def _evict_clients(clients: Collection[str]) -> None:
    for client in clients:
        _WORKER_CACHE.pop(client, None)
