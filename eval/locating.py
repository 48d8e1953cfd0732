"""`eval --task locate`: photos of objects, against one reference for each."""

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
from nearpix.retrieval.sources.walk import images_in


def evaluate(place: Path, settings: Settings, work: Work) -> Outcome:
    """`place` has references/OBJECT/ and queries/OBJECT/. Its other images are distractors."""
    root = folders.absolute(place)
    if not all((root / name).is_dir() for name in ("references", "queries")):
        raise NearpixError(f"{root} needs the folders references/OBJECT/ and queries/OBJECT/")
    queries = images_in(root / "queries")
    indexed = sorted(set(images_in(root)) - set(queries))
    archive, _ = described(root, indexed, settings, work, apart="without queries")
    verdicts, seconds = [], []
    for query in queries:
        start = time.perf_counter()
        found = archive.locate(query, top=1)
        seconds.append(time.perf_counter() - start)
        wanted = root / "references" / query.relative_to(root / "queries").parts[0]
        verdicts.append(
            "nothing" if not found else "top1" if found[0].path.is_relative_to(wanted) else "wrong"
        )
        work.progress(len(verdicts), len(queries))
    line: dict[str, Any] = {
        name: verdicts.count(name) / len(queries) for name in ("top1", "wrong", "nothing")
    }
    line |= {
        "queries": len(queries),
        "images": len(indexed),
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
