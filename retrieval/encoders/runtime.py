"""Running an encoder: its graph is built once, checked when it is opened, and then kept open."""

import logging
import os
from functools import cache
from pathlib import Path

from nearpix.index.arrays import Array
from nearpix.retrieval.encoders import graph_cache
from nearpix.retrieval.encoders.models import Encoder
from nearpix.retrieval.encoders.session import Session, Tokens
from nearpix.retrieval.sources.decoding import Picture
from nearpix.retrieval.vectors import unit

__all__ = ["Tokens", "prepare", "tokens", "vector", "verify"]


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


def prepare(encoder: Encoder, detail: str) -> Path:
    """The file of a sound graph. If it is absent or damaged, fetch the weights and build it.

    Args:
        encoder: The model to build.
        detail: One of `models.DETAILS`.

    Raises:
        NearpixError: The weights cannot be had, or the cache folder cannot be written.
    """
    schedule = encoder.schedules[detail]

    def build() -> bytes:
        # Imported here because ONNX and OpenCV would slow every query that finds its graph built.
        from nearpix.retrieval.encoders import calibration, transformer, weights

        published = weights.fetch(encoder)
        logging.getLogger("nearpix").info(
            "Preparing %s for this machine; this is done once.", encoder.repository
        )
        return transformer.write(encoder, published, schedule, calibration.shipped(encoder))

    path = graph_cache.path(encoder, schedule)
    graph_cache.ensure(path, build)
    return path


def verify(encoder: Encoder, detail: str) -> bool:
    """Whether the built graph is sound, or absent. A damaged one is built again, and gives False.

    The arguments and errors are those of `prepare`.
    """
    path = graph_cache.path(encoder, encoder.schedules[detail])
    if not os.path.exists(path) or graph_cache.is_sound(path):
        return True
    prepare(encoder, detail)
    return False


@cache
def _session(encoder: Encoder, detail: str) -> Session:
    return Session(prepare(encoder, detail))
