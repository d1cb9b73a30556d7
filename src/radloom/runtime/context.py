"""How a run executes: its worker count, event handler, cancellation, diagnostics and checkpoints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path

from radloom.core.diagnostics import DiagnosticSink, redirect_diagnostics
from radloom.runtime.cancellation import CancellationToken
from radloom.runtime.events import (
    Event,
    EventHandler,
    Message,
    Progress,
    Stage,
    StageFinished,
    StageProgress,
    StageStarted,
    ignore_event,
    no_progress,
    say_nothing,
)

_ACTIVE_CONTEXT: ContextVar[RunContext | None] = ContextVar("run_context", default=None)


@dataclass(frozen=True)
class RunContext:
    """Everything about a run that cannot change its result.

    Attributes
    ----------
    jobs
        The maximum number of worker processes. None allows as many as cores and memory do.
    on_event
        Receives every `Event`, in the thread that started the run.
    cancellation
        Polled between tasks and stages.
    diagnostics
        Receives every `Diagnostic` while the context is active. None keeps the current sink.
    checkpoint_directory
        Holds the finished tasks of a search, from which an interrupted run resumes.
    """

    jobs: int | None = None
    on_event: EventHandler = ignore_event
    cancellation: CancellationToken = field(default_factory=CancellationToken)
    diagnostics: DiagnosticSink | None = None
    checkpoint_directory: Path | None = None

    @classmethod
    def from_keywords(
        cls,
        jobs: int | None = None,
        progress: Progress = no_progress,
        announce: Callable[[str], None] = say_nothing,
    ) -> RunContext:
        """The active context, or else a default one, with a public function's keywords applied."""
        active = _ACTIVE_CONTEXT.get() or cls()

        def handle_event(event: Event) -> None:
            active.on_event(event)
            match event:
                case StageStarted(stage, done, total) | StageProgress(stage, done, total):
                    progress(stage.label, done, total)
                case Message(text):
                    announce(text)

        return replace(active, jobs=active.jobs if jobs is None else jobs, on_event=handle_event)

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Within the block, every service that this thread calls runs in this context."""
        token = _ACTIVE_CONTEXT.set(self)
        try:
            with redirect_diagnostics(self.diagnostics) if self.diagnostics else nullcontext():
                yield
        finally:
            _ACTIVE_CONTEXT.reset(token)

    def send_message(self, text: str) -> None:
        self.on_event(Message(text))

    def with_message_prefix(self, prefix: str) -> RunContext:
        def handle_event(event: Event) -> None:
            self.on_event(Message(prefix + event.text) if isinstance(event, Message) else event)

        return replace(self, on_event=handle_event)

    @contextmanager
    def track_stage(self, stage: Stage | None, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
        """Yield a function that reports a number of further finished items. None reports no events."""
        self.cancellation.raise_if_cancelled()
        if stage is None:
            yield lambda _: None
            return

        def advance(item_count: int) -> None:
            nonlocal done
            done += item_count
            self.on_event(StageProgress(stage, done, total))

        self.on_event(StageStarted(stage, done, total))
        yield advance
        self.on_event(StageFinished(stage))
