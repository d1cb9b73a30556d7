"""Making sure that Ctrl-C stops a run."""

import _thread
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer
from typing import Any

_REDELIVERY_DELAY_SECONDS = 0.05


def is_wrapped_interrupt(error: BaseException) -> bool:
    """Whether `error` is the `SystemError` that a Numba function raises from a `KeyboardInterrupt`."""
    cause: BaseException | None = error
    while isinstance(cause, SystemError):
        cause = cause.__cause__
    return isinstance(cause, KeyboardInterrupt)


@contextmanager
def redeliver_interrupts() -> Iterator[None]:
    """Raise `KeyboardInterrupt` again if it lands in a finaliser, where Python prints and discards it."""
    previous_hook = sys.unraisablehook

    def handle_unraisable(unraisable: Any) -> None:
        if issubclass(unraisable.exc_type, KeyboardInterrupt):
            # Without the delay it would land in this hook, and be discarded again.
            Timer(_REDELIVERY_DELAY_SECONDS, _thread.interrupt_main).start()
        else:
            previous_hook(unraisable)

    sys.unraisablehook = handle_unraisable
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook
