"""Warnings about the input, routed through a context variable so that each thread keeps its own."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from radloom.core.errors import RadloomWarning

_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"


@dataclass(frozen=True)
class Diagnostic:
    """Something about the input that the user should know. `code` is stable, and `message` is not."""

    severity: Literal["error", "warning", "note"]
    code: str
    message: str
    patient_id: str = ""
    channel: str = ""


type DiagnosticSink = Callable[[Diagnostic], None]


def _raise_python_warning(diagnostic: Diagnostic) -> None:
    warnings.warn(diagnostic.message, RadloomWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))


_SINK: ContextVar[DiagnosticSink] = ContextVar("diagnostic_sink", default=_raise_python_warning)


def emit_diagnostic(diagnostic: Diagnostic) -> None:
    """Pass `diagnostic` to the current sink. The default sink raises a `RadloomWarning`."""
    _SINK.get()(diagnostic)


def emit_warning(code: str, message: str) -> None:
    emit_diagnostic(Diagnostic("warning", code, message))


@contextmanager
def redirect_diagnostics(sink: DiagnosticSink) -> Iterator[None]:
    """Within the block, send this thread's diagnostics to `sink` alone."""
    token = _SINK.set(sink)
    try:
        yield
    finally:
        _SINK.reset(token)


@contextmanager
def collect_diagnostics() -> Iterator[list[Diagnostic]]:
    """Yield a list that receives the block's distinct diagnostics."""
    diagnostics: list[Diagnostic] = []

    def append_if_new(diagnostic: Diagnostic) -> None:
        if diagnostic not in diagnostics:
            diagnostics.append(diagnostic)

    with redirect_diagnostics(append_if_new):
        yield diagnostics


@contextmanager
def collect_messages() -> Iterator[list[str]]:
    """Yield a list that holds the messages of the block's distinct diagnostics, once the block succeeds."""
    messages: list[str] = []
    with collect_diagnostics() as diagnostics:
        yield messages
    messages.extend(diagnostic.message for diagnostic in diagnostics)


@contextmanager
def suppress_diagnostics() -> Iterator[None]:
    with redirect_diagnostics(lambda _: None):
        yield
