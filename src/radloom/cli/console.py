"""What all commands share: options, messages, the progress bar and exit statuses."""

import errno
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from radloom.io.atomic import DISK_FULL_ERRORS, translate_write_errors
from radloom.runtime.context import RunContext
from radloom.runtime.events import Event, Message, Stage, StageProgress, StageStarted
from radloom.runtime.tasks import cluster

if TYPE_CHECKING:
    import pandas as pd

SOME_FAILED = 1
NOTHING_DONE = 2
INTERRUPTED = 130

OutputDirectory = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The output directory.")]
Jobs = Annotated[
    int | None, typer.Option(min=1, help="Maximum number of worker processes. [default: all cores]")
]
Seed = Annotated[int, typer.Option(min=0, help="The random seed.")]


def _use_cluster(context: typer.Context, address: str | None) -> None:
    context.with_resource(cluster(address))


Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", callback=_use_cluster, help="Run on this Dask scheduler's workers."),
]
"""A command need only declare it: the whole command then runs within `cluster`."""


def configure_encodings() -> None:
    """Piped output is UTF-8, as our files are. A terminal keeps its encoding, and escapes what it lacks."""
    if isinstance(sys.stdout, TextIOWrapper):
        if sys.stdout.isatty():
            sys.stdout.reconfigure(errors="backslashreplace")
        else:
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")


@contextmanager
def guard_standard_output() -> Iterator[None]:
    """Flush standard output at the end of the block, and report a full disk under it as `DiskFullError`."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.errno not in (*DISK_FULL_ERRORS, errno.EPIPE):
            raise
        # Closing discards the buffer, which Python would otherwise flush again at exit.
        with suppress(OSError):
            sys.stdout.close()
        if error.errno == errno.EPIPE:  # The reader, such as `head`, has what it asked for.
            sys.exit(SOME_FAILED)
        with translate_write_errors(error.filename or "standard output"):
            raise


def print_message(message: str) -> None:
    """Messages go to standard error, so that standard output holds only results."""
    print(message, file=sys.stderr)


def print_table(table: pd.DataFrame) -> None:
    from radloom.io.tables.files import write_table

    write_table(table, None)


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def get_exit_status(failure_count: int, item_count: int) -> int:
    if failure_count == item_count:
        return NOTHING_DONE
    return SOME_FAILED if failure_count else 0


@contextmanager
def activate_run_context(jobs: int | None = None) -> Iterator[None]:
    """Run the block's services on at most `jobs` workers, and display their events."""
    with _show_progress_bars() as update_bar:

        def handle_event(event: Event) -> None:
            match event:
                case StageStarted(stage, done, total) | StageProgress(stage, done, total):
                    update_bar(stage, done, total)
                case Message(text):
                    print_message(text)

        with RunContext(jobs=jobs, on_event=handle_event).activate():
            yield


@contextmanager
def _show_progress_bars() -> Iterator[Callable[[Stage, int, int], None]]:
    """Yield a function that updates a stage's bar. Bars appear only if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as bars:
        task_ids: dict[Stage, progress.TaskID] = {}

        def update_bar(stage: Stage, done: int, total: int) -> None:
            if stage not in task_ids:
                task_ids[stage] = bars.add_task(stage.label)
            bars.update(task_ids[stage], completed=done, total=total)

        yield update_bar
