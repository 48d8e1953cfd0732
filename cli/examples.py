"""The images that a command is asked about."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from typer import Exit

from nearpix.cli import output
from nearpix.retrieval import UsageError
from nearpix.retrieval.sources.formats import MAX_BYTES, ImageError

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Given:
    """`named` is False for a file that was found in a folder."""

    path: Path
    source: Path | bytes
    named: bool = True


def one(path: Path) -> Given:
    if str(path) == "-":
        if sys.stdin.isatty():
            raise UsageError("- reads an image from a pipe, as in: nearpix query - < photo.jpg")
        if len(data := sys.stdin.buffer.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise ImageError(f"the input is over the limit of {MAX_BYTES >> 30} GiB")
        return Given(path, data)
    path = path.parent.resolve() / path.name if ".." in path.parts else path.absolute()
    return Given(path, path)


def each(paths: list[Path]) -> list[Given]:
    """A folder stands for the images in it."""
    given = []
    for path in paths:
        if os.path.isdir(path):
            from nearpix.retrieval.sources.walk import images_in

            given += [Given(image, image, named=False) for image in images_in(path.resolve())]
        else:
            given.append(one(path))
    return given


class Asking:
    """An image that cannot be read does not stop the others, but may fail the command."""

    def __init__(self, paths: list[Path]) -> None:
        self.given, self.answered, self._failed = each(paths), 0, False

    def answers(self, ask: Callable[[Path | bytes], Answer]) -> Iterator[tuple[Given, Answer]]:
        for image in self.given:
            try:
                answer = ask(image.source)
            except ImageError as error:
                output.say(f"{'nearpix' if image.named else 'skipping'}: {error}")
                self._failed |= image.named
                continue
            yield image, answer
            self.answered += 1

    def finish(self) -> None:
        if self._failed or not self.answered:
            raise Exit(1)
