"""Real processes for tests: the command, and a Dask cluster on this machine's loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# Without Dask's retries, a crash causes fewer restarts, and the tests exercise Radloom's retry.
_SETTINGS = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}


def wait_until(condition, timeout_seconds=240):
    """The timeout only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


def is_dead(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def start_process(*arguments, **options):
    """`python -m` with the arguments. It and its children end with the block."""
    command = [sys.executable, "-m", *map(str, arguments)]
    with psutil.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in (process, *process.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


@contextmanager
def start_dask_scheduler(directory, settings=_SETTINGS):
    """Gives the address and the process."""
    file = directory / "scheduler.json"

    def read_address():
        with suppress(OSError, ValueError):
            return json.loads(file.read_text())["address"]

    arguments = [*_LOOPBACK, "--port", 0, "--scheduler-file", file]
    with start_process("dask", "scheduler", *arguments, env=os.environ | settings, **_QUIET) as process:
        yield wait_until(read_address), process


def start_dask_workers(address, directory, count, threads=1, **environment):
    sizes = ["--nworkers", count, "--nthreads", threads, "--memory-limit", 0, "--local-directory", directory]
    return start_process(
        "dask", "worker", address, *_LOOPBACK, *sizes, env=os.environ | environment, **_QUIET
    )
