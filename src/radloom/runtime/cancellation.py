"""Stopping a run from another thread."""

from threading import Event


class RunCancelled(BaseException):
    """The run was cancelled. It is no `Exception`, so that no per-case handler can absorb it."""


class CancellationToken:
    """A flag that a run polls between tasks and stages."""

    def __init__(self) -> None:
        self._event = Event()

    @property
    def is_cancelled(self) -> bool:
        return self._event.is_set()

    def cancel(self) -> None:
        """Ask the run to stop once its running tasks have finished. Any thread may call this."""
        self._event.set()

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise RunCancelled
