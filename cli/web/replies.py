"""What the API answers with. A fact that is unknown is null."""

from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from nearpix.cli.output import path_text
from nearpix.cli.web.examples import key_of
from nearpix.retrieval import Result
from nearpix.retrieval.sources.decoding import Box
from nearpix.retrieval.text import printable


class Info(BaseModel):
    """`version` changes with the index. `command` is the one that adds photos to it."""

    images: int
    measures: list[str]
    probes: list[str]
    words: bool
    version: str
    command: str
    ingest: tuple[int, int] | None


class Entry(BaseModel):
    """`id` names a picture, and `key` that picture in this very file. Either serves as an ID."""

    id: str
    key: str
    path: str
    name: str
    width: int
    height: int
    kind: str = "photo"
    taken: datetime | None = None
    camera: str | None = None
    place: str | None = None
    page: int | None = None
    seconds: float | None = None


class Part(BaseModel):
    """A page or a moment of a file."""

    key: str
    page: int | None
    seconds: float | None


class Facts(BaseModel):
    """An upload has only a size. `bytes` is null for a file that is offline."""

    id: str
    width: int
    height: int
    path: str | None = None
    file: Entry | None = None
    bytes: int | None = None
    parts: list[Part] = []


class Images(BaseModel):
    total: int
    images: list[Entry]


class Count(BaseModel):
    """`value` is what the filter takes, and `title` what to show."""

    value: str
    title: str
    count: int


class Layout(BaseModel):
    """The runs of a listing, and for each filter, the values that would narrow it."""

    sections: list[Count]
    counts: dict[str, list[Count]]


class Found(Entry):
    nearness: float
    score: float
    copies: list[str]
    outlines: list[list[tuple[float, float]]] | None = None


class Results(BaseModel):
    """`gone` names the marked examples that are no longer there, and were left out."""

    results: list[Found]
    fits: bool | None = None
    gone: list[str] = []


class Why(BaseModel):
    """The comparison that a search made of its query and one result."""

    measure: str
    probes: str
    nearness: float
    has_picture: bool


class Nearness(BaseModel):
    nearness: dict[str, float]


class Named(BaseModel):
    id: str


class Plan(Named):
    """How many files it moves, and their bytes."""

    files: int
    bytes: int


class Member(Entry):
    """`stays` is why a move would leave it alone, and `box` where a variant differs."""

    role: str
    how: str
    bytes: int
    box: Box | None
    on_disk: bool
    stays: str | None


class Review(BaseModel):
    why: str
    members: list[Member]


class Duplicates(BaseModel):
    """`groups` is null until they are found. `whys` has the reason for each one's keeper."""

    groups: list[list[Member]] | None
    progress: float = 1
    total: int = 0
    whys: list[str] = []
    variants_left_out: int = 0


def naming(image: int, path: Path) -> dict[str, Any]:
    """The fields by which an `Entry` names a picture in a file."""
    text, name = path_text(path), printable(path.name)
    return {"id": str(image), "key": key_of(image, path), "path": text, "name": name}


def found(result: Result) -> Found:
    copies = list(map(path_text, result.copies))
    return Found(**{**vars(result), **naming(result.image, result.path), "copies": copies})
