"""A data set as a value: its images, their classes, and any queries that come with it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.sources.decoding import Box

NO_CLASS = -1
SHOWN, DIFFICULT, ABSENT = 1, 0, -1


@dataclass(frozen=True, eq=False)
class Topic:
    """A query with its right answers, as TREC calls it. Images are places in the data set.

    `junk` is left out of the ranking before it is scored. `classes` say where it is reported.
    """

    name: str
    right: Array
    classes: tuple[str, ...] = ()
    image: int | None = None
    box: Box | None = None
    text: str | None = None
    junk: Array = field(default_factory=lambda: np.empty(0, int))


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images by rising path.

    Attributes:
        layout: How the labels were found, for reports.
        labels: The place in `classes` of each image's class, or of its first one, or `NO_CLASS`.
        splits: For each image, train, val, test, query, gallery, or nothing.
        several: Where an image may have several classes, its `truth`.
        topics: The queries, where the data set lists them.
        protocol: The one that papers use on this layout.
        published: How many images the published set has, if the layout is a known one's.
        caveats: What a reader of its scores should know.
    """

    root: Path
    layout: str
    paths: list[Path]
    labels: Array
    classes: list[str]
    splits: list[str]
    several: Array | None = None
    topics: tuple[Topic, ...] = ()
    protocol: str = "leave-one-out"
    published: int | None = None
    caveats: tuple[str, ...] = ()

    @classmethod
    def of(cls, root: Path, layout: str, named: Mapping[Path, str | Collection[str]]) -> "Dataset":
        """The images under `root` to which `named` gives a class, several, or none."""
        paths = sorted(named, key=bytes)
        shown = [[n] if isinstance(n := named[path], str) else sorted(n) for path in paths]
        classes = sorted(set().union(*shown))
        places = {name: place for place, name in enumerate(classes)}
        labels = np.array([places[names[0]] if names else NO_CLASS for names in shown], int)
        several = None
        if any(len(names) > 1 for names in shown):
            several = np.full((len(paths), len(classes)), ABSENT, np.int8)
            for row, names in zip(several, shown, strict=True):
                row[[places[name] for name in names]] = SHOWN
        return cls(root, layout, paths, labels, classes, [""] * len(paths), several)

    @classmethod
    def unlabelled(cls, root: Path, layout: str, paths: Iterable[Path]) -> "Dataset":
        """Images with no class, to which topics may be added."""
        return cls.of(root, layout, dict.fromkeys(paths, ()))

    @property
    def truth(self) -> Array:
        """(images, classes): `SHOWN`, `ABSENT`, or `DIFFICULT` for what counts as neither."""
        if self.several is not None:
            return self.several
        return np.where(self.labels[:, None] == np.arange(len(self.classes)), SHOWN, ABSENT)

    @property
    def lacks_images(self) -> bool:
        """Whether it is known to be smaller than the published set."""
        return len(self.paths) < (self.published or 0)

    def check(self) -> "Dataset":
        """Itself, unless it has nothing to tell apart."""
        if len(self.classes) < 2 and not self.topics:
            found = f"only the class {self.classes[0]!r}" if self.classes else "no labelled images"
            raise NearpixError(f"{self.root} has {found}; a benchmark needs at least two classes")
        return self

    def members(self) -> list[Array]:
        """For each class, the places of the images that show it."""
        if self.several is not None:
            return [np.flatnonzero(column == SHOWN) for column in self.several.T]
        return [np.flatnonzero(self.labels == label) for label in range(len(self.classes))]

    def classes_of(self, image: int) -> tuple[str, ...]:
        """The names of all that an image shows."""
        if self.several is not None:
            return tuple(self.classes[i] for i in np.flatnonzero(self.several[image] == SHOWN))
        return () if self.labels[image] == NO_CLASS else (self.classes[self.labels[image]],)

    def in_split(self, *names: str) -> Array:
        """The places of the images in these splits."""
        return np.flatnonzero(np.isin(self.splits, names))

    def keep(self, images: Array) -> "Dataset":
        """Only the `images` at these places, with the topics that still have their query."""
        images = np.unique(images)
        moved = np.full(len(self.paths), -1)
        moved[images] = np.arange(len(images))

        def kept(places: Array) -> Array:
            return np.asarray(moved[places][moved[places] >= 0])

        topics = (
            replace(
                topic,
                image=None if topic.image is None else int(moved[topic.image]),
                right=kept(topic.right),
                junk=kept(topic.junk),
            )
            for topic in self.topics
        )
        return replace(
            self,
            paths=[self.paths[i] for i in images],
            labels=self.labels[images],
            splits=[self.splits[i] for i in images],
            several=None if self.several is None else self.several[images],
            topics=tuple(topic for topic in topics if topic.image != -1),
        )

    def sample(self, per_class: int | None, seed: int) -> "Dataset":
        """At most `per_class` images of each class in each split, drawn from `seed`."""
        if per_class is None:
            return self
        if self.topics:
            raise NearpixError(f"{self.root} lists its own queries; leave out --per-class")
        random, splits = np.random.default_rng(seed), np.array(self.splits)
        # Only a data set that is to be scored split against split needs each one filled.
        apart = ("query", "gallery") if self.protocol == "query-gallery" else ()
        groups = [m[splits[m] == s] for m in self.members() for s in apart] or self.members()
        return self.keep(np.concatenate([random.permutation(g)[:per_class] for g in groups]))

    def labelled(self) -> dict[Path, str]:
        """Each path's class. Several are joined by bars."""
        return {path: "|".join(self.classes_of(image)) for image, path in enumerate(self.paths)}

    def name(self, image: int) -> str:
        """The path, within the root, of the image at place `image`."""
        return self.paths[image].relative_to(self.root).as_posix()
