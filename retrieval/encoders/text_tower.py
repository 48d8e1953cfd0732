"""Building and running a text tower: its tokenizer, its table of tokens, and its graph."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders import graph_cache, graph_file, session, token_table
from nearpix.retrieval.encoders.models import Encoder
from nearpix.retrieval.encoders.tokenizer import Tokenizer, tidy
from nearpix.retrieval.text import printable

_ROWS_AT_ONCE = 4096


def vector(encoder: Encoder, text: str) -> Array:
    """The tower's output for `text`. `runtime.text_vector` gives the errors."""
    text = tidy(text)  # A blank text is refused before anything is loaded.
    tokenizer, graph = _open(encoder)
    rows = _rows(encoder, tokenizer.ids(text))
    output: Array = graph.run([session.TEXT_OUTPUT], {session.INPUT: rows})[0][0]
    return output


def prepare(encoder: Encoder) -> None:
    """Build whichever of the tower's files are absent or damaged."""
    files = graph_cache.text_files(encoder)
    if all(map(graph_cache.is_sound, files)):
        return
    # Imported here because ONNX and OpenCV would slow every query that finds its files built.
    from nearpix.retrieval.encoders import calibration, transformer, weights

    @cache
    def published() -> weights.Weights:
        fetched = weights.fetch(encoder)
        logging.getLogger("nearpix").info(
            "Preparing %s to read words; this is done once.", encoder.repository
        )
        return fetched

    def table() -> bytes:
        return token_table.pack(published().blocks(encoder.text_tower().table, _ROWS_AT_ONCE))

    def graph() -> bytes:
        written = transformer.write_text(encoder, published(), calibration.shipped(encoder))
        return graph_file.pack(written, files.graph.name)

    graph_cache.ensure(files.table, table)
    graph_cache.ensure(files.graph, graph)
    graph_cache.ensure(files.tokenizer, lambda: weights.fetch_tokenizer(encoder))


@cache
def _open(encoder: Encoder) -> tuple[Tokenizer, Any]:
    files = graph_cache.text_files(encoder)

    def sound(path: Path) -> Path:
        if not graph_cache.is_sound(path):
            prepare(encoder)
        return path

    model = graph_cache.contents(sound(files.tokenizer))
    # SentencePiece takes as long to load as the graph does, and both let other threads run.
    with ThreadPoolExecutor(1) as pool:
        tokenizer = pool.submit(Tokenizer, model, encoder.text_tower().length)
        graph = session.load(sound(files.graph), repack=False)
        return tokenizer.result(), graph


def _rows(encoder: Encoder, ids: list[int]) -> Array:
    path, width = graph_cache.text_files(encoder).table, encoder.architecture.width
    if (rows := token_table.read(path, ids, width)) is None:
        prepare(encoder)
        if (rows := token_table.read(path, ids, width)) is None:
            raise NearpixError(f"{printable(path)} cannot be read; check the disk that holds it")
    return rows
