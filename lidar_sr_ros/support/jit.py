"""Numba, as every per-point loop of the package uses it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from numba import config, njit
from numba.extending import register_jitable

from lidar_sr_ros.support.code_cache import CodeCache

F = TypeVar("F", bound=Callable[..., Any])
# NaN and infinity keep their meaning, since clouds hold both.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy"}
_thread = threading.local()


@contextmanager
def without_waiting() -> Iterator[None]:
    """Within the block, let this thread run a loop as plain Python if its code is not loaded yet.

    Numba compiles one function at a time, so the thread might otherwise wait for many seconds.
    """
    _thread.hurries = True
    try:
        yield
    finally:
        _thread.hurries = False


def compiled(function: F) -> F:
    """Compile a function to machine code, which is cached on disk and lets other threads run."""
    if config.DISABLE_JIT:
        return function
    dispatcher = njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    dispatcher._cache = CodeCache(function)
    compile_for = dispatcher._compile_for_args  # Numba calls what this returns

    def code_for(*arguments: Any, **keywords: Any) -> Any:
        return (
            function if getattr(_thread, "hurries", False) else compile_for(*arguments, **keywords)
        )

    dispatcher._compile_for_args = code_for
    return cast(F, dispatcher)


def inlined(function: Callable[..., Any]) -> Any:
    """Mark a helper of compiled functions. Python can call it too, on arrays or tensors."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)
