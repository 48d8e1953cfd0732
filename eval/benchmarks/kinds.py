"""Whether `duplicates` tells copies, edits and variants apart, and keeps the original.

DATA holds the folders simplicity and caltech101. Some photos of each are given a few alterations,
under names that say nothing, and all go into one index.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from PIL import Image

from nearpix.eval.benchmarks import alterations, plain
from nearpix.eval.benchmarks.edits import Random
from nearpix.eval.benchmarks.timing import markdown
from nearpix.retrieval import Archive
from nearpix.retrieval.sources import items
from nearpix.retrieval.sources.walk import images_in

app = typer.Typer()

KINDS = {"copy": alterations.COPIES, "edit": alterations.EDITS, "variant": alterations.VARIANTS}
HASH_BITS = (0, 4, 10)


class Drawn(NamedTuple):
    """A file, and the truth about it."""

    path: Path
    original: Path
    kind: str
    alteration: str

    @property
    def picture(self) -> Path:
        """The same for two files only if neither is a variant of the other."""
        return self.path if self.kind == "variant" else self.original


class Said(NamedTuple):
    """A method's word that `path` is a `kind` of `keep`."""

    keep: Path
    path: Path
    kind: str


def draw(photos: list[Path], each: int, folder: Path, random: Random) -> Iterator[Drawn]:
    """Write each photo, and `each` alterations of it of each kind."""

    def written(data: bytes, suffix: str) -> Path:
        (path := folder / f"{random.bytes(6).hex()}{suffix}").write_bytes(data)
        return path

    for photo in photos:
        original = written(photo.read_bytes(), photo.suffix)
        yield Drawn(original, original, "original", photo.name)
        image = Image.open(photo).convert("RGB")
        for kind, table in KINDS.items():
            for name in random.choice(list(table), each, replace=False).tolist():
                path = written(*alterations.file_of(table[name], image, random))
                yield Drawn(path, original, kind, name)


def by_nearpix(folder: Path, index: Path) -> list[Said]:
    """What `duplicates --variants` says."""
    archive = Archive(index)
    archive.ingest(folder, probes="classic")
    return [
        Said(group.keep, path, kind)
        for group in archive.duplicates(variants=True)
        for path, kind in zip(group.paths[1:], group.kinds[1:], strict=True)
    ]


def by_hash(paths: list[Path], scratch: Path) -> dict[int, list[Said]]:
    """For each of `HASH_BITS`: files so near are copies, and the largest is kept."""
    found = []
    for path in paths:
        picture = items.load(path)  # Pillow alone refuses a file that is cut short.
        picture.image.save(decoded := scratch / "decoded.bmp")
        size = picture.width * picture.height, path.stat().st_size
        found.append((size, path, plain.perceptual_hash(str(decoded))))
    _, ordered, values = zip(*sorted(found, reverse=True), strict=True)
    hashes, said = np.array(values), defaultdict[int, list[Said]](list)
    for bits in HASH_BITS:
        free = np.ones(len(hashes), bool)
        for keep in (place for place in range(len(hashes)) if free[place]):
            near = np.flatnonzero(free & (np.bitwise_count(hashes ^ hashes[keep]) <= bits))
            said[bits] += [Said(ordered[keep], ordered[one], "copy") for one in near[1:]]
            free[near] = False
    return said


class Score:
    """One method's words, against the truth."""

    def __init__(self, drawn: list[Drawn], said: list[Said]) -> None:
        self.files = files = {one.path: one for one in drawn}
        spare = [word for word in said if word.kind != "variant"]
        self.wrong = [w for w in spare if files[w.keep].picture != files[w.path].picture]
        self._keepers = {word.path: word.keep for word in spare}
        self._heads = {word.path: word.keep for word in said if word.kind == "variant"}

    def keeper(self, path: Path) -> Path:
        """The file that stays if `path` is moved away as a copy or an edit. It may be itself."""
        return self._keepers.get(path, path)

    def is_found(self, one: Drawn) -> bool:
        """A copy or an edit shares its original's keeper. A variant shares only its group."""
        ours, theirs = self.keeper(one.path), self.keeper(one.original)
        if one.kind != "variant":
            return ours == theirs
        return ours != theirs and self._heads.get(ours, ours) == self._heads.get(theirs, theirs)

    def recall(self, *wanted: str) -> str:
        """Over the files of these kinds or alterations."""
        some = [one for one in self.files.values() if {one.kind, one.alteration} & {*wanted}]
        return f"{np.mean([self.is_found(one) for one in some]):.3f}" if some else ""

    def figures(self) -> list[str]:
        """The columns of the first table."""
        variants = sum(one.kind == "variant" for one in self.files.values())
        originals = [path for path, one in self.files.items() if one.kind == "original"]
        kept = np.mean([self.keeper(path) == path for path in originals])
        wrong = f"{len(self.wrong)} of {variants:,}"
        return [wrong, self.recall("copy", "edit"), self.recall("variant"), f"{kept:.3f}"]

    def faults(self) -> Iterator[str]:
        """Each in a line."""
        files = self.files
        for word in self.wrong:
            names = (f"{path.name} ({files[path].alteration})" for path in (word.path, word.keep))
            yield "wrong: " + " of ".join(names)
        for one in files.values():
            if one.kind == "original" and (keep := self.keeper(one.path)) != one.path:
                yield f"not kept: {one.path.name}, for {keep.name} ({files[keep].alteration})"
            elif one.kind != "original" and not self.is_found(one):
                yield f"missed: {one.path.name} ({one.alteration}) of {one.original.name}"


@app.command()
def main(data: Path, photos: int = 350, each: int = 3, seed: int = 0) -> None:
    """Different pictures are counted against the variants drawn, which are the hard ones."""
    random = np.random.default_rng(seed)
    # Faces_easy holds crops of Faces, which the truth would not know of.
    sets = [
        [path for path in images_in(data / name) if path.parent.name != "Faces_easy"]
        for name in ("simplicity", "caltech101")
    ]
    chosen = [paths[i] for paths in sets for i in random.choice(len(paths), photos // 2, False)]
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name).resolve() / "photos").mkdir()
        drawn = list(draw(chosen, each, folder, random))
        scores = {"`duplicates`": (ours := Score(drawn, by_nearpix(folder, Path(name, "index"))))}
        for bits, said in by_hash([one.path for one in drawn], Path(name)).items():
            scores[f"perceptual hash within {bits} bits"] = Score(drawn, said)
    markdown(
        [
            f"{len(drawn):,} files",
            "different pictures called copies or edits",
            "recall of copies and edits",
            "recall of variants",
            "original kept",
        ],
        ([method, *score.figures()] for method, score in scores.items()),
    )
    markdown(
        ["kind", "alteration", "recall"],
        ([kind, name, ours.recall(name)] for kind, table in KINDS.items() for name in table),
    )
    for fault in sorted(ours.faults()):
        typer.echo(fault, err=True)


if __name__ == "__main__":
    app()
