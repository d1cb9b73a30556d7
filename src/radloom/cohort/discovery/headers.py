"""Reading the headers of many files, in parallel if there are enough."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from radloom.runtime.context import RunContext
from radloom.runtime.events import Stage
from radloom.runtime.mapping import map_required_items

_BATCH_SIZE = 500
# Starting workers takes as long as reading this many headers.
_MAX_SERIAL_FILE_COUNT = 2000


def read_in_batches[Result](
    read: Callable[[list[Path]], Result], paths: list[Path], context: RunContext
) -> list[Result]:
    """Return the result of `read` for each batch of `paths`, in order."""
    tasks = [paths[start : start + _BATCH_SIZE] for start in range(0, len(paths), _BATCH_SIZE)]
    if len(paths) <= _MAX_SERIAL_FILE_COUNT:
        context = replace(context, jobs=1)
    sizes = [len(task) for task in tasks]
    results = dict(map_required_items(read, tasks, context, Stage.READ_HEADERS, sizes=sizes))
    return [results[index] for index in range(len(tasks))]
