"""Finding images by the names that people write for them."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

AnyPath = TypeVar("AnyPath", Path, str)
"""An archive's paths come as text, as making a `Path` of each would take most of the time."""


def folded(text: str) -> str:
    """`text` in one case and one Unicode form, without invisible characters or extra spaces."""
    # Under an ASCII locale, a file's UTF-8 name arrives as escaped bytes.
    text = text.encode(errors="surrogateescape").decode(errors="surrogateescape")
    letters = unicodedata.normalize("NFKC", text)
    if not letters.isprintable():
        letters = "".join(letter for letter in letters if unicodedata.category(letter) != "Cf")
    return " ".join(letters.casefold().split())


class Names(Generic[AnyPath]):
    """Looks up by name the `paths` under `root`, which is one folder or several.

    A name is any end of a path, with or without its suffix, and with either kind of slash.
    """

    def __init__(self, root: Path | Sequence[Path], paths: Sequence[AnyPath]) -> None:
        self._roots = [root] if isinstance(root, Path) else sorted(root)
        self._paths: Sequence[AnyPath] = paths
        self._exact: dict[str, list[AnyPath]] = defaultdict(list)
        for path, _, within in self._placed():
            for name in {str(path), within}:
                self._exact[name].append(path)

    def is_exact(self, name: str) -> bool:
        """Whether `name` is an image's whole path, or its path within the root, to the letter."""
        return name in self._exact

    def find(self, name: str) -> list[AnyPath]:
        """Every image that `name` could mean."""
        if name in self._exact:
            return self._exact[name]
        name = folded(name).replace("\\", "/").removeprefix("./")
        # The whole path may come from another machine, where the data lay elsewhere.
        parts = name.split("/")
        absolute = name.startswith("/") or ":" in parts[0]
        tails = ("/".join(parts[start:]) for start in range(len(parts) if absolute else 1))
        whole = next(
            (self._by_folded_path[tail] for tail in tails if tail in self._by_folded_path), None
        )
        return whole or self._by_ending.get(name, [])

    @cached_property
    def _by_folded_path(self) -> dict[str, list[AnyPath]]:
        found = defaultdict(list)
        for path, _, within in self._placed():
            found[folded(within)].append(path)
        return found

    @cached_property
    def _by_ending(self) -> dict[str, list[AnyPath]]:
        found = defaultdict(list)
        for path, root, within in self._placed():
            end = folded(f"{root}/{within}" if root else within)
            while end:
                found[end].append(path)
                found[end.rpartition(".")[0]].append(path)
                end = end.partition("/")[2]
        return found

    def _placed(self) -> Iterator[tuple[AnyPath, str, str]]:
        """Each path, the name of the outermost root that holds it, and its path within that."""
        prefixes = [(os.path.join(root, ""), root.name) for root in self._roots]
        for path in self._paths:
            text = str(path)
            held = next((one for one in prefixes if text.startswith(one[0])), None)
            prefix, root = held or (Path(text).anchor, "")
            yield path, root, text[len(prefix) :].replace(os.sep, "/")
