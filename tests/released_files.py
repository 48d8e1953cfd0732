"""What release 0.1.0 wrote and answered, as `released/make.py` recorded it."""

import hashlib
import json
import lzma
import tarfile
from pathlib import Path

import numpy as np
from skimage import data

from nearpix.retrieval import describe

FOLDER = Path(__file__).with_name("released")
INDEXES = ("learned", "classic")
DESCRIPTORS = ("patches", "classes", "regions", "histograms", "keypoints", "thumbnail", "learned")
# Lossless files, so that no decoder's version can change the pixels: square, wide, and grey.
GOLDEN_PHOTOS = {"astronaut": data.astronaut, "chelsea": data.chelsea, "coins": data.coins}
# With large patches, ε sets the number of classes. With the default, the limit on them does.
GOLDEN_OPTIONS = {"coins": {"patch": 48}}


def unpack(name, folder):
    """Put a released index in `folder`, and return that. Its photos are offline.

    The learned index comes with the release's search cache, and the classic one with none.
    """
    folder = Path(folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    catalogue = lzma.decompress((FOLDER / f"{name}.duckdb.xz").read_bytes())
    (folder / "catalogue.duckdb").write_bytes(catalogue)
    if (cache := FOLDER / f"{name}-cache.tar.xz").exists():
        with tarfile.open(cache) as members:
            for member in members:
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(members.extractfile(member).read())
    return folder


def expected(name):
    """The release's answers about an index. A command is the key to its lines of JSON."""
    return json.loads((FOLDER / f"{name}.json").read_text("ascii"))


def classifier(recipe):
    return FOLDER / f"{recipe}-classifier.npz"


def describe_golden(photo):
    return describe(GOLDEN_PHOTOS[photo](), **GOLDEN_OPTIONS.get(photo, {}))


def golden(photo, descriptor):
    """The array that the release stored for one of `GOLDEN_PHOTOS`."""
    with np.load(FOLDER / "golden.npz") as arrays:
        return arrays[f"{photo}-{descriptor}"]


def fingerprints(archive):
    """For each path, its thumbnail's hash, and its vector's projections on four fixed directions.

    The last bits of a vector depend on the CPU, so a hash of its bytes would not be portable.
    """
    table = archive.vectors()
    directions = np.cos(np.outer(np.arange(table.vectors.shape[1]) ** 2, [1, 2, 3, 4]))
    projections = dict(zip(table.paths, (table.vectors @ directions).round(6), strict=True))
    results = archive.query(table.paths[0], top=len(table.paths))
    return {
        result.path.as_posix(): {
            "thumbnail": hashlib.sha256(thumbnail).hexdigest(),
            "vector": projections[result.path].tolist(),
        }
        for result, thumbnail in zip(results, archive.thumbnails(results), strict=True)
    }
