"""A trained model, and its file: arrays and JSON in an NPZ, so that loading one runs no code."""

import json
import os
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from nearpix.index import files
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval import description
from nearpix.retrieval.description import Description
from nearpix.retrieval.descriptors.records import Reader
from nearpix.retrieval.folders import check_parent
from nearpix.retrieval.recognition.recipes import Fitted, Recipe
from nearpix.retrieval.sources.items import Source, load

FORMAT = 1
MOST_BYTES = 2 << 30
_ARRAYS = ("support", "duals", "biases", "gammas", "decoding")


@dataclass(frozen=True, eq=False)
class Model:
    """Machine j gives Σᵢ duals[i, j]·exp(−gammas[j]·‖x − support[i]‖²) + biases[j].

    `decoding` turns the machines' outputs into the classes'. `exclusive` says that every training
    image had just one class.
    """

    recipe: Recipe
    classes: list[str]
    exclusive: bool
    fitted: Fitted
    support: Array
    duals: Array
    biases: Array
    gammas: Array
    decoding: Array

    def scores(self, images: Sequence[Source]) -> Array:
        """(images, classes), in [0, 1]. One half is the machines' boundary."""
        return self.stored_scores(reader_of(images, self.recipe))

    def stored_scores(self, read: Reader) -> Array:
        distances = squared_distances(self.recipe.vectors(read, self.fitted), self.support)
        outputs = np.empty((len(distances), len(self.gammas)))
        for gamma in np.unique(self.gammas):
            outputs[:, self.gammas == gamma] = (
                np.exp(-gamma * distances) @ self.duals[:, self.gammas == gamma]
            )
        return np.asarray((1 + np.tanh((outputs + self.biases) @ self.decoding.T)) / 2)

    def labels(self, scores: Array) -> Array:
        """Which classes an image is said to show: those over one half, or else the best one."""
        if self.exclusive:
            return np.asarray(scores == scores.max(axis=1, keepdims=True))
        return np.asarray(scores > 0.5)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, which may hold an earlier model but no other file."""
        check_target(path := Path(path))
        header = {
            "format": FORMAT,
            "recipe": asdict(self.recipe),
            "classes": self.classes,
            "exclusive": self.exclusive,
        }
        arrays = {name: getattr(self, name) for name in _ARRAYS} | self.fitted
        with files.replacing(path) as draft, open(draft, "wb") as file:
            np.savez(file, nearpix=json.dumps(header), allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Read what `save` wrote to `path`."""
        try:
            with np.load(path, allow_pickle=False) as file:
                if sum(member.file_size for member in file.zip.infolist()) > MOST_BYTES:
                    raise NearpixError(
                        f"{path} is over the limit of {MOST_BYTES >> 30} GiB for a model"
                    )
                header = json.loads(file["nearpix"].item())
                if header["format"] > FORMAT:
                    raise NearpixError(
                        f"{path} has model format {header['format']}; upgrade nearpix"
                    )
                arrays = {
                    name: file[name].astype(float) for name in file.files if name != "nearpix"
                }
            own = [arrays.pop(name) for name in _ARRAYS]
            model = cls(
                Recipe(**header["recipe"]),
                list(map(str, header["classes"])),
                bool(header["exclusive"]),
                arrays,
                *own,
            )
            machines = len(model.gammas)
            shapes = model.duals.shape, model.biases.shape, model.decoding.shape
            if shapes != (
                (len(model.support), machines),
                (machines,),
                (len(model.classes), machines),
            ):
                raise ValueError("the arrays do not fit together")
        except (ValueError, KeyError, TypeError, EOFError, AttributeError, zipfile.BadZipFile):
            raise NearpixError(
                f"{path} is not a nearpix model; make one with: nearpix train"
            ) from None
        return model


def check_target(path: Path) -> None:
    """A model may replace an earlier one, but no other file."""
    check_parent(path)
    if path.exists() and path.stat().st_size:
        try:
            Model.load(path)
        except NearpixError:
            raise NearpixError(
                f"{path} exists and is no model that this nearpix wrote; choose another name"
            ) from None


def reader_of(images: Sequence[Source], recipe: Recipe) -> Reader:
    return description.reader_of([Description(load(image), recipe.settings()) for image in images])


def squared_distances(a: Array, b: Array) -> Array:
    return np.asarray(
        ((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T).clip(min=0)
    )
