"""The errors that nearpix expects. Each message is one line with a cause and a remedy."""


class NearpixError(Exception):
    """The work could not be done."""


class UsageError(NearpixError, ValueError):
    """The request itself is wrong: an unknown name, or a value out of range."""


class IndexChangedError(NearpixError):
    """Another process removed what a search was reading."""

    def __str__(self) -> str:
        return "the index changed during this search; try again"


class NoLocksError(NearpixError):
    """The file system of the folder that is the one argument cannot lock files."""

    def __str__(self) -> str:
        return (
            f"the file system of {self.args[0]} has no file locks, which an index needs; "
            "keep the index on a local disk, and name it with --index"
        )
