"""An encoder's published weights, from the user's folder or from the Hugging Face Hub."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safetensors import safe_open

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders.download import DownloadError, download
from nearpix.retrieval.encoders.models import Encoder, PublishedFile
from nearpix.retrieval.text import printable

FILE = "model.safetensors"


class Weights:
    """The tensors of a safetensors file, which is mapped: only those asked for are read."""

    def __init__(self, path: Path) -> None:
        self._file: Any = safe_open(path, "numpy")

    def __getitem__(self, name: str) -> Array:
        tensor: Array = self._file.get_tensor(name)
        return tensor

    def blocks(self, name: str, rows: int) -> Iterator[Array]:
        """A large tensor, so many `rows` at a time."""
        tensor = self._file.get_slice(name)
        count = tensor.get_shape()[0]
        return (tensor[start : min(start + rows, count)] for start in range(0, count, rows))

    def pair(self, name: str) -> tuple[Array, Array]:
        """The weight and bias of the linear layer or normalisation called `name`."""
        return self[f"{name}.weight"], self[f"{name}.bias"]


def fetch(encoder: Encoder) -> Weights:
    """The weights of `encoder`, checked against its hash.

    If NEARPIX_MODEL names a folder, nothing is downloaded. The file is taken from the subfolder
    called `encoder.name` if there is one, which lets one folder hold several models.

    Raises:
        NearpixError: The file cannot be had, or is not the published one.
    """
    return Weights(_checked(encoder, PublishedFile(FILE, encoder.size, encoder.sha256)))


def fetch_tokenizer(encoder: Encoder) -> bytes:
    """The SentencePiece model of the encoder's text tower, had and checked as in `fetch`."""
    return _checked(encoder, encoder.text_tower().tokenizer).read_bytes()


def _checked(encoder: Encoder, file: PublishedFile) -> Path:
    needed = f"{FILE} and {encoder.text.tokenizer.name}" if encoder.text else FILE
    otherwise = f", or {encoder.alternative}" if encoder.alternative else ""
    try:
        if not (folder := os.environ.get("NEARPIX_MODEL")):
            return download(encoder, file)
        own = Path(folder, encoder.name)
        path = own / file.name if own.is_dir() else Path(folder, file.name)
        if file.is_at(path):
            return path
    except (DownloadError, OSError) as error:
        raise NearpixError(
            f"cannot fetch the model {encoder.repository} ({printable(str(error))}); "
            f"set NEARPIX_MODEL to a folder that holds its {needed}{otherwise}"
        ) from error
    raise NearpixError(
        f"{printable(path)} is not the published {encoder.repository}; "
        f"put its {needed} in {printable(own)}{otherwise}"
    )
