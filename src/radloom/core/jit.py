"""The Numba decorators for all of Radloom's compiled loops."""

from collections.abc import Callable
from typing import Any, cast

import numba

from radloom.core.numba_cache import enable_disk_cache

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and cache on disk. Division by zero gives NaN or infinity, as in NumPy."""
    return _compile_with_cache(function)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` whose sums may be reordered, so that they vectorise."""
    return _compile_with_cache(function, fastmath={"reassoc"})


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call. It needs no Python wrapper, so it compiles faster."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def _compile_with_cache[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**options, **_OPTIONS)(function)
    enable_disk_cache(dispatcher)
    return cast(Function, dispatcher)
