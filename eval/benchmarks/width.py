"""Every job through the library, the HTTP API and its command, beside the plainest alternative.

The alternatives are in `plain.py` and `plain_regions.py`, and the baseline stands in wherever a
model is needed. Where one visits every image, its time is scaled up from a sample. Only time is
compared here: most alternatives do less, or do it worse, as the other benchmarks show.
"""

import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from nearpix.eval.benchmarks import (
    baseline,
    race,
    synthetic,
    width_datasets,
    width_folders,
    width_images,
    width_searches,
    width_upkeep,
)
from nearpix.eval.benchmarks.timing import markdown
from nearpix.eval.benchmarks.width_bench import Bench
from nearpix.retrieval import Archive, folders

# The last one spoils the indexes that those before it search.
WITH_INDEXES = (
    width_searches.searches,
    width_searches.filters,
    width_searches.measures,
    width_searches.browsing,
    width_upkeep.upkeep,
    width_upkeep.changes,
)
TABLES = (
    width_images.images,
    width_images.segmenters,
    width_images.cleaning,
    width_folders.ingests,
    width_folders.videos,
    width_folders.encoders,
    width_folders.shapes,
    width_folders.duplicates,
    width_datasets.protocols,
    width_datasets.tasks,
    *WITH_INDEXES,
)
NAMES = ", ".join(table.__name__ for table in TABLES)


def main(
    dataset: Annotated[Path, typer.Argument(help="Ten or more class folders of photos.")],
    large_photo: Path,
    index: Annotated[
        Path | None, typer.Option(help="A large index, to be copied. Default: a synthetic one.")
    ] = None,
    count: Annotated[int, typer.Option(help="The size of that synthetic index.")] = 100_000,
    files: Annotated[
        int, typer.Option(min=30, help="In a large folder; ten times as many with no model.")
    ] = 300,
    only: Annotated[str, typer.Option(help=f"A pattern for the tables: {NAMES}.")] = "",
) -> None:
    """A cell whose job fails says so, the others follow, and the exit code is 1."""
    if not (tables := [table for table in TABLES if re.search(only, table.__name__)]):
        raise typer.BadParameter(f"no table matches {only!r}; they are: {NAMES}")
    if index is None:
        index = folders.cached_index("width", dataset.resolve(), count) / "index"
        if set(tables) & set(WITH_INDEXES) and not Archive(index).catalogue.exists():
            synthetic.Mixer(dataset).archive(index.parent, count).ingest()
    with tempfile.TemporaryDirectory() as scratch:
        _use_cache(Path(scratch, "cache"))
        bench = Bench(dataset.resolve(), large_photo, index, Path(scratch).resolve(), files)
        for table in tables:
            start = time.perf_counter()
            print(f"\n### {table.__name__.capitalize()}")
            with race.going_on():
                markdown(race.HEADER, table(bench))
            print(f"{table.__name__}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    raise typer.Exit(bool(race.failures))


def _use_cache(cache: Path) -> None:
    """One that has only the built models, so that no run finds what an earlier one described."""
    (models := folders.cache() / "models").mkdir(parents=True, exist_ok=True)
    cache.mkdir()
    (cache / "models").symlink_to(models)
    os.environ["NEARPIX_BASELINE_PYTHON"] = str(baseline.python())
    os.environ["NEARPIX_CACHE"] = str(cache)


if __name__ == "__main__":
    typer.run(main)
