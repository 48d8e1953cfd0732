"""Building and running a text tower: its tokenizer, its table of tokens, and its graph."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders import graph_cache, session, token_table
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

    table = encoder.text_tower().table
    graph_cache.ensure(files.tokenizer, lambda: weights.fetch_tokenizer(encoder))
    graph_cache.ensure(
        files.table, lambda: token_table.pack(published().blocks(table, _ROWS_AT_ONCE))
    )
    graph_cache.ensure(
        files.graph,
        lambda: transformer.write_text(encoder, published(), calibration.shipped(encoder)),
    )


@cache
def _open(encoder: Encoder) -> tuple[Tokenizer, Any]:
    files = graph_cache.text_files(encoder)
    if not (graph_cache.is_sound(files.tokenizer) and graph_cache.is_sound(files.graph)):
        prepare(encoder)
    with ThreadPoolExecutor(1) as pool:
        graph = pool.submit(session.load, files.graph)
        tokenizer = Tokenizer(graph_cache.contents(files.tokenizer), encoder.text_tower().length)
        return tokenizer, graph.result()


def _rows(encoder: Encoder, ids: list[int]) -> Array:
    path, width = graph_cache.text_files(encoder).table, encoder.architecture.width
    if (rows := token_table.read(path, ids, width)) is None:
        prepare(encoder)
        if (rows := token_table.read(path, ids, width)) is None:
            raise NearpixError(f"{printable(path)} cannot be read; check the disk that holds it")
    return rows
