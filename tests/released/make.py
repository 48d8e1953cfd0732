"""Makes the files in this folder. Only release 0.1.0 (commit fd7feac) may run it:

    PYTHONPATH=tests RELEASE/bin/python tests/released/make.py

It creates /photos and removes it again, so that the indexes name nobody's own folders.

The photos are scikit-image's: astronaut (NASA) and rocket (SpaceX), in the public domain; chelsea
(Stefan van der Walt) and coffee (Rachel Michetti), CC0; and coins (Brooklyn Museum), with no known
copyright restrictions.
"""

import json
import lzma
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import released_files
from released_files import FOLDER, classifier
from support import crop, installed, json_lines

from nearpix.retrieval import Archive

PHOTOS = Path("/photos")
SUBJECTS = ("astronaut", "chelsea", "coffee", "rocket")
RECIPE_OF = {"learned": "learned", "classic": "texture"}
QUERIES = "/photos/astronaut/0.jpg /photos/chelsea/1.jpg /photos/rocket/2.jpg"
COFFEE = "/photos/coffee/0.jpg"
# The missing photo has no part in the answers to these.
WITHOUT_CONTEXT = (
    "info",
    "duplicates",
    "outliers --top 20",
    f"query {QUERIES} --exact --measure modified-hausdorff",
    f"query {QUERIES} --exact --measure tnm",
    f"query {COFFEE} --exact --measure mahalanobis",
    f"query {COFFEE} --exact --measure histogram",
    f"query {COFFEE} --exact --measure hausdorff --probes edge,texture",
    f"query {COFFEE} --measure tcnm --probes classic",
    f"query {COFFEE} --exact --measure cosine --label chelsea",
    f"query {COFFEE} --exact --measure cosine --label coffee",
)
# These draw on the whole archive, in which the release also counted the missing photo.
WITH_CONTEXT = (f"query {QUERIES} --exact", f"query {COFFEE} --exact --label rocket")
# Keys of `info` that depend on where the index is kept, and in which format.
LEFT_OUT = ("index", "cache", "bytes", "format")


def run(command, *more):
    return installed(*command.split(), *more, check=True).stdout


def answer(command, index, *more):
    def portable(value):
        if isinstance(value, dict):
            return {key: portable(one) for key, one in value.items() if key not in LEFT_OUT}
        if isinstance(value, float):
            return round(value, 6)
        return [portable(one) for one in value] if isinstance(value, list) else value

    return portable(json_lines(run(command, *more, "--index", index, "--format", "json")))


def save_crops(root, seeds):
    for number, subject in enumerate(SUBJECTS):
        (root / subject).mkdir()
        for place, seed in enumerate(seeds):
            crop(subject, 100 * number + seed).save(root / subject / f"{place}.jpg", quality=90)


def make_classifiers(folder):
    folder.mkdir()
    save_crops(folder, range(10, 15))
    for recipe in RECIPE_OF.values():
        run(f"train --recipe {recipe}", folder, "--model", classifier(recipe))


def make_indexes(scratch):
    PHOTOS.mkdir()
    try:
        save_crops(PHOTOS, range(3))
        shutil.copy(PHOTOS / "chelsea/0.jpg", PHOTOS / "identical.jpg")
        os.rename(PHOTOS / "coffee/2.jpg", b"/photos/coffee/caf\xe9.jpg")
        crop("coins", 0).save(PHOTOS / "missing.jpg")
        crop("coins", 1).save(PHOTOS / "Screenshot 1.png")
        (PHOTOS / "skipped.jpg").write_text("This is no image.")
        for name in RECIPE_OF:
            run(f"ingest /photos --probes {name} --exclude Screenshot*", "--index", scratch / name)
        (PHOTOS / "missing.jpg").unlink()
        for name, recipe in RECIPE_OF.items():
            run("ingest", "--index", scratch / name)
            run("classify", "--model", classifier(recipe), "--index", scratch / name)
    finally:
        shutil.rmtree(PHOTOS)


def pack_cache(index):
    run("duplicates", "--index", index)  # This adds the cache of keypoints.
    with tarfile.open(FOLDER / f"{index.name}-cache.tar.xz", "w:xz") as packed:
        for path in sorted((index / "search-cache").glob("*/*")):
            member = tarfile.TarInfo(path.relative_to(index).as_posix())
            member.size = path.stat().st_size
            with open(path, "rb") as file:
                packed.addfile(member, file)


def record(name, folder):
    index = released_files.unpack(name, folder)
    recipes = dict.fromkeys([RECIPE_OF[name], "texture"])
    answers = {
        "fingerprints": released_files.fingerprints(Archive(index)),
        "without_context": {command: answer(command, index) for command in WITHOUT_CONTEXT},
        "with_context": {command: answer(command, index) for command in WITH_CONTEXT},
        "classified": {r: answer("classify", index, "--model", classifier(r)) for r in recipes},
    }
    run("compact --drop-missing", "--index", index)
    answers["with_context_once_compacted"] = {one: answer(one, index) for one in WITH_CONTEXT}
    (FOLDER / f"{name}.json").write_text(json.dumps(answers, separators=(",", ":")) + "\n")


def make_golden():
    arrays = {}
    for name in released_files.GOLDEN_PHOTOS:
        described = released_files.describe_golden(name)
        arrays |= {f"{name}-{one}": getattr(described, one) for one in released_files.DESCRIPTORS}
    np.savez_compressed(FOLDER / "golden.npz", **arrays)


def main(scratch):
    make_golden()
    make_classifiers(scratch / "training")
    make_indexes(scratch)
    pack_cache(scratch / "learned")
    for name in RECIPE_OF:
        catalogue = (scratch / name / "catalogue.duckdb").read_bytes()
        (FOLDER / f"{name}.duckdb.xz").write_bytes(lzma.compress(catalogue))
        record(name, scratch / f"{name}-offline")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
