"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from oddwatch.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Contraction gives fused multiply-adds. The rest of fastmath would assume away NaN and infinity.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz", "arcp"}}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: serial, without the GIL, cached on disk."""
    return _compile(function, allocates=True)


def lean_kernel(function: Function) -> Function:
    """Like `kernel`, for one that makes no array. Its calls and slices then cost no reference counting."""
    return _compile(function, allocates=False)


def _compile(function: Function, allocates: bool) -> Function:
    dispatcher = numba.njit(_nrt=allocates, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def kernel_for(*arguments: Any) -> Callable[[Function], Function]:
    """Like `kernel`, but compiled once for these Numba types, to which callers' arrays are converted."""

    def compile_once(function: Function) -> Function:
        dispatcher: Any = kernel(function)
        dispatcher.compile(arguments)
        dispatcher.disable_compile()
        return cast(Function, dispatcher)

    return compile_once


def inline(function: Function) -> Function:
    """Compile a function into the kernels that call it. To Python it stays a plain function.

    It may not allocate, and in return its array arguments cost no reference counting.
    """
    return cast(Function, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))
