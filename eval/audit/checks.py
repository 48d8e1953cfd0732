"""An audit from start to end: read the data set, describe it, and run each check."""

import os
from dataclasses import replace

import numpy as np

from nearpix.eval.audit import doubts, loading, mislabels, oddness, quality, repeats
from nearpix.eval.audit.findings import PROBLEMS, Audit, Finding
from nearpix.eval.datasets import Dataset
from nearpix.eval.described import Work, described, rows_of
from nearpix.retrieval import Archive, folders
from nearpix.retrieval.settings import Settings


def audit(
    dataset: str | os.PathLike[str] | Dataset, probes: str | None = None, work: Work | None = None
) -> Audit:
    """Find a data set's faults. Neither its files nor the user's index are changed.

    Args:
        dataset: Anything that `datasets.load` reads or gives, or a folder with no labels.
        probes: learned (the default), or classic, which needs no model and knows no subjects.
        work: How many processes to use, and who is told of progress.
    """
    settings, work, notes = Settings.choose(probes), work or Work(), list[str]()
    data = (
        dataset if isinstance(dataset, Dataset) else loading.load(folders.absolute(dataset), notes)
    )
    archive, readable = described(data.root, data.paths, settings, work)
    lost = np.setdiff1d(np.arange(len(data.paths)), readable)
    found = quality.unreadable(archive, [data.paths[image] for image in lost], notes)
    if len(readable):
        found += _of_readable(archive, data.keep(readable), work, notes)
    named = data.labelled()
    found = [replace(one, label=named[one.path] or None) for one in found]
    found.sort(key=lambda one: (-one.sureness, list(PROBLEMS).index(one.problem), bytes(one.path)))
    return Audit(found, data, notes, archive)


def _of_readable(archive: Archive, data: Dataset, work: Work, notes: list[str]) -> list[Finding]:
    images = archive.images()
    rows = rows_of(images, data.paths)
    measures = quality.measured(archive, data.paths, images.snapshot.keys[rows], work)
    spoilt = list(quality.faults(data.paths, measures, data.labels))

    # A damaged file must not be the one that its whole copy is said to repeat.
    damaged = {one.path for one in spoilt if one.problem == "damaged"}
    splits = {
        p: split for p, split in zip(data.paths, data.splits, strict=True) if p not in damaged
    }
    repeated = repeats.repeats(archive.duplicates(variants=True, progress=work.progress), splits)

    # A spoilt picture looks odd and mislabelled because it is spoilt, which is said already.
    unsound = {one.path for one in spoilt}
    sound = np.flatnonzero([path not in unsound for path in data.paths])
    if not len(sound):
        return spoilt + repeated
    data, rows = data.keep(sound), rows[sound]
    originals = mislabels.originals_of(data.paths, repeated)
    links = mislabels.links_within(images.snapshot.links, rows, originals)
    wrong = mislabels.wrong_labels(data, images.snapshot.vectors(rows), links, originals, notes)

    # Of course the one example of a class is like no other image.
    small = [members for members in data.members() if len(members) < doubts.FEWEST_IN_CLASS]
    rare = {data.paths[image] for members in small for image in members}
    if small:
        notes.append(
            f"Classes with fewer than {doubts.FEWEST_IN_CLASS} sound images were not checked for "
            f"wrong labels or odd images: {len(small):,} of {len(data.classes):,}."
        )
    if len(sound) < oddness.FEWEST_IMAGES:
        notes.append(f"Odd images were not sought: that takes {oddness.FEWEST_IMAGES} sound ones.")
    odd = (one for one in oddness.odd(archive, data.paths, rows, links) if one.path not in rare)
    return [*spoilt, *repeated, *wrong, *odd]
