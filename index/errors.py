"""The errors that nearpix expects. Each message is one line with a cause and a remedy."""


class NearpixError(Exception):
    """The work could not be done."""


class UsageError(NearpixError, ValueError):
    """The request itself is wrong: an unknown name, or a value out of range."""
