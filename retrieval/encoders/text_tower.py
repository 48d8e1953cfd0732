"""Building and running a text tower: its tokenizer, its table of tokens, and its graph."""

import logging
import os
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders import graph_cache, graph_file, session, token_table
from nearpix.retrieval.encoders.models import Encoder
from nearpix.retrieval.encoders.tokenizer import Tokenizer, tidy
from nearpix.retrieval.text import printable

_ROWS_AT_ONCE = 4096
_THREADS = 2  # Somebody waits for each text. The vector is the same, and comes in 14 ms, not 24.


def vector(encoder: Encoder, text: str) -> Array:
    """The tower's output for `text`. `runtime.text_vector` gives the errors."""
    text = tidy(text)  # A blank text is refused before anything is loaded.
    tokenizer, graph = _tokenizer(encoder), _graph(encoder)
    rows = _rows(encoder, tokenizer.result().ids(text))
    output: Array = graph.run([session.TEXT_OUTPUT], {session.INPUT: rows})[0][0]
    return output


def start_loading(encoder: Encoder) -> None:
    """Let the tokenizer load while the caller does something else. This builds nothing."""
    if graph_cache.is_sound(graph_cache.text_files(encoder).tokenizer):
        _tokenizer(encoder)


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
def _tokenizer(encoder: Encoder) -> Future[Tokenizer]:
    """SentencePiece takes longer to load than the graph does, and lets other threads run."""
    if not graph_cache.is_sound(path := graph_cache.text_files(encoder).tokenizer):
        prepare(encoder)
    thread = ThreadPoolExecutor(1)
    loading = thread.submit(Tokenizer, graph_cache.contents(path), encoder.text_tower().length)
    thread.shutdown(wait=False)
    return loading


@cache
def _graph(encoder: Encoder) -> Any:
    path = graph_cache.text_files(encoder).graph
    with ThreadPoolExecutor(1) as thread:
        checked = thread.submit(graph_cache.is_sound, path)
        session.library()  # Meanwhile.
    if not checked.result():
        prepare(encoder)
    return session.load(path, repack=False, threads=_THREADS)


if hasattr(os, "register_at_fork"):  # A child would wait for ever for the graph's other thread.
    os.register_at_fork(before=_graph.cache_clear)


def _rows(encoder: Encoder, ids: list[int]) -> Array:
    path, width = graph_cache.text_files(encoder).table, encoder.architecture.width
    if (rows := token_table.read(path, ids, width)) is None:
        prepare(encoder)
        if (rows := token_table.read(path, ids, width)) is None:
            raise NearpixError(f"{printable(path)} cannot be read; check the disk that holds it")
    return rows
