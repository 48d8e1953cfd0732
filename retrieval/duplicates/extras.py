"""The files that can be deleted with nothing lost. People pipe this list to `rm`."""

import filecmp
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nearpix.retrieval.duplicates.aliases import FileSet, Mounts, may_be_aliases
from nearpix.retrieval.duplicates.groups import Group
from nearpix.retrieval.sources.companions import Companions


def extras(groups: Iterable[Group], indexed: Iterable[Path]) -> Iterator[Path]:
    """Copies that equal their keeper byte for byte on the disk right now.

    Left out are links, files with a companion beside them, files that cannot be examined, and
    whatever may be the same file as one that stays or as one that is listed already.

    Args:
        groups: Groups of copies, each with its keeper.
        indexed: Every indexed path. Each that is not listed still leads to its file once those
            listed are deleted.
    """
    groups, mounts, spoken_for = list(groups), Mounts(), FileSet()
    keeper_of = dict(_candidates(groups))
    for path in (set(indexed) - keeper_of.keys()) | {group.keep for group in groups}:
        with suppress(OSError):
            spoken_for.add(mounts.identify(path))
    for path, keeper in keeper_of.items():
        try:
            filecmp.clear_cache()
            equal = filecmp.cmp(path, keeper, shallow=False)
            # Only after both were opened, which makes a network mount refresh their times.
            file, kept = mounts.identify(path), mounts.identify(keeper)
        except OSError:
            continue
        if equal and not may_be_aliases(file, kept) and not spoken_for.may_hold(file):
            yield path
        spoken_for.add(file)


def _candidates(groups: list[Group]) -> Iterator[tuple[Path, Path]]:
    """Each identical copy that involves no link and has no companion, with its keeper."""
    companions = Companions()
    for group in groups:
        for path, identical in zip(group.paths[1:], group.identical[1:], strict=True):
            with suppress(OSError):
                if identical and os.path.realpath(path) == str(path) and not companions.of(path):
                    yield path, group.keep
