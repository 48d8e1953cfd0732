"""What a search is asked. The library, the commands and the web API all build these values."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path

from numpy.typing import ArrayLike

from nearpix.index.errors import UsageError
from nearpix.retrieval.description import Description
from nearpix.retrieval.encoders.own import OwnModel
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.measures.probe_sets import LEARNED
from nearpix.retrieval.search import conditions
from nearpix.retrieval.sources.decoding import Box
from nearpix.retrieval.sources.items import Source


@dataclass(frozen=True)
class Indexed:
    """Names an indexed image by its id, as `Result.image` gives it.

    `path` says which of the files that hold it is meant. Default: the first.
    """

    image: int
    path: Path | None = None


@dataclass(frozen=True)
class Upload:
    """A file's bytes, and its name, which alone tells a camera's RAW from a TIFF."""

    data: bytes
    name: str


AnyImage = Source | Description | Indexed | Upload


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Which files may be results.

    Args:
        under: Only those below this folder.
        date: Taken in this year, month or day, or in FIRST..LAST with both ends included.
        camera: Taken with a camera that has all these words in its name.
        near: Taken within KM of a position, as "LAT,LON[,KM]" or as numbers. Default: 5 km.
        place: Taken in this town, city, US state or country.
        kind: photo, video, page or slice.
        label: Only those that `classify` gave this class.
        where: An SQL condition on the catalogue's view `facts`. Never pass a stranger's text.
    """

    under: str | os.PathLike[str] | None = None
    date: str | int | None = None
    camera: str | None = None
    near: str | Sequence[float] | None = None
    place: str | None = None
    kind: str | None = None
    label: str | None = None
    where: str | None = None

    def __post_init__(self) -> None:
        if self.date is not None:
            conditions.period(str(self.date))
        if self.near is not None:
            conditions.circle(self.near)
        if self.kind not in (None, *conditions.KINDS):
            raise UsageError(f"unknown kind {self.kind!r}; use: {', '.join(conditions.KINDS)}")
        for name in ("camera", "place", "where"):
            if (text := getattr(self, name)) is not None and not any(map(str.isalnum, text)):
                raise UsageError(f"--{name} needs some words, not {text!r}")

    @property
    def is_narrowed(self) -> bool:
        """Whether any part of the filter is set."""
        return any(getattr(self, one.name) is not None for one in fields(Filter))


@dataclass(frozen=True, kw_only=True)
class Options(Filter):
    """How to rank. It also takes the arguments of `Filter`.

    Args:
        top: How many results to give, whenever that many pass the filters.
        measure: A name in `MEASURES`, or FILE.py:FUNCTION. Default: the best ranking.
        probes: learned, words, classic, shape, a list such as edge,texture, FILE.py:FUNCTION, or
            the stem of a file that `ingest` took as an encoder or as vectors.
        threshold: The least nearness of a result, from 0 to 1.
        epsilon: The tolerance within which two parts are alike. Default: the probes' own.
        exact: Compare every stored part of every image.
        context: Let neighbours inform the order. Default: on, unless a measure is named.
        geometry: Put first what shows the very same object. Default: on in the default ranking.
        include_self: Whether the query's own file may be a result.
        fold: Give the copies of one picture as one result.
        candidates: How many images the vectors choose for the measure.
        use_graph: True for HNSW, and False for a scan. Default: whichever is cheaper.
    """

    top: int = 10
    measure: str | None = None
    probes: str | None = None
    threshold: float | None = None
    epsilon: float | None = None
    exact: bool = False
    context: bool | None = None
    geometry: bool | None = None
    include_self: bool = True
    fold: bool = False
    candidates: int | None = None
    use_graph: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, count in (("top", self.top), ("candidates", self.candidates)):
            if count is not None and count < 1:
                raise UsageError(f"{name} must be 1 or more, not {count}")
        check_threshold(self.threshold)

    def comparison(
        self, default_probes: str = LEARNED.name, own: Sequence[OwnModel] = ()
    ) -> Comparison:
        """How two images are compared. A wrong name is refused here."""
        return Comparison.choose(
            self.measure, self.probes, self.epsilon, self.exact, default_probes, own
        )


@dataclass(frozen=True, eq=False)
class Query(Options):
    """What to search for. It also takes the arguments of `Options` and `Filter`.

    With filters alone, it lists what passes them by date.

    Args:
        image: A path, a file's bytes, an array, a Pillow image or a description.
        text: Words that say what to find, with an image or alone.
        vector: A vector of `probes`, as `export` gives them, with an image or alone. For a model
            of your own that gives parts, it may be (parts, values).
        without: Words for what is not wanted: one text, or several.
        box: Only this part of the image: left, top, width and height, in upright pixels.
        also: More good examples.
        unlike: Bad examples.
    """

    image: AnyImage | None = None
    _: KW_ONLY
    text: str | None = None
    vector: ArrayLike | None = None
    without: str | Sequence[str] = ()
    box: Box | None = None
    also: Sequence[AnyImage] = ()
    unlike: Sequence[AnyImage] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vector is not None and self.has_words:
            raise UsageError("a vector does not go with words; leave out one of them")
        if self.image is None and self.vector is not None:
            for name in ("box", "geometry"):
                if getattr(self, name):
                    raise UsageError(f"{name} needs an image to search for, and not only a vector")
        elif self.image is None:
            if self.text is None and (
                self.unwanted or self.also or self.unlike or not self.is_narrowed
            ):
                raise UsageError("name an image, give words with --text, or use filters alone")
            for name in ("box", "measure", "epsilon"):
                if getattr(self, name) is not None and (name == "box" or not self.also):
                    raise UsageError(f"--{name} needs an image to search for")
        # An index's own probes are unknown here, so none but these may be looked up.
        has_learned = (self.probes or "learned").strip().lower() in ("learned", "words")
        if self.has_words and not (has_learned and self.comparison().probes.needs_model):
            raise UsageError("words go only with learned probes; leave out --probes and --measure")

    @property
    def unwanted(self) -> tuple[str, ...]:
        return (self.without,) if isinstance(self.without, str) else tuple(self.without)

    @property
    def has_words(self) -> bool:
        return self.text is not None or bool(self.unwanted)


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"a threshold is a nearness from 0 to 1, not {threshold}")
