"""From an image as a caller gives it, to an example and its pixels."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from nearpix.retrieval import folders
from nearpix.retrieval.description import Description
from nearpix.retrieval.search.gallery import Example
from nearpix.retrieval.search.queries import AnyImage, Indexed, Upload
from nearpix.retrieval.search.stored import StoredImages
from nearpix.retrieval.sources import decoding, formats
from nearpix.retrieval.sources.decoding import Box, Picture
from nearpix.retrieval.sources.items import Data, fetch, load


@dataclass(frozen=True)
class Identified:
    """`picture` gives its pixels, with at least the area asked for where that can be had."""

    example: Example
    picture: Callable[[int], Picture]

    @classmethod
    def of(cls, image: Description, file: int | None = None) -> "Identified":
        return cls(Example.of(image, file), lambda pixels: image.picture)


def identify(images: StoredImages, image: AnyImage, box: Box | None = None) -> Identified:
    """Use the stored description of content that is indexed, and of a path that is offline."""
    whole = _whole(images, image)
    if box is None:
        return whole
    part = whole.picture(decoding.BOX_PIXELS).cropped(box)
    return Identified.of(Description(part, images.settings), whole.example.file)


def _whole(images: StoredImages, image: AnyImage) -> Identified:
    def stored(row: int, file: int | None) -> Identified:
        return Identified(images.example(row, file), partial(images.picture, row))

    if isinstance(image, Indexed):
        row = images.row_of(image.image)
        named = None if image.path is None else images.paths.find(bytes(image.path))
        return stored(row, images.paths.first_file(row) if named is None else named)
    if isinstance(image, Description):
        same = image.settings.describe_alike(images.settings)
        return Identified.of(image if same else Description(image.picture, images.settings))
    file, key = None, None
    data: Data | None = None
    if isinstance(image, Upload):
        data, key, image = image.data, images.key_of(image.data), image.name
    elif isinstance(image, bytes):
        data, key = image, images.key_of(image)
    elif isinstance(image, str | os.PathLike):
        file = _file_at(images, os.fspath(image))
        with suppress(OSError, formats.ImageError):
            data = fetch(image)
            key = images.key_of(data)
    if data is None and file is not None:
        return stored(int(images.paths.rows[file]), file)
    rows = [] if key is None else np.flatnonzero(images.snapshot.keys == key).tolist()
    picture = lru_cache(maxsize=1)(partial(load, image, data))
    if rows:
        return replace(stored(rows[0], file), picture=picture)
    new = Description(picture(decoding.WORKING_PIXELS), images.settings)
    return Identified(Example.of(new, file), picture)


def _file_at(images: StoredImages, path: str) -> int | None:
    folder, name = os.path.split(path)
    forms = (os.path.abspath(path), folders.absolute(folder) / name, folders.absolute(path))
    found = (images.paths.find(os.fsencode(form)) for form in forms)
    return next((file for file in found if file is not None), None)
