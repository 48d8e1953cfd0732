"""The one place where an image is described, for ingest, queries and comparisons alike.

`DESCRIPTORS` is the table of all that an index can store. Each row's code is imported only when it
has to run, because a query that needs none of OpenCV and Numba must not wait for them.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.index.records import DescriptorVersion, Header
from nearpix.retrieval import segmenters
from nearpix.retrieval.descriptors import (
    arc_records,
    learned_classes,
    own_parts,
    probes,
    records,
    thumbnails,
    word_vectors,
)
from nearpix.retrieval.descriptors.records import Batch, Reader
from nearpix.retrieval.encoders import own_graph, runtime
from nearpix.retrieval.encoders.models import DINOV2, SIGLIP2, Encoder
from nearpix.retrieval.encoders.own import OwnModel
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.decoding import Picture
from nearpix.retrieval.sources.items import Source, load

if TYPE_CHECKING:
    from nearpix.retrieval.descriptors.grid import Grid

_REGION_REDUCTION = 3


class Description:
    """What nearpix knows of one image. Each part is computed when it is first read."""

    def __init__(self, picture: Picture, settings: Settings) -> None:
        self.picture, self.settings = picture, settings
        self._computed: dict[str, Array] = {}

    def __getitem__(self, descriptor: str) -> Array:
        """The records of one of the `DESCRIPTORS`, or of a user's own model."""
        if descriptor not in self._computed:
            self._computed[descriptor] = find(descriptor, self.settings).compute(self)
        return self._computed[descriptor]

    @cached_property
    def rgb(self) -> Array:
        """The image at the working size."""
        return self.picture.working()

    @cached_property
    def grid(self) -> "Grid":
        """The working image, cut into patches."""
        from nearpix.retrieval.descriptors import grid

        return grid.cut(self.rgb, self.settings.patch)

    @cached_property
    def tokens(self) -> runtime.Tokens:
        """DINOv2's output."""
        return runtime.tokens(DINOV2, self.picture, self.settings.detail)

    @property
    def learned(self) -> Array:
        """The model's tolerance classes: `centres`, `weights` and `radii`."""
        return self["learned"]

    @property
    def words(self) -> Array:
        """SigLIP 2's unit vector, whose cosine with a text's says how well they fit."""
        return np.asarray(word_vectors.unpacked(self["words"])[0])

    @property
    def patches(self) -> Array:
        """The classic probes, as bytes of shape (patches, probes)."""
        return self["patches"]

    @property
    def classes(self) -> Array:
        """The patches' tolerance classes: `centre`, `size` and `radius`."""
        return self["classes"]

    @property
    def regions(self) -> Array:
        """The segmenter's regions, at a third of the working size: `rgb`, `texture` and `area`."""
        return self["regions"]

    @property
    def histograms(self) -> Array:
        """Of colour, texture, regions and patches: the square root of each share, as a byte."""
        return self["histograms"]

    @property
    def keypoints(self) -> Array:
        """The most unique local features: `place`, `size`, `angle` and `levels`."""
        return self["keypoints"]

    @property
    def thumbnail(self) -> Array:
        """The bytes of a small JPEG."""
        return self["thumbnail"]


@dataclass(frozen=True)
class Descriptor:
    """One kind of stored description.

    Raise `version` when `compute` comes to give other bytes: the next ingest then describes every
    image again. Until it has, old and new records lie side by side, so a change to `record`, or to
    what its numbers mean, needs a new name instead.
    """

    name: str
    version: int
    parameters: tuple[str, ...]
    """The settings that its bytes depend on."""
    compute: Callable[[Description], Array]
    record: np.dtype[Any]
    encoder: Encoder | None = None
    """Only an index that has this model stores it."""
    own: OwnModel | None = None

    def read(self, blobs: Iterable[bytes]) -> Batch:
        """The records in each image's stored bytes."""
        blobs = list(blobs)
        counts = np.array([len(blob) for blob in blobs], int) // self.record.itemsize
        return Batch(np.frombuffer(b"".join(blobs), self.record), counts)

    def under(self, settings: Settings) -> DescriptorVersion:
        """What the catalogue records of it."""
        values = {name: getattr(settings, name) for name in self.parameters}
        if self.own is not None:
            values |= {"name": self.own.name, "sha256": self.own.sha256}
        return DescriptorVersion(self.name, self.version, json.dumps(values, sort_keys=True))


def _learned(image: Description) -> Array:
    return learned_classes.summarise(*learned_classes.weighted_parts(image.tokens))


def _words(image: Description) -> Array:
    return word_vectors.packed(runtime.vector(SIGLIP2, image.picture, image.settings.detail))


def _patches(image: Description) -> Array:
    return probes.measure_patches(image.grid)


def _classes(image: Description) -> Array:
    from nearpix.retrieval.descriptors import classic_classes

    return classic_classes.summarise(image.patches)


def _regions(image: Description) -> Array:
    from nearpix.retrieval.descriptors.regions import describe_regions, reduced

    small = reduced(image.rgb, _REGION_REDUCTION)
    return describe_regions(small, segmenters.cut(image, small, image.settings.method))


def _histograms(image: Description) -> Array:
    from nearpix.retrieval.descriptors.histograms import describe_histograms

    return describe_histograms(image.grid, image.patches, image.regions)


def _keypoints(image: Description) -> Array:
    import cv2

    from nearpix.retrieval.descriptors import mops

    picture = image.picture
    is_large = picture.width * picture.height >= mops.LARGE_PHOTO_PIXELS
    fine = picture.working_grey(mops.FINE_PIXELS) if is_large else None
    return mops.for_index(cv2.cvtColor(image.rgb, cv2.COLOR_RGB2GRAY), fine).packed()


def _thumbnail(image: Description) -> Array:
    return thumbnails.thumbnail(image.rgb, image.picture.width, image.picture.height)


def _shape(image: Description) -> Array:
    from nearpix.retrieval.descriptors import shape

    return shape.describe(image.picture)


_SUMMARY = learned_classes.SUMMARY
DESCRIPTORS = {
    descriptor.name: descriptor
    for descriptor in (
        Descriptor("learned", 1, ("detail", "model_sha256"), _learned, _SUMMARY, DINOV2),
        Descriptor("words", 2, ("detail", "words_sha256"), _words, word_vectors.RECORD, SIGLIP2),
        Descriptor("patches", 1, ("patch",), _patches, records.PATCH),
        Descriptor("classes", 1, ("patch",), _classes, records.CLASS),
        Descriptor("regions", 1, ("method", "patch"), _regions, records.REGION),
        Descriptor("histograms", 1, ("method", "patch"), _histograms, records.BYTE),
        Descriptor("keypoints", 2, (), _keypoints, records.KEYPOINT),
        Descriptor("thumbnail", 1, (), _thumbnail, records.BYTE),
    )
}
DERIVED = {"shape": Descriptor("shape", 1, (), _shape, arc_records.ARC)}
"""No ingest computes these. The first search that needs one works it out from the files."""


def own_descriptor(model: OwnModel) -> Descriptor:
    """The row that a user's model adds to the table. Its bytes are an `own_parts.record`."""

    def compute(image: Description) -> Array:
        return own_parts.packed(own_graph.describe(model, image.picture)[None])

    return Descriptor(model.descriptor, 1, (), compute, records.BYTE, own=model)


def find(name: str, settings: Settings) -> Descriptor:
    """One of the `DESCRIPTORS` or the `DERIVED`, or that of one of the settings' own models."""
    own = (own_descriptor(model) for model in settings.own if model.descriptor == name)
    return next(own, None) or DERIVED.get(name) or DESCRIPTORS[name]


def describe(image: Source, *, patch: int | None = None, detail: str | None = None) -> Description:
    """Describe an image, as an ingest with these options would.

    Args:
        image: A path, a file's bytes, an array or a Pillow image.
        patch: The side of a classic patch in pixels, 4 to 64. Default: 16.
        detail: How closely the model looks: fast, normal (the default) or high.
    """
    settings = Settings.choose(None, patch, detail)
    return Description(load(image), settings)


def reader_of(images: Sequence[Description]) -> Reader:
    """Read images that are in hand just as if they had been stored."""
    return lambda name: find(name, images[0].settings).read(i[name].tobytes() for i in images)


def stored_by(settings: Settings) -> list[Descriptor]:
    """The descriptors that an index with these settings computes for every image."""
    ours = [one for one in DESCRIPTORS.values() if one.encoder in (None, *settings.encoders)]
    return ours + [own_descriptor(model) for model in settings.own if model.kind == "encoder"]


def settings_of(header: Header) -> Settings:
    """An index's settings, unless it holds descriptions that this nearpix would misread."""
    settings = Settings.stored(header.settings)
    known = DESCRIPTORS | {model.descriptor: own_descriptor(model) for model in settings.own}
    for name, version, _ in header.descriptors:
        if name not in known or version > known[name].version:
            raise NearpixError(f"this index has {name} of version {version}; upgrade nearpix")
    return settings
