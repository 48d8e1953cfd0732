"""Looking after an index: its facts, its health and its size."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nearpix.index.catalogue import ENCODERS_FOLDER, Catalogue
from nearpix.index.errors import NearpixError
from nearpix.index.snapshot import Snapshot
from nearpix.retrieval import folders
from nearpix.retrieval.description import DESCRIPTORS, settings_of
from nearpix.retrieval.encoders import own_graph, runtime
from nearpix.retrieval.search.caches import DUPLICATES, SNAPSHOTS, Caches
from nearpix.retrieval.settings import Settings

# An ingest rewrites the catalogue if more than this share of it, and this many bytes, are free.
_MOST_FREE_SHARE, _NEGLIGIBLE_BYTES = 0.1, 2 << 20


@dataclass(frozen=True)
class Info:
    """`images` counts the files that a search can return, and `distinct` their contents."""

    index: Path
    cache: Path
    images: int
    distinct: int
    missing: int
    skipped: int
    bytes: int
    format: int
    settings: Settings
    folders: list[Path]
    excludes: list[str]


@dataclass(frozen=True)
class Health:
    problems: list[str]
    repaired: list[str]


def info(catalogue: Catalogue) -> Info:
    header = catalogue.header()
    return Info(
        catalogue.folder,
        folders.cache(),
        *catalogue.counts(),
        disk_use(catalogue),
        header.format,
        settings_of(header).kept_in(catalogue.folder),
        [Path(os.fsdecode(root)) for root in header.scope.roots],
        list(header.scope.excludes),
    )


def disk_use(catalogue: Catalogue) -> int:
    """The bytes of the catalogue, its snapshots and its copies of users' encoders."""
    total, graphs = 0, catalogue.folder.glob(f"{ENCODERS_FOLDER}/*")
    for path in (catalogue.path, *graphs, *Caches(catalogue).folder.glob("*/*")):
        with suppress(FileNotFoundError):  # A running ingest has replaced it.
            total += path.stat().st_size
    return total


def check(catalogue: Catalogue) -> Health:
    """Read the whole index and its models. Rebuild what is a cache, and report the rest."""
    settings, caches = settings_of(catalogue.header()), Caches(catalogue)
    # A model's descriptions may be lacking, as they are added to an index that is in use.
    required = [name for name, descriptor in DESCRIPTORS.items() if descriptor.encoder is None]
    health = Health(catalogue.problems(required), [])
    for name in () if health.problems else (*SNAPSHOTS, *(one.descriptor for one in settings.own)):
        snapshot = caches.published(name)
        if any(caches.folder.glob(f"{name}/*.bin")) and not (snapshot and snapshot.is_intact()):
            with suppress(OSError):  # A read-only index is searched through a temporary one.
                caches.publish(name, verify=Snapshot.is_intact)
                health.repaired.append(f"the {name} search cache")
    memory = Snapshot.open(caches.folder / DUPLICATES)
    if any(caches.folder.glob(f"{DUPLICATES}/*.bin")) and not (memory and memory.is_intact()):
        with suppress(OSError):  # Either way, the next `duplicates` does without it.
            caches.discard([DUPLICATES])
            health.repaired.append(f"the {DUPLICATES} search cache")
    for encoder in settings.encoders:
        if not runtime.verify(encoder, settings.detail):
            health.repaired.append(f"the built model {encoder.repository}")
    for model in settings.kept_in(catalogue.folder).own:
        try:
            if model.kind == "encoder":
                own_graph.kept(model)
        except NearpixError as error:
            health.problems.append(str(error))
    return health


def compact(catalogue: Catalogue, drop_missing: bool) -> int:
    """Drop the contents that no file holds, and shrink the index. Returns the bytes freed."""
    before, caches = disk_use(catalogue), Caches(catalogue)
    catalogue.rewrite(
        [path for path, file in catalogue.files().items() if drop_missing and file.missing]
    )
    caches.discard()
    caches.publish_defaults()
    return max(0, before - disk_use(catalogue))


def trim(catalogue: Catalogue) -> None:
    """Shed the free space that commits have left, if there is much."""
    most = max(_MOST_FREE_SHARE * catalogue.path.stat().st_size, _NEGLIGIBLE_BYTES)
    if catalogue.free_bytes() > most:
        with suppress(NearpixError, OSError):  # With no room for a copy, it stays as it is.
            catalogue.rewrite()
