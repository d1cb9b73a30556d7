"""Applying a function to many items, with progress, cancellation and one policy for an item that fails."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from threadpoolctl import ThreadpoolController

from radloom.core.diagnostics import Diagnostic, collect_diagnostics
from radloom.core.errors import RadloomError
from radloom.core.interrupts import is_wrapped_interrupt
from radloom.io.atomic import DiskFullError
from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage
from radloom.runtime.tasks import WorkerCrash, run_tasks

CRASH_MESSAGE = (
    "Its worker process died even when it ran alone, probably for lack of memory. "
    "Free some, or try a larger spacing."
)


@dataclass(frozen=True)
class Failure:
    """Replaces the value of an item that failed."""

    message: str


class ItemResult[Value](NamedTuple):
    item_index: int
    value: Value | Failure
    diagnostics: list[Diagnostic]


def describe_failure(error: Exception, source: object) -> str:
    """Return why the item `source` failed. A full disk or an interrupt is raised instead."""
    if isinstance(error, DiskFullError):
        raise error
    if is_wrapped_interrupt(error):
        raise KeyboardInterrupt from None
    if isinstance(error, RadloomError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"Memory ran out on {source}. Try fewer jobs, or a larger spacing."
    return f"Radloom failed on {source} with {error!r}. This is a bug: please report it."


def map_items[Item, Value](
    function: Callable[[Item], Value],
    items: Sequence[Item],
    context: RunContext,
    stage: Stage | None = None,
    sources: Sequence[object] | None = None,
) -> Iterator[ItemResult[Value]]:
    """Yield each item's value or `Failure`, in order of completion. `sources` name the items in messages."""
    tasks = list(zip(items, sources or ["an input"] * len(items), strict=True))
    with context.track_stage(stage, len(items)) as advance:
        for index, result in run_tasks(
            partial(_call_and_catch, function), tasks, context.jobs, context.cancellation
        ):
            if isinstance(result, WorkerCrash):
                yield ItemResult(index, Failure(CRASH_MESSAGE), [])
            else:
                yield ItemResult(index, *result)
            advance(1)


def map_required_items[Item, Value](
    function: Callable[[Item], Value],
    items: Sequence[Item],
    context: RunContext,
    stage: Stage | None = None,
    *,
    sizes: Sequence[int] | None = None,
    done: int = 0,
) -> Iterator[tuple[int, Value]]:
    """Yield each item's index and value, in order of completion. Any failure ends the run.

    Progress counts `sizes` units for each item, by default 1, after `done` units that were finished earlier.
    """
    sizes = sizes or [1] * len(items)
    task = partial(_call_single_threaded, function)
    with context.track_stage(stage, done + sum(sizes), done) as advance:
        for index, result in run_tasks(task, items, context.jobs, context.cancellation):
            if isinstance(result, WorkerCrash):
                raise RadloomError(
                    "A task killed its worker even when it ran alone, probably for lack of memory. "
                    "Free some, or use a smaller input."
                )
            yield index, result
            advance(sizes[index])


def _call_and_catch[Item, Value](
    function: Callable[[Item], Value], task: tuple[Item, object]
) -> tuple[Value | Failure, list[Diagnostic]]:
    item, source = task
    try:
        with collect_diagnostics() as diagnostics:
            return function(item), diagnostics
    except Exception as error:  # One item must never end a cohort, not even through a bug.
        return Failure(describe_failure(error, source)), []


def _call_single_threaded[Item, Value](function: Callable[[Item], Value], item: Item) -> Value:
    # One thread sums in one order, so the value does not depend on the number of workers.
    try:
        with _get_thread_pools().limit(limits=1):
            return function(item)
    except SystemError as error:
        if is_wrapped_interrupt(error):
            raise KeyboardInterrupt from None
        raise


@cache
def _get_thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
