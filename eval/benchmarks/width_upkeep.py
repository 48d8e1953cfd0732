"""The width benchmark's jobs that read or change a whole index."""

import shutil
from functools import partial

import numpy as np

from nearpix.eval.benchmarks import plain
from nearpix.eval.benchmarks.race import Cost, Rows, plainly, row, scripted
from nearpix.eval.benchmarks.width_bench import Bench, scanning
from nearpix.retrieval.description import DESCRIPTORS
from nearpix.retrieval.search.queries import Indexed


def upkeep(bench: Bench) -> Rows:
    """Jobs that leave the index as it is."""
    out = bench.at("out.parquet")
    for given, archive in bench.archives.items():
        index, sql = (
            ["--index", archive.folder],
            partial(plainly, plain.sql, archive.catalogue.path),
        )
        yield row("info", given, sql("SELECT count(*) FROM files"), archive.info, ["info", *index])
        hashes = (f"SELECT max(hash(data)) FROM descriptions_{name}" for name in DESCRIPTORS)
        yield row("check", given, sql("; ".join(hashes)), archive.check, ["check", *index])
        columns = "SELECT path, sha256, size, width, height, data[:1536]"
        tables = "files JOIN images ON image = id JOIN descriptions_learned ON item = id"
        theirs = sql(f"COPY ({columns} FROM {tables}) TO '{out}.plain' (FORMAT parquet)")
        yield row("export", given, theirs, partial(archive.export, out), ["export", out, *index])


def changes(bench: Bench) -> Rows:
    """Each runs once, as a command. The plain way to shed rows is to write the database again."""
    vectors, draft = bench.at("mine.npz"), bench.at("plain.duckdb")
    for given, archive in bench.archives.items():
        index, paths = ["--index", archive.folder], archive.paths()
        rows = np.random.default_rng(0).normal(size=(len(paths), 384)).astype(np.float32)
        np.savez(vectors, path=list(map(str, paths)), vector=rows)
        theirs = Cost(0, scripted(plain.store_vectors, vectors))
        yield row(
            "ingest --vectors", given, theirs, command=["ingest", "--vectors", vectors, *index]
        )
        search = partial(archive.query, Indexed(5), probes="mine")
        search()  # The first builds a cache.
        yield row("query, by those vectors", given, Cost(scanning(len(paths)), 0), search)
        sql, attach = (
            partial(scripted, plain.sql, archive.catalogue.path),
            f"ATTACH '{draft}' AS d;",
        )
        rewriting = Cost(0, sql(f"{attach} COPY FROM DATABASE c TO d"))
        renaming = Cost(0, sql(f"{attach} UPDATE d.files SET path = 'x'::BLOB || path"))
        draft.unlink()
        yield row("compact", given, rewriting, command=["compact", *index])
        # The kept index still needs its photos where they are.
        (old,) = archive.info().folders
        new = shutil.copytree(old, bench.at(f"{given} moved"))
        yield row("relocate", given, renaming, command=["relocate", old, new, *index])
        yield row("forget", given, rewriting, command=["forget", archive.paths()[0].parent, *index])
