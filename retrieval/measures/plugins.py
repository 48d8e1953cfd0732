"""A researcher's own probes and measures, named as `file.py:function`.

Code is loaded only when a caller names it. Nothing that an index stores ever names any.
"""

import hashlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval.measures.sets import Sets


def is_plugin(name: str | None) -> bool:
    return name is not None and (".py:" in name or name.endswith(".py"))


@dataclass(frozen=True)
class Plugin:
    name: str
    function: Callable[..., Any]
    fingerprint: str
    """Changes with any edit to the file."""

    @classmethod
    def load(cls, name: str) -> "Plugin":
        file, _, function = name.rpartition(":")
        if not file.endswith(".py"):
            raise UsageError(f"name the function too, as in {name}:function")
        path = Path(file).expanduser().absolute()
        try:
            source = path.read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read {file}: {error.strerror}") from error
        found = getattr(_run(path, source), function, None)
        if not callable(found):
            raise UsageError(f"{file} has no function {function!r}")
        return cls(name, found, hashlib.sha256(source + os.fsencode(function)).hexdigest()[:16])

    def probe(self, rgb: Array) -> Array:
        """Call it as a probe: `function(rgb) -> (parts, probes)`."""
        parts = np.atleast_2d(self._numbers(rgb.copy())).astype(np.float32)
        if parts.ndim != 2 or not parts.size:
            raise NearpixError(f"{self.name} must return (parts, probes), not shape {parts.shape}")
        return parts

    def measure(self, x: Sets, ys: Sets, epsilon: float) -> Array:
        """Call it as a measure: `function(x, x_weights, y, y_weights) -> nearness`."""

        def unpadded(sets: Sets) -> list[tuple[Array, Array]]:
            return [(p[w > 0], w[w > 0]) for p, w in zip(sets.parts, sets.weights, strict=True)]

        (ours,) = unpadded(x)
        values = [self._numbers(*map(np.copy, ours), *theirs) for theirs in unpadded(ys)]
        for value in values:
            if value.ndim or not -1e-6 <= value <= 1 + 1e-6:
                raise NearpixError(f"{self.name} must return one nearness in [0, 1], not {value}")
        return np.array(values)

    def _numbers(self, *arguments: Array) -> Array:
        try:
            values = np.asarray(self.function(*arguments), float)
        except Exception as error:
            raise NearpixError(f"{self.name} failed: {_explain(error)}") from error
        if not np.isfinite(values).all():
            raise NearpixError(f"{self.name} returned something that is not a finite number")
        return values


@lru_cache(maxsize=16)
def _run(path: Path, source: bytes) -> ModuleType:
    # Compiled from the bytes just hashed: Python's own cache misses an edit within one second.
    module = ModuleType(f"nearpix_plugin_{hashlib.sha256(source).hexdigest()[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec"), module.__dict__)
    except Exception as error:
        raise NearpixError(f"cannot load {path}: {_explain(error)}") from error
    return module


def _explain(error: Exception) -> str:
    inner = error.__traceback__.tb_next if error.__traceback__ else None
    return f"{type(error).__name__}: {error}" + (f" (line {inner.tb_lineno})" if inner else "")
