"""Where nearpix keeps things when it is not told."""

import hashlib
import os
from pathlib import Path


def default_index() -> Path:
    import platformdirs

    return Path(os.environ.get("NEARPIX_INDEX") or platformdirs.user_data_dir("nearpix", False))


def cache() -> Path:
    """The folder for what can be made again: the built model, and the indexes of `--in`."""
    import platformdirs

    return Path(os.environ.get("NEARPIX_CACHE") or platformdirs.user_cache_dir("nearpix", False))


def cached_index(*identity: object) -> Path:
    """A folder in the cache that is the same whenever `identity` is."""
    return cache() / "indexes" / hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]


def absolute(path: str | os.PathLike[str]) -> Path:
    """The form in which folders are stored: `~` expanded, and links resolved."""
    return Path(os.path.realpath(os.path.expanduser(path)))
