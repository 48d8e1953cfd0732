"""What the catalogue holds, as values.

A file has a content. A content has metadata and items. An item has descriptions.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from nearpix.index.arrays import Array


class File(NamedTuple):
    """A file as last seen. It has a `content`, or else the `reason` why it was refused."""

    path: bytes
    size: int
    mtime_ns: int
    content: int | None = None
    missing: bool = False
    reason: str | None = None
    reader: int | None = None
    """The version of the file readers that refused it."""
    sidecars: str | None = None
    """As JSON, what the files beside it say of it. Two copies of one content may differ here."""


class FileDetails(NamedTuple):
    """A present file, with its first item's size. `parts` is true of videos and documents."""

    path: bytes
    size: int
    mtime_ns: int
    image: int
    sha256: str
    width: int
    height: int
    taken: datetime | None
    rating: int | None
    parts: bool


class Metadata(NamedTuple):
    """What a content says of itself. None is unknown."""

    kind: str = "photo"
    taken: datetime | None = None
    camera: str | None = None
    lens: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    place: str | None = None
    rating: int | None = None
    keywords: list[str] | None = None


class Content(NamedTuple):
    """One distinct run of bytes, however many files hold it. It has the id of its first item."""

    id: int
    sha256: str
    reader: int
    """The version of the file readers that gave its metadata and items."""
    metadata: Metadata = Metadata()


class Item(NamedTuple):
    """One picture in a content: a photo, a page (from 1), a slice or a moment of a video."""

    id: int
    content: int
    width: int
    height: int
    page: int | None = None
    seconds: float | None = None


class DescriptorVersion(NamedTuple):
    """What made a description. Those of one name have one layout, and can be compared."""

    name: str
    version: int
    parameters: str
    """As JSON with sorted keys."""


class Lack(NamedTuple):
    """The descriptors that a content lacks, or has in another version, and its items' ids."""

    descriptors: frozenset[str]
    items: list[int]


@dataclass(frozen=True)
class Scope:
    """Where an ingest looks."""

    roots: Sequence[bytes] = ()
    excludes: Sequence[str] = ()
    mounts: Mapping[bytes, Sequence[bytes]] = field(default_factory=dict)
    """The mount points known at and below a root. A root is absent until it has been scanned."""
    forgotten: Sequence[tuple[bytes, str]] = ()
    """The `folder_mark` of each folder that `forget` erased from within a root."""


def folder_mark(folder: bytes) -> tuple[bytes, str]:
    """A folder's parent and the hash of its name, which recognise it without naming it."""
    parent, name = os.path.split(folder)
    return parent, hashlib.sha256(name).hexdigest()


@dataclass
class Change:
    """What one transaction does. Each record replaces any earlier one with its path or id."""

    files: list[File] = field(default_factory=list)
    contents: list[Content] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    """Every item of each of `contents`."""
    descriptions: defaultdict[DescriptorVersion, dict[int, bytes]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    """For each descriptor, the bytes of each item."""
    labels: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    """For each label, the items that now have it, with their scores."""
    labels_of: Sequence[int] | None = None
    """If given, `labels` speaks only of these items, and the others keep theirs."""
    dropped_files: list[bytes] = field(default_factory=list)
    moved: tuple[bytes, bytes] | None = None
    """A folder's old path and its new. Its files follow, after `dropped_files` have gone."""
    dropped_descriptors: list[str] = field(default_factory=list)
    scope: Scope | None = None
    settings: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Header:
    """What holds for a whole index."""

    format: int
    settings: dict[str, Any]
    scope: Scope
    descriptors: list[DescriptorVersion]
    next_id: int
    """No item has ever had this id, or a higher one."""
    revisions: dict[str, str]
    """For each descriptor, a token that changes when descriptions are replaced or erased."""
    generation: str
    """A token that every commit replaces."""
    stamp: str
    """See `Catalogue.stamp`."""


@dataclass(frozen=True)
class Listing:
    """What a search can return: items by rising id, and their files by rising path."""

    ids: Array
    keys: Array
    """For each item, 64 bits that follow from its content alone. See `content_key`."""
    contents: Array
    paths: list[bytes]
    file_contents: Array
    item_facts: Mapping[str, Array] = field(default_factory=dict)
    file_facts: Mapping[str, Array] = field(default_factory=dict)
    """See `facts.OF_ITEMS` and `facts.OF_FILES`."""

    def agrees_with(self, ids: Array, keys: Array) -> bool:
        """Whether each of these ids that is listed has this key. Another index's would not."""
        places = np.searchsorted(self.ids, ids[(listed := np.isin(ids, self.ids))])
        return np.array_equal(self.keys[places], keys[listed])

    def of_files(self, paths: Collection[bytes]) -> "Listing":
        """Only these files, and their items."""
        chosen = np.array([path in paths for path in self.paths], bool)
        used = np.isin(self.contents, self.file_contents[chosen])
        return replace(
            self,
            ids=self.ids[used],
            keys=self.keys[used],
            contents=self.contents[used],
            paths=[path for path in self.paths if path in paths],
            file_contents=self.file_contents[chosen],
            item_facts={name: values[used] for name, values in self.item_facts.items()},
            file_facts={name: values[chosen] for name, values in self.file_facts.items()},
        )


class Counts(NamedTuple):
    """Of the files that a search can return, their contents, and the missing and refused files."""

    files: int
    contents: int
    missing: int
    refused: int


def content_key(sha256: str) -> np.uint64:
    """The key of the first item in a content: the first 64 bits of its SHA-256."""
    return np.uint64(int(sha256[:16], 16))
