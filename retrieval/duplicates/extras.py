"""Which files can go with nothing lost. People pipe these to `rm`, or have them moved away."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nearpix.retrieval.duplicates.aliases import FileSet, Mounts
from nearpix.retrieval.duplicates.group import Group
from nearpix.retrieval.sources import hashing
from nearpix.retrieval.sources.companions import Companions
from nearpix.retrieval.sources.walk import MOVED_RECORD


@dataclass(frozen=True)
class Extra:
    """A file that is spare while `keep` stays, and both hold the bytes that were judged."""

    path: Path
    sha256: str
    kind: str
    keep: Path
    keep_sha256: str


def spare(groups: Iterable[Group], kinds: Collection[str] = ()) -> list[Extra]:
    """The files of these kinds, and of any bytes that stay, all the twins but one.

    A variant is never spare, and neither is a file that is some group's keeper.
    """
    groups, found = list(groups), dict[Path, Extra]()
    staying = {group.sha256s[0]: group.keep for group in groups}
    keepers = {group.keep for group in groups}
    for group in groups:
        for path, sha256, kind in zip(group.paths, group.sha256s, group.kinds, strict=True):
            if kind == "variant" or path in keepers:
                continue
            if kind in kinds:
                found.setdefault(path, Extra(path, sha256, kind, group.keep, group.sha256s[0]))
            elif (twin := staying.setdefault(sha256, path)) != path:
                found.setdefault(path, Extra(path, sha256, "identical", twin, sha256))
    return list(found.values())


class Inspector:
    """Says whether a spare file can go, from what is on the disk at that moment.

    Args:
        extras: All that are meant to go.
        indexed: Every indexed path. Each of the others still leads to its file once they have gone.
    """

    def __init__(self, extras: Collection[Extra], indexed: Iterable[Path]) -> None:
        self._mounts, companions, self._spoken_for = Mounts(), Companions(), FileSet()
        self._objections = {one.path: objection_by_name(one, companions) for one in extras}
        going = {path for path, objection in self._objections.items() if objection is None}
        for path in (set(indexed) - going) | {one.keep for one in extras}:
            with suppress(OSError):
                self._spoken_for.add(self._mounts.identify(path))

    def objection(self, extra: Extra) -> str | None:
        """Why it must stay, or None. Ask once for each, just before it is to go."""
        if objection := self._objections[extra.path]:
            return objection
        try:
            changed, keeper_changed = (
                hashing.sha256(extra.path) != extra.sha256,
                hashing.sha256(extra.keep) != extra.keep_sha256,
            )
            # Only after both were opened, which makes a network mount refresh their times.
            file, kept = self._mounts.identify(extra.path), self._mounts.identify(extra.keep)
        except OSError as error:
            return f"cannot read {error.filename}: {error.strerror}"
        self._spoken_for.add(kept)  # Again, as its times may have been stale at the start.
        alias = self._spoken_for.may_hold(file)
        self._spoken_for.add(file)
        if changed or keeper_changed:
            return f"{'it' if changed else 'its keeper'} has changed; run nearpix ingest"
        return "it may be another name for a file that stays" if alias else None


def objection_by_name(extra: Extra, companions: Companions) -> str | None:
    """Why a spare file must stay, as far as can be told without opening it."""
    if os.path.realpath(extra.path) != str(extra.path):
        return "it is reached through a link"
    parents = Path(os.path.realpath(extra.keep)).parents
    if any(os.path.exists(folder / MOVED_RECORD) for folder in parents):
        return "its keeper has itself been moved away"
    try:
        beside = companions.of(extra.path)
    except OSError as error:
        return f"cannot list its folder: {error.strerror}"
    return f"it has a companion, {beside[0].name}" if beside else None


def extras(groups: Iterable[Group], indexed: Iterable[Path]) -> Iterator[Path]:
    """The files whose bytes, on the disk right now, equal those of another that stays."""
    twins = spare(groups)
    inspector = Inspector(twins, indexed)
    return (one.path for one in twins if inspector.objection(one) is None)
