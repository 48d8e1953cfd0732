"""A user's own model, as an index records it: an ONNX encoder, or a file of vectors."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from nearpix.index.catalogue import ENCODERS_FOLDER
from nearpix.index.errors import NearpixError

PREFIX = "own_"


class OwnModelError(NearpixError):
    """A user's model gave nothing usable for one image."""


@dataclass(frozen=True)
class OwnModel:
    """It describes an image by one vector of so many `values`, or by so many `parts` of them."""

    name: str
    """The stem of the user's file."""
    kind: Literal["encoder", "vectors"]
    sha256: str
    values: int
    parts: int
    """0 for one vector."""
    graph: Path | None = field(default=None, compare=False)
    """An encoder's copy in the index. It is not stored, so that the index can move."""

    @property
    def descriptor(self) -> str:
        """The name of its descriptor and its snapshot, which any stem makes safe for both.

        A changed file has another, so that two models' vectors can never meet.
        """
        return PREFIX + hashlib.sha256(f"{self.name}/{self.sha256}".encode()).hexdigest()[:12]

    def kept_in(self, index: Path) -> "OwnModel":
        """This model, as the index in that folder holds it."""
        if self.kind != "encoder":
            return self
        return replace(self, graph=index / ENCODERS_FOLDER / f"{self.sha256}.onnx")

    def __str__(self) -> str:
        shape = f"{self.parts} parts of " * bool(self.parts) + f"{self.values} values"
        return f"{self.name} ({self.kind}, {shape})"
