"""Finding images by the names that people write for them."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path


def folded(text: str) -> str:
    """`text` in one case and one Unicode form, without invisible characters or extra spaces."""
    # Under an ASCII locale, a file's UTF-8 name arrives as escaped bytes.
    text = text.encode(errors="surrogateescape").decode(errors="surrogateescape")
    letters = unicodedata.normalize("NFKC", text)
    visible = (letter for letter in letters if unicodedata.category(letter) != "Cf")
    return " ".join("".join(visible).casefold().split())


class Names:
    """Looks up by name the `paths` under `root`, which is one folder or several.

    A name is any end of a path, with or without its suffix, and with either kind of slash.
    """

    def __init__(self, root: Path | Sequence[Path], paths: Sequence[Path]) -> None:
        roots = [root] if isinstance(root, Path) else sorted(root)
        self._exact: dict[str, list[Path]] = defaultdict(list)
        self._by_folded_path: dict[str, list[Path]] = defaultdict(list)
        self._by_ending: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            top = next(filter(path.is_relative_to, roots), Path(path.anchor))
            within = path.relative_to(top).as_posix()
            for name in {str(path), within}:
                self._exact[name].append(path)
            self._by_folded_path[folded(within)].append(path)
            parts = folded(path.relative_to(top.parent).as_posix()).split("/")
            for end in ("/".join(parts[start:]) for start in range(len(parts))):
                self._by_ending[end].append(path)
                self._by_ending[end.rpartition(".")[0]].append(path)

    def is_exact(self, name: str) -> bool:
        """Whether `name` is an image's whole path, or its path within the root, to the letter."""
        return name in self._exact

    def find(self, name: str) -> list[Path]:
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
