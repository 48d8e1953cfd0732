"""One ingest: compute what the catalogue lacks, and commit it a batch at a time.

The same loop adds files, adds a model, changes the detail, and fills in an older index.
"""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from nearpix.index.catalogue import Catalogue
from nearpix.index.errors import NearpixError
from nearpix.index.paths import lies_in
from nearpix.index.records import Change, Content, File, Header, Item, Scope, folder_mark
from nearpix.index.snapshot import Snapshot
from nearpix.retrieval.description import settings_of, stored_by
from nearpix.retrieval.encoders import own_graph, runtime
from nearpix.retrieval.ingest import own_models, pipeline, upkeep, workers
from nearpix.retrieval.ingest.describing import Described, Refused
from nearpix.retrieval.ingest.own_models import OwnChanges
from nearpix.retrieval.ingest.pipeline import Job
from nearpix.retrieval.ingest.progress import Progress, shared
from nearpix.retrieval.ingest.survey import survey
from nearpix.retrieval.search.caches import Caches, is_left_to_ingest
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources import places
from nearpix.retrieval.sources.items import READER_VERSION
from nearpix.retrieval.sources.walk import Found

BATCH_FILES = 2048
BATCH_SECONDS = 10.0
# Searches see a running ingest's images this often, unless that would slow it by over 3%.
PUBLISH_SECONDS = 45.0
PUBLISH_SHARE = 0.03


@dataclass
class Report:
    """Counts of files. `skipped` gives reasons for files, and `failed` for whole folders.

    `notes` say what was left out of files that were read, and `ignored` counts the rest by suffix.
    """

    added: int = 0
    updated: int = 0
    moved: int = 0
    missing: int = 0
    unchanged: int = 0
    skipped: dict[Path, str] = field(default_factory=dict)
    failed: dict[Path, str] = field(default_factory=dict)
    notes: dict[Path, str] = field(default_factory=dict)
    ignored: dict[str, int] = field(default_factory=dict)


class Ingest:
    """Making it surveys the folders; then either `preview` or `run` it.

    `folders` join the index's roots. Only they are scanned, or with none, every root. `only`
    limits the files that are read.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        header: Header | None,
        settings: Settings,
        folders: Sequence[bytes],
        excludes: Sequence[str],
        only: Collection[bytes] | None = None,
        own: OwnChanges | None = None,
    ) -> None:
        self.own = own or OwnChanges()
        settings = self.own.amended(settings, catalogue.folder)
        self.catalogue, self.settings = catalogue, settings
        self.descriptors = {one.name: one.under(settings) for one in stored_by(settings)}
        wanted = list(self.descriptors.values())
        self.lacks = catalogue.lacks(wanted, READER_VERSION) if header else {}
        self.next_id = header.next_id if header else 1

        old = header.scope if header else Scope()
        named = set(map(folder_mark, folders))
        scope = replace(
            old,
            roots=sorted({*old.roots, *folders}),
            excludes=list(excludes),
            forgotten=[mark for mark in old.forgotten if mark not in named],
        )
        if not scope.roots:
            raise NearpixError("the index has no folders yet; name one: nearpix ingest FOLDER")
        roots = [r for r in scope.roots if not folders or any(lies_in(r, f) for f in folders)]
        # A missing file may turn up in any folder.
        self.known = catalogue.files(roots, or_missing=True) if header else {}
        self.plan = plan = survey(roots, scope, self.known, self.lacks, bytes(catalogue.folder))
        if only is not None:
            plan.to_read = [found for found in plan.to_read if found[0] in only]
        self.report = Report(len(plan.returned), len(plan.restated), unchanged=plan.unchanged)
        self.report.skipped = {_path(path): why for path, why in plan.skipped.items()}
        self.report.failed = {_path(path): why for path, why in plan.failed_roots.items()}

        scope = replace(
            scope, roots=sorted({*old.roots, *plan.mounts}), mounts={**old.mounts, **plan.mounts}
        )
        self.batch = Change(
            files=plan.returned + plan.restated, scope=None if scope == old else scope
        )
        if header and plan.mounts and header.settings != settings.to_store():
            self.batch.settings = settings.to_store()
            dropped = set(settings_of(header).own) - set(settings.own)
            self.batch.dropped_descriptors = [model.descriptor for model in dropped]
        self.gone = {file.path: file for file in plan.gone}
        if not plan.mounts:  # Every root failed, so the index keeps the models that it has.
            self.own = OwnChanges()
        self.own.check_paths(scope.roots, self._expected_paths)
        self.content_ids: dict[str, int] = {}
        self.notes: dict[str, str] = {}
        self.absent: dict[int | None, list[File]] = defaultdict(list)
        """By content, the files that a new one may have been moved from."""
        if header and plan.to_read:
            self.content_ids = catalogue.content_ids()
            back = {entry[0] for entry in (*plan.returned, *plan.to_read)}
            earlier = [f for f in self.known.values() if f.missing and f.path not in back]
            for file in earlier + plan.gone:
                self.absent[file.content].append(file)

    def preview(self) -> Report:
        """What `run` would do. It reads only the files that might be moved or merely touched."""
        sizes = {file.size for files in self.absent.values() for file in files}
        for found in self.plan.to_read:
            old, content = self.known.get(found[0]), None
            if old is not None and old[:3] == found:
                content = old.content
            elif found[1] in sizes or (old is not None and old.size == found[1]):
                content = self.content_ids.get(pipeline.read(found).sha256)
            self._count(self._file(found, content or self.next_id), content in self.lacks)
        self._finish_report()
        return self.report

    def run(self, count: int | None, cluster: str | None, progress: Progress | None) -> Report:
        """Describe with `count` local workers, or on a `cluster`."""
        plan, caches = self.plan, Caches(self.catalogue)
        if not (plan.mounts or plan.gone):  # Every root failed.
            return replace(self.report, ignored=plan.admission.ignored())
        self.own.keep_graphs(self.catalogue.folder)
        if plan.to_read:
            graphs = {m.sha256: own_graph.kept(m) for m in self.settings.own if m.kind == "encoder"}
            for encoder in self.settings.encoders if cluster is None else ():
                runtime.prepare(encoder, self.settings.detail)
                if encoder.text:
                    runtime.prepare_text(encoder)
            # One large file may be a video or a document, and keep several workers busy.
            jobs = sum(1 + (size >> 20) for _, size, _ in plan.to_read)
            with (
                workers.start(count, cluster, jobs) as started,
                workers.holding(started, graphs),
                shared(self.catalogue.folder, progress) as report,
            ):
                self._describe(started, caches, report)
        self._finish_report()
        self._commit()
        self.own.store_vectors(self.catalogue, self.settings)
        own_models.sweep(self.catalogue, settings_of(self.catalogue.header()).own)
        if plan.to_read or self.own.are_any:
            upkeep.trim(self.catalogue)
        self.known, self.content_ids = {}, {}  # Fitting a large archive needs the memory.
        caches.publish_defaults(verify=Snapshot.seems_intact)
        return self.report

    def _expected_paths(self) -> set[bytes]:
        """Those that the index will hold, if every new file can be read."""
        known = self.catalogue.files() if self.catalogue.exists() else {}
        present = {path for path, file in known.items() if file.content and not file.missing}
        present |= {file.path for file in self.plan.returned}
        return (present | {found[0] for found in self.plan.to_read}) - self.gone.keys()

    def _lacking(self, sha256: str) -> frozenset[str]:
        if (content := self.content_ids.get(sha256)) is None:
            return frozenset(self.descriptors)
        return self.lacks[content].descriptors if content in self.lacks else frozenset()

    def _describe(self, started: workers.Workers, caches: Caches, progress: Progress) -> None:
        total = len(self.plan.to_read)
        commit_at, publish_at = (time.monotonic() + s for s in (BATCH_SECONDS, PUBLISH_SECONDS))
        self._commit()  # From here on there is an index, and it knows its folders.
        progress(0, total)
        jobs = pipeline.process(self.plan.to_read, self._lacking, self.settings, started)
        try:
            for done, job in enumerate(jobs, 1):
                self._take(job)
                progress(done, total)
                if time.monotonic() > commit_at or len(self.batch.items) >= BATCH_FILES:
                    self._commit()
                    commit_at = (start := time.monotonic()) + BATCH_SECONDS
                    if is_left_to_ingest(self.next_id - 1) and start > publish_at:
                        caches.publish_defaults()
                        cost = time.monotonic() - start
                        publish_at = start + max(PUBLISH_SECONDS, cost / PUBLISH_SHARE)
        except KeyboardInterrupt:
            self._commit()
            raise

    def _take(self, job: Job) -> None:
        path, outcome = job.found[0], job.outcome
        if isinstance(outcome, Refused):
            self.report.skipped[_path(path)] = outcome.reason
            # A content that could not be described again keeps what it has.
            if outcome.final and job.sha256 not in self.content_ids:
                refused = File(*job.found, reason=outcome.reason, reader=READER_VERSION)
                self.batch.files.append(refused)
            return
        if outcome is not None:
            self._store(job.sha256, outcome)
            if outcome.notes:
                self.notes[job.sha256] = "; ".join(dict.fromkeys(outcome.notes))
        if job.sha256 in self.notes:
            self.report.notes[_path(path)] = self.notes[job.sha256]
        self.batch.files.append(file := self._file(job.found, self.content_ids[job.sha256]))
        self._count(file, outcome is not None)

    def _file(self, found: Found, content: int) -> File:
        old = self.known.get(found[0])
        sidecars = self.plan.admission.sidecars.of(found[0], old.sidecars if old else None)
        return File(*found, content, sidecars=sidecars)

    def _store(self, sha256: str, described: Described) -> None:
        """Add a content. The items of one that is known keep their ids, and so their labels."""
        known = self.content_ids.get(sha256)
        ids = [] if known is None else self.lacks.pop(known).items[: len(described.items)]
        first_new, self.next_id = self.next_id, self.next_id + len(described.items) - len(ids)
        ids += range(first_new, self.next_id)
        self.content_ids[sha256] = ids[0]
        metadata = places.named(described.metadata)
        self.batch.contents.append(Content(ids[0], sha256, READER_VERSION, metadata))
        # A user's model may have failed on some items. It then describes none of them.
        whole = set(self.descriptors).intersection(*(item.descriptions for item in described.items))
        for number, item in zip(ids, described.items, strict=True):
            self.batch.items.append(
                Item(number, ids[0], item.width, item.height, item.page, item.seconds)
            )
            for name in filter(whole.__contains__, item.descriptions):
                self.batch.descriptions[self.descriptors[name]][number] = item.descriptions[name]

    def _count(self, file: File, described: bool) -> None:
        old, content = self.known.get(file.path), file.content
        if old is not None and old.content is not None and not old.missing:
            changed = described or (old.content, old.sidecars) != (content, file.sidecars)
            self.report.updated += changed
            self.report.unchanged += not changed
        elif self.absent.get(content):
            origin = self.absent[content].pop()
            self.gone.pop(origin.path, None)
            self.batch.dropped_files.append(origin.path)
            self.report.moved += 1
        else:
            self.report.added += 1

    def _finish_report(self) -> None:
        self.report.ignored = self.plan.admission.ignored()
        self.report.notes |= self.plan.admission.sidecars.problems
        for file in self.gone.values():
            if file.content is None:
                self.batch.dropped_files.append(file.path)
            else:
                self.batch.files.append(file._replace(missing=True))
                self.report.missing += 1

    def _commit(self) -> None:
        # Taken first, so that Ctrl-C during a commit cannot send the same rows twice.
        batch, self.batch = self.batch, Change()
        if not self.catalogue.exists():
            self.catalogue.create(self.settings.to_store())
        if batch != Change():
            self.catalogue.commit(batch)


def _path(path: bytes) -> Path:
    return Path(os.fsdecode(path))
