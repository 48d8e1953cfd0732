"""Running an encoder: its graph is built once, checked when it is opened, and then kept open."""

import logging
import os
from functools import cache
from pathlib import Path

from nearpix.index.arrays import Array
from nearpix.retrieval.encoders import graph_cache, graph_file, text_tower
from nearpix.retrieval.encoders.models import Encoder
from nearpix.retrieval.encoders.session import Session, Tokens
from nearpix.retrieval.sources.decoding import Picture
from nearpix.retrieval.vectors import unit

__all__ = ["Tokens", "prepare", "prepare_text", "text_vector", "tokens", "vector", "verify"]


def tokens(encoder: Encoder, picture: Picture, detail: str) -> Tokens:
    """The picture as a whole, and its parts with their weights.

    Args:
        encoder: The model to run.
        picture: What to describe. All of it is used, squeezed to a square.
        detail: One of `models.DETAILS`.
    """
    return _session(encoder, detail).tokens(picture)


def vector(encoder: Encoder, picture: Picture, detail: str) -> Array:
    """The whole picture as one float32 vector of length 1. The arguments are those of `tokens`."""
    return unit(tokens(encoder, picture, detail).values[0])


def text_vector(encoder: Encoder, text: str) -> Array:
    """A text as one float32 vector of length 1, whose cosine with a `vector` says how they fit.

    Raises:
        UsageError: The text is blank, is not valid Unicode, or is too long for the model.
        NearpixError: As in `prepare_text`, which is called if it has to be.
    """
    return unit(text_tower.vector(encoder, text))


def prepare_text(encoder: Encoder) -> None:
    """Fetch and build all that `text_vector` needs, so that it will not use the network.

    The errors are those of `prepare`.
    """
    text_tower.prepare(encoder)


def prepare(encoder: Encoder, detail: str) -> Path:
    """The file of a sound graph. If it is absent or damaged, fetch the weights and build it.

    Args:
        encoder: The model to build.
        detail: One of `models.DETAILS`.

    Raises:
        NearpixError: The weights cannot be had, or the cache folder cannot be written.
    """
    schedule = encoder.schedules[detail]
    path = graph_cache.path(encoder, schedule)

    def build() -> bytes:
        # Imported here because ONNX and OpenCV would slow every query that finds its graph built.
        from nearpix.retrieval.encoders import calibration, transformer, weights

        published = weights.fetch(encoder)
        logging.getLogger("nearpix").info(
            "Preparing %s for this machine; this is done once.", encoder.repository
        )
        graph = transformer.write(encoder, published, schedule, calibration.shipped(encoder))
        return graph_file.pack(graph, path.name)

    graph_cache.ensure(path, build)
    return path


def verify(encoder: Encoder, detail: str) -> bool:
    """Whether each built file is sound, or absent. A damaged one is built again, and gives False.

    That is the vision graph and, for an encoder that reads words, its text tower's files.
    The arguments and errors are those of `prepare`.
    """
    vision_damaged = _is_damaged(graph_cache.path(encoder, encoder.schedules[detail]))
    if vision_damaged:
        prepare(encoder, detail)
    text_damaged = bool(encoder.text) and any(map(_is_damaged, graph_cache.text_files(encoder)))
    if text_damaged:
        prepare_text(encoder)
    return not (vision_damaged or text_damaged)


def _is_damaged(path: Path) -> bool:
    return os.path.exists(path) and not graph_cache.is_sound(path)


@cache
def _session(encoder: Encoder, detail: str) -> Session:
    return Session(prepare(encoder, detail), encoder.repack_late)
