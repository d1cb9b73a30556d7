import signal
import sys
import time

import pytest

from radloom.core.interrupts import redeliver_interrupts


@pytest.fixture(autouse=True)
def _default_interrupt_handler():
    """A test run in the background may be ignoring Ctrl-C."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


class FailingFinaliser:
    def __init__(self, error_type):
        self.error_type = error_type

    def __del__(self):
        raise self.error_type


def test_an_interrupt_that_lands_in_a_finaliser_stops_the_block():
    with pytest.raises(KeyboardInterrupt), redeliver_interrupts():
        FailingFinaliser(KeyboardInterrupt)
        for _ in range(6000):
            time.sleep(0.01)


def test_other_errors_in_finalisers_reach_the_previous_hook(monkeypatch):
    error_types = []
    monkeypatch.setattr(sys, "unraisablehook", lambda unraisable: error_types.append(unraisable.exc_type))
    with redeliver_interrupts():
        FailingFinaliser(ValueError)
    assert error_types == [ValueError]
