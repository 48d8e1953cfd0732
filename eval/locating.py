"""`eval --task locate`: photos of objects, against one reference for each."""

import logging
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from nearpix.eval.described import Work, described
from nearpix.eval.tasks import Outcome
from nearpix.index.errors import NearpixError
from nearpix.retrieval import folders
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.formats import ImageError
from nearpix.retrieval.sources.walk import images_in


def evaluate(place: Path, settings: Settings, work: Work) -> Outcome:
    """`place` has references/OBJECT/ and queries/OBJECT/. Its other images are distractors."""
    root = folders.absolute(place)
    if not all((root / name).is_dir() for name in ("references", "queries")):
        raise NearpixError(f"{root} needs the folders references/OBJECT/ and queries/OBJECT/")
    queries = images_in(root / "queries")
    indexed = sorted(set(images_in(root)) - set(queries))
    archive, readable = described(root, indexed, settings, work, apart="without queries")
    verdicts, seconds = [], []
    for done, query in enumerate(queries, 1):
        start = time.perf_counter()
        try:
            found = archive.locate(query, top=1)
        except ImageError as error:
            logging.getLogger("nearpix").warning("skipping a query: %s", error)
            continue
        seconds.append(time.perf_counter() - start)
        wanted = root / "references" / query.relative_to(root / "queries").parts[0]
        verdicts.append(
            "nothing" if not found else "top1" if found[0].path.is_relative_to(wanted) else "wrong"
        )
        work.progress(done, len(queries))
    if not verdicts:
        raise NearpixError(f"no image in {root / 'queries'} can be read")
    line: dict[str, Any] = {
        name: verdicts.count(name) / len(verdicts) for name in ("top1", "wrong", "nothing")
    }
    line |= {
        "queries": len(verdicts),
        "images": len(readable),
        "query_ms": 1000 * float(np.median(seconds)),
    }
    record = {"dataset": root, "settings": asdict(settings)}
    return Outcome(
        f"Locating on {root.name}",
        [line],
        (list(line), [list(line.values())]),
        {path: path.parent.name for path in indexed + queries},
        record,
    )
