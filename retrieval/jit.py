"""The one way that loops are compiled. Importing this costs 0.15 seconds."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, serialize
from numba.core.runtime import nrt

Function = TypeVar("Function", bound=Callable[..., Any])
# Numba's cache has no type annotations.
_caching: Any = caching
_serialize: Any = serialize
_nrt: Any = nrt


class _CheckedCode(_caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Stores machine code with a checksum. Numba would run damaged code, and crash."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.checked"

    def reduce(self, compiled: object) -> tuple[int, bytes]:
        code = _serialize.dumps(super().reduce(compiled))
        return zlib.crc32(code), code

    def rebuild(self, context: object, stored: tuple[int, bytes]) -> object:
        checksum, code = stored
        return (
            super().rebuild(context, pickle.loads(code)) if zlib.crc32(code) == checksum else None
        )


class _OptionalCache(_caching.FunctionCache):  # type: ignore[misc]
    """What cannot be read is compiled again, and what cannot be written is not kept."""

    _impl_class = _CheckedCode

    def load_overload(self, signature: object, context: object) -> object:
        # Numba's own method first imports all that its compiler knows, and SciPy with it. Stored
        # code needs only the memory allocator, and a compilation imports the rest for itself.
        _nrt.rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # Unpickling damaged bytes raises every kind of error.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(Exception):  # Saving also unpickles the list of entries, damaged or not.
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the machine code on disk if that can be.

    Leave NumPy's reductions and searches, such as `sum`, `argmax` and `bincount`, to the caller,
    or write the loop. Loading a kernel that uses one imports SciPy, for a tenth of a second.
    """
    compiled: Any = numba.njit(
        nogil=True,
        forceinline=True,
        error_model="numpy",
        fastmath={"reassoc", "nsz", "nnan"},
    )(function)
    with suppress(RuntimeError):  # Numba found no folder that it may write to.
        compiled._cache = _OptionalCache(function)
    return cast(Function, compiled)
