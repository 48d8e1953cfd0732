"""A worker's job: from files' bytes to the descriptions that they lack."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from nearpix.index.errors import NearpixError
from nearpix.index.records import Metadata
from nearpix.retrieval.description import Description, stored_by
from nearpix.retrieval.encoders.own import OwnModelError
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources import items
from nearpix.retrieval.sources.formats import ImageError, MissingExtraError
from nearpix.retrieval.sources.reading import Decoded, Reading

_HELD_PICTURES = 8


class Task(NamedTuple):
    """A worker is sent a file's bytes or some of its pictures, and so needs no shared disk."""

    data: bytes | list[Decoded]
    name: str
    descriptors: frozenset[str]


class DescribedItem(NamedTuple):
    width: int
    height: int
    page: int | None
    seconds: float | None
    descriptions: dict[str, bytes]


@dataclass(frozen=True)
class Described:
    metadata: Metadata
    items: list[DescribedItem]
    notes: list[str]


@dataclass(frozen=True)
class Refused:
    """`final` says that the same bytes would be refused again."""

    reason: str
    final: bool


Outcome = Described | Refused
CRASHED = Refused("it crashed the decoder", final=False)


def describe_files(tasks: list[Task], settings: Settings) -> list[Outcome]:
    """Each file's outcome. Whatever goes wrong with one file costs only that one."""
    _use_one_thread()
    try:
        return list(_describe(tasks, settings))
    except Exception as error:
        if isinstance(error, NearpixError) and not isinstance(error, ImageError):
            raise  # No fault of the file's, such as a model that cannot be fetched.
        if len(tasks) == 1:
            return [refusal(error)]
    return [describe_files([task], settings)[0] for task in tasks]


@cache
def _use_one_thread() -> None:
    """BLAS rounds differently on more, and a cluster's workers do not get our environment."""
    threadpool_limits(1)


def _describe(tasks: list[Task], settings: Settings) -> list[Described]:
    described, pending = [], []
    for task in tasks:
        metadata, decoded, notes = (
            items.read(task.data, task.name)
            if isinstance(task.data, bytes)
            else Reading(Metadata(), iter(task.data), [])
        )
        described.append(Described(metadata, [], notes))
        for picture, page, seconds in decoded:
            item = DescribedItem(picture.width, picture.height, page, seconds, {})
            described[-1].items.append(item)
            pending.append((Description(picture, settings), task.descriptors, item, described[-1]))
            if len(pending) == _HELD_PICTURES:
                _fill_in(pending, settings)
                pending.clear()
    _fill_in(pending, settings)
    return described


def _fill_in(
    pending: list[tuple[Description, frozenset[str], DescribedItem, Described]], settings: Settings
) -> None:
    # One step for all the images, and then the next, keeps each step's code and tables in cache.
    for name in (descriptor.name for descriptor in stored_by(settings)):
        for image, wanted, item, file in pending:
            try:
                if name in wanted:
                    item.descriptions[name] = image[name].tobytes()
            except OwnModelError as error:  # It must not keep the file from any other search.
                file.notes.append(str(error))


def refusal(error: Exception) -> Refused:
    """What an error in reading or describing a file means for that file."""
    if isinstance(error, OSError) and error.strerror:
        return Refused(error.strerror, final=False)
    if isinstance(error, ImageError):
        return Refused(str(error), final=not isinstance(error, MissingExtraError))
    if isinstance(error, MemoryError):
        return Refused("there is not enough memory to decode it", final=False)
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    return Refused(f"nearpix failed to describe it ({cause})", final=False)
