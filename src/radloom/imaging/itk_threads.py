"""Making ITK's sums the same on every run."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Threads add their parts in any order, and an iterative fit magnifies the rounding."""
    import SimpleITK as sitk

    before = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    try:
        yield
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(before)
