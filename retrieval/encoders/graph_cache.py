"""The built models in the cache folder. Each file ends with a checksum of the rest of it."""

import logging
from collections.abc import Callable
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64

from nearpix.index import files, locks
from nearpix.index.errors import NearpixError
from nearpix.retrieval import folders
from nearpix.retrieval.encoders.models import Encoder, Schedule
from nearpix.retrieval.text import printable

# Raise this when the same encoder would give another graph: new code, or new shipped ranges.
GRAPH_VERSION = 6

# In protobuf, "field 6, of 16 bytes", which is an ONNX model's doc_string. With the checksum
# there the file is still valid ONNX, and one rename replaces both.
_CHECKSUM_FIELD = b"\x32\x10"
_TRAILER_BYTES = len(_CHECKSUM_FIELD) + 16


def path(encoder: Encoder, schedule: Schedule) -> Path:
    """Where this graph is kept. The name changes with any of the data that shapes the graph."""
    pixels = encoder.pixel_mean, encoder.pixel_deviation
    network = encoder.sha256, encoder.architecture, encoder.names, encoder.scale_each_token
    identity = xxh3_64(
        repr((GRAPH_VERSION, network, pixels, schedule, encoder.repack_late)).encode()
    ).hexdigest()
    return folders.cache() / "models" / f"{encoder.name}-{schedule.side}-{identity}.onnx"


class TextFiles(NamedTuple):
    """The three files that turn a text into a vector."""

    tokenizer: Path
    table: Path
    graph: Path


def text_files(encoder: Encoder) -> TextFiles:
    """Where the encoder's text tower is kept. The names change as those of `path` do."""
    network = encoder.sha256, encoder.architecture, encoder.names, encoder.scale_each_token
    identity = xxh3_64(repr((GRAPH_VERSION, network, encoder.text_tower())).encode()).hexdigest()
    stem = folders.cache() / "models" / f"{encoder.name}-text-{identity}"
    return TextFiles(*(Path(f"{stem}.{kind}") for kind in ("tokenizer", "table", "onnx")))


def contents(path: Path) -> bytes:
    """What was stored at `path`, without its checksum."""
    return path.read_bytes()[:-_TRAILER_BYTES]


def is_sound(path: Path) -> bool:
    """Whether the file at `path` can be read, and is as it was written."""
    try:
        # One call on the mapped file lets other threads run, where a loop would wait for them.
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
            with memoryview(data)[:-_TRAILER_BYTES] as body:
                (checksum := xxh3_64()).update(body)
            return data[-_TRAILER_BYTES:] == _trailer(checksum)
    except (OSError, ValueError):  # An empty file cannot be mapped.
        return False


def ensure(path: Path, build: Callable[[], bytes]) -> None:
    """Unless `path` is sound, store what `build` returns there. One process builds; others wait.

    Raises:
        NearpixError: The folder cannot be written.
    """
    if is_sound(path):
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with locks.holding(path.with_name("build.lock")):
            if not is_sound(path):
                _store(path, build)
    except OSError as error:
        raise NearpixError(
            f"cannot keep the built model in {printable(path.parent)}: {error.strerror or error}; "
            "set NEARPIX_CACHE to a folder that you can write to"
        ) from error


def _store(path: Path, build: Callable[[], bytes]) -> None:
    if path.exists():
        logging.getLogger("nearpix").warning("%s is damaged; building it again.", printable(path))
    files.remove_drafts(path.parent)
    # The file is opened first, so that a folder that refuses it does not cost a download.
    with files.replacing(path) as draft, draft.open("wb") as file:
        graph = build()
        file.writelines([graph, _trailer(xxh3_64(graph))])


def _trailer(checksum: xxh3_64) -> bytes:
    return _CHECKSUM_FIELD + checksum.hexdigest().encode()
