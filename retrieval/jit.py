"""The one way that loops are compiled. Importing this costs most of a second."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk for later runs."""
    compiler = numba.njit(
        cache=True,
        nogil=True,
        forceinline=True,
        error_model="numpy",
        fastmath={"reassoc", "nsz", "nnan"},
    )
    return cast(Function, compiler(function))
