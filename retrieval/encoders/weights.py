"""An encoder's published weights, from the user's folder or from the Hugging Face Hub."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safetensors import safe_open

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders.download import DownloadError, download
from nearpix.retrieval.encoders.models import Encoder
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
    return Weights(_checked(encoder, FILE, encoder.sha256))


def fetch_tokenizer(encoder: Encoder) -> bytes:
    """The SentencePiece model of the encoder's text tower, had and checked as in `fetch`."""
    tower = encoder.text_tower()
    return _checked(encoder, tower.tokenizer, tower.tokenizer_sha256).read_bytes()


def _checked(encoder: Encoder, name: str, sha256: str) -> Path:
    needed = f"{FILE} and {encoder.text.tokenizer}" if encoder.text else FILE
    remedy = f"set NEARPIX_MODEL to a folder that holds its {needed}"
    remedy += f", or {encoder.alternative}" if encoder.alternative else ""
    try:
        for path in _candidates(encoder, name):
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
                    return path
    except (DownloadError, OSError) as error:
        raise NearpixError(
            f"cannot fetch the model {encoder.repository} ({printable(str(error))}); {remedy}"
        ) from error
    raise NearpixError(f"{printable(path)} is not the published {encoder.repository}; {remedy}")


def _candidates(encoder: Encoder, name: str) -> Iterator[Path]:
    if folder := os.environ.get("NEARPIX_MODEL"):
        own = Path(folder, encoder.name)
        yield own / name if own.is_dir() else Path(folder, name)
    else:
        yield download(encoder, name)
        # The hub does not check its cache, so a damaged copy there would be refused for ever.
        yield download(encoder, name, again=True)
