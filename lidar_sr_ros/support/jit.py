"""Numba, as every per-point loop of the package uses it.

Numba's cache notices a change only in the file of the function itself. After editing a function
that loops in other files call, run `make clean`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])
# NaN and infinity keep their meaning, since clouds hold both.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def compiled(function: F) -> F:
    """Compile a function to machine code, which is cached on disk and lets other threads run."""
    return cast(F, njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def inlined(function: Callable[..., Any]) -> Any:
    """Mark a helper of compiled functions. Python can call it too, on arrays or tensors."""
    return register_jitable(fastmath=_FAST_MATH, error_model="numpy", forceinline=True)(function)
