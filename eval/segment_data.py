"""Images with people's segmentations, laid out as the Berkeley data set (BSDS) is."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.sources.items import load
from nearpix.retrieval.sources.walk import images_in

# Where the two folders lie below each folder of the download.
_DEPTHS = ("", "data", "BSDS500/data", "BSR/BSDS500/data")


@dataclass(frozen=True)
class Example:
    """An image's file, and the MATLAB file of its true segmentations."""

    image: Path
    truth: Path

    def read(self) -> tuple[Array, list[Array]]:
        """The upright RGB pixels, and each person's labels for them."""
        truths = _truths(self.truth)
        picture = load(self.image, None, truths[0].size)
        for truth in truths:
            if truth.shape != (picture.height, picture.width):
                raise NearpixError(
                    f"{self.image} is {picture.width} x {picture.height}, but {self.truth} "
                    f"has a segmentation of {truth.shape[1]} x {truth.shape[0]}"
                )
        return picture.resized((picture.width, picture.height)), truths


def examples(root: Path) -> list[Example]:
    """Those at `root`, in order of name: the test split if there is one, or the split named."""
    images, truths = _folders(root)
    pairs = [
        Example(path, truths / path.relative_to(images).with_suffix(".mat"))
        for path in images_in(images)
    ]
    found = [pair for pair in pairs if pair.truth.is_file()]
    if not found:
        raise NearpixError(f"no image in {images} has a .mat file of its name in {truths}")
    if lacking := len(pairs) - len(found):
        logging.getLogger("nearpix").warning("Left out, with no .mat file: %d images.", lacking)
    return found


def _folders(root: Path) -> tuple[Path, Path]:
    if root.parent.name == "images" and (root.parent.parent / "groundTruth").is_dir():
        return root, root.parent.parent / "groundTruth" / root.name
    for depth in _DEPTHS:
        images, truths = root / depth / "images", root / depth / "groundTruth"
        if images.is_dir() and truths.is_dir():
            split = "test" if (images / "test").is_dir() else ""
            return images / split, truths / split
    raise NearpixError(f"{root} needs the folders images/ and groundTruth/, as BSDS500 has them")


def _truths(path: Path) -> list[Array]:
    try:
        people = loadmat(path, variable_names=["groundTruth"])["groundTruth"].ravel()
        truths = [np.ascontiguousarray(person["Segmentation"].item()) for person in people]
    except Exception as error:  # SciPy raises every kind of error for a damaged file.
        raise NearpixError(
            f"cannot read groundTruth{{i}}.Segmentation from {path}: {error}"
        ) from error
    if not truths or not all(map(are_labels, truths)):
        raise NearpixError(f"{path} must hold segmentations, each a 2-D array of whole numbers")
    return truths


def are_labels(values: Array) -> bool:
    """Whether this is a 2-D array of whole numbers, of whatever type."""
    if values.ndim != 2 or not values.size:
        return False
    if values.dtype.kind == "f":
        return bool(np.isfinite(values).all() and (values == np.rint(values)).all())
    return values.dtype.kind in "biu"
