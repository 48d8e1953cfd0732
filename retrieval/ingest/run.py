"""Bringing the catalogue up to date with the folders, a batch at a time."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from nearpix.index.catalogue import Catalogue, Change, File, Header, Image
from nearpix.index.errors import NearpixError
from nearpix.index.paths import as_prefix
from nearpix.retrieval.encoders.models import DINOV2
from nearpix.retrieval.ingest import pipeline, upkeep, workers
from nearpix.retrieval.ingest.pipeline import Job
from nearpix.retrieval.ingest.survey import survey
from nearpix.retrieval.ingest.workers import Described, Refused
from nearpix.retrieval.search import fitting
from nearpix.retrieval.search.caches import Caches
from nearpix.retrieval.settings import Settings

BATCH_FILES = 2048
BATCH_SECONDS = 10.0
# Searches see a running ingest's images this often, unless that would slow it by over 3%.
PUBLISH_SECONDS = 45.0
PUBLISH_SHARE = 0.03

Progress = Callable[[int, int], None]
"""Is told how many files are done, and how many there are to read."""


@dataclass
class Report:
    """Counts of files. `skipped` gives reasons for files, and `failed` for whole folders."""

    added: int = 0
    updated: int = 0
    moved: int = 0
    missing: int = 0
    unchanged: int = 0
    skipped: dict[Path, str] = field(default_factory=dict)
    failed: dict[Path, str] = field(default_factory=dict)


class Ingest:
    """One run. Making it surveys the folders; then either `preview` or `run` it."""

    def __init__(
        self,
        catalogue: Catalogue,
        header: Header | None,
        folders: Sequence[bytes],
        excludes: Sequence[str],
    ) -> None:
        self.catalogue = catalogue
        old_roots = header.roots if header else []
        all_roots = sorted({*old_roots, *folders})
        if not all_roots:
            raise NearpixError("the index has no folders yet; name one: nearpix ingest FOLDER")
        asked = tuple(map(as_prefix, folders or old_roots))
        roots = [root for root in all_roots if as_prefix(root).startswith(asked)]
        self.known = catalogue.files() if header else {}
        self.plan = survey(roots, all_roots, self.known, excludes, os.fsencode(catalogue.folder))
        self.report = Report(added=len(self.plan.returned), unchanged=self.plan.unchanged)
        self.report.skipped = {_path(p): why for p, why in self.plan.skipped.items()}
        self.report.failed = {_path(p): why for p, why in self.plan.failed_roots.items()}

        self.batch = Change(files=list(self.plan.returned))
        if not set(self.plan.sound_roots) <= set(old_roots):
            self.batch.roots = sorted({*old_roots, *self.plan.sound_roots})
        if list(excludes) != (header.excludes if header else []):
            self.batch.excludes = excludes
        self.gone = {file.path: file for file in self.plan.gone}
        self.contents: dict[str, int] = {}
        self.absent: dict[int | None, list[File]] = defaultdict(list)
        if header and self.plan.to_read:
            self.contents = catalogue.contents()
            back = {entry[0] for entry in (*self.plan.returned, *self.plan.to_read)}
            earlier = [f for f in self.known.values() if f.missing and f.path not in back]
            for file in earlier + self.plan.gone:
                self.absent[file.image].append(file)
        self.next_id = max(self.contents.values(), default=0) + 1

    def preview(self) -> Report:
        """What `run` would do. It reads only the files that might be moved or merely touched."""
        sizes = {file.size for files in self.absent.values() for file in files}
        for found in self.plan.to_read:
            old = self.known.get(found[0])
            familiar = found[1] in sizes or (old is not None and old.size == found[1])
            image = self.contents.get(pipeline.read(found).sha256) if familiar else None
            self._count(found[0], self.next_id if image is None else image)
        self._note_gone()
        return self.report

    def run(
        self, settings: Settings, count: int | None, cluster: str | None, progress: Progress | None
    ) -> Report:
        if not self.plan.sound_roots:
            return self.report
        if self.plan.to_read and settings.probes == "learned" and cluster is None:
            from nearpix.retrieval.encoders import runtime

            runtime.prepare(DINOV2, settings.detail)
        self.settings, caches = settings, Caches(self.catalogue)
        if self.plan.to_read:
            with workers.hire(count, cluster, len(self.plan.to_read)) as hired:
                self._describe(hired, caches, progress or (lambda done, total: None))
        self._note_gone()
        self._commit()
        if self.plan.to_read:
            upkeep.trim(self.catalogue)
        self.known, self.contents = {}, {}  # Fitting a large archive needs the memory.
        caches.publish(settings.probes, repair=True)
        return self.report

    def _describe(self, hired: workers.Workers, caches: Caches, progress: Progress) -> None:
        total = len(self.plan.to_read)
        commit_at, publish_at = (time.monotonic() + s for s in (BATCH_SECONDS, PUBLISH_SECONDS))
        self._commit()  # From here on there is an index, and it knows its folders.
        progress(0, total)
        jobs = pipeline.process(self.plan.to_read, self.contents, self.settings, hired)
        try:
            for done, job in enumerate(jobs, 1):
                self._take(job)
                progress(done, total)
                if time.monotonic() > commit_at or len(self.batch.images) >= BATCH_FILES:
                    self._commit()
                    commit_at = time.monotonic() + BATCH_SECONDS
                    # A search brings a small snapshot up to date by itself.
                    large = len(self.contents) > fitting.ALWAYS_REFIT_ROWS
                    if large and (start := time.monotonic()) > publish_at:
                        caches.publish(self.settings.probes)
                        cost = time.monotonic() - start
                        publish_at = start + max(PUBLISH_SECONDS, cost / PUBLISH_SHARE)
        except KeyboardInterrupt:
            self._commit()
            raise

    def _take(self, job: Job) -> None:
        path, outcome = job.found[0], job.outcome
        if isinstance(outcome, Refused):
            self.report.skipped[_path(path)] = outcome.reason
            if outcome.final:
                self.batch.files.append(File(*job.found, reason=outcome.reason))
            return
        if isinstance(outcome, Described):
            image = Image(
                self.next_id, job.sha256, outcome.width, outcome.height, outcome.descriptions
            )
            self.batch.images.append(image)
            self.contents[job.sha256], self.next_id = image.id, image.id + 1
        self.batch.files.append(File(*job.found, self.contents[job.sha256]))
        self._count(path, self.contents[job.sha256])

    def _count(self, path: bytes, image: int) -> None:
        old = self.known.get(path)
        if old is not None and old.image is not None and not old.missing:
            self.report.unchanged += old.image == image
            self.report.updated += old.image != image
        elif self.absent.get(image):
            origin = self.absent[image].pop()
            self.gone.pop(origin.path, None)
            self.batch.dropped_files.append(origin.path)
            self.report.moved += 1
        else:
            self.report.added += 1

    def _note_gone(self) -> None:
        for file in self.gone.values():
            if file.image is None:
                self.batch.dropped_files.append(file.path)
            else:
                self.batch.files.append(file._replace(missing=True))
                self.report.missing += 1

    def _commit(self) -> None:
        # Taken first, so that Ctrl-C during a commit cannot send the same rows twice.
        batch, self.batch = self.batch, Change()
        if not self.catalogue.exists():
            self.catalogue.create(asdict(self.settings))
        if batch != Change():
            self.catalogue.commit(batch)


def _path(path: bytes) -> Path:
    return Path(os.fsdecode(path))
