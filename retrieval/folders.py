"""Where nearpix keeps things when it is not told."""

import hashlib
import os
import shlex
import unicodedata
from contextlib import suppress
from functools import reduce
from pathlib import Path

from nearpix.index.errors import NearpixError


def default_index() -> Path:
    import platformdirs

    return Path(os.environ.get("NEARPIX_INDEX") or platformdirs.user_data_dir("nearpix", False))


def cache() -> Path:
    """The folder for what can be made again: the built model, and the indexes of `--in`."""
    import platformdirs

    return Path(os.environ.get("NEARPIX_CACHE") or platformdirs.user_cache_dir("nearpix", False))


def cached_indexes() -> Path:
    """The folder that holds every `cached_index`."""
    return cache() / "indexes"


def cached_index(*identity: object) -> Path:
    """A folder in the cache that is the same whenever `identity` is."""
    return cached_indexes() / hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]


def absolute(path: str | os.PathLike[str]) -> Path:
    """The form in which folders are stored: `~` expanded, links resolved, and spelt as on disk."""
    resolved = Path(os.path.realpath(os.path.expanduser(path)))
    return reduce(_spelt_as_on_disk, resolved.parts[1:], Path(resolved.anchor))


def spellings(folder: str | os.PathLike[str]) -> list[bytes]:
    """The forms in which an index may hold a folder, even one that is gone: typed and resolved."""
    typed = os.path.abspath(os.path.expanduser(folder))
    return list(dict.fromkeys([os.fsencode(typed), bytes(absolute(folder))]))


def _spelt_as_on_disk(parent: Path, name: str) -> Path:
    """macOS, and some shares, take a name in any case and Unicode form, but list it in one."""
    decomposed, composed = (unicodedata.normalize(form, name) for form in ("NFD", "NFC"))
    # Listing a large folder is slow, so first see whether another spelling leads anywhere.
    if any(os.path.exists(parent / n) for n in {name.swapcase(), decomposed, composed} - {name}):
        with suppress(OSError):
            if name not in (listed := os.listdir(parent)):
                wanted = decomposed.casefold()
                for other in listed:
                    if unicodedata.normalize("NFD", other).casefold() == wanted:
                        return parent / (
                            other if (parent / name).samefile(parent / other) else name
                        )
    return parent / name


def check_parent(file: Path) -> None:
    """Refuse, before any slow work, a file to write whose folder is not there."""
    if not file.parent.is_dir():
        raise NearpixError(f"cannot write {file}: there is no folder {file.parent}")


def command(index: Path, *words: str) -> str:
    """A command for the user to type, which names the index unless that is the default one."""
    named = [] if index == absolute(default_index()) else ["--index", str(index)]
    return shlex.join(["nearpix", *words, *named])
