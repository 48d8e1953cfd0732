"""The images that a command is asked about."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from typer import Exit

from nearpix.cli import output
from nearpix.retrieval import UsageError
from nearpix.retrieval.sources.decoding import Box
from nearpix.retrieval.sources.formats import MAX_BYTES, ImageError

Answer = TypeVar("Answer")
Source = Path | bytes
_BATCH = 32  # Enough to fill the cores, and few enough that results soon appear.


@dataclass(frozen=True)
class Given:
    """`named` is False for a file that was found in a folder."""

    path: Path
    source: Source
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

    def check_box(self, box: Box | None) -> None:
        if box and len(self.given) > 1:
            raise UsageError("--box is a part of one image; name just one")

    def answers(
        self,
        ask: Callable[[Source], Answer],
        ask_many: Callable[[list[Source]], list[Answer]] | None = None,
    ) -> Iterator[tuple[Given, Answer]]:
        """Each image that can be read, with its answer. `ask_many` is `ask` on every core."""
        for start in range(0, len(self.given), _BATCH):
            batch, together = self.given[start : start + _BATCH], None
            if ask_many is not None and len(batch) > 1:
                with suppress(ImageError):  # Asking one by one then tells which it was.
                    together = ask_many([image.source for image in batch])
            if together is None:
                yield from self._one_by_one(batch, ask)
            else:
                yield from zip(batch, together, strict=True)
                self.answered += len(batch)

    def _one_by_one(
        self, batch: list[Given], ask: Callable[[Source], Answer]
    ) -> Iterator[tuple[Given, Answer]]:
        for image in batch:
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
